"""From CUDA source or LTO IR to PTX."""

import zlib
from collections.abc import Sequence

from ...core.cuda_kernel import CudaBuild
from ...core.link_input import LTO_IR, LinkInput
from ...core.link_kinds import kind_of
from ..backends.nvptx.jitlink import JitLink
from . import marks
from .nvrtc import Translated, translate, with_prelude
from .toolkit import find_toolkit

_QUIET = "--disable-warnings"  # the survey has given those that are about the user's code


def link_options(options: Sequence[str]) -> list[str]:
    """nvJitLink's, for those of NVRTC that LTO IR does not record."""
    words = [word.lstrip("-").replace("_", "-") for word in options]
    chosen = {"ftz": 1, "prec-div": 0, "prec-sqrt": 0} if "use-fast-math" in words else {}
    for name, _, value in (word.partition("=") for word in words):
        if name in ("ftz", "prec-div", "prec-sqrt", "fmad"):
            chosen[name.replace("fmad", "fma")] = int(value in ("true", "1"))
    lines = ["-lineinfo"] * ("lineinfo" in words)
    return [*(f"-{name}={value}" for name, value in chosen.items()), *lines]


def ptx_of_lto_ir(lto_ir: bytes, target: str, options: Sequence[str], linker: JitLink) -> str:
    """It may lie in a fatbin or an object file."""
    given = LinkInput(kind_of(lto_ir, "the LTO IR") or LTO_IR, lto_ir)
    return linker.optimized_ptx([given], target, link_options(options))


def translated(build: CudaBuild, assembles: bool = False) -> Translated:
    """Of a build from source. If it `assembles`, it has NVRTC's cubin too."""
    assert build.source
    source = with_prelude(build.source, marks.IGNORING)
    options = [_QUIET, *(each for each in build.options if each not in source.options)]
    return translate(
        find_toolkit(),
        source,
        build.target,
        options,
        lto=False,
        names=build.instantiate,
        assembles=assembles,
    )


def build_ptx(build: CudaBuild, linker: JitLink) -> bytes:
    """Of all kernels, compressed."""
    if not build.source:
        text = ptx_of_lto_ir(build.lto_ir, build.target, build.options, linker)
        return zlib.compress(text.encode(), 1)
    return zlib.compress(translated(build).code, 1)
