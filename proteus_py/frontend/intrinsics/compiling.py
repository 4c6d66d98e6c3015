"""What the library's routines ask of the compiler."""

import dataclasses

from ..emitter import Emitter
from ..language import random
from ..library import compiling
from ..refusal import Refusal
from ..values import Value, require_known, static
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


@lowers(random.states)
def _states(e: Emitter, *arguments: Value, **keywords: Value) -> Value:
    raise Refusal(
        "a kernel cannot call pj.random.states",
        "call it before the launch, or pass (seed, stream, counter) as the state",
    )
