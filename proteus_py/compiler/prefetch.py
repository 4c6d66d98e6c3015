"""Prefetches in the CPU's vector loops over rows. A row's loop starts and ends too often for the
hardware to stay ahead of it. This follows the optimizer, which will not vectorize a prefetch."""

import itertools
import re
from collections.abc import Iterator
from functools import partial

from .listing import Block, Function, Instruction, is_number, rewrite_functions

# A hint of ours for a loop, which LLVM passes on to the loops that it makes of it.
PREFETCH_HINT = '"cpu.prefetch"'

_BYTES_AHEAD = 2048
_MOST_STREAMS = 8  # a loop with more has enough loads in flight, and few slots to spare

_VECTOR_ACCESS = re.compile(r"(?:= load|^store) <\d+ x \w+>[^,]*, ptr (%[-\w.]+),")


def _streams(block: Block) -> list[str]:
    """One address of each group that lie a constant apart."""
    bases: dict[str, str] = {}
    streams: dict[str, str] = {}
    for each in block.instructions:
        if each.opcode == "getelementptr" and is_number(each.operands[0]):
            bases[each.result] = bases.get(each.detail, each.detail)
        elif access := _VECTOR_ACCESS.search(each.text):
            streams.setdefault(bases.get(access[1], access[1]), access[1])
    return list(streams.values())


def _prefetches(streams: list[str], names: Iterator[str]) -> Iterator[str]:
    for address, name in zip(streams, names, strict=False):
        yield f"{name} = getelementptr i8, ptr {address}, i64 {_BYTES_AHEAD}"
        yield f"call void @llvm.prefetch.p0(ptr {name}, i32 0, i32 3, i32 1)"


def _add(loops: set[str], function: Function) -> None:
    names = (f"%ahead.{number}" for number in itertools.count())
    for block in function.blocks.values():
        is_marked = block.instructions[-1].text.rpartition("!llvm.loop ")[2] in loops
        if is_marked and len(streams := _streams(block)) <= _MOST_STREAMS:
            block.instructions[-1:-1] = map(Instruction, _prefetches(streams, names))


def add_prefetches(module: str) -> str:
    hint = re.search(rf"^(!\d+) = !\{{!{PREFETCH_HINT}\}}$", module, re.MULTILINE)
    if hint is None:
        return module
    loops = re.findall(rf"^(!\d+) = distinct !\{{.* {hint[1]}\b", module, re.MULTILINE)
    return rewrite_functions(module, partial(_add, set(loops)))
