"""Links inputs into a kernel's own IR, before the optimizer spreads the constants."""

import re
from collections.abc import Collection

from ... import ir
from ...core.job import KernelCode
from ...core.link_input import External
from ...core.native import NativeCode
from ...ir import Module, print_module
from ...ir.faults import report_faults
from ..backends.interface import Backend
from ..code import Code, Context
from ..importers.exceptions import PERSONALITY, catching, declare_catching
from ..optimizer import simplify
from ..passes.float_guards import guard_floats
from ..passes.linkage import drop_lists
from ..passes.pin_fusions import has_contraction, pin_fusions
from ..passes.poison_guards import guard_poison
from ..passes.pragmas import release_pragmas
from ..targets import PTX_VERSIONS
from .conventions import adapt_calls
from .library import Library, rename
from .links import Links, stub_name
from .signatures import mark_untyped
from .units import SHARED_MEMORY, Request, has_state, ir_symbols, is_supplied, undefined

_IR_TYPES = {"bool": "i1", "float32": "float", "float64": "double", "void": "void"}


def _refuse_state(code: Code, caller: str) -> None:
    """Constructors stay until LLVM has run those that it can, and has found what is constant."""
    simplify(code)
    drop_lists(code.ir)
    code.run("global_dead_code_eliminate")
    for variable in code.view.variables:
        may_change = variable.kind == "global" or "externally_initialized" in variable.qualifiers
        if variable.is_defined and may_change and variable.type.address_space != SHARED_MEMORY:
            raise has_state(caller, re.split(r"(?<=.)[$.]", variable.name)[0])


def settle(code: Code, caller: str, backend: Backend) -> None:
    """It then rounds the same whatever is folded."""
    contracts = has_contraction(code.view)
    backend.link_math(code, precise_sqrt=True)
    _refuse_state(code, caller)
    pin_fusions(code.ir, backend, contracts)
    backend.settle_native(code.ir)
    if not backend.is_gpu:
        guard_floats(code.ir, ())
        release_pragmas(code.ir)


def _inline(module: Module, names: Collection[str]) -> None:
    for function in filter(None, map(module.function, names)):
        if "noinline" not in function.attributes:
            function.attributes += "alwaysinline"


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


def requests_in(module: Module, links: Links, target: str) -> dict[str, Request]:
    """For each name that the module leaves undefined."""
    declared = {stub_name(n): request for n, request in enumerate(_external_requests(links))}
    return {
        name: declared.get(name) or Request(links.caller, name, links.inputs, types)
        for name, is_defined, types in ir_symbols(module)
        if not is_defined and not is_supplied(name, target)
    }


def externals_of(kernel: KernelCode, backend: Backend, context: Context) -> Code:
    """Defines each `extern.N` of a Python kernel. Those that are in a cubin call stubs."""
    links, target = Links(kernel.name, kernel.inputs, kernel.externals), backend.target
    requests = {stub_name(n): request for n, request in enumerate(_external_requests(links))}
    library, thunks = Library(requests, target), Module()
    declare_catching(thunks)
    for number, request in enumerate(requests.values()):
        callee = library.names.get(stub_name(number))
        if not callee and target not in PTX_VERSIONS:
            raise undefined(request, target, frozenset())
        external = links.externals[number]
        _add_thunk(thunks, number, external, callee or stub_name(number), not backend.is_gpu)
    exports = [f"extern.{number}" for number in range(len(links.externals))]
    code = library.joined(print_module(thunks), exports, backend, context)
    _inline(code.ir, library.names.values())
    if not backend.is_gpu:
        report_faults(code.ir)
    settle(code, links.caller, backend)
    guard_poison(code.ir, backend.is_gpu)
    return code


def link_inputs(code: Code, native: NativeCode, backend: Backend) -> None:
    """Adds what its inputs have as IR or PTX for the functions that it only declares."""
    target = backend.target
    if native.ptx:
        mark_untyped(code.ir)
    own = set(native.imports) - set(native.externals)  # the program's
    requests = requests_in(code.view, Links(native.name, native.link), target)
    library = Library({name: each for name, each in requests.items() if name not in own}, target)
    for name in native.externals if target not in PTX_VERSIONS else ():
        if name in requests and name not in library.names:
            raise undefined(requests[name], target, frozenset())
    if names := library.names:
        added = library.joined("", names.values(), backend, code.context)
        if native.ptx:  # nothing later does that, since PTX has no library to call
            _inline(added.ir, names.values())
            settle(added, native.name, backend)
        else:
            _refuse_state(added, native.name)
        rename(code.ir, names)
        code.link(added)
        if backend.is_gpu:
            adapt_calls(code.ir)
