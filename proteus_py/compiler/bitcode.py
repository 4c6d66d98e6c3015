"""Reads a few functions of a large bitcode library, and spends no time on the others.

llvmlite cannot load bitcode lazily. But the body of each function is a block that states its own
length, so the unwanted ones can be emptied in a copy, without moving anything else.
"""

import re
import struct
from collections.abc import Iterable, Set

import llvmlite.binding as llvm

from ..core.ir_syntax import NAME

# The word that enters a function's block, whose codes have four bits. Its length in words follows.
_ENTER_BODY = struct.pack("<I", 1 | 12 << 3 | 4 << 11)
# Three such codes: a record "one basic block", a record "unreachable", and the end of the block.
_EMPTY_BODY = struct.pack("<Q", (3 | 1 << 4 | 1 << 10 | 1 << 16) | (3 | 15 << 4) << 22)

_DEFINITION = re.compile(rf"(\ndefine [^@\n]*@({NAME}).*\n(?:[^}}].*\n|\n)*\}})")
_CALLED = re.compile(rf"@({NAME})\(")


def _bodies(data: bytes) -> list[int]:
    """Where they start: the longest run of such blocks, each right after the one before."""
    runs: dict[int, list[int]] = {}  # by where the next block would be
    for found in re.finditer(re.escape(_ENTER_BODY) + b"(?=(....))", data, re.DOTALL):
        if found.start() % 4 == 0:
            start = found.end() + 4
            run = runs.pop(found.start(), [])
            run.append(start)
            runs[start + 4 * int.from_bytes(found[1], "little")] = run
    return max(runs.values(), key=len, default=[])


class Library:
    def __init__(self, data: bytes) -> None:
        self._data, starts = data, _bodies(data)
        outline = _DEFINITION.findall(self._text(starts))
        self._internal = {name for text, name in outline if text.startswith("\ndefine internal ")}
        # Bodies are in the order of their functions. A file laid out otherwise is read whole.
        names = [name for _, name in outline]
        self._starts = dict(zip(names, starts, strict=True)) if len(names) == len(starts) else {}

    def _text(self, emptied: Iterable[int]) -> str:
        data = bytearray(self._data)
        for start in emptied:
            data[start : start + len(_EMPTY_BODY)] = _EMPTY_BODY
        with llvm.create_context() as context, llvm.parse_bitcode(bytes(data), context) as module:
            return str(module)

    def excerpt(self, names: Set[str]) -> tuple[str, set[str]]:
        """IR that defines those of `names` which the library has and all that they call, and
        the names of the functions that it exports."""
        read = self._internal | names  # they are few, and often called
        text = self._text(start for name, start in self._starts.items() if name not in read)
        definitions = {name: definition for definition, name in _DEFINITION.findall(text)}
        kept: set[str] = set()
        reached = definitions.keys() & names
        while reached:
            kept |= reached
            called = {name for each in reached for name in _CALLED.findall(definitions[each])}
            reached = (definitions.keys() & called) - kept
        if not kept <= read:
            return self.excerpt(kept)
        excerpt = _DEFINITION.sub(lambda found: found[1] if found[2] in kept else "", text)
        return excerpt, kept - self._internal
