"""What the library's routines ask of the compiler."""

import dataclasses

from ..emitter import Emitter
from ..library import compiling
from ..refusal import Refusal
from ..values import Value, known
from .registry import lowers


@lowers(compiling.refuse)
def _refuse(e: Emitter, problem: Value, remedy: Value) -> Value:
    raise Refusal(known(problem), known(remedy))


@lowers(compiling.exactly)
def _exactly(e: Emitter, routine: Value, *arguments: Value) -> Value:
    options, e.options = e.options, dataclasses.replace(e.options, fastmath=False)
    try:
        return e.unit.call(e, routine, arguments, {})
    finally:
        e.options = options
