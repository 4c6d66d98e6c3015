"""Finds the memory that is worth folding into a GPU's kernel though nobody has asked for it: a few
bytes that all threads read alike, and that the kernel leaves as they are."""

import math
from collections.abc import Iterator, Sequence

from ...core.behaviour import Table
from ...core.fold_rule import with_sources
from ...ir import Function, Instruction, Value, Variable
from .accesses import Access, ThreadEffects
from .divergence import Divergence, coordinates, own_values
from .dominators import dominance
from .independence import Spans, by_origin
from .loops import find_loops
from .origins import Origin, Origins, Stored

MOST_BYTES = 16 << 10  # of one table
_MOST_TABLES = 8
_WIDEST_UNIT = 8
# The code checks a table before it relies on it, which costs about as much as two loads.
_FEWEST_LOADS = 8
_DECIDING = ("br", "switch", "sdiv", "udiv", "srem", "urem", "fdiv", "getelementptr")


def _holes(used: Sequence[tuple[int, int]], start: int) -> Iterator[tuple[int, int]]:
    end = start
    for low, high in sorted(used):
        if low > end:
            yield end - start, low - end
        end = max(end, high)


def _table(place: tuple[int, int], loads: Sequence[Access], spans: Spans, end: int) -> Table | None:
    """`end` is the size of the variable, or 0 for what an argument points to."""
    unit = math.gcd(_WIDEST_UNIT, *(each.instruction.align or 1 for each in loads))
    reached = [spans.reach([each]) for each in loads]
    used = [(max(low, 0) // unit * unit, min(high, end or high)) for low, high in reached]
    used = [(low, high + -high % unit) for low, high in used if low < high]
    if not used:
        return None
    start, stop = min(low for low, _ in used), max(high for _, high in used)
    if stop - start <= MOST_BYTES and stop <= (end or stop):
        return Table(*place, start, stop - start, tuple(_holes(used, start)), unit)
    return None if end else Table(*place, 0, MOST_BYTES, (), unit, is_open=True)


def _deciding(function: Function) -> set[Value]:
    """What a branch, an address or a divisor is computed from."""
    roots = [
        operand
        for each in function.instructions()
        if each.opcode in _DECIDING
        for operand in (each.operands[:1] if each is each.block.last else each.operands[1:])
    ]
    return with_sources(roots, lambda each: each.operands if isinstance(each, Instruction) else ())


def tables_of(
    function: Function,
    effects: ThreadEffects,
    origins: Origins,
    spans: Spans,
    places: dict[Origin | None, tuple[int, int]],
) -> tuple[Table, ...]:
    """`places` has the origins whose addresses a launch knows, as in a Footprint."""
    groups = by_origin(effects.accesses)
    pointers = {(each.holder, each.offset) for each in groups if isinstance(each, Stored)}
    is_closed = all(each in places for each in groups) and not effects.unseen
    kept = {
        origin: group
        for origin, group in groups.items()
        if origin in places
        and all(each.is_plain and not each.writes for each in group)
        and (is_closed or (isinstance(origin, Variable) and origin.kind == "constant"))
    }
    if not kept:
        return ()
    sources = [*coordinates(function, "tid", "ctaid"), *own_values(function, effects, origins)]
    varying, deciding = Divergence(function, sources).varying, _deciding(function)
    looped = {block for loop in find_loops(dominance(function)) for block in loop.blocks}
    found = []
    for origin, group in kept.items():
        loads = [
            each
            for each in group
            if each.instruction.opcode == "load"
            and each.pointer not in varying
            and each.instruction.type.kind != "pointer"
            and (origin, spans[each].start.constant) not in pointers
        ]
        read = {each.instruction for each in loads}
        if len(read) >= _FEWEST_LOADS or any(e in deciding or e.block in looped for e in read):
            layout = spans.forms.layout
            end = layout.size(origin.value_type) if isinstance(origin, Variable) else 0
            found.append((-len(read & deciding), _table(places[origin], loads, spans, end)))
    found.sort(key=lambda pair: pair[0])
    return tuple(filter(None, (table for _, table in found)))[:_MOST_TABLES]
