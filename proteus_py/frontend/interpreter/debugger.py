"""Lets a kernel start a debugger, and keeps pdb out of the interpreter's own code."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any

from ...core.config import settings
from ..emission.emitter import Emitter
from ..intrinsics.registry import INTRINSICS, lowers
from ..model.values import NONE, Value
from ..refusal import Refusal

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


def _is_of_pdb(trace: Any) -> bool:
    bdb = sys.modules.get("bdb")
    return bdb is not None and isinstance(getattr(trace, "__self__", None), bdb.Bdb)


def _unfiltered(trace: Any) -> Any:
    return _unfiltered(trace.args[-1]) if getattr(trace, "func", None) is filtered else trace


def _from_monitoring(frame: FrameType | None) -> Any:
    """From Python 3.14 on, pdb listens by `sys.monitoring`, in one thread and past any filter. This
    turns such a debugger to `sys.settrace`, and returns its trace function."""
    while frame and sys.version_info >= (3, 14):
        debugger: Any = getattr(frame.f_trace, "__self__", None)
        if _is_of_pdb(frame.f_trace) and debugger.monitoring_tracer:
            debugger.stop_trace()
            debugger.backend, debugger.monitoring_tracer = "settrace", None
            debugger.start_trace()
            return sys.gettrace()
        frame = frame.f_back
    return None


def pdb_trace() -> Any:
    """This thread's trace function, if it is pdb's."""
    trace = sys.gettrace() or _from_monitoring(sys._getframe())
    return trace if _is_of_pdb(_unfiltered(trace)) else None


def filtered(shows: Callable[[CodeType], bool], trace: Any, frame: FrameType, *event: Any) -> Any:
    """A trace function by which `step` enters only the functions that `shows` accepts."""
    trace = _unfiltered(trace)
    if not trace and (trace := _from_monitoring(frame)):
        sys.settrace(functools.partial(filtered, shows, trace))
    if not _is_of_pdb(trace):  # there is no debugger, or one that has its own filters
        sys.settrace(trace)
        return trace and trace(frame, *event)
    return trace(frame, *event) if shows(frame.f_code) else None


@contextlib.contextmanager
def showing_only(shows: Callable[[CodeType], bool]) -> Iterator[None]:
    if trace := pdb_trace():
        sys.settrace(functools.partial(filtered, shows, _unfiltered(trace)))
    try:
        yield
    finally:
        if (trace := sys.gettrace()) is not _unfiltered(trace):
            sys.settrace(_unfiltered(trace))
