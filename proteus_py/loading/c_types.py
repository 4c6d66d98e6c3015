"""Which Python values a C parameter takes, and where their parts go in its bytes."""

import dataclasses
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from ..core.errors import LaunchError
from ..core.native import CType
from ..frontend.model import types
from ..frontend.model.types import Array, Member, Scalar, Static, Tuple, Type, field_names

_BY_NAME = {
    "__half": types.F16,
    "__nv_bfloat16": types.BF16,
    "__bf16": types.BF16,
    "real(3)": types.BF16,
    "complex(4)": types.C64,
    "complex(8)": types.C128,
    "std::complex<float>": types.C64,
    "std::complex<double>": types.C128,
}
_KINDS = {"bool": "b", "int": "i", "uint": "u", "float": "f"}
_SCALARS = {
    (scalar.kind, scalar.size): scalar
    for scalar in (*types.INTEGERS[2:], types.F16, types.F32, types.F64)
}


@dataclass(frozen=True)
class Slot:
    """A number or a pointer among a parameter's bytes."""

    offset: int
    type: CType
    name: str  # as in C: `p.mass`
    route: tuple[int, ...]  # from the argument, through tuples, to the value
    target: "tuple[Slot, ...] | None" = None  # it points to a copy of the value, made of these


def scalar_for(type_: CType) -> Scalar | None:
    return _BY_NAME.get(type_.name) or _SCALARS.get((_KINDS.get(type_.kind, ""), type_.size))


def spelled(type_: CType) -> str:
    const = "const " * type_.is_const
    if type_.kind in ("pointer", "reference"):
        mark = "*" if type_.kind == "pointer" else "&"
        return f"{spelled(type_.element)} {mark}" if type_.element else f"a {type_.kind}"
    if type_.kind == "array" and type_.element:
        return f"{spelled(type_.element)}[{type_.size // max(type_.element.size, 1)}]"
    return const + (type_.name or type_.kind)


def members(type_: CType) -> tuple[tuple[str, int, CType], ...]:
    """Of a struct or an array, each with the step that names it."""
    if type_.kind == "array" and type_.element and type_.element.size:
        offsets = enumerate(range(0, type_.size, type_.element.size))
        return tuple((f"[{n}]", offset, type_.element) for n, offset in offsets)
    return tuple((f".{name}", offset, inner) for name, offset, inner in type_.fields)


def is_read_only(pointer: CType) -> bool:
    element = pointer.element
    return element is not None and (
        element.is_const or (element.kind == "array" and is_read_only(element))
    )


def _uniform(type_: CType) -> Scalar | None:
    """The one type of number that it is made of, as a float4 is of floats."""
    if type_.kind == "array" and type_.element:
        return _uniform(type_.element)
    kinds = {_uniform(inner) for _, _, inner in type_.fields}
    return scalar_for(type_) or (kinds.pop() if len(kinds) == 1 else None)


def _same_fields(element: CType, array: Array) -> bool:
    if isinstance(array.element, Scalar) or not element.fields:
        return True
    given = {
        offset: types.scalar_of(dtype)
        for dtype, offset, *_ in (array.element.fields or {}).values()
    }
    wanted = {offset: scalar_for(inner) for _, offset, inner in element.fields}
    return all(given.get(offset) is scalar for offset, scalar in wanted.items() if scalar)


def holds(array: Array, element: CType | None) -> bool:
    if element is None or not element.size:
        return True
    given = array.element
    if element.size == 1 and element.kind in ("int", "uint"):
        return array.itemsize == 1
    if isinstance(given, Scalar) and given.kind == "c" and element.kind in ("struct", "opaque"):
        return given.size == element.size and _uniform(element) in (
            None,
            given,
            types.component(given),
        )
    if element.kind == "pointer":
        return given in (types.I64, types.U64)
    if isinstance(given, Scalar):
        return given is _uniform(element)
    return (
        not scalar_for(element) and array.itemsize == element.size and _same_fields(element, array)
    )


def _converts(given: Scalar, wanted: Scalar) -> bool:
    """A launch checks the range of a 64-bit int. Other integers must always fit."""
    if not wanted.is_integer:
        return given.kind != "c" or wanted.kind == "c"
    if not given.is_integer or given in (types.INT, types.I64):
        return given.is_integer
    return wanted.limits[0] <= given.limits[0] and given.limits[1] <= wanted.limits[1]


def _order(type_: CType, given: Tuple) -> list[int] | None:
    """For each member, the item that gives it: by name where the items have names."""
    steps, names = [step for step, _, _ in members(type_)], field_names(given.kind)
    if len(steps) != len(given.items):
        return None
    if not names or type_.kind == "array" or steps[0] == ".field0":
        return list(range(len(steps))) if names or given.is_sequence else None
    stripped = [f".{name.removesuffix('_')}" for name in names]
    own = [step.removesuffix("_") for step in steps]
    return list(map(stripped.index, own)) if sorted(stripped) == sorted(own) else None


def _refusal(name: str, type_: CType, given: Type) -> LaunchError:
    remedy = "Python cannot pass that type; pass a pointer to it"
    if wanted := scalar_for(type_):
        remedy = f"pass a Python {type(wanted.dtype.type().item()).__name__} or a {wanted}"
    elif type_.kind in ("pointer", "reference"):
        element = type_.element and _uniform(type_.element)
        records = type_.element and type_.element.size and "records with the same layout"
        remedy = "pass an array" + (f" of {element or records}" if element or records else "")
        if type_.element and type_.element.name == "char":
            remedy += ', such as np.frombuffer(b"text\\0", np.int8)'
    elif type_.kind == "array":
        remedy = f"pass a tuple of {len(members(type_))} items"
    elif type_.kind == "struct" and not _overlaps(type_):
        listed = ", ".join(name for name, _, _ in type_.fields)
        remedy = f"pass a tuple, a named tuple or a frozen dataclass of ({listed})"
    return LaunchError(f"`{name}` is declared as {spelled(type_)}, but is {given}; {remedy}")


def _overlaps(struct: CType) -> bool:
    """As the members of a union do."""
    spans = sorted((offset, offset + inner.size) for _, offset, inner in struct.fields)
    return any(end > start for (_, end), (start, _) in itertools.pairwise(spans))


def slots(type_: CType, given: Type, slot: Slot) -> Iterator[Slot]:
    """`slot` is the place of the whole."""
    slot = dataclasses.replace(slot, type=type_)
    number = types.INT if isinstance(given, Member) and given.by_value else types.at_run_time(given)
    wanted, element = scalar_for(type_), type_.element
    if wanted and isinstance(number, Scalar) and _converts(number, wanted):
        yield slot
    elif type_.kind in ("pointer", "reference"):
        is_null = isinstance(given, Static) and given.value is None and type_.kind == "pointer"
        is_object = type_.kind == "reference" or (element and element.kind == "struct")
        if is_null or (isinstance(given, Array) and holds(given, element)):
            yield slot
        elif element and is_object and is_read_only(type_) and type(given) is not Array:
            inner = slots(element, given, dataclasses.replace(slot, offset=0))
            yield dataclasses.replace(slot, target=tuple(inner))
        else:
            raise _refusal(slot.name, type_, given)
    elif (
        type_.kind in ("struct", "array")
        and isinstance(given, Tuple)
        and not _overlaps(type_)
        and (order := _order(type_, given)) is not None
    ):
        for (step, offset, member), item in zip(members(type_), order, strict=True):
            place = Slot(slot.offset + offset, member, slot.name + step, (*slot.route, item))
            yield from slots(member, given.items[item], place)
    else:
        raise _refusal(slot.name, type_, given)


def flat_slots(type_: CType, offset: int = 0) -> Iterator[tuple[int, CType]]:
    """The offset and type of each number and pointer, in the order in which `slots` gives them."""
    if scalar_for(type_) or type_.kind in ("pointer", "reference"):
        yield offset, type_
    elif type_.kind in ("struct", "array") and not _overlaps(type_):
        for _, start, member in members(type_):
            yield from flat_slots(member, offset + start)
    else:
        raise LaunchError(f"Python cannot pass {spelled(type_)}")
