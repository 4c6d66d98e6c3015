"""The inputs that are IR or can be had as PTX, as one module of IR."""

from collections.abc import Collection, Mapping

from ... import ir, ptx
from ...core.link_input import LLVM_IR, PTX, LinkInput
from ...ir import Module, print_module
from ...ptx.variables import may_be_written
from ..backends.interface import Backend
from ..code import Code, Context
from ..cuda.variables import is_fixed
from ..passes.inlining import allow_optimizing
from ..passes.linkage import drop_lists, drop_locality
from .conventions import adapt_calls
from .signatures import mark_untyped
from .units import Request, Unit, find, has_state, is_supplied

_LIBM = {f"{a}{name}{h}" for a in ("", "a") for name in ("sin", "cos", "tan") for h in ("", "h")}
_LIBM |= {"atan2", "exp", "exp2", "exp10", "expm1", "log", "log2", "log10", "log1p", "pow"}
_LIBM |= {"cbrt", "hypot", "erf", "erfc", "fmod", "sqrt"}


def rename(module: Module, names: Mapping[str, str]) -> None:
    for name, new in names.items():
        if value := module.globals.get(name):
            module.merge(value, new)


def _use_gpu_math(module: Module, backend: Backend) -> None:
    """IR that names no target calls C's math library, which a GPU does not have."""
    for function in (each for each in module.functions if not each.is_defined):
        name, bits = function.intrinsic.removeprefix("llvm.") or function.name, function.result.bits
        name = name.removesuffix("f") if bits == 32 and not function.intrinsic else name
        if name in _LIBM and bits in (32, 64) and function.intrinsic != "llvm.sqrt":
            module.merge(function, backend.math_function(name, bits))


def _of_ir(unit: Unit, backend: Backend) -> Module:
    module = ir.parse_module(unit.text)
    is_portable = module.triple.partition("-")[0] in ("", "unknown")
    module.metadata.pop("!llvm.module.flags", None)  # with them goes the debug info
    drop_lists(module, "llvm.used", "llvm.compiler.used")
    drop_locality(module)
    allow_optimizing(module)
    for variable in module.variables:
        # No host code can set a device variable here, so one keeps the value in its source.
        if variable.initializer and not ir.is_zero(variable.initializer):
            variable.qualifiers = tuple(
                q for q in variable.qualifiers if q != "externally_initialized"
            )
    if is_portable and backend.is_gpu:
        _use_gpu_math(module, backend)
    return module


def _of_ptx(unit: Unit, used: Collection[str], backend: Backend, context: Context) -> Module:
    """Of what the `used` names reach."""
    from ..importers.ptx.ssa import lifted  # most workers never need it
    from ..importers.rounding.unassembled import pin_unassembled

    assert unit.module
    part = ptx.Module(unit.module.version, unit.module.target)
    for excerpt in map(unit.module.excerpt, used):
        part.functions |= excerpt.functions
        part.variables |= excerpt.variables
        part.aliases |= excerpt.aliases
    for name, own in part.variables.items():
        # The optimizer would drop a variable that is only written, though other code may read it.
        has_value = own.space == "global" and own.linkage != "extern" and own.size > 1
        if has_value and not is_fixed(name) and may_be_written(part, name):
            raise has_state(unit.input.label, name)
    part = pin_unassembled(part, unit.input.options, 0, backend)
    module = lifted(part, {name: name for name in used}, (), unit.input.label, context).ir
    for name, own in part.variables.items():
        if not ((variable := module.variable(name)) and variable.is_defined):
            continue
        if is_fixed(name):
            variable.kind = "constant"
        # PTX does not say what is const, but a variable with no value is there to be set. An empty
        # C++ object has one byte.
        elif own.space != "shared" and not own.initializer and own.size > 1:
            variable.qualifiers = ("externally_initialized",)
    mark_untyped(module)
    return module


class Library:
    """What defines the `requests`, as far as that is IR or PTX. Its names are its own, so that one
    input's `func` can serve one caller, and another's the next."""

    def __init__(self, requests: Mapping[str, Request], target: str) -> None:
        self._target = target
        self._asked = {request.symbol for request in requests.values()}
        self._wanted = frozenset[str]()
        self.names: dict[str, str] = {}  # its own for each request that it meets
        self._units: dict[LinkInput, tuple[Unit, dict[str, str], list[str]]] = {}
        # LTO IR yields only what it is asked for, so each new name means another round.
        while self._wanted != self._asked:
            self._wanted, self._units = frozenset(self._asked), {}
            found = {name: self._name_for(request) for name, request in requests.items()}
            self.names = {name: own for name, own in found.items() if own}

    def _name_for(self, request: Request) -> str | None:
        self._asked.add(request.symbol)
        found = find(request, self._target, self._wanted)
        if not found or found[0].form not in (LLVM_IR, PTX):
            return None
        unit, symbol = found
        symbol = unit.module.aliases.get(symbol, symbol) if unit.module else symbol
        _, names, used = self._units.setdefault(unit.input, (unit, {}, []))
        if symbol not in used:
            names[symbol] = f"{symbol}${list(self._units).index(unit.input)}$"
            used.append(symbol)
            reached = unit.module.reached_from(symbol) if unit.module else unit.needs
            for need in (
                n for n in reached if n in unit.needs and not is_supplied(n, self._target)
            ):
                own = self._name_for(
                    Request(unit.input.label, need, request.inputs, unit.needs[need])
                )
                names |= {need: own} if own else {}
        return names[symbol]

    def joined(
        self, start: str, exports: Collection[str], backend: Backend, context: Context
    ) -> Code:
        """`start` is more IR."""
        code = backend.adopt(start, context)
        for unit, names, used in self._units.values():
            module = _of_ptx(unit, used, backend, context) if unit.module else _of_ir(unit, backend)
            module.triple = module.data_layout = ""
            backend.use_this_target(module)
            for value in module.globals.values():
                if value.is_defined and not value.name.startswith("llvm."):
                    value.linkage = "external" if value.name in names else "internal"
            rename(module, names)
            code.link(backend.adopt(print_module(module), context))
        code.internalize(exports)
        if backend.is_gpu:
            adapt_calls(code.ir)
        return code
