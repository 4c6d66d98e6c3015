"""Pickles kernels and functions.

One that its module hands out by name goes by reference, as a plain function does. Any other, such
as one in `__main__` or a closure, goes by value: its code, its source, and what it reads.
"""

import contextlib
import hashlib
import importlib
import importlib.util
import io
import linecache
import marshal
import pickle
import re
import sys
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from ..frontend.refusal import Refusal
from ..frontend.source.definitions import Definition
from ..frontend.source.routine import Routine
from ..frontend.source.signatures import annotations_of

_ATTRIBUTES = (
    *("__name__", "__qualname__", "__module__", "__doc__"),
    *("__defaults__", "__kwdefaults__"),
)


def is_importable(named: Any) -> bool:
    found: Any = sys.modules.get(named.__module__) if named.__module__ != "__main__" else None
    for name in named.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is named


class _Reduced:
    """Stands in for an object that pickle would refuse, or would store by reference."""

    def __init__(self, *reduced: object) -> None:
        self.reduced = reduced

    def __reduce__(self) -> tuple[Any, ...]:
        return self.reduced


def _in_file(code: CodeType, file: str) -> CodeType:
    inner = (_in_file(c, file) if isinstance(c, CodeType) else c for c in code.co_consts)
    return code.replace(co_filename=file, co_consts=tuple(inner))


def _empty_function(magic: bytes, marshalled: bytes, lines: list[str]) -> FunctionType:
    if magic != importlib.util.MAGIC_NUMBER:
        raise pickle.UnpicklingError(
            "this kernel was pickled by value under another version of Python; "
            "define it in a module that both can import"
        )
    code = marshal.loads(marshalled)
    if linecache.getlines(code.co_filename) != lines:
        digest = hashlib.sha256("".join(lines).encode(errors="replace")).hexdigest()[:8]
        code = _in_file(code, f"{code.co_filename} (pickled, {digest})")
        linecache.cache[code.co_filename] = (0, None, lines, code.co_filename)
    return FunctionType(code, {}, closure=tuple(CellType() for _ in code.co_freevars))


def _fill_function(function: FunctionType, state: tuple[dict[str, Any], ...]) -> None:
    attributes, globals_, variables = state
    for name, value in attributes.items():
        setattr(function, name, value)
    function.__globals__.update(globals_, __name__=function.__module__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if name in variables:
            cell.cell_contents = variables[name]


def _globals_of(function: FunctionType, definition: Definition) -> dict[str, Any]:
    quoted = " ".join(a for a in annotations_of(function).values() if isinstance(a, str))
    names = [*definition.free_names, *re.findall(r"\w+", quoted)]
    return {
        name: function.__globals__[name]
        for name in names
        if name in function.__globals__ and name not in function.__code__.co_freevars
    }


def _variables_of(function: FunctionType) -> dict[str, Any]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    variables = {}
    for name, cell in cells:
        with contextlib.suppress(ValueError):  # it has no value yet
            variables[name] = cell.cell_contents
    return variables


class Packer:
    """Replaces what must go by value. It knows each function once, so that cycles end."""

    def __init__(self) -> None:
        self._functions: dict[FunctionType, _Reduced] = {}

    def routine(self, routine: Routine) -> object:
        function = routine.function
        if function in self._functions:
            return self._functions[function]
        if is_importable(function):
            return function
        try:
            definition = routine.definition
        except Refusal as refusal:
            raise pickle.PicklingError(
                f"cannot pickle {function.__name__}: {refusal.reason}; {refusal.remedy}"
            ) from None
        packed = self._functions[function] = _Reduced()
        lines = io.StringIO("\n".join(definition.lines)).readlines()
        start = (importlib.util.MAGIC_NUMBER, marshal.dumps(function.__code__), lines)
        attributes = {name: getattr(function, name) for name in _ATTRIBUTES}
        attributes["__annotations__"] = annotations_of(function)
        state = self.value((attributes, _globals_of(function, definition), _variables_of(function)))
        packed.reduced = (_empty_function, start, state, None, None, _fill_function)
        return packed

    def value(self, value: Any) -> object:
        if isinstance(value, ModuleType):
            return _Reduced(importlib.import_module, (value.__name__,))
        if isinstance(value, FunctionType):
            return value if is_importable(value) else self.routine(Routine(value))
        if hasattr(type(value), "_reduce_by_value") and not is_importable(value):
            return _Reduced(*value._reduce_by_value(self))
        if type(value) in (tuple, list):
            return type(value)(map(self.value, value))
        if type(value) is dict:
            return {key: self.value(item) for key, item in value.items()}
        return value
