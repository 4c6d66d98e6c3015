"""Printing and failing. A kernel records raw values, and Python makes the text afterwards."""

import dataclasses
import itertools
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ...core import abi
from ..model import ir
from ..model.types import TAGGED, Member, Mixed, Scalar, Static, Tuple, Type, component, strong
from ..model.values import IR_TYPES, Operand, Value, field_names, i32, make_tuple
from ..refusal import Refusal
from .emitter import Emitter, Site
from .flow import Condition, fork, resume


@dataclasses.dataclass(frozen=True)
class Formatted:
    """The kind of an f-string, whose items fill `template`."""

    template: str

    def __str__(self) -> str:
        return "str"


def example(type_: Type) -> Any:
    """Some Python object of a plain type."""
    if isinstance(type_, Tuple):
        return composite(type_.kind, list(map(example, type_.items)))
    if isinstance(type_, Member):
        return next(iter(type_.enum))
    return _rebuild(type_, itertools.repeat(b"\1".ljust(8, b"\0")))


def require_plain(type_: Type, action: str) -> None:
    """Refuses a value that Python could not rebuild from its parts."""
    if isinstance(type_, Tuple) and (
        type_.is_sequence or field_names(type_.kind) or isinstance(type_.kind, Formatted)
    ):
        for item in type_.items:
            require_plain(item, action)
    elif not isinstance(type_, Scalar | Mixed | Static | Member):
        raise Refusal(f"cannot {action} {type_}", f"{action} numbers, or tuples of them")


def store_words(builder: ir.IRBuilder, value: Value, memory: Operand) -> None:
    for number, part in enumerate(value.parts):
        stored = builder.zext(part, IR_TYPES["i8"]) if part.type == IR_TYPES["i1"] else part
        builder.store(stored, builder.gep(memory, i32(number), IR_TYPES["i64"]))


def _number(type_: Scalar, words: list[bytes]) -> Any:
    size = component(type_).size if type_.kind == "c" else type_.size
    bits = b"".join(word[:size] for word in words)
    number = np.frombuffer(bits, strong(type_).dtype, 1)[0]
    return number.item() if type_.weak else number


def composite(kind: Any, items: list[Any]) -> Any:
    if isinstance(kind, Formatted):
        return kind.template.format(*items)
    if isinstance(kind, np.dtype):
        return np.array(tuple(items), kind)[()]
    if kind is range or kind is slice:
        return kind(*items)
    if issubclass(kind, tuple):
        return tuple.__new__(kind, items)
    instance = object.__new__(kind)
    for name, item in zip(field_names(kind), items, strict=True):
        object.__setattr__(instance, name, item)
    return instance


def _rebuild(type_: Type, words: Iterator[bytes]) -> Any:
    if isinstance(type_, Static):
        return type_.value
    if isinstance(type_, Tuple):
        return composite(type_.kind, [_rebuild(item, words) for item in type_.items])
    own = [next(words) for _ in type_.parts]
    if isinstance(type_, Mixed):
        return _number(TAGGED[own[0][0]], own[1:])
    if isinstance(type_, Member):
        (number,) = struct.unpack("q", own[0])
        return type_.enum(number) if type_.by_value else list(type_.enum)[number]
    assert isinstance(type_, Scalar)
    return _number(type_, own)


def rebuild(type_: Type, data: bytes) -> Any:
    """The Python object whose parts store_words wrote."""
    return _rebuild(type_, (data[start : start + 8] for start in range(0, len(data), 8)))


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
