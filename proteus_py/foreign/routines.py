"""A Python function that stands for built code: its body is one call, which we lower ourselves."""

import inspect
import keyword
import linecache
import re
import weakref
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

from ..core.native import NativeCode
from ..frontend.emitter import Emitter
from ..frontend.intrinsics.registry import INTRINSICS
from ..frontend.routine import Routine
from ..frontend.values import Value

Lowering = Callable[[Emitter, Sequence[Value]], Value]


class _Body:
    run: Callable[..., Any]

    def __call__(self, *arguments: Any) -> Any:
        return self.run(*arguments)


def identifiers(names: Sequence[str]) -> tuple[str, ...]:
    """Distinct names that Python accepts, as close to these as can be."""
    chosen: list[str] = []
    for number, name in enumerate(names, 1):
        name = re.sub(r"\W+", "_", name) or f"argument_{number}"
        name = name if name.isidentifier() else f"argument_{number}"
        while keyword.iskeyword(name) or name in (*chosen, "_built", "__debug__"):
            name += "_"
        chosen.append(name)
    return tuple(chosen)


def stand_in(name: str, parameters: Sequence[str], lowering: Lowering) -> FunctionType:
    listed, file = ", ".join(parameters), f"<loaded {name}({', '.join(parameters)})>"
    source = f"def loaded({listed}):\n    return _built({listed})\n"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    namespace: dict[str, Any] = {"_built": (body := _Body())}
    exec(compile(source, file, "exec"), namespace)
    INTRINSICS[id(body)] = lambda e, arguments, _: lowering(e, arguments)
    weakref.finalize(body, INTRINSICS.pop, id(body))
    function: FunctionType = namespace["loaded"]
    function.__name__ = function.__qualname__ = name
    return function


def set_interpreted(routine: Routine, run: Callable[..., Any]) -> None:
    """What the interpreter calls when it comes to the body of a stand-in."""
    inspect.getclosurevars(routine.function).globals["_built"].run = run


def link(e: Emitter, code: str | tuple[NativeCode, ...]) -> str:
    """The symbol under which the compiler will supply `code`."""
    if code not in e.unit.linked:
        e.unit.linked.append(code)
    return f"linked.{e.unit.linked.index(code)}"
