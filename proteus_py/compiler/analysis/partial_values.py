"""Works out as much of an instruction's result as its operands show, without LLVM.

It is exact for integers, for addresses, and for what is read from a folded table. Of other
operations on constants it knows only that LLVM will fold them.
"""

import math
import operator
import struct
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

from ... import ir
from ...ir import Call, Expression, Instruction, Value
from .addresses import is_step
from .effects import effects_of


class Foldable(NamedTuple):
    """Some constant. The same computation gives the same digest."""

    digest: int


class Place(NamedTuple):
    """An integer or an address, as a constant distance from one that is known only at run time."""

    root: Hashable
    offset: int | Foldable


# An `int` is the bits of an integer or a float, without a sign.
Partial = int | Foldable | Place
Rule = Callable[[Sequence[Partial]], Partial | None]
_Operation = Instruction | Expression
_Exact = Callable[..., int | None]

_FLOATS = {ir.types.FLOAT: ("<f", 2.0**-126), ir.types.DOUBLE: ("<d", 2.0**-1022)}
_RELATIONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_READS_REGISTER = ("llvm.nvvm.read.", "llvm.amdgcn.")


def _quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _signed(bits: int, width: int) -> int:
    return bits - (bits >> width - 1 << width)


def _number(bits: int, type_: ir.Type) -> float | None:
    """None for a subnormal number too, which the processor may take for zero."""
    code, least = _FLOATS[type_]
    number: float = struct.unpack(code, bits.to_bytes(type_.bits // 8, "little"))[0]
    return None if 0 < abs(number) < least else number


def _of_literal(value: ir.Literal) -> Partial:
    if isinstance(value, ir.Integer):
        return value.value % (1 << value.type.bits)
    text = value.spelling
    if value.type in _FLOATS and text[0] in "-0123456789":
        number = struct.unpack(">d", int(text, 16).to_bytes(8))[0] if "x" in text else float(text)
        if not math.isnan(number):
            return int.from_bytes(struct.pack(_FLOATS[value.type][0], number), "little")
    return Foldable(hash(text))


def _on_integers(name: str, width: int) -> _Exact | None:
    """Its result may lie outside the type's range, and is None where LLVM leaves it undefined."""
    unsigned: dict[str, _Exact] = {
        "add": operator.add,
        "sub": operator.sub,
        "mul": operator.mul,
        "and": operator.and_,
        "or": operator.or_,
        "xor": operator.xor,
        "llvm.umin": min,
        "llvm.umax": max,
        **_RELATIONS,
        **{f"u{name}": relation for name, relation in _RELATIONS.items()},
        **dict.fromkeys(("trunc", "zext", "bitcast", "freeze"), int),
        "udiv": lambda a, b: a // b if b else None,
        "urem": lambda a, b: a % b if b else None,
        "shl": lambda a, b: a << b if b < width else None,
        "lshr": lambda a, b: a >> b if b < width else None,
        "ashr": lambda a, b: _signed(a, width) >> b if b < width else None,
        "sext": lambda a: _signed(a, width),
        "llvm.abs": lambda a, _: abs(_signed(a, width)),
    }
    signed: dict[str, _Exact] = {
        "llvm.smin": min,
        "llvm.smax": max,
        **{f"s{name}": relation for name, relation in _RELATIONS.items()},
        "sdiv": lambda a, b: None if b in (0, -1) else _quotient(a, b),
        "srem": lambda a, b: None if b in (0, -1) else a - b * _quotient(a, b),
    }
    if operation := signed.get(name):
        return lambda a, b: operation(_signed(a, width), _signed(b, width))
    return unsigned.get(name)


def _on_floats(name: str, type_: ir.Type, result: ir.Type) -> _Exact | None:
    def compared(a: int, b: int) -> int | None:
        x, y = _number(a, type_), _number(b, type_)
        if x is None or y is None:
            return None
        return name[0] == "u" if math.isnan(x) or math.isnan(y) else _RELATIONS[name[1:]](x, y)

    def truncated(a: int) -> int | None:
        x = _number(a, type_)
        return int(x) if x is not None and abs(x) < 1 << result.bits - 1 else None

    if name in ("bitcast", "freeze"):
        return int
    if name in ("fptosi", "llvm.fptosi.sat"):
        return truncated
    return compared if name[1:] in _RELATIONS else None


def _exact(name: str, each: _Operation) -> _Exact | None:
    """What computes the operation where the bits of all its operands are known."""
    type_ = each.operands[0].type
    if name == "llvm.is.constant":
        return lambda _: 1
    if each.type.kind != "integer" and each.type not in _FLOATS:
        return None
    if isinstance(each, Instruction) and name in ("icmp", "fcmp"):
        name = each.predicate
    if type_.kind == "integer":
        return _on_integers(name, type_.bits)
    return _on_floats(name, type_, each.type) if type_ in _FLOATS else None


def _moved(offset: int | Foldable, index: int | Foldable, width: int, scale: int) -> int | Foldable:
    if isinstance(offset, int) and isinstance(index, int):
        return offset + _signed(index, width) * scale
    return Foldable(hash((offset, index, scale)))


def inputs_of(each: _Operation) -> Sequence[Value]:
    return each.arguments if isinstance(each, Call) else each.operands


class Rules:
    """`tables` has the contents of each constant that loads are followed into."""

    def __init__(self, module: ir.Module, tables: Mapping[Hashable, bytes]) -> None:
        self._layout, self._tables = ir.DataLayout(module), tables

    def of_outside(self, value: Value) -> Partial:
        """Of a constant or a parameter."""
        if isinstance(value, ir.Literal):
            return _of_literal(value)
        known = None
        if isinstance(value, Expression):
            known = self.rule_for(value)([self.of_outside(each) for each in value.operands])
        return Place(value, 0) if known is None else known

    def rule_for(self, each: _Operation) -> Rule:
        """It takes what is known of `inputs_of(each)`, and gives None if it can tell nothing."""
        name = each.operation if isinstance(each, Instruction) else each.opcode
        if is_step(each):
            return self._step(each)
        if isinstance(each, Instruction) and name != "llvm.is.constant":
            if name == "load" and each.is_plain_access:
                return self._load(each.type)
            is_pure = name != "call" and not effects_of(each) and inputs_of(each)
            if not is_pure or name.startswith(_READS_REGISTER):
                return lambda _: None
        exact, mask = _exact(name, each), (1 << each.type.bits) - 1

        def rule(operands: Sequence[Partial]) -> Partial | None:
            kinds = set(map(type, operands))
            found: Partial | None
            if Place in kinds:
                found = self._of_places(name, each, *operands)
            elif not exact or Foldable in kinds or (found := exact(*operands)) is None:
                return Foldable(hash((name, *operands)))
            return found & mask if isinstance(found, int) else found

        return rule

    def _load(self, type_: ir.Type) -> Rule:
        size, is_exact = (
            self._layout.stored_size(type_),
            type_.kind == "integer" or type_ in _FLOATS,
        )

        def rule(operands: Sequence[Partial]) -> Partial | None:
            place = operands[0]
            if not (isinstance(place, Place) and (data := self._tables.get(place.root))):
                return None
            if is_exact and isinstance(at := place.offset, int) and 0 <= at <= len(data) - size:
                return int.from_bytes(data[at : at + size], "little") % (1 << type_.bits)
            return Foldable(hash(place))

        return rule

    def _step(self, each: _Operation) -> Rule:
        constant, scaled = self._layout.steps(each)
        steps = [(each.operands.index(index), index.type.bits, scale) for index, scale in scaled]

        def rule(operands: Sequence[Partial]) -> Partial | None:
            if not isinstance(base := operands[0], Place):
                return None
            offset = _moved(base.offset, 1, 2, constant)
            for number, width, scale in steps:
                if isinstance(index := operands[number], Place):
                    return None
                offset = _moved(offset, index, width, scale)
            return Place(base.root, offset)

        return rule

    def _of_places(self, name: str, each: _Operation, *operands: Partial) -> Partial | None:
        """Some operand is not constant."""
        if each.type.kind not in ("integer", "pointer"):
            return None
        type_ = each.operands[0].type
        match name, *operands:
            case "addrspacecast", Place() as place:
                return place
            case "ptrtoint", Place(root, offset) if each.type.bits == self._width(type_):
                return Place((root, type_), offset)  # it has another number in each space
            case "add" | "sub", Place(root, offset), int(step):
                return Place(root, _moved(offset, step, type_.bits, 1 if name == "add" else -1))
            case "sub", Place(a, int(start)), Place(b, int(end)) if a == b:
                return start - end
            case "sub", Place(a, start), Place(b, end) if a == b:
                return Foldable(hash((start, end)))
            case "icmp", Place(a, int(start)), Place(b, int(end)) if a == b:
                assert isinstance(each, Instruction)
                differs = (start - end) % (1 << self._width(type_)) != 0
                return {"eq": int(not differs), "ne": int(differs)}.get(each.predicate)
            case ("and" | "mul", 0, _) | ("and" | "mul", _, 0):
                return 0
            case ("or", 1, _) | ("or", _, 1) | ("select", _, 1, 1) if each.type.bits == 1:
                return 1
            case "select", _, 0, 0:
                return 0
            case "select", Foldable() as test, Place(root, offset), _ if root in self._tables:
                return Place(root, Foldable(hash((test, offset))))  # as `fold_values` writes it
        return None

    def _width(self, type_: ir.Type) -> int:
        return type_.bits if type_.kind == "integer" else 8 * self._layout.size(type_)
