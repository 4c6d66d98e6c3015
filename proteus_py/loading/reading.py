"""Chooses the tool that turns a file or a string into the items of a bundle."""

import contextlib
import itertools
import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass

from .. import _runtime
from ..compiler.targets import NVPTX, family_of
from ..core import fortran
from ..core.bundle import bundle_in_file, read_bundle
from ..core.errors import CompileError, ConfigError
from ..core.link_input import CUBIN
from ..core.link_kinds import kind_of
from ..core.native import NativeCode
from ..devices import driver
from .sources import cached_bundle_of, may_have_clang

_C_FAMILY = (".c", ".cc", ".cpp", ".cxx", ".c++", ".C", ".cu", ".hip")
_COMPILED = (*_C_FAMILY, ".ll", ".bc", *fortran.SUFFIXES)
_LANGUAGES = ("c", "c++", "cuda", "hip", "fortran")
_BY_SUFFIX = {".cu": "cuda", ".hip": "hip"}
_ARCHITECTURE = ("--offload-arch", "--cuda-gpu-arch", "-arch")
UNNAMED = "the source"
# LTO IR by itself, in a fatbin, and in an object file.
_LTO_STARTS = (b"\xedCN\x7f", b"\x50\xed\x55\xba", b"\x7fELF")
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(if|endif|include.*hip/hip_runtime\.h)", re.MULTILINE)
# Clang would take only the kernels that are annotated.
_EVERY_KERNEL = b"""#undef __global__
#define __global__ __attribute__((global, annotate("jit")))
"""


def _own_cccl(cuda_paths: Sequence[str]) -> list[str]:
    """That of the toolkit which clang will take. A later one may ask more of it than it has."""
    ptxas = shutil.which("ptxas")
    beside = [os.path.dirname(os.path.dirname(os.path.realpath(ptxas)))] if ptxas else []
    named = [flag.partition("=")[2] for flag in cuda_paths[-1:]]
    toolkits = (t for t in named or (*beside, "/usr/local/cuda") if os.path.isdir(f"{t}/nvvm"))
    return [f"{toolkit}/include/cccl" for toolkit in itertools.islice(toolkits, 1)]


def _for_cuda(given: list[str]) -> list[str]:
    """Clang's flags. It does not know the folder in which CUDA 13 keeps CCCL."""
    from ..compiler.cuda.flags import read_flags
    from ..compiler.cuda.toolkit import header_folders

    read = read_flags(given)
    folders = (*_own_cccl(read.toolkit), *header_folders()[1:])
    cccl = [folder for folder in folders if folder.endswith("cccl") and os.path.isdir(folder)]
    flags = [*read.for_clang(), *(f"-idirafter{folder}" for folder in cccl[:1])]
    if any(flag.startswith(_ARCHITECTURE) for flag in flags) or not driver.is_available():
        return flags
    targets = {driver.target_of(device) for device in range(_runtime.device_count())}
    return [
        *flags,
        *(f"--offload-arch={target}" for target in sorted(targets) if family_of(target) is NVPTX),
    ]


@dataclass(frozen=True)
class Options:
    flags: list[str]
    instantiate: list[str]
    compiler: str | None


def _clang_input(
    path: str | None, contents: bytes, language: str, options: Options
) -> tuple[list[str], str | None, bytes]:
    """The words for the AOT step, its standard input, and the contents of what it compiles."""
    flags = _for_cuda(options.flags) if language == "cuda" else options.flags
    if path and not options.instantiate:
        return [os.path.abspath(path), *flags], None, contents
    source = "" if path else contents.decode(errors="replace")
    for number, name in enumerate(options.instantiate):
        source += f'\n#line {number + 1} "<instantiate>"\n'
        source += f"__attribute__((used)) static auto proteus_instance_{number} = &{name};"
    included = ["-include", os.path.abspath(path)] if path else []
    return [*flags, *included, "-x", language, "-"], source, source.encode(errors="replace")


def _every_kernel(
    path: str | None, contents: bytes, options: Options
) -> tuple[list[str], str | None, bytes]:
    """As `_clang_input`."""
    text = os.fsencode(f'#include "{os.path.abspath(path)}"') if path else b"#line 1\n" + contents
    words, source, compiled = _clang_input(None, _EVERY_KERNEL + text, "cuda", options)
    return words, source, compiled + contents


def _from_cuda(path: str | None, contents: bytes, options: Options) -> Sequence[object]:
    """NVRTC has the first turn, so that installing clang changes nothing that loaded without it.
    Clang gets what NVRTC refuses, and adds the instances of templates that host code launches."""
    from ..compiler.cuda.includes import gather
    from .cuda import kernels_of_source

    def by_clang() -> list[NativeCode]:
        if options.compiler is None and may_have_clang():
            with contextlib.suppress(CompileError):
                bundle = cached_bundle_of(*_every_kernel(path, contents, options))
                return [c for c in read_bundle(bundle, origin) if isinstance(c, NativeCode)]
        return []

    origin = path or UNNAMED
    source = gather(contents.decode("utf-8-sig", errors="replace"), path, options.flags)
    try:
        kernels = kernels_of_source(source, options.instantiate, options.flags)
    except CompileError:
        if found := by_clang():
            return found
        raise
    if not all(word in repr(source) for word in ("template", "<<<", "annotate")):
        return kernels
    symbols = {kernel.symbol for kernel in kernels}
    return [*kernels, *(c for c in by_clang() if "<" in c.name and c.symbol not in symbols)]


def _from_code(
    path: str | None, contents: bytes, language: str, options: Options
) -> Sequence[object]:
    if language == "cuda" and options.compiler != "clang":
        return _from_cuda(path, contents, options)
    if options.compiler == "nvrtc":
        raise ConfigError(f"load: NVRTC compiles only CUDA, and {path or UNNAMED} is not")
    bundle = cached_bundle_of(*_clang_input(path, contents, language, options))
    return read_bundle(bundle, path or UNNAMED)


def read_lto_ir(contents: bytes, origin: str, options: Options) -> Sequence[object]:
    from .cuda import kernels_of_lto_ir

    if options.instantiate or options.compiler == "clang":
        raise ConfigError(f"load: {origin} is LTO IR, which has no templates and is not for clang")
    if not contents.startswith(_LTO_STARTS) or kind_of(contents, origin) == CUBIN:
        raise CompileError(f"{origin} is not LTO IR; build it with nvcc -dlto --ltoir, or NVRTC")
    return kernels_of_lto_ir(contents, origin, options.flags)


def read_file(path: str, options: Options) -> Sequence[object]:
    try:
        with open(path, "rb") as file:
            start = file.read(4)
            is_lto_ir = start in _LTO_STARTS[:2] or path.endswith((".ltoir", ".o"))
            is_bundle = not is_lto_ir and not path.endswith(_COMPILED)
            contents = bundle_in_file(path) if is_bundle else start + file.read()
    except (OSError, ValueError) as error:
        raise CompileError(f"cannot load {path}: {getattr(error, 'strerror', error)}") from None
    if is_lto_ir:
        return read_lto_ir(contents, path, options)
    if not is_bundle:
        return _from_code(path, contents, _BY_SUFFIX.get(os.path.splitext(path)[1], "c++"), options)
    if options.flags or options.instantiate or options.compiler:
        raise ConfigError(f"load: {path} is not a source file, so it takes no options")
    return read_bundle(contents, path)


def _language_of(source: str) -> str:
    """A source that includes HIP's header only under a condition is meant for other uses too."""
    depth = 0
    for directive in _DIRECTIVE.findall(source):
        depth += {"if": 1, "endif": -1}.get(directive, 0)
        if directive.startswith("include") and not depth:
            return "hip"
    return "cuda" if "__global__" in source else "c++"


def read_source(source: str, language: str | None, options: Options) -> Sequence[object]:
    language = language or ("cuda" if options.compiler == "nvrtc" else _language_of(source))
    if language not in _LANGUAGES:
        known = ", ".join(map(repr, _LANGUAGES))
        raise ConfigError(f"load: the language must be one of {known}, not {language!r}")
    return _from_code(None, source.encode(errors="replace"), language, options)
