"""Unrolls the loops that walk over a constant table, whose entries then become constants.

Such a loop is worth far more code than any other. One high limit for all loops would instead be
spent on the loop over time steps around it, which gains nothing and takes seconds to compile.
"""

import re
from collections.abc import Iterable
from typing import Any

from ..core.effort import HIGH
from .dominators import dominance
from .listing import Block, Function, Instruction, rewrite_functions
from .passes import parse, run, set_options

# In LLVM's units, which are about instructions: for one loop, and for all in one round. They
# are high since most of a loop that switches on its table goes, so what remains has its own limit.
_MOST_FOR_A_LOOP, _MOST_FOR_A_ROUND, _LEAST_FOR_A_LOOP = 80_000, 160_000, 300
_MOST_LINES, _MOST_ROUNDS = 20_000, 12

_TABLE = re.compile(r"@(?:table|constant\.)\d")
_VARIES = re.compile(r" = (?:tail )?(?:call (?!.*@llvm\.(?!nvvm))|alloca|atomicrmw|cmpxchg)")
_KEEP, _WALK = "llvm.loop.unroll.disable", "proteus.walks.table"
_NOTES = f"""
!900000 = distinct !{{!900000, !900001}}
!900001 = !{{!"{_KEEP}"}}
!900002 = distinct !{{!900002, !900003}}
!900003 = !{{!"{_WALK}"}}
"""


class _Sources:
    """What the values of a function are computed from."""

    def __init__(self, function: Function) -> None:
        listed = [
            (block, each) for block in function.blocks.values() for each in block.instructions
        ]
        self.latches = dominance(function).latches()
        self._defined = {each.names[0]: each for _, each in listed if each.text[0] == "%"}
        self._counters = {e: b for b, e in listed if b in self.latches and " = phi " in e.text}
        self._parameters = function.parameters
        self.table_loads = {e for _, e in listed if " = load " in e.text and self._is_in_table(e)}

    def _is_in_table(self, each: Instruction | None) -> bool:
        while each and not _TABLE.search(each.text):
            base = re.search(r"(?:load|getelementptr) .*?ptr (%[^,]+)", each.text)
            each = self._defined.get(base[1]) if base else None
        return each is not None

    def loops_behind(self, names: Iterable[str]) -> set[Block] | None:
        """The loops whose unrolling would make these constant, or None if nothing would."""
        loops, pending = set(), list(names)
        seen = set(pending)
        while pending:
            if (name := pending.pop()) in self._parameters:
                return None
            if (each := self._defined.get(name)) is None:  # a label
                continue
            if _VARIES.search(each.text) or (
                " = load " in each.text and each not in self.table_loads
            ):
                return None
            if each in self._counters:
                loops.add(self._counters[each])
            pending += set(each.names) - seen
            seen.update(each.names)
        return loops


def _mark(function: Function) -> None:
    sources, walking = _Sources(function), set()
    pending = [b for load in sources.table_loads for b in sources.loops_behind(load.names) or ()]
    while pending:
        if (loop := pending.pop()) not in walking:
            walking.add(loop)
            # Its count may come from the counter of a loop around it.
            for latch in sources.latches[loop]:
                pending += sources.loops_behind(latch.instructions[-1].names) or ()
    for loop, latches in sources.latches.items() if walking else ():
        for branch in (latch.instructions[-1] for latch in latches):
            if "!llvm.loop" not in branch.text:
                branch.text += f", !llvm.loop !{900002 if loop in walking else 900000}"


def mark_table_loops(module: str) -> str:
    """Every value of the module must have a name."""
    return rewrite_functions(module, _mark) + _NOTES if _TABLE.search(module) else module


def _walks_left(text: str) -> int:
    kind = re.search(rf'^(!\d+) = !{{!"{_WALK}"}}', text, re.MULTILINE)
    notes = re.findall(rf"^(!\d+) = distinct .* {kind[1]}\b", text, re.MULTILINE) if kind else []
    return sum(note in notes for note in re.findall(r"!llvm\.loop (!\d+)", text))


def unroll_table_loops(module: Any, machine: Any, context: Any, effort: str = HIGH) -> Any:
    """Consumes a marked module. Each round settles the counts of the loops one level further in."""
    text = rolled = str(module)
    if _WALK not in text:
        return module
    with module:
        for _ in range(_MOST_ROUNDS if effort == HIGH else 0):
            if not (left := _walks_left(text)):
                break
            limit = max(min(_MOST_FOR_A_ROUND // left, _MOST_FOR_A_LOOP), _LEAST_FOR_A_LOOP)
            set_options({"unroll-threshold": limit, "unroll-max-count": 1})
            run(module, machine, "loop_unroll", "sccp", "simplify_cfg", "dead_code_elimination")
            lines, text = text.count("\n"), str(module)
            if text.count("\n") > _MOST_LINES:
                text = rolled
            if text.count("\n") == lines or text is rolled:
                break
    return parse(text.replace(_KEEP, "proteus.stays"), context)
