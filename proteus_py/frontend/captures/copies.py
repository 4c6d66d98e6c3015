"""Copies of Python functions and records with other values inside."""

from collections.abc import Callable, Mapping
from types import CellType, FunctionType, MethodType
from typing import Any

from ... import _runtime
from ...core.errors import ProteusError
from ..language.marks import Placeholder
from ..model.objects import composite
from ..model.types import field_names, is_frozen_dataclass
from ..source.signatures import default_names, globals_read


def carried_by(function: FunctionType) -> dict[str, Any]:
    """By the names that a Closure gives them, with the globals that the code may read."""
    code, defaults = function.__code__, function.__defaults__ or ()
    values = dict(zip(default_names(code, len(defaults)), defaults, strict=True))
    values |= {f"={name}": value for name, value in (function.__kwdefaults__ or {}).items()}
    values |= {n: function.__globals__[n] for n in globals_read(code) if n in function.__globals__}
    cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
    return values | {name: cell.cell_contents for name, cell in cells if cell != CellType()}


def carrying(function: FunctionType, values: Mapping[str, Any]) -> FunctionType:
    """A copy that has `values` in place of what `carried_by` gives."""
    code, count = function.__code__, len(function.__defaults__ or ())
    namespace = function.__globals__ | {n: values[n] for n in globals_read(code) if n in values}
    defaults = tuple(values[name] for name in default_names(code, count))
    cells = tuple(CellType(values[n]) if n in values else CellType() for n in code.co_freevars)
    copy = FunctionType(code, namespace, None, defaults or None, cells)
    copy.__kwdefaults__ = {name: values[f"={name}"] for name in function.__kwdefaults__ or ()}
    return copy


def _mapped(value: Any, change: Callable[[Placeholder], Any]) -> Any:
    if isinstance(value, Placeholder):
        return change(value)
    if not _runtime.placeholders(value):
        return value
    if isinstance(value, FunctionType):
        return carrying(value, {n: _mapped(v, change) for n, v in carried_by(value).items()})
    if isinstance(value, MethodType):
        return MethodType(_mapped(value.__func__, change), _mapped(value.__self__, change))
    if is_frozen_dataclass(type(value)):
        fields = (getattr(value, name) for name in field_names(type(value)))
        return composite(type(value), [_mapped(field, change) for field in fields])
    return composite(type(value), [_mapped(item, change) for item in value])


def substitute(value: Any, replacements: tuple[Any, ...]) -> Any:
    found = _runtime.placeholders(value)
    if len(found) != len(replacements):
        raise ProteusError(f"there are {len(found)} placeholders, not {len(replacements)}")
    by_identity = dict(zip(map(id, found), replacements, strict=True))
    return _mapped(value, lambda placeholder: by_identity[id(placeholder)])
