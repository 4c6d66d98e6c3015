"""Links inputs that are LLVM IR into a kernel's own, before the optimizer spreads the constants."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from ... import ir
from ...core.candidate import Tuning
from ...core.job import KernelCode
from ...core.link_input import BITCODE, LLVM_IR, External, LinkInput
from ...core.native import NativeCode
from ...ir import Module, print_module
from ...ir.faults import report_faults
from ..backends.interface import Backend, backend_for
from ..code import Code, Context, new_context
from ..importers.exceptions import PERSONALITY, catching, declare_catching
from ..optimizer import optimize, simplify
from ..passes.float_guards import guard_floats
from ..passes.inlining import allow_optimizing
from ..passes.linkage import drop_lists, drop_locality
from ..passes.pin_fusions import has_contraction, pin_fusions
from ..passes.poison_guards import guard_poison
from ..passes.pragmas import release_pragmas
from ..targets import PTX_VERSIONS
from ..toolchain import cuda_tools
from .links import Links, stub_name
from .units import Request, Unit, find, has_state, identified, ir_symbols, undefined

_LIBM = {f"{a}{name}{h}" for a in ("", "a") for name in ("sin", "cos", "tan") for h in ("", "h")}
_LIBM |= {"atan2", "exp", "exp2", "exp10", "expm1", "log", "log2", "log10", "log1p", "pow"}
_LIBM |= {"cbrt", "hypot", "erf", "erfc", "fmod", "sqrt"}
_SHARED_MEMORY = 3
_IR_TYPES = {"bool": "i1", "float32": "float", "float64": "double", "void": "void"}


def _rename(module: Module, names: Mapping[str, str]) -> None:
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


def _read(unit: Unit, names: Mapping[str, str], backend: Backend, context: Context) -> Code:
    module = ir.parse_module(unit.text)
    is_portable = module.triple.partition("-")[0] in ("", "unknown")
    module.triple = module.data_layout = ""
    module.metadata.pop("!llvm.module.flags", None)  # with them goes the debug info
    drop_lists(module, "llvm.used", "llvm.compiler.used")
    drop_locality(module)
    allow_optimizing(module)
    backend.use_this_target(module)
    for variable in module.variables:
        # No host code can set a device variable here, so one keeps the value in its source.
        if variable.initializer and not ir.is_zero(variable.initializer):
            variable.qualifiers = tuple(
                q for q in variable.qualifiers if q != "externally_initialized"
            )
    for value in module.globals.values():
        if value.is_defined and not value.name.startswith("llvm."):
            value.linkage = "external" if value.name in unit.defines else "internal"
    _rename(module, names)
    if is_portable and backend.is_gpu:
        _use_gpu_math(module, backend)
    return backend.adopt(print_module(module), context)


def _in_ir(request: Request, target: str) -> tuple[Unit, str] | None:
    """Its first definition, if that is IR. Other inputs are read only if they could hide one."""
    irs = tuple(each for each in request.inputs if identified(each).kind in (BITCODE, LLVM_IR))
    if not find(replace(request, inputs=irs, signature=None), target, frozenset()):
        return None
    found = find(request, target, frozenset([request.symbol]))
    return found if found and found[0].form == LLVM_IR else None


class _Library:
    """The IR that defines what is asked for. Its names are its own, so that one input's `func`
    can serve one caller, and another's the next."""

    def __init__(self, target: str) -> None:
        self._target = target
        self._units: dict[LinkInput, tuple[Unit, dict[str, str]]] = {}

    def name_for(self, request: Request) -> str | None:
        if not (found := _in_ir(request, self._target)):
            return None
        unit, symbol = found
        if unit.input not in self._units:
            names = {name: f"{name}${len(self._units)}$" for name in unit.defines}
            self._units[unit.input] = unit, names
            for need, types in unit.needs.items():
                name = self.name_for(Request(unit.input.label, need, request.inputs, types))
                names |= {need: name} if name else {}
        return self._units[unit.input][1][symbol]

    def joined(
        self, start: str, exports: Collection[str], backend: Backend, context: Context
    ) -> Code:
        """`start` is more IR."""
        code = backend.adopt(start, context)
        for unit, names in self._units.values():
            code.link(_read(unit, names, backend, context))
        code.internalize(exports)
        return code


def _refuse_state(code: Code, caller: str) -> None:
    """Constructors stay until LLVM has run those that it can, and has found what is constant."""
    simplify(code)
    drop_lists(code.ir)
    code.run("global_dead_code_eliminate")
    for variable in code.view.variables:
        may_change = variable.kind == "global" or "externally_initialized" in variable.qualifiers
        if variable.is_defined and may_change and variable.type.address_space != _SHARED_MEMORY:
            raise has_state(caller, variable.name.partition("$")[0])


def _settle(code: Code, caller: str, backend: Backend) -> None:
    """It then rounds the same whatever is folded."""
    contracts = has_contraction(code.view)
    backend.link_math(code, precise_sqrt=True)
    _refuse_state(code, caller)
    pin_fusions(code.ir, backend, contracts)
    backend.settle_native(code.ir)
    if not backend.is_gpu:
        guard_floats(code.ir, ())
        release_pragmas(code.ir)


def _typed(type_: str) -> tuple[str, str]:
    """In IR, and how C widens it."""
    ir = "ptr" if type_.endswith("*") else _IR_TYPES.get(type_) or "i" + type_.lstrip("uint")
    return ir, ("signext" if type_[0] == "i" else "zeroext") if ir in ("i1", "i8", "i16") else ""


def _add_thunk(
    module: Module, number: int, external: External, callee: str, may_throw: bool
) -> None:
    (result, widened), *parameters = map(_typed, external.types)
    arguments = [f"{type_} {widening} %a{n}" for n, (type_, widening) in enumerate(parameters)]
    called = f"{widened} {result} {ir.syntax.spelled(callee)}({', '.join(arguments)})"
    if callee not in module.globals:
        ir.parse_into(module, f"declare {called} {'' if may_throw else 'convergent nounwind'}")
    own = "".join(f"{type_} %a{n}, " for n, (type_, _) in enumerate(parameters))
    attributes = "alwaysinline convergent " + (PERSONALITY if may_throw else "nounwind")
    header = f"define i1 @extern.{number}({own}ptr %result) {attributes} {{"
    ir.parse_into(module, "\n".join([header, "start:", *catching(called, result, may_throw), "}"]))


def _external_requests(links: Links) -> list[Request]:
    return [
        Request(links.caller, e.symbol, tuple(links.inputs[n] for n in e.inputs), e.types, e.label)
        for e in links.externals
    ]


def requests_in(module: Module, links: Links) -> dict[str, Request]:
    """For each name that the module leaves undefined."""
    declared = {stub_name(n): request for n, request in enumerate(_external_requests(links))}
    return {
        name: declared.get(name) or Request(links.caller, name, links.inputs, types)
        for name, is_defined, types in ir_symbols(module)
        if not is_defined
    }


def externals_of(kernel: KernelCode, backend: Backend, context: Context) -> Code:
    """Defines each `extern.N` of a Python kernel. On a GPU, those that no IR defines call stubs."""
    links, target = Links(kernel.name, kernel.inputs, kernel.externals), backend.target
    library, thunks, callees = _Library(target), Module(), set()
    declare_catching(thunks)
    for number, request in enumerate(_external_requests(links)):
        callee = library.name_for(request)
        if not callee and target not in PTX_VERSIONS:
            raise undefined(request, target, frozenset())
        callees.add(callee)
        external = links.externals[number]
        _add_thunk(thunks, number, external, callee or stub_name(number), not backend.is_gpu)
    exports = [f"extern.{number}" for number in range(len(links.externals))]
    code = library.joined(print_module(thunks), exports, backend, context)
    for function in code.ir.definitions:
        if function.name in callees and "noinline" not in function.attributes:
            function.attributes += "alwaysinline"
    if not backend.is_gpu:
        report_faults(code.ir)
    _settle(code, links.caller, backend)
    guard_poison(code.ir, backend.is_gpu)
    return code


def link_inputs(code: Code, native: NativeCode, backend: Backend) -> None:
    """Adds the IR that its inputs have for the functions that it calls and does not define."""
    target = backend.target
    requests, library = requests_in(code.view, Links(native.name, native.link)), _Library(target)
    own = set(native.imports) - set(native.externals)  # the program's
    found = {name: library.name_for(each) for name, each in requests.items() if name not in own}
    for name in native.externals if target not in PTX_VERSIONS else ():
        if name in requests and not found[name]:
            raise undefined(requests[name], target, frozenset())
    if names := {name: new for name, new in found.items() if new}:
        added = library.joined("", names.values(), backend, code.context)
        _refuse_state(added, native.name)
        _rename(code.ir, names)
        code.link(added)


def as_ptx(unit: Unit, target: str) -> str:
    """For a caller that is not IR itself."""
    backend = backend_for(target, *cuda_tools())
    with new_context(backend.machine(), backend.is_gpu, unit.input.label) as context:
        code = _read(unit, {}, backend, context)
        _settle(code, unit.input.label, backend)
        optimize(code, False, Tuning())
        backend.finish(code)
        return str(backend.machine().emit_assembly(code.llvm))
