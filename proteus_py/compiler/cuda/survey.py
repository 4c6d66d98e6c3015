"""Finds the kernels of CUDA source or LTO IR, with their parameters and what they mark."""

import functools
import itertools
import re
from collections.abc import Sequence
from dataclasses import replace

from ...core.cuda_kernel import CudaFindings, CudaKernel, CudaSurvey
from ...core.cuda_source import NOWHERE, CudaSource
from ...core.errors import CompileError
from ...core.link_input import LTO_IR, LinkInput
from ...core.link_kinds import kind_of
from ...core.native import CType, NativeParameter
from ..backends.nvptx.jitlink import TOO_NEW, UPGRADE, JitLink
from ..targets import PTX_VERSIONS
from . import marks
from .dwarf import DebugInfo
from .host_code import code_of, host_code_used, scopes_at, with_implied_headers, without_host_code
from .names import signature_of
from .nvrtc import Rejected, Translated, translate
from .ptx import Addresses, Function, Parameter, functions_in, inlined_size, reached_from
from .toolkit import find_toolkit

_PRELUDE = "<proteus>"
_LEFT_TO_LINK = re.compile(
    r"^\.extern \.func\s+(?:\([^)]*\)\s*)?(?!vprintf|malloc|free|__|\w*proteus)\w", re.MULTILINE
)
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


def with_prelude(source: CudaSource, prelude: str, ending: str = "") -> CudaSource:
    return CudaSource(
        source.name,
        source.text + ending,
        ((_PRELUDE, prelude), *source.headers),
        (f"--pre-include={NOWHERE}{_PRELUDE}", *source.options),
    )


def _kernel(
    entry: Function, parameters: Sequence[tuple[str, CType]], ptx: str, target: str
) -> CudaKernel:
    """`ptx` is that of the kernel and what it calls."""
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
        reads_grid=tuple(f"%nctaid.{axis}" in ptx for axis in "xyz"),
        architecture=target,
        directives=entry.directives,
    )


def _scope_of(name: str, source: CudaSource) -> str:
    """The namespace of an `extern "C"` kernel, which nothing compiled records."""
    for text in (source.text, *(text for _, text in source.headers)):
        if found := re.search(rf"\b{re.escape(name)}\s*\(", code := code_of(text)):
            return "".join(f"{scope}::" for scope in scopes_at(code, found.start()) if scope)
    return ""


def _expression(symbol: str, source: CudaSource) -> str:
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


def linker_lag(linker: JitLink) -> str | None:
    """What is lost if it is older than NVRTC, and so refuses NVRTC's LTO IR."""
    made = translate(find_toolkit(), CudaSource("trial", "__global__ void trial() {}"), "sm_75")
    try:
        linker.optimized_ptx([as_input(made.code)], "sm_75")
    except CompileError as error:
        if TOO_NEW not in str(error):
            raise
        return f"nvJitLink {linker.version()} is older than NVRTC, and cannot inline linked CUDA"
    return None


def _in_source(survey: CudaSurvey, linker: JitLink) -> CudaFindings:
    source, built = _debug_build(survey)
    ptx = built.code.decode(errors="replace")
    functions, info, kernels = functions_in(ptx), DebugInfo(ptx), []
    warnings, constants = [built.log] if built.log else [], info.constants()
    for entry in functions.values():
        is_users = entry.name in built.symbols or not _LIBRARY_KERNEL.match(
            signature_of(entry.name).name
        )
        if not entry.is_entry or not is_users:
            continue
        bodies = [function.body for function in reached_from(entry, functions)]
        kernel = _kernel(entry, info.parameters(entry.name), "".join(bodies), survey.target)
        if len(kernel.parameters) != len(kernel.argument_sizes):
            raise CompileError(f"NVRTC does not describe all parameters of {kernel.name}")
        kernels.append(
            replace(
                kernel,
                folds=tuple(marks.called(kernel.name, kernel.parameters, bodies, warnings)),
                expression=_expression(entry.name, source),
                constants=constants,
                statements=inlined_size(entry, functions),
            )
        )
    for number, text in _annotations(source, kernels, survey.target).items():
        kernel = kernels[number]
        folds = tuple(marks.annotated(kernel.name, kernel.parameters, text))
        kernels[number] = replace(kernel, folds=folds + kernel.folds)
    if _LEFT_TO_LINK.search(ptx) and (lag := linker_lag(linker)):
        warnings.append(f"{survey.name}: {lag}; {UPGRADE}")
    return CudaFindings(source, tuple(kernels), tuple(dict.fromkeys(warnings)))


@functools.lru_cache(maxsize=64)
def _directives(source: CudaSource, expression: str, target: str) -> str:
    plain = with_prelude(source, marks.IGNORING)
    built = translate(
        find_toolkit(), plain, target, ["-G", "-rdc=true"], lto=False, names=[expression]
    )
    return functions_in(built.code.decode(errors="replace"))[built.symbols[0]].directives


def directives_for(kernel: CudaKernel, target: str) -> str:
    """Launch bounds may depend on __CUDA_ARCH__, or on a library's macro for it."""
    if kernel.source and target != kernel.architecture:
        text = repr(kernel.source)
        if "ARCH" in text and re.search("launch_bounds|maxnreg|cluster_dims|block_size", text):
            return _directives(kernel.source, kernel.expression, target)
    return kernel.directives


def _declared(spelling: str | None, parameter: Parameter, is_only_read: bool) -> CType:
    """As much as the mangled name says, and otherwise as much as the PTX does."""
    if spelling and (pointer := re.fullmatch(r"(.*?)( const)?(?: volatile)?[*&]", spelling)):
        unknown = CType("opaque", 0, pointer[1])
        element = replace(_NUMBERS.get(pointer[1], unknown), is_const=bool(pointer[2]))
        return CType("pointer", 8, element=element)
    if spelling in _NUMBERS:
        return _NUMBERS[spelling]
    if parameter.kind == "f":
        return _NUMBERS["float" if parameter.size == 4 else "double"]
    kind = "integer" if parameter.kind in ("u", "s") else "unknown"
    target = CType("void", 0, "void", is_const=is_only_read)
    return CType(kind, parameter.size, spelling or f"{8 * parameter.size}-bit", element=target)


def as_input(lto_ir: bytes) -> LinkInput:
    """It may lie in a fatbin or an object file."""
    return LinkInput(kind_of(lto_ir, "the LTO IR") or LTO_IR, lto_ir)


def _oldest_ptx(survey: CudaSurvey, linker: JitLink) -> tuple[str, str]:
    """LTO IR links for its own architecture and later ones."""
    failures = []
    for target in itertools.dropwhile(survey.target.__ne__, PTX_VERSIONS):
        try:
            return linker.optimized_ptx([as_input(survey.lto_ir)], target), target
        except CompileError as error:
            failures.append(error)
    raise CompileError(
        f"{survey.name} is missing, damaged, or newer than nvJitLink {linker.version()}; "
        f"build it again with -dlto, or upgrade nvidia-nvjitlink\n{failures[0]}"
    )


def _in_lto_ir(survey: CudaSurvey, linker: JitLink) -> CudaFindings:
    ptx, target = _oldest_ptx(survey, linker)
    functions, kernels = functions_in(ptx), []
    for entry in (function for function in functions.values() if function.is_entry):
        own, spellings = entry.parameters, signature_of(entry.name).types
        known = spellings if spellings and len(spellings) == len(own) else [None] * len(own)
        addresses = Addresses([entry])
        parameters = [
            (f"argument_{n}", _declared(spelling, each, addresses.is_only_read_through(each.name)))
            for n, (spelling, each) in enumerate(zip(known, own, strict=True), 1)
        ]
        bodies = "".join(function.body for function in reached_from(entry, functions))
        kernels.append(_kernel(entry, parameters, bodies, target))
    return CudaFindings(None, tuple(kernels), ())


def find_kernels(survey: CudaSurvey, linker: JitLink) -> CudaFindings:
    return _in_source(survey, linker) if survey.source else _in_lto_ir(survey, linker)
