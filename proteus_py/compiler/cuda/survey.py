"""Finds the kernels of CUDA source or LTO IR, with their parameters and what they mark."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace

from ... import ptx
from ...core.cuda_kernel import CudaBuild, CudaFindings, CudaKernel, CudaSurvey
from ...core.cuda_source import CudaSource
from ...core.demangling import signature_of
from ...core.errors import CompileError
from ...core.job import Compiled
from ...core.native import CType, NativeParameter
from ...core.packing import pack
from ..backends.nvptx.jitlink import JitLink, linker_at
from ..targets import PTX_VERSIONS
from . import marks
from .addresses import Addresses
from .builds import build_ptx, ptx_of_lto_ir
from .dwarf import DebugInfo
from .host_code import code_of, host_code_used, scopes_at, with_implied_headers, without_host_code
from .nvrtc import Rejected, Translated, translate, with_prelude
from .toolkit import find_toolkit
from .variables import device_variables, open_variables

_LIBRARY_KERNEL = re.compile(r"(?:cub|thrust|cuda)::")

_NUMBERS = {
    name: CType(kind, size, name)
    for kind, size, names in [
        ("bool", 1, "bool"),
        ("int", 1, "char, signed char"),
        ("int", 2, "short"),
        ("int", 4, "int"),
        ("int", 8, "long, long long"),
        ("uint", 1, "unsigned char"),
        ("uint", 2, "unsigned short"),
        ("uint", 4, "unsigned int"),
        ("uint", 8, "unsigned long, unsigned long long"),
        ("float", 2, "__half, __nv_bfloat16"),
        ("float", 4, "float"),
        ("float", 8, "double"),
    ]
    for name in names.split(", ")
}


def _reached(module: ptx.Module, entry: ptx.Function) -> list[ptx.Function]:
    return [module.functions[n] for n in module.reached_from(entry.name) if n in module.functions]


def _inlined_size(name: str, module: ptx.Module, sizes: dict[str, int]) -> int:
    """In instructions, with each callee's counted wherever it is called."""
    if name not in sizes and name in module.functions:
        sizes[name] = 0  # where it calls itself
        own = module.functions[name].instructions()
        named = (o for each in own if each.opcode == "call" for o in each.operands)
        callees = (_inlined_size(o, module, sizes) for o in named if isinstance(o, str))
        sizes[name] = len(own) + sum(callees)
    return sizes.get(name, 0)


def _kernel(
    functions: Sequence[ptx.Function], parameters: Sequence[tuple[str, CType]], target: str
) -> CudaKernel:
    """`functions` are the kernel, and then what it calls."""
    entry = functions[0]
    read = {o for function in functions for each in function.instructions() for o in each.operands}
    return CudaKernel(
        name=signature_of(entry.name).name,
        symbol=entry.name,
        is_kernel=True,
        bitcode=b"",
        parameters=tuple(
            NativeParameter(name, type_, ((n, 0, False),))
            for n, (name, type_) in enumerate(parameters)
        ),
        result=CType("void", 0, "void"),
        argument_sizes=tuple(parameter.size for parameter in entry.parameters),
        folds=(),
        reads_block=True,
        reads_grid=tuple(f"%nctaid.{axis}" in read for axis in "xyz"),
        architecture=target,
    )


def _scope_of(name: str, source: CudaSource) -> str:
    """The namespace of an `extern "C"` kernel, which nothing compiled records."""
    for text in (source.text, *(text for _, text in source.headers)):
        if found := re.search(rf"\b{re.escape(name)}\s*\(", code := code_of(text)):
            return "".join(f"{scope}::" for scope in scopes_at(code, found.start()) if scope)
    return ""


def expression_for(symbol: str, source: CudaSource) -> str:
    signature = signature_of(symbol)
    if signature.types is None:
        return f"(&{_scope_of(signature.name, source)}{signature.name})"
    return f"static_cast<void (*)({', '.join(signature.types)})>(&{signature.name})"


def _debug_build(survey: CudaSurvey) -> tuple[CudaSource, Translated]:
    assert survey.source
    source, logs = marks.with_markers(survey.source), []
    while True:
        try:
            return source, translate(
                find_toolkit(),
                with_prelude(source, marks.FINDING),
                survey.target,
                ["-G", "-rdc=true", "-diag-suppress=47,177,550,1215,1444"],
                lto=False,
                names=survey.instantiate,
            )
        except Rejected as error:
            logs.append(error.log)
            mended = with_implied_headers(source, error.log)
            if mended == source and (mended := without_host_code(source, error.log)) == source:
                raise Rejected(source.name, error.log + host_code_used(logs)) from None
            source = mended


def _annotations(source: CudaSource, kernels: Sequence[CudaKernel], target: str) -> dict[int, str]:
    if not kernels or marks.MARKER not in repr(source):
        return {}
    named = with_prelude(source, marks.FINDING, marks.naming(kernels))
    options = ["-rdc=true", "-fdevice-syntax-only"]
    try:
        log = translate(find_toolkit(), named, target, options, lto=False).log
    except Rejected as error:
        log = error.log
    return marks.annotations_in(log)


def _is_const(type_: CType) -> bool:
    return type_.is_const or bool(type_.element and _is_const(type_.element))


def _in_source(survey: CudaSurvey) -> CudaFindings:
    source, built = _debug_build(survey)
    module = ptx.parse_module(built.code.decode(errors="replace"))
    info, kernels, sizes = DebugInfo(module), [], dict[str, int]()
    warnings, types = [built.log] if built.log else [], info.variables()
    constants = {symbol for symbol, type_ in types.items() if _is_const(type_)}
    for entry in module.kernels:
        if entry.name not in built.symbols and _LIBRARY_KERNEL.match(signature_of(entry.name).name):
            continue
        functions = _reached(module, entry)
        kernel = _kernel(functions, info.parameters(entry.name), survey.target)
        if len(kernel.parameters) != len(kernel.argument_sizes):
            raise CompileError(f"NVRTC does not describe all parameters of {kernel.name}")
        kernels.append(
            replace(
                kernel,
                folds=tuple(marks.called(kernel.name, kernel.parameters, functions, warnings)),
                expression=expression_for(entry.name, source),
                constants=tuple(sorted(constants)),
                statements=_inlined_size(entry.name, module, sizes),
            )
        )
    for number, text in _annotations(source, kernels, survey.target).items():
        kernel = kernels[number]
        folds = tuple(marks.annotated(kernel.name, kernel.parameters, text))
        kernels[number] = replace(kernel, folds=folds + kernel.folds)
    # A whole program would take a variable that it only declares for its own.
    is_open = bool(open_variables(module))
    variables = device_variables(module, constants, types)
    said = tuple(dict.fromkeys(warnings))
    return CudaFindings(source, tuple(kernels), said, variables, ("-rdc=true",) * is_open)


def _declared(spelling: str | None, parameter: ptx.Variable, is_only_read: bool) -> CType:
    """As much as the mangled name says, and otherwise as much as the PTX does."""
    if spelling and (pointer := re.fullmatch(r"(.*?)( const)?(?: volatile)?[*&]", spelling)):
        unknown = CType("opaque", 0, pointer[1])
        element = replace(_NUMBERS.get(pointer[1], unknown), is_const=bool(pointer[2]))
        return CType("pointer", 8, element=element)
    if spelling in _NUMBERS:
        return _NUMBERS[spelling]
    if parameter.type in ("f32", "f64"):
        return _NUMBERS["float" if parameter.size == 4 else "double"]
    kind = "integer" if parameter.type[0] in "us" else "unknown"
    target = CType("void", 0, "void", is_const=is_only_read)
    return CType(kind, parameter.size, spelling or f"{8 * parameter.size}-bit", element=target)


def _oldest_ptx(survey: CudaSurvey, linker: JitLink) -> tuple[str, str]:
    """LTO IR links for its own architecture and later ones."""
    failures = []
    for target in itertools.dropwhile(survey.target.__ne__, PTX_VERSIONS):
        try:
            return ptx_of_lto_ir(survey.lto_ir, target, (), linker), target
        except CompileError as error:
            failures.append(error)
    raise CompileError(
        f"{survey.name} is missing, damaged, or newer than nvJitLink {linker.version()}; "
        f"build it again with -dlto, or upgrade nvidia-nvjitlink\n{failures[0]}"
    )


def _in_lto_ir(survey: CudaSurvey, linker: JitLink) -> CudaFindings:
    text, target = _oldest_ptx(survey, linker)
    module, kernels = ptx.parse_module(text), []
    for entry in module.kernels:
        own, spellings = entry.parameters, signature_of(entry.name).types
        known = spellings if spellings and len(spellings) == len(own) else [None] * len(own)
        addresses = Addresses(entry)
        parameters = [
            (f"argument_{n}", _declared(spelling, each, addresses.is_only_read_through(each.name)))
            for n, (spelling, each) in enumerate(zip(known, own, strict=True), 1)
        ]
        kernels.append(_kernel(_reached(module, entry), parameters, target))
    used = {name for entry in module.kernels for name in module.reached_from(entry.name)}
    unused = module.variables.keys() - used  # CCCL's headers leave hundreds
    return CudaFindings(None, tuple(kernels), (), device_variables(module, unused))


def answer(survey: CudaSurvey, linker_path: str, libdevice: str) -> Compiled:
    linker = linker_at(linker_path, libdevice)
    try:
        if isinstance(survey, CudaBuild):
            return Compiled(build_ptx(survey, linker), "")
        found = _in_source(survey) if survey.source else _in_lto_ir(survey, linker)
    except ptx.ParseError as error:
        raise CompileError(f"the assembly in {survey.name} is not valid PTX: {error}") from None
    return Compiled(pack(found), "")
