"""What the library's routines ask of the compiler."""

import dataclasses

from ..emission.conversions import convert, may_be_large, narrowed, widened
from ..emission.emitter import Emitter
from ..emission.print_and_fail import fail_if
from ..language import random
from ..library import compiling
from ..model.types import INT
from ..model.values import Value, known, require_known, static
from ..refusal import Refusal
from .registry import lowers


@lowers(compiling.refuse)
def _refuse(e: Emitter, problem: Value, remedy: Value) -> Value:
    raise Refusal(*(str(require_known(text, "a message")) or "?" for text in (problem, remedy)))


@lowers(compiling.debugging)
def _debugging(e: Emitter) -> Value:
    return static(e.options.debug)


@lowers(compiling.in_kernel)
def _in_kernel(e: Emitter) -> Value:
    return static(True)


@lowers(compiling.exactly)
def _exactly(e: Emitter, routine: Value, *arguments: Value) -> Value:
    before = [(caller, caller.options) for caller in e.unit.stack]
    for caller, options in before:
        caller.options = dataclasses.replace(options, fastmath=False)
    try:
        return e.unit.call(e, routine, arguments, {})
    finally:
        for caller, options in before:
            caller.options = options


@lowers(compiling.through_shared)
def _through_shared(e: Emitter, function: Value, *arguments: Value) -> Value:
    """A function that is first lowered here has to be lowered again for any other caller."""
    unit, communicates, known_before = e.unit, e.unit.communicates, set(e.unit.functions)
    result = unit.call(e, function, arguments, {})
    unit.communicates = communicates
    for key in unit.functions.keys() - known_before:
        unit.functions[(*key, object())] = unit.functions.pop(key)  # type: ignore[misc]
    return result


@lowers(compiling.multiply_add)
def _multiply_add(e: Emitter, a: Value, b: Value, c: Value) -> Value:
    if not (a.parts or b.parts or c.parts):
        return static(known(a) * known(b) + known(c))
    wide = e.ir.add(e.ir.mul(widened(e, a), widened(e, b)), widened(e, c))
    result, wraps = narrowed(e, wide)
    if not may_be_large(a, b, c):
        result = convert(e, result, INT)
        wraps = e.ir.icmp_signed("!=", widened(e, result), wide)
    fail_if(e, wraps, "OverflowError: an integer is out of range for int")
    return result


@lowers(random.states)
def _states(e: Emitter, *arguments: Value, **keywords: Value) -> Value:
    raise Refusal(
        "a kernel cannot call pj.random.states",
        "call it before the launch, or pass (seed, stream, counter) as the state",
    )
