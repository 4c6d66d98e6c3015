"""Finds what a pointer of a GPU's kernel was computed from."""

from typing import NamedTuple, TypeAlias

from ...ir import Expression, Function, Instruction, Parameter, Value, Variable
from .addresses import Addresses

SHARED, CONSTANT = 3, 4  # address spaces

# The operands that a pointer may be computed from.
_SOURCES = {"phi": slice(0, None, 2), "select": slice(1, None)}
_SOURCES |= dict.fromkeys(("getelementptr", "addrspacecast", "freeze"), slice(1))
_KEEPING_ADDRESSES = ("add", "and", "or")
_DEEPEST_SUM = 6


class Argument(NamedTuple):
    """A value that the launch passes."""

    number: int
    offset: int = 0  # within a struct


class Stored(NamedTuple):
    """A pointer that lies at a fixed place in memory, as in a closure in a constant variable."""

    holder: "Origin"
    offset: int


Origin: TypeAlias = Argument | Stored | Value  # a variable, an alloca, or a struct passed by value


def is_private(origin: Origin | None) -> bool:
    return isinstance(origin, Instruction)


def _pointers_in(number: Value, depth: int = 0) -> list[Value]:
    """Those whose addresses an integer is a sum of."""
    if not isinstance(number, Instruction | Expression) or depth > _DEEPEST_SUM:
        return []
    if number.opcode == "ptrtoint":
        return [number.operands[0]]
    operands = number.operands if number.opcode in _KEEPING_ADDRESSES else ()
    return [pointer for each in operands for pointer in _pointers_in(each, depth + 1)]


class Origins:
    def __init__(self, function: Function) -> None:
        self._numbers: dict[Value, int] = {p: n for n, p in enumerate(function.parameters)}
        self._addresses = Addresses(function.module)
        self._known: dict[Value, list[Origin | None]] = {}

    def passed_in(self, value: Value) -> Argument | Stored | None:
        """Where the value lies when the kernel starts, if it is read from one place."""
        if isinstance(value, Parameter):
            return None if "byval" in value.attributes else Argument(self._numbers[value])
        if not (isinstance(value, Instruction) and value.opcode == "load"):
            return None
        base, offset = self._addresses.fixed(value.address) or (None, 0)
        if isinstance(base, Parameter) and "byval" in base.attributes:
            return Argument(self._numbers[base], offset)
        holder = base and self.at(base)
        is_shared = isinstance(holder, Variable) and holder.type.address_space == SHARED
        return None if holder is None or is_private(holder) or is_shared else Stored(holder, offset)

    def at(self, pointer: Value) -> Origin | None:
        """The origin that it is, if any."""
        opcode = pointer.opcode if isinstance(pointer, Instruction) else ""
        if isinstance(pointer, Instruction) and opcode == "inttoptr":
            (number,) = pointer.operands
            return self.passed_in(number) if number.type.bits == 64 else None
        is_memory = opcode == "alloca" or isinstance(pointer, Parameter | Variable)
        return self.passed_in(pointer) or (pointer if is_memory else None)

    def _sources(self, value: Value) -> list[Value]:
        if not isinstance(value, Instruction | Expression):
            return []
        if value.opcode in _SOURCES:
            return list(value.operands[_SOURCES[value.opcode]])
        number = value.operands[0] if value.opcode == "inttoptr" else value
        return found if len(found := _pointers_in(number)) == 1 else []

    def of(self, pointer: Value) -> list[Origin | None]:
        """It may also be an address as an integer. None stands for any origin that is not known."""
        while isinstance(pointer, Instruction) and pointer.opcode == "getelementptr":
            pointer = pointer.operands[0]
        if pointer not in self._known:
            found: dict[Origin | None, None] = {}
            seen, pending = {pointer}, [pointer]
            while pending:
                sources = self._sources(value := pending.pop())
                if not sources and value.spelling not in ("null", "undef", "poison"):
                    found[self.at(value)] = None
                pending += (new := [each for each in sources if each not in seen])
                seen.update(new)
            self._known[pointer] = list(found)
        return self._known[pointer]
