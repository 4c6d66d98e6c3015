"""The calls that start a debugger. Only the interpreter can make them."""

import sys
from typing import Any

from ...core.config import settings
from ..emitter import Emitter
from ..intrinsics.registry import INTRINSICS, lowers
from ..refusal import Refusal
from ..values import NONE, Value

_admitted: list[object] = []  # kept, since intrinsics are found by their ids


def _stop(e: Emitter, *arguments: Value, **keywords: Value) -> Value:
    if not settings().interpret:
        raise Refusal(
            "compiled code cannot stop in a debugger",
            "set PROTEUS_INTERPRET=1, or call pj.configure(interpret=True)",
        )
    return NONE


def admit_debuggers() -> None:
    """Before each compile, since a debugger may be imported or replaced at any time."""
    modules = (sys.modules.get(name) for name in ("pdb", "ipdb", "pudb"))
    for function in (breakpoint, *(getattr(module, "set_trace", None) for module in modules)):
        function = getattr(function, "__func__", function)
        if function and id(function) not in INTRINSICS:
            _admitted.append(function)
            lowers(function)(_stop)


def is_debugger(function: Any) -> bool:
    return any(function is other for other in _admitted)
