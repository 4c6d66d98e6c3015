"""Links inputs that are LLVM IR into a kernel's own, before the optimizer spreads the constants."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import llvmlite.binding as llvm

from ...core.candidate import Tuning
from ...core.ir_syntax import plain_name, spelled
from ...core.job import Job
from ...core.link_input import BITCODE, LLVM_IR, External, LinkInput
from ...core.native import CType, NativeCode
from ...ir.faults import with_faults_reported
from ..libdevice import link_libdevice
from ..native import rounding
from ..native.exceptions import DECLARATIONS, PERSONALITY, catching
from ..native.float_guards import guard_floats
from ..native.inlining import allow_optimizing, drop_architecture, use_this_processor
from ..native.linkage import without_lists, without_locality
from ..native.stages import release
from ..native.text import GLOBAL, Function, edit_functions
from ..passes import machine_for, optimize, parse, parse_for, rewritten, run, simplify
from ..targets import CPU, PTX_VERSIONS, is_amd
from ..toolchain import cuda_tools
from .links import Links, stub_name
from .units import Request, Unit, find, has_state, identified, ir_symbols, undefined

# Without its flags a module also loses its debug info.
_DROPPED = re.compile(r"^(?:!llvm\.module\.flags|target \w+|@llvm\.(?:compiler\.)?used) = .*", re.M)
_LIBM = "a?(?:sin|cos|tan)h?|atan2|exp(?:2|10|m1)?|log(?:2|10|1p)?|pow|cbrt|hypot|erfc?|fmod|sqrt"
_LIBM_CALL = re.compile(rf"@(?:llvm\.(?!sqrt)({_LIBM})\.f(32|64)|({_LIBM})(f)?)(?=\()")
# No host code can set a device variable here, so one that the source gives a value keeps it.
_INITIALIZED = re.compile(
    r" externally_initialized (?!.* (?:zeroinitializer|0|0\.0+e\+00|null)(?:,|$))", re.M
)
_VARIABLE = re.compile(
    r"^(@\S+) = (?!extern)((?:[\w()]+ )*?)(?:global|externally_initialized) ", re.M
)
_IR_TYPES = {"bool": "i1", "float32": "float", "float64": "double", "void": "void"}


def _renamed(text: str, names: Mapping[str, str]) -> str:
    """A declaration goes if its new name has been declared already."""

    def rename(match: re.Match[str]) -> str:
        new = names.get(plain_name(match[0])) if match[0][0] == "@" else None
        return spelled(new) if new else match[0]

    return _declared_once(re.sub(rf'{GLOBAL.pattern}|"[^"\n]*"', rename, text))


def _declared_once(text: str) -> str:
    seen = set()

    def keep(line: re.Match[str]) -> str:
        is_new = line[1] not in seen
        seen.add(line[1])
        return line[0] if is_new else ""

    return re.sub(rf"^declare [^@\n]*({GLOBAL.pattern})\(.*", keep, text, flags=re.MULTILINE)


def _with_gpu_math(text: str, unit: Unit, target: str) -> str:
    """IR that names no target calls C's math library, which a GPU does not have."""

    def rename(call: re.Match[str]) -> str:
        if call[3] and call[0][1:] not in unit.needs:
            return call[0]
        name, is_single = call[1] or call[3], call[2] == "32" or bool(call[4])
        if is_amd(target):
            return f"@__ocml_{name}_f{32 if is_single else 64}"
        return f"@__nv_{name}{'f' * is_single}"

    if target == CPU or re.search(r'^target triple = "(?!unknown)', unit.text, re.MULTILINE):
        return text
    return _declared_once(_LIBM_CALL.sub(rename, text))


def _module(unit: Unit, names: Mapping[str, str], target: str, context: Any) -> Any:
    def edit(functions: list[Function]) -> None:
        allow_optimizing(functions)
        if target != CPU:
            drop_architecture(functions)

    text = without_locality(_DROPPED.sub("", unit.text))
    text = _INITIALIZED.sub(" ", text)
    text = _renamed(edit_functions(text, edit), names)
    module = parse_for(_with_gpu_math(text, unit, target), machine_for(target), context)
    shared = {names.get(name, name) for name in unit.defines}
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and not value.name.startswith("llvm."):
            value.linkage = "external" if value.name in shared else "internal"
    return module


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

    def module(self, start: str, exports: Collection[str], context: Any) -> Any:
        """`start` is more IR."""
        module = parse_for(start, machine_for(self._target), context)
        for unit, names in self._units.values():
            module.link_in(_module(unit, names, self._target, context))
        for value in (*module.functions, *module.global_variables):
            if not (
                value.is_declaration or value.name in exports or value.name.startswith("llvm.")
            ):
                value.linkage = "internal"
        return module


def _without_state(module: Any, caller: str, target: str, context: Any) -> Any:
    """Constructors stay until LLVM has run those that it can, and has found what is constant."""
    machine = machine_for(target)
    simplify(module, target)
    module = rewritten(module, without_lists, machine, context)
    run(module, machine, "global_dead_code_eliminate")
    for name, qualifiers in _VARIABLE.findall(str(module)):
        if "addrspace(3)" not in qualifiers:
            raise has_state(caller, plain_name(name).partition("$")[0])
    return module


def _settled(module: Any, caller: str, target: str, libdevice: str, context: Any) -> Any:
    """It then rounds the same whatever is folded."""
    contracts = rounding.has_contraction(str(module))
    code = NativeCode(caller, "", target != CPU, b"", (), CType("void", 0), (), ())
    if target != CPU:
        link_libdevice(module, libdevice, target, context, precise_sqrt=True)

    def settle(text: str) -> str:
        def edit(functions: list[Function]) -> None:
            rounding.fix_fusions(functions, code, text, contracts)
            if target == CPU:
                features = llvm.get_host_cpu_features().flatten()
                use_this_processor(functions, text, llvm.get_host_cpu_name(), features)

        fixed = edit_functions(text, edit)
        return release(guard_floats(fixed, ())) if target == CPU else fixed

    module = _without_state(module, caller, target, context)
    return rewritten(module, settle, machine_for(target), context)


def _typed(type_: str) -> tuple[str, str]:
    """In IR, and how C widens it."""
    ir = "ptr" if type_.endswith("*") else _IR_TYPES.get(type_) or "i" + type_.lstrip("uint")
    return ir, ("signext" if type_[0] == "i" else "zeroext") if ir in ("i1", "i8", "i16") else ""


def _thunk(number: int, external: External, callee: str, may_throw: bool) -> str:
    (result, widened), *parameters = map(_typed, external.types)
    arguments = [f"{ir} {widening} %a{n}" for n, (ir, widening) in enumerate(parameters)]
    called = f"{widened} {result} {spelled(callee)}({', '.join(arguments)})"
    own = "".join(f"{ir} %a{n}, " for n, (ir, _) in enumerate(parameters))
    attributes = "alwaysinline convergent " + (PERSONALITY if may_throw else "nounwind")
    return "\n".join(
        [
            f"declare {called} {'' if may_throw else 'convergent nounwind'}",
            f"define i1 @extern.{number}({own}ptr %result) {attributes} {{\nstart:",
            *catching(called, result, may_throw),
            "}",
        ]
    )


def _external_requests(links: Links) -> list[Request]:
    return [
        Request(links.caller, e.symbol, tuple(links.inputs[n] for n in e.inputs), e.types, e.label)
        for e in links.externals
    ]


def requests_in(ir: str, links: Links) -> dict[str, Request]:
    """For each name that the module leaves undefined."""
    declared = {stub_name(n): request for n, request in enumerate(_external_requests(links))}
    return {
        name: declared.get(name) or Request(links.caller, name, links.inputs, types)
        for name, is_defined, types in ir_symbols(ir)
        if not is_defined
    }


def link_externals(module: Any, job: Job, libdevice: str, context: Any) -> None:
    """Defines each `extern.N` of a Python kernel. On a GPU, those that no IR defines call stubs."""
    links, target = Links(job.code.name, job.code.inputs, job.code.externals), job.target
    library, thunks = _Library(target), [f"declare {each}" for each in DECLARATIONS.values()]
    callees = set()
    for number, request in enumerate(_external_requests(links)):
        callee = library.name_for(request)
        if not callee and target not in PTX_VERSIONS:
            raise undefined(request, target, frozenset())
        callees.add(callee)
        external = links.externals[number]
        thunks.append(_thunk(number, external, callee or stub_name(number), target == CPU))
    exports = [f"extern.{number}" for number in range(len(links.externals))]
    guest = library.module(_declared_once("\n".join(thunks)), exports, context)
    for function in guest.functions:
        if function.name in callees and b"noinline" not in b" ".join(function.attributes):
            function.add_function_attribute("alwaysinline")
    if target == CPU:
        guest = rewritten(guest, with_faults_reported, machine_for(target), context)
    module.link_in(_settled(guest, links.caller, target, libdevice, context))
    for function in module.functions:
        if function.name in exports:
            function.linkage = "internal"
    run(module, machine_for(target), "always_inliner", "global_dead_code_eliminate")


def with_inputs(code: NativeCode, target: str, context: Any) -> NativeCode:
    """With the IR that its inputs have for the functions that it calls and does not define."""
    with llvm.parse_bitcode(code.bitcode, context) as module:
        text = str(module)
    requests, library = requests_in(text, Links(code.name, code.link)), _Library(target)
    own = set(code.imports) - set(code.externals)  # the program's
    found = {name: library.name_for(each) for name, each in requests.items() if name not in own}
    for name in code.externals if target not in PTX_VERSIONS else ():
        if name in requests and not found[name]:
            raise undefined(requests[name], target, frozenset())
    if not (names := {name: new for name, new in found.items() if new}):
        return code
    guest = library.module("", names.values(), context)
    module = parse(_renamed(text, names), context)
    with module:
        guest = _without_state(guest, code.name, target, context)
        guest.triple, guest.data_layout = module.triple, module.data_layout
        module.link_in(guest)
        return replace(code, bitcode=module.as_bitcode())


def as_ptx(unit: Unit, target: str) -> str:
    """For a caller that is not IR itself."""
    context = llvm.create_context()
    module = _module(unit, {}, target, context)
    with _settled(module, unit.input.label, target, cuda_tools()[1], context) as module:
        optimize(module, target, False, Tuning())
        return str(machine_for(target).emit_assembly(module))
