"""Finds the checks in the code of a thread: the branches of which one side only fails."""

from typing import NamedTuple

from ....ir import Block, Call, Function, Instruction
from ...analysis.effects import effects_of, is_outside_call


class Check(NamedTuple):
    branch: Instruction
    passes_if: bool  # the outcome of the condition with which the thread goes on


def is_failure(each: Instruction | None) -> bool:
    return isinstance(each, Call) and each.callee.name == "proteus_fail"


def is_opaque_call(each: Instruction) -> bool:
    """Whether it calls a function that may do more than compute its result."""
    callee = each.callee if isinstance(each, Call) else None
    is_pure = isinstance(callee, Function) and "speculatable" in callee.attributes
    return is_outside_call(each) and not (is_pure and not effects_of(each))


def _only_fails(block: Block) -> bool:
    return is_failure(block.first)


def checks_in(thread: Function) -> list[Check]:
    return [
        Check(block.terminator, passes_if=_only_fails(sides[1]))
        for block in thread.blocks
        if block.terminator.opcode == "br"
        and sorted(map(_only_fails, sides := block.successors)) == [False, True]
    ]
