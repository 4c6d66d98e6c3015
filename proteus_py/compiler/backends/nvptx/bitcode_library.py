"""Reads a few functions of a large bitcode library, and spends no time on the others.

llvmlite cannot load bitcode lazily. But the body of each function is a block that states its own
length, so the unwanted ones can be emptied in a copy, without moving anything else.
"""

import contextlib
import re
import struct
from collections.abc import Iterable, Iterator, Set
from typing import Any

import llvmlite.binding as llvm

from ....ir import Module, parse_module

# The word that enters a function's block, whose codes have four bits. Its length in words follows.
_ENTER_BODY = struct.pack("<I", 1 | 12 << 3 | 4 << 11)
# Three such codes: a record "one basic block", a record "unreachable", and the end of the block.
_EMPTY_BODY = struct.pack("<Q", (3 | 1 << 4 | 1 << 10 | 1 << 16) | (3 | 15 << 4) << 22)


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
        with self._read(starts) as outline:
            linkages = {f.name: f.linkage for f in outline.functions if not f.is_declaration}
        self._internal = {name for name in linkages if linkages[name] == llvm.Linkage.internal}
        # Bodies are in the order of their functions. A file laid out otherwise is read whole.
        is_in_order = len(linkages) == len(starts)
        self._starts = dict(zip(linkages, starts, strict=True)) if is_in_order else {}

    @contextlib.contextmanager
    def _read(self, emptied: Iterable[int]) -> Iterator[Any]:
        data = bytearray(self._data)
        for start in emptied:
            data[start : start + len(_EMPTY_BODY)] = _EMPTY_BODY
        with llvm.create_context() as context, llvm.parse_bitcode(bytes(data), context) as module:
            yield module

    def excerpt(self, names: Set[str]) -> Module:
        """It defines those of `names` which the library has, and all that they call."""
        read = self._internal | names  # they are few, and often called
        with self._read(at for name, at in self._starts.items() if name not in read) as theirs:
            module = parse_module(str(theirs))
        defined = {each.name: each for each in module.definitions}
        kept: set[str] = set()
        reached = defined.keys() & names
        while reached:
            kept |= reached
            called = {used.name for name in reached for used in defined[name].uses()}
            reached = (defined.keys() & called) - kept
        if not kept <= read:
            return self.excerpt(kept)
        for name in defined.keys() - kept:
            del module.globals[name]
        return module
