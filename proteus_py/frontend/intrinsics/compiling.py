"""What the library's routines ask of the compiler."""

import dataclasses

from ..emitter import Emitter
from ..language import random
from ..library import compiling
from ..refusal import Refusal
from ..values import Value, known
from .registry import lowers


@lowers(compiling.refuse)
def _refuse(e: Emitter, problem: Value, remedy: Value) -> Value:
    raise Refusal(known(problem), known(remedy))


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
