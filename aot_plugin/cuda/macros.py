"""Makes clang take the branches that nvcc took in the user's files.

`#ifdef __NVCC__` or `#if __GNUC__ > 8` may choose between two answers. Defining nvcc's macros for
the whole run would break the system's headers, which use them to choose extensions. So clang reads
copies of the user's files, in which each macro that the compilers disagree on has a new name, and
that name has nvcc's value.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from ..sources.unit import marked_path
from ..toolchain.options import group_options
from .side_run import output_of, remapped

_MARKER = re.compile(r'^# \d+ "((?:\\.|[^"\\])*)"([ \d]*)$', re.MULTILINE)
_DEFINITION = re.compile(r"^#define (_[_A-Z]\w*)(?: (.*))?$", re.MULTILINE)
# Comments and literals are matched only to be passed over.
_TOKEN = re.compile(
    rb"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'|\b(_[_A-Z]\w*)""", re.DOTALL
)
_OUR_HEADERS = os.path.join(os.path.dirname(os.path.dirname(os.path.realpath(__file__))), "include")
_PREFIX = "__proteus_nvcc"
# clang defines the first in a header, and the second follows -std.
_ALIKE = {"__CUDACC__", "__cplusplus"}


def _is_under(path: str, folders: Sequence[str]) -> bool:
    return any(path.startswith(folder + os.sep) for folder in folders)


def _predefined(text: str) -> dict[str, str]:
    """From the output of -dD: what the compiler and its command line define."""
    pieces = _MARKER.split(text)
    sections = zip(pieces[1::3], pieces[3::3], strict=True)
    return dict(_DEFINITION.findall("\n".join(body for name, body in sections if name[:1] == "<")))


def _users_files(text: str, preprocess: Sequence[str], toolkit: str) -> set[str]:
    """All but the toolkit's, ours, and those that the host compiler finds by itself."""
    options = group_options(preprocess[1:], is_nvcc=False)
    named = [o[-1].removeprefix("-isystem") for o in options if o[0].startswith("-isystem")]
    named = [os.path.realpath(folder) for folder in named]
    is_system: dict[str, bool] = {}
    for name, flags in _MARKER.findall(text):
        # A later marker may be flagged for a pragma, or for the expansion of a system's macro.
        is_system.setdefault(name, "3" in flags.split())
    files = set()
    for name, flagged in is_system.items():
        path = marked_path(name)
        real = os.path.realpath(path)
        trusted = _is_under(real, (toolkit, _OUR_HEADERS)) or real.endswith(
            "proteus/JitInterface.h"
        )
        if os.path.isfile(real) and not trusted and (not flagged or _is_under(real, named)):
            files.add(real)
    return files


def _host_library_flags(text: str) -> list[str]:
    """The C++ library of nvcc's host compiler, and that compiler's own headers, such as omp.h."""
    found = re.search(r'^# \d+ "(/[^"]*/gcc/[^"]*)/include/stddef\.h"', text, re.MULTILINE)
    if not found or not os.path.exists(os.path.join(found[1], "crtbegin.o")):
        return []
    return [f"--gcc-install-dir={found[1]}", "-idirafter", os.path.join(found[1], "include")]


def nvcc_view(
    preprocess: Sequence[str], clang: Sequence[str], toolkit: str, folder: Path
) -> list[str]:
    """Flags to add to the command `clang`. `preprocess` is nvcc's step for the same device code."""
    text = output_of([*preprocess, "-dD"], "its device code cannot be preprocessed").stdout
    probe = [*clang, "--cuda-device-only", "-nocudainc", "-nocudalib", "-E", "-dD", os.devnull]
    # A forced include needs the headers that the probe leaves out, and defines nothing of interest.
    probe = [
        w for before, w in zip(["", *probe], probe, strict=False) if "-include" not in (before, w)
    ]
    nvccs, clangs = (
        _predefined(text),
        _predefined(output_of(probe, "clang refuses its settings").stdout),
    )
    differing = {name for name in nvccs | clangs if nvccs.get(name) != clangs.get(name)} - _ALIKE

    used = set()

    def rename(token: re.Match[bytes]) -> bytes:
        if not token[1] or token[1].decode() not in differing:
            return token[0]
        used.add(token[1].decode())
        return _PREFIX.encode() + token[1]

    flags = _host_library_flags(text)
    for path in sorted(_users_files(text, preprocess, toolkit)):
        flags += remapped(path, lambda source: _TOKEN.sub(rename, source), folder)
    return flags + [f"-D{_PREFIX}{name}={nvccs[name]}" for name in sorted(used & nvccs.keys())]
