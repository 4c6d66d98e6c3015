"""A digest of all that lowering can learn from Python's objects without a logged read.

It is the same in two processes only if lowering would treat the objects alike. Each kind of object
is listed here, and any other is refused.
"""

import dataclasses
import enum
import functools
import hashlib
import marshal
import numbers
import sys
from types import FunctionType, MethodType, ModuleType, NoneType, SimpleNamespace
from typing import Any

import numpy as np

from ..frontend.language.marks import Vacancy, unmarked
from ..frontend.language.stub import Stub, Vector
from ..frontend.model.types import (
    Scalar,
    Static,
    Type,
    field_names,
    is_frozen_dataclass,
    number_type,
)
from ..frontend.source.annotations import expected_types
from ..frontend.source.definitions import Definition, is_in_library, read_lines
from ..frontend.source.reads import MAX_CONSTANT_BYTES, MISSING, is_library
from ..frontend.source.routine import Closure, Routine

_PLAIN = {NoneType, bool, int, str, bytes, type(...)}
_IMMUTABLE_CLASS = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE
_ADDED_LATER = ("__slotnames__", "__annotations__", "__annotations_cache__")  # by Python, on use
# np.dtype() and inspect.signature() ask a class for these.
_READ_UNLOGGED = ("dtype", "__numpy_dtype__", "_type_", "__signature__")


class Indescribable(Exception):
    pass


def _library_name(value: Any) -> str | None:
    """If it is the very object that Python, NumPy or this package has under its name."""
    if type(value) is FunctionType:
        home = value.__globals__.get("__name__")
    elif type(value) is np.ufunc:
        home = "numpy"
    elif isinstance(value, type) or is_library(type(value).__module__):
        home = getattr(value, "__module__", None)
    else:
        return None
    name = getattr(value, "__name__", None)
    if not (is_library(home) or home in ("_operator", "enum")):
        return None
    is_there = getattr(sys.modules.get(str(home)), "__dict__", {}).get(name) is value
    return f"{home}.{name}" if is_there else None


def _function_in(member: Any) -> FunctionType | None:
    function = member.__func__ if type(member) in (classmethod, staticmethod) else member
    return function if type(function) is FunctionType else None


def _origin(member: Any) -> tuple[str, str] | None:
    function = _function_in(member.fget if type(member) is property else member)
    return function and (function.__code__.co_qualname, str(function.__globals__.get("__name__")))


def _members(class_: type) -> list[object]:
    members = (pair for pair in vars(class_).items() if pair[0] not in _ADDED_LATER)
    return [(name, type(member).__name__, _origin(member)) for name, member in members]


def _is_hook(member: Any) -> bool:
    if function := _function_in(member):
        return function.__globals__.get("__name__") != "enum"
    class_ = type(member)  # such as that of what a decorator made
    is_foreign = not class_.__flags__ & _IMMUTABLE_CLASS and class_.__module__ != "enum"
    return hasattr(class_, "__get__") and (is_foreign or hasattr(member, "__wrapped__"))


def _has_hooks(class_: type) -> bool:
    """Of the user's, such as `__bool__` or `_missing_`."""
    return any(_is_hook(member) for name, member in vars(class_).items() if name[0] == "_")


@functools.lru_cache(maxsize=64)
def _digest_of(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="surrogatepass")).digest()


class Description:
    def __init__(self) -> None:
        self.objects: list[Any] = []  # those that have an identity, in the order of meeting them
        self.numbers: dict[int, int] = {}  # their places there, by id
        self._texts: set[tuple[str, str]] = set()
        self._hash = hashlib.sha256()

    def add(self, *values: object) -> None:
        self._hash.update(marshal.dumps(self._all(values), 2))  # later versions show refcounts

    def digest(self) -> str:
        return self._hash.hexdigest()

    def copy(self) -> "Description":
        copy = Description()
        copy.objects, copy.numbers = self.objects.copy(), self.numbers.copy()
        copy._texts, copy._hash = self._texts.copy(), self._hash.copy()
        return copy

    def covers(self, definition: Definition) -> bool:
        """A function may have been lowered from another text than its file has now."""
        return (definition.file, "\n".join(definition.lines)) in self._texts

    def _meet(self, value: object) -> int:
        if id(value) not in self.numbers:
            self.numbers[id(value)] = len(self.objects)
            self.objects.append(value)
        return self.numbers[id(value)]

    def _all(self, values: Any) -> list[object]:
        return [value if type(value) in _PLAIN else self._of(value) for value in values]

    def _of(self, value: Any) -> object:
        value = unmarked(value)
        class_ = type(value)
        if class_ in _PLAIN or class_ is float or class_ is complex:
            return value
        if class_ is tuple:
            return self._all(value)
        if class_ is range or class_ is slice:
            return class_.__name__, self._all((value.start, value.stop, value.step))
        if issubclass(class_, np.dtype):
            if value.metadata is not None:  # which its text leaves out
                raise Indescribable
            return "dtype", value.char if value.isbuiltin == 1 else repr(value)
        if issubclass(class_, np.generic) and not issubclass(class_, np.void):
            if class_ is not value.dtype.type:
                raise Indescribable
            itself = None if number_type(value) else self._meet(value)  # `is` tells others apart
            return "number", self._of(class_), self._of(value.dtype), value.tobytes(), itself
        if issubclass(class_, Type):
            return self._type(value)
        if id(value) in self.numbers:
            return "again", self.numbers[id(value)]
        self._meet(value)
        return "object", self._object(value)

    def _type(self, type_: Any) -> object:
        if isinstance(type_, Scalar):
            return "scalar", type_.name
        if isinstance(type_, Static):
            return "static", self._of(type_.value)
        parts = (getattr(type_, name) for name in type_.__match_args__)
        ordered = (tuple(sorted(part)) if type(part) is frozenset else part for part in parts)
        return type(type_).__name__, self._all(ordered)

    def _object(self, value: Any) -> object:
        class_ = type(value)
        if value.__class__ is not class_:  # a proxy, which isinstance() takes for something else
            raise Indescribable
        if value is MISSING:
            return "missing"
        if class_ is ModuleType:
            return "module", value.__name__, self._meet(vars(value))
        if class_ is Stub or class_ is Vector:
            return "name", value.name
        if name := _library_name(value):
            # A program may have replaced a method of raja.View, say, and no read of one is logged.
            is_record = name.startswith("proteus_py.") and class_ is type and field_names(value)
            return (name, list(map(_members, value.__mro__[:-1]))) if is_record else name
        if class_ is FunctionType:
            return self._function(value, None)
        if class_ is Routine:
            return self._routine(value)
        if class_ is Closure and value.outer is None:
            node, text = value.definition.node, "\n".join(value.definition.lines)
            place = node.lineno, node.col_offset, self._text(value.definition.file, text)
            return "closure", place, value.names
        if issubclass(class_, type):
            return self._class(value)
        if issubclass(class_, np.ndarray | np.void):
            if value.nbytes > MAX_CONSTANT_BYTES or value.dtype.hasobject:
                raise Indescribable
            contents = hashlib.sha256(value.tobytes()).digest()
            return self._of(class_), self._of(value.dtype), value.shape, contents
        return self._of(class_), self._all(self._parts(value))

    def _parts(self, value: Any) -> Any:
        class_ = type(value)
        if issubclass(class_, enum.Enum):
            return value.name, value.value, value._value_
        if issubclass(class_, tuple) or class_ in (list, dict, set, frozenset):
            return value
        has_native_base = any(base.__flags__ & _IMMUTABLE_CLASS for base in class_.__mro__[:-1])
        if is_frozen_dataclass(class_) and not has_native_base:
            return [getattr(value, name) for name in field_names(class_)]
        if class_ is functools.partial:
            return value.func, value.args, value.keywords
        if class_ is MethodType:
            return value.__func__, value.__self__
        if class_ is property:
            return (value.fget,)
        if class_ is Vacancy:
            return value.class_, value.number
        if type(routine := getattr(value, "__dict__", {}).get("_routine")) is Routine:
            return (routine,)
        is_the_users = not any(is_library(base.__module__) for base in class_.__mro__[:-1])
        if not (class_ is SimpleNamespace or (is_the_users and not has_native_base)):
            raise Indescribable
        return (
            isinstance(value, numbers.Number),
        )  # each read of an attribute or an item is logged

    def _text(self, file: str, text: str) -> object:
        self._texts.add((file, text))
        return file, _digest_of(text)

    def _routine(self, routine: Routine) -> object:
        function, options = routine.function, routine.options
        if options.link:
            raise Indescribable
        described = self._function(function, routine.source.lines)
        return self._meet(function), described, routine.is_kernel, vars(options)

    def _function(self, function: FunctionType, lines: list[str] | None) -> object:
        """Bytecode lacks some of what the text has, and the text may have been edited since."""
        code, text = function.__code__, None
        if not is_in_library(code.co_filename):
            lines = read_lines(code, function.__globals__) if lines is None else lines
            text = self._text(code.co_filename, "".join(lines))
        keywords = function.__kwdefaults__
        return (
            (function.__name__, str(function.__module__), self._meet(code), code, text),
            [self._meet(each) for each in (function.__globals__, *(function.__closure__ or ()))],
            [(name, repr(wanted)) for name, wanted in expected_types(function).items()],
            self._all((function.__defaults__, keywords, *(keywords or {}).values())),
        )

    def _class(self, class_: Any) -> object:
        """Which members it has. What a kernel reads of them is logged."""
        if class_.__flags__ & _IMMUTABLE_CLASS:
            return class_.__module__, class_.__qualname__
        is_enum = type(class_) is enum.EnumType
        # An enum has a signature from Python 3.12 on, and lowering does not ask for it.
        unlogged = _READ_UNLOGGED[:-1] if is_enum else _READ_UNLOGGED
        if not (is_enum or type(class_) is type) or any(hasattr(class_, n) for n in unlogged):
            raise Indescribable
        more = list[object]()
        for name in ("__init__", "__new__"):
            if (function := _function_in(vars(class_).get(name))) and field_names(class_):
                keywords = function.__kwdefaults__ or {}
                more += function.__code__.co_varnames, function.__defaults__
                more += *keywords, *keywords.values()
        if is_enum:
            if any(map(_has_hooks, class_.__mro__)):
                raise Indescribable  # lowering would have Python run them
            more += *class_.__members__.items(), str(getattr(class_, "_boundary_", ""))
            if not issubclass(class_, enum.Flag):  # whose table grows as it is used
                more += class_._value2member_map_.items()  # it has the aliases of values
        if dataclasses.is_dataclass(class_):
            more.append(repr(class_.__dataclass_params__))  # type: ignore[union-attr]
            for field in dataclasses.fields(class_):
                if field.default_factory is not dataclasses.MISSING:
                    raise Indescribable  # likewise
                more.append((field.compare, field.init, field.kw_only is True))
        more += class_.__qualname__, str(class_.__module__)
        described = self._all((*class_.__bases__, field_names(class_), *more))
        return class_.__name__, described, _members(class_)
