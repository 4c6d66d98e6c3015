"""Hands a launch to the interpreter, with a NumPy array standing for each array of any kind."""

import contextlib
import ctypes
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import MethodType
from typing import Any

import numpy as np

from .. import _runtime
from ..core.errors import LaunchError
from ..devices import arrays, driver
from ..frontend.captures.copies import carried_by, carrying
from ..frontend.emission import joins
from ..frontend.interpreter.run import Interpreter
from ..frontend.interpreter.settling import items_of
from ..frontend.interpreter.threads import Launch
from ..frontend.language.marks import unmarked
from ..frontend.model.objects import composite
from ..frontend.model.types import Array, Tuple
from ..frontend.source.excerpts import Excerpt
from ..frontend.source.routine import Closure, Method
from .classify import AS_CUPY, AS_EXCHANGED, classify
from .recipe import Recipe, int64s, program_for
from .signature import HOST, Argument


@dataclass(frozen=True)
class _Foreign:
    """An array that is not NumPy's."""

    argument: Argument
    export: arrays.Export
    low: int
    high: int

    def view(self, memory: Any, start: int) -> Any:
        """`memory` holds what is at the address `start`."""
        type_ = self.argument.type
        assert isinstance(type_, Array)
        pointer, _, _, shape, strides, *_ = self.export
        dtype: Any = getattr(type_.element, "dtype", type_.element)
        if self.low == self.high:
            return np.empty(shape, dtype)
        return np.ndarray(shape, dtype, memory, pointer - start, strides)


def _foreign(argument: Argument, value: Any) -> _Foreign:
    how, reader, _ = classify(type(value))
    if how == AS_CUPY:
        reader = arrays.from_interface
    elif how == AS_EXCHANGED:
        _, reader = reader
    pointer, _, itemsize, shape, strides, *_ = export = reader(value, 0)
    if 0 in shape:
        return _Foreign(argument, export, 0, 0)
    reaches = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)]
    low, high = (pointer + sum(side(reach, 0) for reach in reaches) for side in (min, max))
    return _Foreign(argument, export, low, high + itemsize)


def _replaced(argument: Argument, value: Any, replace: Callable[[Argument, Any], Any]) -> Any:
    """`value`, with what `replace` makes of each foreign array in it, and without marks."""
    type_, value = argument.type, unmarked(value)
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    if isinstance(type_, Array):
        return replace(argument, value)
    if not isinstance(type_, Tuple):
        return value
    kind = type_.kind

    def pieces(items: Sequence[Any]) -> list[Any]:
        return [_replaced(p, item, replace) for p, item in zip(argument.pieces, items, strict=True)]

    if isinstance(kind, Closure):
        carried = carried_by(value)
        items = pieces([carried[name] for name in kind.names])
        return carrying(value, dict(zip(kind.names, items, strict=True)))
    if kind is Method:
        return MethodType(*pieces([value.__func__, value.__self__]))
    if Excerpt in getattr(kind, "__bases__", ()):
        read = operator.getitem if isinstance(value, dict) else getattr
        return composite(kind, pieces([read(value, name) for name in kind._fields]))
    return composite(kind, pieces(items_of(value)))


def _overlapping(foreign: list[_Foreign]) -> list[list[_Foreign]]:
    """Arrays that share memory have to share one copy."""
    groups: list[list[_Foreign]] = []
    for array in sorted(foreign, key=lambda array: array.low):
        if not groups or array.low >= max(other.high for other in groups[-1]):
            groups.append([])
        groups[-1].append(array)
    return groups


def _copy(device: int, function: str, to: int, source: int, size: int) -> None:
    if size:
        with driver.on_device(device):
            driver.call(function, to, source, size, driver.LEGACY_STREAM)
        driver.synchronize(device)


@contextlib.contextmanager
def _on_host(recipe: Recipe, foreign: list[_Foreign]) -> Iterator[dict[str, Any]]:
    """Views by path. What is on a GPU is copied here, and back if the kernel writes to it."""
    views = {
        array.argument.path: array.view(
            (ctypes.c_char * (array.high - array.low)).from_address(array.low), array.low
        )
        for array in foreign
        if array.argument.device == HOST
    }
    with contextlib.ExitStack() as afterwards:
        if recipe.device != HOST:
            driver.synchronize(recipe.device)
        for group in _overlapping([array for array in foreign if array.argument.device != HOST]):
            low = group[0].low
            copy = np.empty(max(array.high for array in group) - low, np.uint8)
            _copy(recipe.device, "cuMemcpyDtoHAsync", copy.ctypes.data, low, copy.size)
            views |= {array.argument.path: array.view(copy, low) for array in group}
            if any(array.argument.array in recipe.program.written for array in group):
                back = ("cuMemcpyHtoDAsync", low, copy.ctypes.data, copy.size)
                afterwards.callback(_copy, recipe.device, *back)
        yield views


def _run(recipe: Recipe, interpreter: Interpreter, values: Sequence[Any], *shape: Any) -> Any:
    def replacing(replace: Callable[[Argument, Any], Any]) -> list[Any]:
        return [_replaced(a, v, replace) for a, v in zip(recipe.arguments, values, strict=True)]

    foreign: list[_Foreign] = []
    replacing(lambda argument, value: foreign.append(_foreign(argument, value)))
    for argument, type_ in recipe.limits:
        if (
            not type_.limits[0]
            <= (n := values[recipe.arguments.index(argument)])
            <= type_.limits[1]
        ):
            name = recipe.routine.function.__name__
            raise LaunchError(f"{name}: `{argument.path}` is annotated as {type_}, but is {n}")
    with _on_host(recipe, foreign) as views:
        return interpreter.run(replacing(lambda argument, _: views[argument.path]), Launch(*shape))


def interpreting_plan(make_recipe: Callable[[], Recipe]) -> _runtime.Plan:
    """The kernel is lowered first, so that it is refused for whatever a compile would refuse."""
    with joins.noting() as noted:
        recipe = make_recipe()
    program_for(recipe, recipe.call)
    interpreter = Interpreter(recipe.routine, noted, recipe.program.code.blockwise)
    bypass = functools.partial(_run, recipe, interpreter)
    written = int64s(recipe.program.written)
    return _runtime.Plan(recipe, recipe.program.guards, b"", b"", b"", written, 0, bypass)
