"""Printing and failing. A kernel records raw values, and Python makes the text afterwards."""

from collections.abc import Callable, Sequence

from ...core import abi
from ..model import ir
from ..model.objects import require_plain
from ..model.values import IR_TYPES, Operand, Value, i32, make_tuple
from ..refusal import Refusal
from ..source.program import Site
from .emitter import Emitter
from .flow import Condition, fork, resume


def store_words(builder: ir.IRBuilder, value: Value, memory: Operand) -> None:
    for number, part in enumerate(value.parts):
        stored = builder.zext(part, IR_TYPES["i8"]) if part.type == IR_TYPES["i1"] else part
        builder.store(stored, builder.gep(memory, i32(number), IR_TYPES["i64"]))


def _record(
    e: Emitter, text: Callable[..., str], values: Sequence[Value], is_failure: bool
) -> list[Operand]:
    whole = make_tuple(values)
    require_plain(whole.type, "print")
    if len(whole.parts) > abi.MAX_RECORD_WORDS:
        raise Refusal("this prints too many values at once", "print them in several calls")
    memory = e.allocate(8 * len(whole.parts)) if whole.parts else IR_TYPES["ptr"](None)
    store_words(e.ir, whole, memory)
    e.unit.sites.append(Site(e.place, whole.type, text, is_failure))
    return [e.thread, i32(len(e.unit.sites) - 1), memory, i32(len(whole.parts))]


def show(e: Emitter, text: Callable[..., str], values: Sequence[Value]) -> None:
    e.unit.logs = True
    e.external("proteus.print", "void", *_record(e, text, values, False))


def fail(e: Emitter, summary: str, text: Callable[..., str] | None = None, *values: Value) -> None:
    """Ends the current path. A GPU with no log prints only `summary`."""
    e.unit.logs |= e.user.options.debug
    record = _record(e, text or (lambda: summary), values, True)
    # The compiler takes one of the unit's constants for a table, which is worth unrolling for.
    message = e.unit.module.constant(f"message.{len(e.unit.sites)}", summary.encode() + b"\0")
    e.external("proteus.fail", "void", *record, message)
    e.ir.unreachable()


def fail_if(
    e: Emitter,
    condition: Condition,
    summary: str,
    text: Callable[..., str] | None = None,
    *values: Value,
) -> None:
    if condition is False:
        return
    bad, good = fork(e, IR_TYPES["i1"](1) if condition is True else condition)
    resume(e, bad)
    fail(e, summary, text, *values)
    resume(e, good)
