"""A thread's position, barriers and fences."""

import functools

from .. import language
from ..emission.conversions import convert, resize
from ..emission.emitter import Emitter
from ..emission.flow import negate, truth
from ..emission.guards import examined
from ..model.types import BOOL, INT
from ..model.values import NONE, Operand, Value, boolean, make_tuple, require_known, static
from ..operations.comparisons import compare
from ..refusal import Refusal
from ..syntax.members import size_along
from .registry import lowers


def _along_axes(vector: str, e: Emitter, ndim: Value) -> Value:
    count = require_known(ndim, "the number of axes")
    if type(count) is not int or not 1 <= count <= 3:
        raise Refusal(f"a launch has 1, 2 or 3 axes, not {count!r}", "pass one of those")
    sizes = [size_along(e, vector, axis) for axis in "xyz"[:count]]
    return sizes[0] if count == 1 else make_tuple(sizes)


lowers(language.grid)(functools.partial(_along_axes, "index"))
lowers(language.grid_size)(functools.partial(_along_axes, "extent"))


def together(e: Emitter, name: str, result: str, *operands: Operand) -> Operand:
    """Calls an operation in which threads wait for each other."""
    e.require_kernel()
    e.unit.blockwise = e.unit.communicates = True
    return e.external(f"proteus.{name}", result, e.thread, *operands)


def vote(e: Emitter, predicate: Value, holds: bool = True) -> Operand:
    """An i1 that says whether the predicate is as `holds`."""
    condition = truth(e, predicate)
    return convert(e, boolean(condition if holds else negate(e, condition)), BOOL).first


@lowers(language.sync_threads)
def _sync_threads(e: Emitter) -> Value:
    together(e, "barrier", "void")
    return NONE


@lowers(language.sync_threads_count)
def _count(e: Emitter, predicate: Value, holds: bool = True) -> Value:
    count = together(e, "barrier.count", "i32", vote(e, predicate, holds))
    return Value(INT, (resize(e, count, False, "i64"),))


@lowers(language.sync_threads_and)
def _and(e: Emitter, predicate: Value) -> Value:
    return compare(e, "==", _count(e, predicate, holds=False), static(0))


@lowers(language.sync_threads_or)
def _or(e: Emitter, predicate: Value) -> Value:
    return compare(e, "!=", _count(e, predicate), static(0))


@lowers(language.thread_fence)
def _thread_fence(e: Emitter, scope: Value) -> Value:
    name = examined(e, scope, "a fence's scope")
    if name not in ("block", "device", "system"):
        raise Refusal(f"there is no scope {name!r}", "pass 'block', 'device' or 'system'")
    e.unit.communicates = True
    e.ir.fence("seq_cst", None if name == "system" else name)
    return NONE
