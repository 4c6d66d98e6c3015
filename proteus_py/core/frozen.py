"""Frozen dataclasses that are quick to define.

`@dataclass(frozen=True)` compiles six functions for each class. That took half the time of
importing this package, and a worker pays it again on the clock of the first launch.
"""

import dataclasses
import operator
from types import FunctionType
from typing import Any, TypeVar, dataclass_transform

_T = TypeVar("_T")


def _store(arguments: dict[str, Any]) -> None:
    arguments.pop("self").__dict__.update(arguments)


def _initialize(self: object) -> None:
    """Each class gets a copy of this code that has its fields as further parameters."""
    _store(locals())


def _initializer(class_: type, fields: tuple[dataclasses.Field[Any], ...]) -> FunctionType:
    names = ("self", *[field.name for field in fields])
    code = _initialize.__code__.replace(
        co_argcount=len(names), co_nlocals=len(names), co_varnames=names, co_name="__init__"
    )
    defaults = [field.default for field in fields]
    while defaults and defaults[0] is dataclasses.MISSING:
        del defaults[0]
    if any(default is dataclasses.MISSING for default in defaults):
        raise TypeError(f"a field of {class_.__name__} with no default follows one that has one")
    function = FunctionType(code, globals(), None, tuple(defaults))
    function.__qualname__ = f"{class_.__qualname__}.__init__"
    return function


def _refuse(self: object, name: str, value: object = None) -> None:
    raise dataclasses.FrozenInstanceError(f"cannot change the field {name!r}")


def _repr(self: Any) -> str:
    shown = (field.name for field in dataclasses.fields(self) if field.repr)
    return f"{type(self).__qualname__}({', '.join(f'{n}={getattr(self, n)!r}' for n in shown)})"


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def frozen(class_: type[_T]) -> type[_T]:
    """As `dataclass(frozen=True)`, with no `default_factory`, `__post_init__` or frozen base."""
    class_.__doc__ = class_.__doc__ or class_.__name__  # or it would be made from the signature
    made: Any = dataclasses.dataclass(init=False, repr=False, eq=False)(class_)
    made.__dataclass_params__.frozen = True  # so that a frozen dataclass may derive from it
    fields = dataclasses.fields(made)
    key = operator.attrgetter("__class__", *[field.name for field in fields if field.compare])

    def equals(self: object, other: object) -> Any:
        return key(self) == key(other) if type(other) is type(self) else NotImplemented

    methods = {
        "__init__": _initializer(class_, fields),
        "__eq__": equals,
        "__hash__": lambda self: hash(key(self)),
        "__repr__": _repr,
        "__setattr__": _refuse,
        "__delattr__": _refuse,
    }
    for name, method in methods.items():
        if name not in vars(class_):
            setattr(class_, name, method)
    return class_
