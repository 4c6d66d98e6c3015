"""The operations at which threads meet. They stay calls until it is known how the threads run.

Each takes the context first.
"""

from .....ir import Call, Function, Instruction, Value

BARRIER = "cpu.meet.barrier"  # (vote): how many threads of the block voted for it
BALLOT = "cpu.meet.ballot"  # (mask, vote)
MATCH = "cpu.meet.match"  # (mask, value)
SHUFFLE = "cpu.meet.shuffle"  # (mask, value, mode, operand); a suffix names the type
POLL = "cpu.meet.poll"  # (vote, whether other gangs should have a turn): of the gang alone
SOME_FOR, SOME_AGAINST = 1, 2  # the bits of its result

MODES = INDEX, UP, DOWN, BUTTERFLY = range(4)

DECLARATIONS = f"""
declare i32 @{BARRIER}(ptr, i1) convergent nounwind
declare i32 @{BALLOT}(ptr, i32, i1) convergent nounwind
declare i32 @{MATCH}(ptr, i32, i64) convergent nounwind
declare i32 @{SHUFFLE}.i32(ptr, i32, i32, i32, i32) convergent nounwind
"""


def kind_of(each: Value) -> str:
    """One of the names above, or "" for anything else."""
    name = each.callee.name if isinstance(each, Call) else ""
    return (SHUFFLE if name.startswith(SHUFFLE) else name) if name.startswith("cpu.meet.") else ""


def meetings_in(function: Function) -> list[Instruction]:
    return [each for each in function.instructions() if kind_of(each)]
