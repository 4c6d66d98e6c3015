"""Reduces an address to a base pointer and a sum of scaled values."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from ...ir import DataLayout, Expression, Instruction, Integer, Module, Value

_DEEPEST = 6

# Coefficients, by the values that they multiply. The constant term has no values.
Sum = Counter[tuple[Value, ...]]


class Address(NamedTuple):
    base: Value
    offset: Sum  # in bytes, of values extended with their signs, modulo 2⁶⁴

    @property
    def constant(self) -> int:
        return self.offset[()]

    @property
    def terms(self) -> frozenset[tuple[tuple[Value, ...], int]]:
        """Two addresses with the same base and terms lie a constant apart."""
        return frozenset(term for term in self.offset.items() if term[0] and term[1])


def _product(a: Sum, b: Sum) -> Sum:
    product: Sum = Counter()
    for first, x in a.items():
        for second, y in b.items():
            product[tuple(sorted(first + second, key=id))] += x * y
    return product


def as_sum(value: Value, depth: int = 0) -> Sum:
    """Of the value extended with its sign, modulo 2⁶⁴. A narrow operation must not wrap."""
    if isinstance(value, Integer) and value.type.bits > 1:
        return Counter({(): value.value})
    if not isinstance(value, Instruction) or depth >= _DEEPEST:
        return Counter({(value,): 1})
    opcode, flags = value.opcode, value.flags
    if opcode == "sext" or (opcode == "zext" and "nneg" in flags):
        return as_sum(value.operands[0], depth)
    is_exact = value.type.bits >= 64 or "nsw" in flags
    if "disjoint" in flags or (is_exact and opcode in ("add", "sub", "mul", "shl")):
        a, b = (as_sum(operand, depth + 1) for operand in value.operands)
        if opcode in ("add", "or", "sub"):
            (a.subtract if opcode == "sub" else a.update)(b)
            return a
        if opcode == "mul" and len(a) * len(b) <= _DEEPEST:
            return _product(a, b)
        if opcode == "shl" and list(b) == [()] and 0 <= b[()] < value.type.bits:
            return _product(a, Counter({(): 1 << b[()]}))
    return Counter({(value,): 1})


def is_step(value: Value) -> bool:
    """Whether it is a getelementptr that yields one pointer."""
    is_operation = isinstance(value, Instruction | Expression)
    return is_operation and value.opcode == "getelementptr" and value.type.kind == "pointer"  # type: ignore[attr-defined]


class Addresses:
    """It remembers its answers, which hold until an address changes its value."""

    def __init__(self, module: Module) -> None:
        self._layout = DataLayout(module)
        self._known: dict[Value, Address] = {}

    def of(self, pointer: Value) -> Address:
        chain: list[Instruction | Expression] = []
        while pointer not in self._known and is_step(pointer):
            assert isinstance(pointer, Instruction | Expression)
            chain.append(pointer)
            pointer = pointer.operands[0]
        address = self._known.get(pointer) or Address(pointer, Counter())
        for step in reversed(chain):
            constant, scaled = self._layout.steps(step)
            offset = address.offset.copy()
            offset[()] += constant
            for index, scale in scaled:
                for values, coefficient in as_sum(index).items():
                    offset[values] += coefficient * scale
            address = self._known[step] = Address(address.base, offset)
        return address

    def fixed(self, pointer: Value) -> tuple[Value, int] | None:
        """The base and the offset, through changes of address space, if the offset is constant."""
        offset = 0
        while not (address := self.of(pointer)).terms:
            base, offset = address.base, offset + address.constant
            if not isinstance(base, Instruction | Expression) or base.opcode != "addrspacecast":
                return base, offset
            pointer = base.operands[0]
        return None


def derived_pointers(bases: Iterable[Value], is_certain: bool = False) -> list[Value]:
    """The bases, and the pointers that may be computed from them. With `is_certain`, those that
    must be, which leaves out phis and selects."""
    found = dict.fromkeys(bases)
    pending = list(found)
    while pending:
        source = pending.pop()
        for user in source.users:
            if user not in found and isinstance(user, Instruction | Expression):
                is_step = user.opcode in ("getelementptr", "addrspacecast")
                if is_step or (not is_certain and user.opcode in ("phi", "select")):
                    found[user] = None
                    pending.append(user)
    return list(found)
