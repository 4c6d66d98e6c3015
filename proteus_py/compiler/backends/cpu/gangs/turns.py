"""Makes a thread return at each meeting, for the scheduler of runtime/devices/block.c."""

from ..... import ir
from .....core.abi import WARP
from .....ir import Builder, Function, Instruction, Integer, Value
from .....ir.types import I32, I64
from .meetings import (
    BALLOT,
    BARRIER,
    BUTTERFLY,
    DOWN,
    MATCH,
    SHUFFLE,
    UP,
    kind_of,
    meetings_in,
)
from .resumable import make_resumable

_KINDS = (BARRIER, BALLOT, MATCH, SHUFFLE)  # as pj_meeting of block.h numbers them
_MOST_INLINED_INSTRUCTIONS = 2000

_SCHEDULER = """
declare void @proteus_start_block(ptr, i64, i64, i64) nounwind
declare i64 @proteus_next_turn(ptr, i32) nounwind
declare void @proteus_arrive(ptr, i32, i32, i64, i32) nounwind
declare i32 @proteus_outcome(ptr) nounwind
"""


def _source(build: Builder, lane: Value, mode: Value, operand: Value) -> Value:
    """A lane whose source is outside the warp keeps its own value."""
    assert isinstance(mode, Integer)
    own, wanted = build.cast("trunc", lane, I32), build.binary("and", operand, WARP - 1)
    if opcode := {UP: "sub", DOWN: "add", BUTTERFLY: "xor"}.get(mode.value):
        wanted = build.binary(opcode, own, wanted)
    return build.select(build.compare("ult", wanted, WARP), wanted, own)


def take_turns(thread: Function) -> int:
    """Makes it resumable, and returns the size of its frame. Its fourth parameter is its lane."""
    module, zero, pauses = thread.module, ir.integer(I32, 0), dict[Instruction, bool]()
    ir.parse_into(module, _SCHEDULER)
    for each in meetings_in(thread):
        kind, build, (context, *given, _) = (
            kind_of(each),
            Builder.before(module, each),
            each.operands,
        )
        mask, value, *route = [zero, *given] if kind == BARRIER else given
        source = _source(build, thread.parameters[3], *route) if route else zero
        value = value if value.type is I64 else build.cast("zext", value, I64)
        number = ir.integer(I32, _KINDS.index(kind))
        build.call(module.symbol("proteus_arrive"), context, number, mask, value, source)
        result = build.call(module.symbol("proteus_outcome"), context)
        each.substitute(result)
        pauses[result] = False
    is_small = thread.size <= _MOST_INLINED_INSTRUCTIONS
    thread.linkage = "internal"
    thread.attributes += "alwaysinline" if is_small else "noinline"
    for parameter in thread.parameters:
        parameter.attributes &= ("range", "noundef")
    return make_resumable(thread, pauses)
