"""CUDA source to LTO IR or PTX, by NVRTC. Only a worker loads it, and directly, since importing
cuda.bindings would take longer than a small compile."""

import ctypes
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ...core.cuda_source import NOWHERE, CudaSource
from ...core.errors import CompileError
from .headers import STANDARD_HEADERS
from .includes import UNKNOWN_HEADER
from .toolkit import NEEDS_NVRTC, Toolkit

_MOST_LOG = 6000
_FIRST_TO_CACHE = 12, 9
_FOR_HEADERS = (
    "\nName the header's folder with -I in `flags`. If only host code needs it, put it within "
    "#ifndef __CUDACC_RTC__."
)
_FOR_TESTS = (
    "\nFor NVRTC, give __has_include the header's name, or a macro that has one definition as that "
    "name. __has_include_next is not supported."
)
_PRELUDE = "<proteus>"
_MAIN = NOWHERE + "main source"


class Rejected(CompileError):
    def __init__(self, name: str, log: str) -> None:
        shown = log.replace(_MAIN, name)[:_MOST_LOG]
        remedy = _FOR_HEADERS if "cannot open source file" in log else ""
        remedy += _FOR_TESTS if UNKNOWN_HEADER in log else ""
        super().__init__(f"NVRTC cannot compile {name}:\n{shown}{remedy}")
        self.log = log


@dataclass(frozen=True)
class Translated:
    code: bytes  # LTO IR, or PTX with no zero at its end
    symbols: tuple[str, ...]  # one for each name expression
    log: str  # the warnings
    cubin: bytes = b""


def with_prelude(
    source: CudaSource, prelude: str, ending: str = "", name: str = _PRELUDE
) -> CudaSource:
    return CudaSource(
        source.name,
        source.text + ending,
        ((name, prelude), *source.headers),
        (f"--pre-include={NOWHERE}{name}", *source.options),
    )


def _strings(texts: Sequence[str]) -> "ctypes.Array[ctypes.c_char_p]":
    encoded = [text.replace("\0", " ").encode(errors="replace") for text in texts]
    return (ctypes.c_char_p * len(encoded))(*encoded)


def _numbered(name: str, text: str) -> str:
    quoted = name.replace("\\", "\\\\").replace('"', '\\"').replace("\n", " ")
    return f'#line 1 "{quoted}"\n{text}\n'


@functools.cache
def _library(path: str) -> ctypes.CDLL:
    try:
        # NVRTC opens its built-in header by name, which a wheel's folder does not make known.
        for builtins in sorted(Path(path).parent.glob("libnvrtc-builtins.so.1[23].*"))[-1:]:
            ctypes.CDLL(str(builtins))
        library = ctypes.CDLL(path)
    except OSError as error:
        raise CompileError(f"{NEEDS_NVRTC} ({error})") from None
    library.nvrtcGetErrorString.restype = ctypes.c_char_p
    return library


def _release_of(library: ctypes.CDLL) -> tuple[int, int]:
    major, minor = ctypes.c_int(), ctypes.c_int()
    library.nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    return major.value, minor.value


def _fetch(library: ctypes.CDLL, program: ctypes.c_void_p, what: str) -> bytes:
    size = ctypes.c_size_t()
    getattr(library, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
    buffer = ctypes.create_string_buffer(size.value + 1)
    getattr(library, f"nvrtcGet{what}")(program, buffer)
    return buffer.raw[: size.value]


def _symbol(library: ctypes.CDLL, program: ctypes.c_void_p, expression: bytes | None) -> str:
    lowered = ctypes.c_char_p()
    library.nvrtcGetLoweredName(program, expression, ctypes.byref(lowered))
    return (lowered.value or b"").decode()


def translate(
    toolkit: Toolkit,
    source: CudaSource,
    target: str,
    options: Sequence[str] = (),
    *,
    lto: bool = True,
    names: Sequence[str] = (),
    assembles: bool = False,
) -> Translated:
    """`options` come after the source's own. `names` are name expressions, such as "axpy<float>",
    which are instantiated. The PTX is of a whole program unless `-rdc=true` is given."""
    library, program = _library(toolkit.nvrtc), ctypes.c_void_p()
    flags = _strings(
        [
            f"-arch={target if assembles else target.replace('sm_', 'compute_')}",
            # Its cache is the driver's, which it would start in every worker.
            *["--no-cache"] * (_release_of(library) >= _FIRST_TO_CACHE),
            *(["-dlto"] if lto else []),
            *(f"-I{folder}" for folder in toolkit.headers),
            *source.options,
            *options,
        ]
    )
    text, name = _strings([_numbered(source.name, source.text), _MAIN])
    headers = STANDARD_HEADERS | {
        NOWHERE + own: _numbered(own, contents) for own, contents in source.headers
    }
    status = library.nvrtcCreateProgram(
        ctypes.byref(program),
        text,
        name,
        len(headers),
        _strings([*headers.values()]),
        _strings([*headers]),
    )
    try:
        for expression in _strings(names):
            status = status or library.nvrtcAddNameExpression(program, expression)
        status = status or library.nvrtcCompileProgram(program, len(flags), flags)
        log = _fetch(library, program, "ProgramLog").rstrip(b"\0\n").decode(errors="replace")
        if status:
            raise Rejected(source.name, log or library.nvrtcGetErrorString(status).decode())
        return Translated(
            _fetch(library, program, "LTOIR") if lto else _fetch(library, program, "PTX")[:-1],
            tuple(_symbol(library, program, expression) for expression in _strings(names)),
            log,
            _fetch(library, program, "CUBIN") if assembles else b"",
        )
    finally:
        library.nvrtcDestroyProgram(ctypes.byref(program))
