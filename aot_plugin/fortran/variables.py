"""Says where the variables of a procedure are when it is called, and what may change them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from proteus_py import ir
from proteus_py.core.fortran import EXTENT, dimension_word
from proteus_py.core.places import Place

from ..extraction.excerpt import Unspecializable
from .fir_types import Type, parse_type
from .hlfir import Operation, Subprogram

INDEX = parse_type("i64")

_ARITHMETIC = {"arith.addi": "+", "arith.subi": "-", "arith.muli": "*"}
_ARITHMETIC |= {"arith.maxsi": "max()", "arith.minsi": "min()"}
_UNSTEADY = ("volatile", "asynchronous", "target")


@dataclass(frozen=True)
class Variable:
    """A variable, a component of one, or a descriptor."""

    name: str
    type: Type
    place: Place | None = None  # None if it is made during the call, or is passed by value
    arguments: tuple[int, ...] = ()  # of the IR, if it is passed by value
    attributes: frozenset[str] = frozenset()  # as HLFIR spells them
    descriptor: "Variable | None" = None
    extents: "tuple[Formula | None, ...]" = ()  # of an array with no descriptor
    is_shared: bool = False  # others see it too: it is not a dummy argument

    @property
    def is_read_only(self) -> bool:
        return "intent_in" in self.attributes

    @property
    def volatility(self) -> str | None:
        """The attribute that lets it change where that cannot be seen."""
        return next((a for a in ("pointer", *_UNSTEADY) if a in self.attributes), None)

    def word(self, name: str, axis: int, word: int) -> "Variable":
        """One of its descriptor's."""
        assert self.descriptor and self.descriptor.place
        place = self.descriptor.place.moved(dimension_word(axis, word))
        name = f"{name}({self.name},{axis + 1})"
        return replace(self.descriptor, name=name, type=INDEX, place=place)

    def component(self, name: str) -> "Variable | None":
        for field, offset, type_ in self.type.fields:
            if field == name:
                whole = replace(self, name=f"{self.name}%{name}", arguments=(), descriptor=None)
                return _stored(whole, self.place and self.place.moved(offset), type_)
        parent = self.type.fields[0] if self.type.fields else None
        if parent and parent[2].name == f"type({parent[0]})":
            return replace(self, type=parent[2]).component(name)
        return None


Formula = int | Variable | tuple[str, "Formula", "Formula"]


def variables_in(formula: Formula | None) -> Iterator[Variable]:
    if isinstance(formula, Variable):
        yield formula
    elif isinstance(formula, tuple):
        yield from (*variables_in(formula[1]), *variables_in(formula[2]))


def _stored(variable: Variable, place: Place | None, type_: Type) -> Variable:
    """`variable`, given that `place` holds a `type_`, which may be its descriptor."""
    if type_.kind != "box" or not type_.inner:
        return replace(variable, type=type_, place=place, extents=type_.extents)
    inner, attributes = type_.inner, variable.attributes
    if inner.kind in ("pointer", "allocatable") and inner.inner:
        # A pointer can reach a descriptor only as a component of its target.
        own = attributes if "%" in variable.name else attributes - {"pointer", "target"}
        inner, attributes = inner.inner, attributes | {inner.kind}
    else:
        own = frozenset({"intent_in"})  # a procedure cannot change the shape that it assumes
    is_shared = variable.is_shared and "intent_in" not in own
    descriptor = Variable(variable.name, type_, place, (), own, is_shared=is_shared)
    data = place and place.followed()
    return replace(variable, type=inner, place=data, attributes=attributes, descriptor=descriptor)


def _ir_arguments(subprogram: Subprogram, function: ir.Function) -> list[tuple[int, ...]]:
    """Those that carry each of HLFIR's. The lengths of strings come after them all."""
    declared = function.parameters
    position = int(bool(subprogram.result) and function.result is ir.types.VOID)
    found = []
    for argument in subprogram.arguments:
        count = 1
        is_aggregate = argument.type.kind in ("complex", "record") and argument.type.is_plain
        if is_aggregate and position < len(declared) and not ir.copied_type(declared[position]):
            is_split = declared[position].type.kind not in ("struct", "array", "named")
            count = -(-(argument.type.size or 0) // 8) if is_split else 1
        found.append(tuple(range(position, position + count)))
        position += count
    if position > len(declared) or any(
        extra.type is not ir.types.I64 for extra in declared[position:]
    ):
        raise Unspecializable("its arguments arrive in a way that proteus-cc does not know")
    return found


class Scope:
    def __init__(self, subprogram: Subprogram, function: ir.Function) -> None:
        self._subprogram = subprogram
        self.ir_arguments = _ir_arguments(subprogram, function)

    @cached_property
    def _declarations(self) -> dict[str, list[Operation]]:
        """By name. A procedure's own hide its host's, and those hide a module's."""
        ranked: dict[str, dict[int, list[Operation]]] = {}
        for declaration in self._subprogram.operations("hlfir.declare"):
            unique = declaration.attribute(r'uniq_name = "([^"]*)"')
            if found := re.fullmatch(r"_Q((?:[MSF][^A-Z]*)*)EC?([^A-Z.]+)", unique):
                depths = ranked.setdefault(found[2], {})
                depths.setdefault(found[1].count("F"), []).append(declaration)
        return {name: depths[max(depths)] for name, depths in ranked.items()}

    def named(self, designator: str) -> list[Variable]:
        """There are several where modules have variables of one name."""
        first, *components = designator.split("%")
        found = list(map(self._declared, self._declarations.get(first, ())))
        # OpenMP declares each private copy under the name of the original.
        found = [each for each in found if each.place or each.arguments] or found[:1]
        for name in components:
            found = [part for whole in found if (part := whole.component(name))]
        return found

    def _dummy(self, variable: Variable, number: int) -> Variable:
        type_, arguments = self._subprogram.arguments[number].type, self.ir_arguments[number]
        if type_.kind == "boxchar":
            return _stored(variable, Place(arguments[0]), variable.type)
        if type_.kind == "box":
            return _stored(variable, Place(arguments[0]), type_)
        if type_.kind == "ref" and type_.inner:
            return _stored(variable, Place(arguments[0]), type_.inner)
        return replace(variable, type=type_, arguments=arguments)

    def _of_host(self, variable: Variable, access: Operation) -> Variable:
        """A contained procedure's last argument points to a tuple of its host's variables."""
        record, index = self._subprogram.arguments[-1].type.inner, self._formula(access, 1)
        if not record or not isinstance(index, int) or index >= len(record.fields):
            return variable
        _, offset, type_ = record.fields[index]
        slot = Place(self.ir_arguments[-1][0], (offset,))
        variable = replace(variable, is_shared=not variable.is_read_only)
        if type_.kind == "box":
            return _stored(variable, slot, type_)
        return _stored(variable, slot.followed(), type_.inner or variable.type)

    def _declared(self, declaration: Operation) -> Variable:
        attributes = frozenset(declaration.attribute(r"var_attrs<([^>]*)>").split(", "))
        type_ = declaration.result_type
        type_ = type_.inner if type_.kind == "ref" and type_.inner else type_
        plain = Variable(declaration.variable_name, type_, attributes=attributes)
        variable, origin = _stored(plain, None, type_), self._subprogram.origin_of(declaration)
        symbol, offset = self._subprogram.storage_of(declaration) or (origin and origin.symbol, 0)
        if (position := self._subprogram.position_of(declaration)) is not None:
            variable = self._dummy(plain, position)
        elif symbol:
            variable = _stored(replace(plain, is_shared=True), Place(symbol, (offset,)), type_)
        elif origin and origin.name == "fir.coordinate_of" and "host_assoc" in attributes:
            variable = self._of_host(plain, origin)
        if variable.type.kind != "array" or variable.descriptor or variable.type.size is not None:
            return variable
        shape = self._subprogram.source_of(declaration, 1)
        step = 2 if shape and shape.name == "fir.shape_shift" else 1
        positions = range(step - 1, step * len(variable.type.extents), step)
        return replace(
            variable, extents=tuple(self._formula(shape, p) if shape else None for p in positions)
        )

    def operand(self, operation: Operation, position: int = 0) -> Variable | None:
        """The variable or component that an operand is, if it is all of one."""
        origin = self._subprogram.origin_of(operation, position)
        if origin and origin.name == "hlfir.declare":
            return self._declared(origin)
        if origin and origin.name == "hlfir.designate":
            component = origin.attribute(r'^ %[\w#]+\{"([^"]+)"\}(?: <%\w+>)?+(?! *\(| *substr)')
            whole = self.operand(origin) if component else None
            return whole and whole.component(component)
        return None

    def _formula(self, user: Operation, position: int) -> Formula | None:
        """An integer operand, in terms of what can be read before the call."""
        source = self._subprogram.source_of(user, position)
        if source is None:
            return None
        if source.name == "arith.constant":
            number = source.attribute(r"^ (-?\d+) : i")
            return int(number) if number else None
        if source.name in ("fir.convert", "hlfir.no_reassoc"):
            return self._formula(source, 0)
        if source.name == "fir.load":
            variable = self.operand(source)
            is_there = variable and (variable.place or len(variable.arguments) == 1)
            return variable if variable and is_there and variable.type.kind == "int" else None
        if source.name == "fir.box_dims" and user.operands[position].endswith("#1"):
            array, axis = self.operand(source), self._formula(source, 1)
            is_known = array and array.descriptor and array.place and isinstance(axis, int)
            return array.word("size", int(str(axis)), EXTENT) if array and is_known else None
        operator, first = _ARITHMETIC.get(source.name), 0
        if source.name == "arith.select" and (test := self._subprogram.source_of(source)):
            is_choice = test.name == "arith.cmpi" and test.operands == source.operands[1:]
            choices = {"sgt": "max()", "slt": "min()"} if is_choice else {}
            operator, first = choices.get(test.attribute(r"^ (\w+)")), 1
        if not operator:
            return None
        left, right = self._formula(source, first), self._formula(source, first + 1)
        return None if left is None or right is None else (operator, left, right)
