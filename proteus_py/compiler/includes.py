"""Reads CUDA source and the user's headers into one value.

NVRTC cannot say which files it read. So it is given no folder of the user's, and every header that
the source may include goes with it as text. What is compiled is then exactly what is in the key.
"""

import os
import re
from collections.abc import Sequence

from ..core.cuda_source import NOWHERE, CudaSource
from ..core.errors import CompileError
from .cuda_headers import INTERFACE

_NAMED = re.compile(
    r'(^[ \t]*#[ \t]*include[ \t]*|\b__has_include[ \t]*\([ \t]*)("[^"\n]+"|<[^>\n]+>)',
    re.MULTILINE,
)
# NVRTC would open what these name, if it is a whole path, and the key would not hold it.
_UNNAMED = re.compile(r'^[ \t]*#[ \t]*(?=import|include(?![ \t]*["<]))', re.MULTILINE)
_REFUSAL = "#error for NVRTC, name the header itself, in quotes or angle brackets: #"
_VALUED = {"-I": "-I", "-isystem": "-I", "--include-path": "-I", "-include": "-include"}
_VALUED |= {"--pre-include": "-include", "-D": "-D", "-U": "-U", "-arch": "-arch"}
_SPELLINGS = {"-ffast-math": "--use_fast_math", "-ffp-contract=off": "--fmad=false"}
# NVRTC always optimizes, and the target is the launch's.
_IGNORED = re.compile(
    r"-O[0-3s]?|-W.*|-[gw]|--disable-warnings|--cuda-path=.*|-fPIC|--?expt-.*|--?(offload-|cuda-gpu-)?arch=.*|--gpu-architecture=.*"
)


def read_text(path: str) -> str:
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return file.read()
    except (OSError, ValueError) as error:
        raise CompileError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None


def _sorted_flags(flags: Sequence[str]) -> tuple[list[str], list[str], list[str]]:
    """The folders of headers, the headers to include first, and NVRTC's options."""
    found: dict[str, list[str]] = {"-I": [], "-include": [], "-arch": [], "": []}
    words = iter(flags)
    for word in words:
        flag = max((flag for flag in _VALUED if word.startswith(flag)), key=len, default=None)
        if flag:
            value = word.removeprefix(flag).removeprefix("=") or next(words, "")
            kind = _VALUED[flag]
            found[kind if kind in found else ""].append(value if kind in found else kind + value)
        elif not _IGNORED.fullmatch(word):
            found[""].append(_SPELLINGS.get(word, word.replace("-std=gnu", "-std=c")))
    return found["-I"], found["-include"], found[""]


def gather(text: str, path: str | None = None, flags: Sequence[str] = ()) -> CudaSource:
    """`text` is that of the file at `path`, if it has one. `flags` are clang's or nvcc's."""
    folders, first, options = _sorted_flags(flags)
    # CUDA's own headers are the toolkit's business.
    folders = [f for f in folders if not os.path.exists(os.path.join(f, "cuda_runtime_api.h"))]
    home = os.path.dirname(path or "") or "."
    names: dict[str, str] = {}  # by real path
    waiting: list[tuple[str, str]] = []

    def spelling(written: str, beside: str) -> str:
        places = [beside] * written.startswith('"') + folders
        paths = (os.path.join(place, written[1:-1]) for place in places)
        found = next(filter(os.path.isfile, paths), None)
        if found is None or written[1:-1] == INTERFACE:
            return written
        if (real := os.path.realpath(found)) not in names:
            name = re.sub(r'^[./]+|["\\]', "", os.path.normpath(written[1:-1]))
            name = os.path.basename(name) if os.path.isabs(written[1:-1]) else name
            while name in names.values():
                name = "./" + name
            names[real] = name
            waiting.append((name, found))
        return f'"{NOWHERE}{names[real]}"'

    def redirected(contents: str, beside: str) -> str:
        contents = _UNNAMED.sub(_REFUSAL, contents)
        return _NAMED.sub(lambda match: match[1] + spelling(match[2], beside), contents)

    options += ["--pre-include=" + spelling(f'"{name}"', ".")[1:-1] for name in first]
    text = redirected(text, home)
    # The list grows while it is walked.
    headers = [(name, redirected(read_text(at), os.path.dirname(at))) for name, at in waiting]
    name = os.path.basename(path).encode(errors="replace").decode() if path else "<source>"
    return CudaSource(name, text, tuple(headers), tuple(options))
