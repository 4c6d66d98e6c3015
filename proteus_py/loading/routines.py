"""A Python function that stands for built code: its body is one call, which we lower ourselves."""

import inspect
import keyword
import linecache
import re
import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace
from types import FunctionType
from typing import Any

from ..core.bundle import TypedCode
from ..core.link_input import LinkInput
from ..core.native import NativeCode
from ..frontend.calls.externs import inputs_in_force, symbol_for
from ..frontend.emission.emitter import Emitter
from ..frontend.intrinsics.registry import INTRINSICS
from ..frontend.model.values import Value
from ..frontend.source.routine import Routine

Lowering = Callable[[Emitter, Sequence[Value]], Value]

_EXTERNAL = re.compile(r'@"?extern\.(\d+)"?')


class _Body:
    run: Callable[..., Any]

    def __init__(self, lowering: Lowering) -> None:
        self._lowering = lowering
        # A lowering may lead back to its body, which the registry would then keep for ever.
        body = weakref.proxy(self)
        INTRINSICS[id(self)] = lambda e, arguments, _: body._lowering(e, arguments)
        weakref.finalize(self, INTRINSICS.pop, id(self))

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
    namespace: dict[str, Any] = {"_built": _Body(lowering)}
    exec(compile(source, file, "exec"), namespace)
    function: FunctionType = namespace["loaded"]
    function.__name__ = function.__qualname__ = name
    return function


def set_interpreted(routine: Routine, run: Callable[..., Any]) -> None:
    """What the interpreter calls when it comes to the body of a stand-in."""
    inspect.getclosurevars(routine.function).globals["_built"].run = run


def _with_inputs(
    builds: tuple[NativeCode, ...], inputs: tuple[LinkInput, ...]
) -> tuple[NativeCode, ...]:
    if not inputs or not any(b.externals or b.imports or not b.bitcode for b in builds):
        return builds
    return tuple(replace(b, link=tuple(dict.fromkeys(inputs + b.link))) for b in builds)


def relinked(
    item: TypedCode | tuple[NativeCode, ...], inputs: tuple[LinkInput, ...]
) -> TypedCode | tuple[NativeCode, ...]:
    """With `inputs` in front of its own. One that could make no use of them is returned itself."""
    if isinstance(item, tuple):
        return _with_inputs(item, inputs)
    if not (inputs and item.externals):
        return item
    added = range(len(item.inputs), len(item.inputs) + len(inputs))
    externals = tuple(replace(each, inputs=(*added, *each.inputs)) for each in item.externals)
    return replace(item, externals=externals, inputs=item.inputs + inputs)


def with_externals(e: Emitter, ir: str, code: TypedCode) -> str:
    """Gives the external functions of its IR the numbers that they have in this kernel."""
    symbols = [
        symbol_for(e, each.symbol, each.types, [code.inputs[number] for number in each.inputs])
        for each in code.externals
    ]
    return _EXTERNAL.sub(lambda name: f'@"{symbols[int(name[1])]}"', ir)


def link(e: Emitter, code: str | tuple[NativeCode, ...]) -> str:
    """The symbol under which the compiler will supply `code`."""
    if not isinstance(code, str):
        # The names of its callees are for people, and must not reach a key.
        code = tuple(replace(b, names=()) if getattr(b, "names", ()) else b for b in code)
        code = _with_inputs(code, inputs_in_force(e))
    if code not in e.unit.linked:
        e.unit.linked.append(code)
    return f"linked.{e.unit.linked.index(code)}"
