"""From clang's IR of a translation unit to the code of its annotated functions.

`functions.extract` is the way in, and `dispatch.add_dispatch` rewrites a host unit. This module
holds what is needed before them, so that a file with no annotation loads no LLVM.
"""

import re
from typing import NamedTuple

# No pass may have inlined or changed anything yet. Debug info names the parameters and lays out the
# closures; clang's default level would leave out classes whose constructors are in other files.
CC1_FLAGS = ("-disable-llvm-passes", "-debug-info-kind=limited")
CLANG_FLAGS = tuple(word for flag in CC1_FLAGS for word in ("-Xclang", flag))

HEADER_END = "struct proteus_interface_ends;"
ANNOTATION = r'annotate(?:__)?\s*\((?:\s|#[^\n]*\n)*"jit"'
# Such a literal may hold the text of a CppJitModule, whose annotations are not the file's own.
_RAW_STRING = re.compile(rb'R"(?<![^\WuUL8]R")(?P<fence>[^\s()\\"]{0,16})\((?s:.*?)\)(?P=fence)"')

_HEADER = (b"struct proteus_interface_begins;", HEADER_END.encode())
_ANNOTATION = re.compile(ANNOTATION.encode())
_SPELLINGS = re.compile(rb"jit_(?:arg|array|object|variable)\b")


class Declared(NamedTuple):
    """An annotation as the source has it."""

    name: str  # of the function, without scopes or template arguments
    definitions: tuple[tuple[str, int], ...]  # the file and line of each that it may belong to
    indices: tuple[int, ...] | None  # None unless they are literals


def without_raw_strings(text: bytes) -> bytes:
    """All else keeps its line."""
    return _RAW_STRING.sub(lambda found: b'""' + b"\n" * found[0].count(b"\n"), text)


def may_be_annotated(text: bytes) -> bool:
    """False only if `extract` would find nothing in this output of the preprocessor."""
    if _ANNOTATION.search(text := without_raw_strings(text)):
        return True
    # Nothing can be called before the header has declared it.
    _, included, rest = text.partition(_HEADER[0])
    user = rest.partition(_HEADER[1])[2] if included else b""
    return bool(_SPELLINGS.search(user)) or b"register_lambda" in user or b"proteus_note_" in user
