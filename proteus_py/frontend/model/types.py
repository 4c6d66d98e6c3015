"""The types of the language, and the rules for combining them.

A value of any type is a flat sequence of LLVM scalars, its parts, so that branches, loops and
calls treat all types alike.
"""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from dataclasses import field, fields, is_dataclass, replace
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from ...core.frozen import frozen
from ..refusal import Refusal

_dtype: Callable[[Any], np.dtype[Any]] = np.dtype


class Type:
    @property
    def parts(self) -> tuple[str, ...]:
        return ()


@frozen
class Scalar(Type):
    """A number. Python's own are weak: beside a NumPy number they take its type."""

    name: str
    kind: str  # as NumPy's: b, i, u, f or c
    bits: int
    layout: tuple[str, ...]
    weak: bool = False

    __eq__, __hash__ = object.__eq__, object.__hash__  # there is one object for each type

    @functools.cached_property
    def parts(self) -> tuple[str, ...]:
        return self.layout

    @functools.cached_property
    def is_integer(self) -> bool:
        return self.kind in "biu"

    @property
    def size(self) -> int:
        return self.bits // 8

    @property
    def limits(self) -> tuple[int, int]:
        if self.kind == "i":
            return -(1 << self.bits - 1), (1 << self.bits - 1) - 1
        return 0, 1 if self.kind == "b" else (1 << self.bits) - 1

    @functools.cached_property
    def dtype(self) -> np.dtype[Any]:
        if self is BF16:
            import ml_dtypes  # slow to import, and seldom needed

            return _dtype(ml_dtypes.bfloat16)
        return _dtype(f"{self.kind}{self.size}")

    @property
    def python_type(self) -> Any:
        if self.weak:
            return {"b": bool, "i": int, "u": int, "f": float, "c": complex}[self.kind]
        return self.dtype.type

    def __str__(self) -> str:
        return self.name


BOOL_ = Scalar("numpy.bool", "b", 8, ("i1",))
I8, I16, I32, I64 = (Scalar(f"int{n}", "i", n, (f"i{n}",)) for n in (8, 16, 32, 64))
U8, U16, U32, U64 = (Scalar(f"uint{n}", "u", n, (f"i{n}",)) for n in (8, 16, 32, 64))
F16 = Scalar("float16", "f", 16, ("i16",))
BF16 = Scalar("bfloat16", "f", 16, ("i16",))
F32 = Scalar("float32", "f", 32, ("float",))
F64 = Scalar("float64", "f", 64, ("double",))
C64 = Scalar("complex64", "c", 64, ("float", "float"))
C128 = Scalar("complex128", "c", 128, ("double", "double"))
BOOL = Scalar("bool", "b", 8, ("i1",), weak=True)
INT = Scalar("int", "i", 64, ("i64",), weak=True)
# A Python int from 2**63 to 2**64 - 1: a literal, or what came of a uint64.
LARGE_INT = Scalar("large int", "u", 64, ("i64",), weak=True)
# It carries its value rounded to float32 as well, so that float32 code converts nothing.
FLOAT = Scalar("float", "f", 64, ("double", "float"), weak=True)
COMPLEX = Scalar("complex", "c", 128, ("double", "double"), weak=True)

INTEGERS = (BOOL, INT, BOOL_, I8, I16, I32, I64, U8, U16, U32, U64)
TAGGED = (*INTEGERS, LARGE_INT)  # stored bundles rely on this order
_STRONG = {(s.kind, s.size): s for s in (*INTEGERS[2:], F16, F32, F64, C64, C128)}
WEAK = {bool: BOOL, int: INT, float: FLOAT, complex: COMPLEX}
SCALARS = {s.name: s for s in (*TAGGED, F16, BF16, F32, F64, C64, C128, FLOAT, COMPLEX)}


def scalar_of(dtype: np.dtype[Any]) -> Scalar | None:
    if not dtype.isnative:
        return None
    if dtype.kind == "V" and "ml_dtypes" in sys.modules and dtype == BF16.dtype:
        return BF16
    return _STRONG.get((dtype.kind, dtype.itemsize)) if dtype.isbuiltin != 2 else None


def scalar_named_by(class_: object) -> Scalar | None:
    if isinstance(class_, type) and issubclass(class_, np.generic):
        with contextlib.suppress(TypeError):
            return scalar_of(np.dtype(class_))
    return WEAK.get(class_) if isinstance(class_, type) else None


def strong(scalar: Scalar) -> Scalar:
    return _STRONG[scalar.kind, scalar.size] if scalar.weak else scalar


def component(complex_type: Scalar) -> Scalar:
    return {C64: F32, C128: F64, COMPLEX: FLOAT}[complex_type]


def number_type(value: object) -> Scalar | None:
    return WEAK.get(type(value)) or (
        scalar_of(value.dtype) if isinstance(value, np.generic) else None
    )


@frozen
class Mixed(Type):
    """An integer whose type depends on the path taken, as after `best = -1 if c else byte`.

    No one type would wrap as Python does on both paths, so a tag (an index into TAGGED) goes
    with the value, and operations branch on it. LLVM removes the tag where the branches agree.
    """

    options: tuple[Scalar, ...]

    @property
    def parts(self) -> tuple[str, ...]:
        return ("i8", "i64")

    def __str__(self) -> str:
        return " or ".join(map(str, self.options))


def _identity(value: object) -> object:
    """Numbers are the same by type and bits, so that -0.0 is not 0.0 and a NaN is itself."""
    if type(value) in (bool, int, str, bytes) or isinstance(value, np.dtype):
        return type(value), value
    if number_type(value):
        return type(value), np.asarray(value).tobytes()
    return id(value)


class Static(Type):
    """A value that is known while compiling: a literal, a function, a module, a dtype."""

    def __init__(self, value: Any) -> None:
        self.value, self.identity = value, _identity(value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and self.identity == other.identity

    def __hash__(self) -> int:
        return hash(self.identity)

    def __str__(self) -> str:
        if isinstance(self.value, type):
            return f"the class {self.value.__name__}"
        return "None" if self.value is None else type(self.value).__name__


class Captured(NamedTuple):
    """The origin of an array that is a constant."""

    name: str


class Local(NamedTuple):
    """The origin of a local array."""

    function: str
    node: object


# Where an array's memory may come from. An int is the number of an array among the arguments.
Origin = int | Captured | Local


@frozen
class Array(Type):
    """Its parts are a pointer, the shape, and the strides in bytes."""

    element: Scalar | np.dtype[Any]  # a dtype has fields
    ndim: int
    origins: frozenset[Origin] = frozenset()
    alignment: int = 8  # of its elements, at least; less only in packed records

    @property
    def parts(self) -> tuple[str, ...]:
        return ("ptr", *["i64"] * (2 * self.ndim))

    @property
    def itemsize(self) -> int:
        return self.element.size if isinstance(self.element, Scalar) else self.element.itemsize

    def __str__(self) -> str:
        return f"{self.ndim}-d array of {self.element}"


class Record(Array):
    """One element of a structured array. As in NumPy it is a view, so it is kept as 0-d array."""

    def __str__(self) -> str:
        return f"record of {self.element}"


@frozen
class Tuple(Type):
    """Anything made of other values. The kind is the class (tuple, range, slice, a named tuple, a
    dataclass), a record's dtype, or one of the front end's own."""

    items: tuple[Type, ...]
    kind: Any = tuple

    @functools.cached_property
    def parts(self) -> tuple[str, ...]:
        return tuple(part for item in self.items for part in item.parts)

    @property
    def is_sequence(self) -> bool:
        return isinstance(self.kind, type) and issubclass(self.kind, tuple)

    def __str__(self) -> str:
        if self.kind is tuple:
            return f"tuple[{', '.join(map(str, self.items))}]"
        return str(getattr(self.kind, "__name__", self.kind))


@frozen
class Member(Type):
    """Of an enum. Its part is the member's value if all are ints, and otherwise its position."""

    enum: type[Enum]

    @property
    def parts(self) -> tuple[str, ...]:
        return ("i64",)

    @property
    def by_value(self) -> bool:
        return all(type(m.value) is int and abs(m.value) < 1 << 63 for m in self.enum)

    def number(self, member: Enum) -> int:
        return int(member.value) if self.by_value else list(self.enum).index(member)

    def __str__(self) -> str:
        return self.enum.__name__


@frozen
class Unusable(Type):
    """A variable that must be assigned before it is read again."""

    why: str = field(compare=False)
    remedy: str = field(compare=False)


UNASSIGNED = Unusable("may have no value here", "assign it on every path that leads here")


@functools.cache
def promote(a: Scalar, b: Scalar) -> Scalar:
    """The type in which NumPy 2 combines two numbers."""
    rank = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}
    if a is b:
        return a
    if a.weak and b.weak:
        return max(a, b, key=lambda scalar: (rank[scalar.kind], scalar is INT))
    if a.weak or b.weak:
        weak, other = (a, b) if a.weak else (b, a)
        if rank[weak.kind] <= rank[other.kind]:
            return other
        return promote(other, C64) if other.kind == "f" else strong(weak)
    if BF16 in (a, b):
        other = b if a is BF16 else a
        return BF16 if other.bits == 8 else promote(F32, other)
    result = np.result_type(a.dtype, b.dtype)
    return _STRONG[result.kind, result.itemsize]


def at_run_time(type_: Type) -> Type:
    """The type that a constant has once it can change."""
    if isinstance(type_, Tuple):
        return Tuple(tuple(map(at_run_time, type_.items)), type_.kind)
    if not isinstance(type_, Static):
        return type_
    if isinstance(type_.value, Enum):
        return Member(type(type_.value))
    if type(type_.value) is int and type_.value >> 63 == 1:
        return LARGE_INT
    return number_type(type_.value) or type_


def options_of(type_: Type) -> tuple[Scalar, ...]:
    """The types that a number may have; none for anything else."""
    if isinstance(type_, Scalar) or isinstance(type_ := at_run_time(type_), Scalar):
        return (type_,)
    if isinstance(type_, Member) and issubclass(type_.enum, int):
        return (INT,)
    return type_.options if isinstance(type_, Mixed) else ()


def join(a: Type, b: Type) -> Type:
    """The type of a variable where two paths meet."""
    if a == b or isinstance(a, Unusable):
        return a
    if isinstance(b, Unusable):
        return b
    if isinstance(a, Tuple) and isinstance(b, Tuple):
        if type(a.kind) is type(b.kind) and a.kind == b.kind and len(a.items) == len(b.items):
            items = tuple(map(join, a.items, b.items))
            return next((i for i in items if isinstance(i, Unusable)), Tuple(items, a.kind))
    elif isinstance(a, Array) and isinstance(b, Array):
        if str(a) == str(b):
            alignment = min(a.alignment, b.alignment)
            return replace(a, origins=a.origins | b.origins, alignment=alignment)
    elif at_run_time(a) == at_run_time(b):
        return at_run_time(a)
    elif options_of(a) and options_of(b):
        options = {*options_of(a), *options_of(b)}
        if len(options) > 1 and all(option.is_integer for option in options):
            return Mixed(tuple(option for option in TAGGED if option in options))
        return functools.reduce(promote, sorted(options, key=lambda o: (o.is_integer, o.name)))
    return Unusable(
        f"is {at_run_time(a)} on one path and {'another ' * (str(a) == str(b))}{at_run_time(b)} "
        "on another",
        "give it one type on all paths, or use two variables",
    )


def origins_in(type_: Type) -> Iterator[Origin]:
    if isinstance(type_, Array):
        yield from type_.origins
    elif isinstance(type_, Tuple):
        for item in type_.items:
            yield from origins_in(item)


def field_names(kind: Any) -> tuple[str, ...]:
    if isinstance(kind, np.dtype):
        return kind.names or ()
    if kind is range or kind is slice:
        return ("start", "stop", "step")
    if is_dataclass(kind):
        return tuple(each.name for each in fields(kind))
    return tuple(getattr(kind, "_fields", ()))


def is_frozen_dataclass(class_: object) -> bool:
    return isinstance(class_, type) and bool(
        getattr(getattr(class_, "__dataclass_params__", None), "frozen", False)
    )


Element = Scalar | np.dtype[Any]


def element_of(dtype: np.dtype[Any]) -> Element:
    if dtype.names is not None:
        for name in dtype.names:
            element_of(dtype[name].base)
        return dtype
    if scalar := scalar_of(dtype):
        return scalar
    if not dtype.isnative:
        raise Refusal(
            f"the dtype {dtype.str} is byte-swapped",
            "convert the array with a.astype(a.dtype.newbyteorder('='))",
        )
    raise Refusal(f"kernels have no type for the dtype {dtype}", "use a number type or a record")


def string_record(length: int) -> np.dtype[Any]:
    """What an element of NumPy's dtype `S` is to compiled code."""
    return np.dtype([("bytes", np.uint8, (length,))])
