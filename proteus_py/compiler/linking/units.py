"""Brings a link input to one of three forms for a target, IR, PTX or a cubin, and finds which
input defines a symbol."""

import contextlib
import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import llvmlite.binding as llvm

from ... import ptx
from ...core.cuda_source import CudaSource
from ...core.errors import CompileError
from ...core.link_input import BITCODE, CUBIN, CUDA, LLVM_IR, LTO_IR, PTX, LinkInput
from ...core.link_kinds import kind_of
from ...core.native import DEVICE_SERVICES
from ...ir import Function, Module, parse_module
from ..backends.interface import backend_for
from ..backends.nvptx.jitlink import linker_at
from ..targets import PTX_VERSIONS, best_for, number_of
from ..toolchain import cuda_tools
from . import signatures
from .cubins import Cubin, read_cubin
from .signatures import Signature

SHARED_MEMORY = 3
_NOT_SHARED = ("private", "internal", "available_externally", "appending")
_PROBE = "\ntemplate <class> __global__ void pj_probe() {}"
_PROBED = re.compile(r"_Z8pj_probeI(?:Do)?FY?(\w+)EEvv")
_LTO_ARCHITECTURE = re.compile(rb"(?s).{24}\x01\x00(..)")


@dataclass(frozen=True, eq=False)
class Unit:
    input: LinkInput
    form: str = ""  # LLVM_IR, PTX or CUBIN; none if it is not for the target
    text: str = ""  # of IR; or what it is for instead
    module: ptx.Module | None = None
    cubin: Cubin | None = None
    defines: Mapping[str, tuple[Signature | None, ...]] = field(default_factory=dict)
    needs: Mapping[str, Signature | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Request:
    """A symbol that some code uses, and where to look for it."""

    caller: str  # for messages
    symbol: str
    inputs: tuple[LinkInput, ...]
    signature: Signature | None = None
    declaration: str = ""  # its label, if Python code has declared it


def is_supplied(symbol: str, target: str) -> bool:
    """By the driver or by libdevice, so that no input need be read for it."""
    return target in PTX_VERSIONS and (symbol in DEVICE_SERVICES or symbol.startswith("__nv_"))


def ir_symbols(module: Module) -> Iterator[tuple[str, bool, Signature | None]]:
    """Each name that a module shares with others, and whether it defines it."""
    for value in (*module.functions, *module.variables):
        if value.linkage in _NOT_SHARED or value.name.startswith("llvm."):
            continue
        if not isinstance(value, Function):
            if value.type.address_space != SHARED_MEMORY or value.is_defined:
                yield value.name, value.is_defined, None
        elif not value.is_kernel:
            yield value.name, value.is_defined, signatures.of_ir(value)


def _of_ir(given: LinkInput, target: str) -> Unit:
    machine, context = backend_for(target).machine(), llvm.create_context()
    try:
        if given.kind == BITCODE:
            module = llvm.parse_bitcode(given.data, context)
        else:
            module = llvm.parse_assembly(given.data.decode(errors="replace"), context)
        with module:
            module.verify()
            triple, text = module.triple, str(module)
    except RuntimeError as error:
        reason, version = " ".join(str(error).strip().splitlines()[:2]), llvm.llvm_version_info[0]
        raise CompileError(
            f"{given.label} is not the IR of LLVM {version} or earlier: {reason}"
        ) from None
    if triple.partition("-")[0] not in ("", "unknown", machine.triple.partition("-")[0]):
        return Unit(given, text=triple)
    symbols = list(ir_symbols(parse_module(text)))
    defines = {name: (types,) for name, is_defined, types in symbols if is_defined}
    needs = {name: types for name, is_defined, types in symbols if not is_defined}
    return Unit(given, LLVM_IR, text, defines=defines, needs=needs)


def _of_ptx(given: LinkInput, text: str) -> Unit:
    try:
        module = ptx.parse_module(text)
    except ptx.ParseError as error:
        raise CompileError(f"{given.label} is not valid PTX: {error}") from None
    defines: dict[str, tuple[Signature | None, ...]] = {}
    needs: dict[str, Signature | None] = {}
    for name, each in (module.functions | module.variables).items():
        types = signatures.of_ptx(each) if isinstance(each, ptx.Function) else None
        if each.is_kernel if isinstance(each, ptx.Function) else each.space == "shared":
            continue
        if each.linkage == "extern":
            needs[name] = types
        elif each.linkage:
            defines[name] = (types,)
    return Unit(given, PTX, module=module, defines=defines, needs=needs)


def _of_cubin(given: LinkInput, data: bytes, target: str) -> Unit:
    if (cubin := read_cubin(data)) is None:
        raise CompileError(f"{given.label} is a damaged cubin; build it again")
    if not number_of(target) // 10 * 10 <= cubin.architecture <= number_of(target):
        return Unit(given, text=f"sm_{cubin.architecture}")
    defines = {name: (types,) for name, types in cubin.defines.items()}
    return Unit(given, CUBIN, cubin=cubin, defines=defines, needs=cubin.needs)


def _source_of(given: LinkInput) -> CudaSource:
    text = given.data.decode(errors="replace")
    return CudaSource(given.label, text, given.headers, given.options)


def _of_source(given: LinkInput, target: str, names: Sequence[str]) -> Unit:
    """The name of a template's instance gives away the types of an `extern "C"` function."""
    from ..cuda.nvrtc import translate
    from ..cuda.toolkit import find_toolkit

    source = _source_of(given)

    def probing(probed: Sequence[str]) -> Unit:
        whole = replace(source, text=source.text + _PROBE)
        expressions = [f"pj_probe<decltype({name})>" for name in probed]
        made = translate(find_toolkit(), whole, target, ["-rdc=true"], lto=False, names=expressions)
        unit = _of_ptx(given, made.code.decode(errors="replace"))
        found = zip(probed, map(_PROBED.fullmatch, made.symbols), strict=True)
        types = {name: signatures.mangled_types(match[1]) for name, match in found if match}
        defines = {
            symbol: (types.get(signatures.plain_name(symbol)), *known)
            for symbol, known in unit.defines.items()
        }
        return replace(unit, defines=defines)

    if names:
        with contextlib.suppress(CompileError):  # one of them is overloaded, or is something else
            return probing(names)
    unit = probing(())
    defined = [name for name in names if name in unit.defines]
    return _of_source(given, target, defined) if 0 < len(defined) < len(names) else unit


def _of_container(given: LinkInput, target: str, names: Sequence[str]) -> Unit:
    """LTO IR, alone or inside another file, does not list its functions. It is asked for these."""
    from ..cuda.builds import link_options

    built_for = _LTO_ARCHITECTURE.match(given.data) if given.kind == LTO_IR else None
    if built_for and (number := int.from_bytes(built_for[1], "little") // 10) > number_of(target):
        return Unit(given, text=f"sm_{number}")
    linker = linker_at(*cuda_tools())
    try:
        return _of_ptx(
            given, linker.functions_of(given, names, target, link_options(given.options))
        )
    except CompileError as error:
        if "requires that all inputs have LTO" not in str(error):
            raise CompileError(
                f"{given.label} cannot be linked: {str(error).strip()}\nIt may be damaged. LTO IR "
                "must come from nvJitLink's major version of CUDA and from none later than "
                "nvJitLink, which pip can upgrade"
            ) from None
    try:
        return _of_cubin(given, linker.link_inputs([given], target, ["-r"]).cubin, target)
    except CompileError as error:
        raise CompileError(f"{given.label} cannot be linked: {error}") from None


@functools.lru_cache(maxsize=32)
def _read(given: LinkInput, target: str, names: tuple[str, ...]) -> Unit:
    if given.kind in (BITCODE, LLVM_IR):
        return _of_ir(given, target)
    if target not in PTX_VERSIONS:
        return Unit(given, text="NVIDIA's GPUs")
    if given.kind == CUDA:
        return _of_source(given, target, names)
    if given.kind == CUBIN:
        return _of_cubin(given, given.data, target)
    if given.kind != PTX:
        return _of_container(given, target, names)
    unit = _of_ptx(given, given.data.decode(errors="replace"))
    built_for = unit.module.target.partition(",")[0].strip() if unit.module else ""
    fits = built_for == target or best_for([built_for], target)
    return unit if fits else Unit(given, text=built_for)


def identified(given: LinkInput) -> LinkInput:
    return given if given.kind else replace(given, kind=kind_of(given.data, given.label) or CUDA)


def read(given: LinkInput, target: str, wanted: frozenset[str] = frozenset()) -> Unit:
    """`wanted` are the symbols that will be looked for."""
    if (given := identified(given)).kind in (BITCODE, LLVM_IR, PTX, CUBIN):
        wanted = frozenset()
    elif given.kind == CUDA:
        texts = [given.data.decode(errors="replace"), *(text for _, text in given.headers)]
        wanted &= {name for text in texts for name in re.findall(r"\w+", text)}
    return _read(given, target, tuple(sorted(wanted)))


def _accounts(unit: Unit, symbol: str) -> list[Signature]:
    """All that is known of its types, the most telling first."""
    *from_source, from_code = unit.defines[symbol]
    return [types for types in (*from_source, signatures.of_symbol(symbol), from_code) if types]


def defined_in(unit: Unit, request: Request) -> str | None:
    """The unit's name for it. Python's declaration also finds a C++ function by its plain name."""
    found = [request.symbol] if request.symbol in unit.defines else []
    if not found and request.declaration:
        found = [name for name in unit.defines if signatures.plain_name(name) == request.symbol]
    if not found or not (wanted := request.signature):
        return found[0] if found else None
    conflicts = []
    for name in found:
        differing = [
            types for types in _accounts(unit, name) if not signatures.agree(wanted, types)
        ]
        if not differing:
            return name
        conflicts.append(signatures.spelled(signatures.plain_name(name), differing[0]))
    declared = signatures.spelled(signatures.plain_name(request.symbol), wanted)
    raise CompileError(
        f"{request.caller} calls {declared}, but {unit.input.label} defines "
        f"{' and '.join(conflicts)}; correct the definition or "
        f"{request.declaration or 'the declaration'}"
    )


def find(request: Request, target: str, wanted: frozenset[str]) -> tuple[Unit, str] | None:
    """The first definition."""
    for given in request.inputs:
        if name := defined_in(unit := read(given, target, wanted), request):
            return unit, name
    return None


def undefined(request: Request, target: str, wanted: frozenset[str]) -> CompileError:
    name, notes = signatures.plain_name(request.symbol), []
    for given in request.inputs:
        unit = read(given, target, wanted)
        if not unit.form:
            notes.append(f"{given.label} is for {unit.text}")
        elif unit.defines:
            listed = sorted(unit.defines, key=lambda symbol: (name not in symbol, symbol))
            more = ", ..." if listed[8:] else ""
            notes.append(f"{given.label} defines {', '.join(listed[:8])}{more}")
        else:
            needed = 'be extern "C", not be inline, and be built with -rdc=true'
            notes.append(f"{given.label} exports no such function; it must {needed}")
    declared = f" (see {request.declaration})" if request.declaration else ""
    spelling = f"`{name}`" + (f" ({request.symbol})" if name != request.symbol else "")
    units = (read(given, target, wanted) for given in request.inputs)
    needing = (unit.input.label for unit in units if request.symbol in unit.needs)
    caller = request.caller if request.declaration else next(needing, request.caller)
    return CompileError(
        f"{caller} calls {spelling}{declared}, which no link input defines for {target}; "
        "give one that does with link=, linked_with() or, in C, proteus_link_file()"
        + "".join(f"\n  {note}" for note in notes)
    )


def has_state(owner: str, variable: str, remedy: str = "make it const") -> CompileError:
    return CompileError(
        f"{owner} needs the variable `{variable}` of linked code, and each specialization would "
        f"have a copy that nothing else can reach; {remedy}, or pass it as an argument"
    )
