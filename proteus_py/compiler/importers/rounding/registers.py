"""What the registers of machine code hold at one place, and what its operands mean."""

import re
import struct
from collections.abc import Sequence
from typing import NamedTuple

from .values import Values, computed, constant, labels_of, leaf, negated, number_of

REGISTER = re.compile(r"[-~|]*+(U?R)(\d++|Z)\|?+(.*)")
_BANK = re.compile(r"[-~|]*+c\[(\w++)\]\[(.*)\]")
_ADDEND = re.compile(r"(U?R\w++)(?:\.X(\d++))?|(-?0x[\da-f]++)")
_NUMBER = re.compile(r"[-+]?(?:\d|INF|[QS]NAN)")
_PARAMETERS, _LITERALS, _ADDRESSES = "0x0", "0x2", "0x4"  # banks of constant memory

UNKNOWN = leaf("other")


def is_number(operand: str) -> bool:
    return bool(_NUMBER.match(operand))


def float_bits(text: str, layout: str) -> int:
    """The highest 32 bits at most. `layout` is as for `struct`."""
    value = float("nan" if text.endswith("NAN") else text)
    return int.from_bytes(struct.pack(f">{layout}", value)[:4], "big")


class _Held(NamedTuple):
    values: Values
    guard: str = ""  # of the last write
    guarded: Values = UNKNOWN  # what it holds where that guard is true


class Registers:
    """A register is named by its bank and number, and a word of the stack by its offset."""

    def __init__(self, literals: bytes, earlier: "Sequence[Registers]" = ()) -> None:
        self._literals, self.guard = literals, ""
        self._held: dict[tuple[str, int], _Held] = dict(earlier[0]._held) if earlier else {}
        for other in earlier[1:]:
            for name, held in other._held.items():
                if (own := self._held.setdefault(name, held)) is not held:
                    self._held[name] = _Held(own.values | held.values)

    def get(self, name: tuple[str, int]) -> Values:
        held = self._held.get(name)
        if held is None:
            return UNKNOWN
        return held.guarded if self.guard and held.guard == self.guard else held.values

    def set(self, name: tuple[str, int], values: Values) -> None:
        if not self.guard or (old := self._held.get(name)) is None:
            self._held[name] = _Held(values)
            return
        is_other_arm = old.guard != self.guard and old.guard.lstrip("!") == self.guard.lstrip("!")
        kept = old.guarded if is_other_arm else old.values
        self._held[name] = _Held(kept | values, self.guard, values)

    def address(self, operand: str) -> int:
        total = 0
        for register, scale, offset in _ADDEND.findall(operand.rpartition("[")[2]):
            total += int(offset, 16) if offset else number_of(self.read(register)) * int(scale or 1)
        return total

    def _in_bank(self, bank: str, place: str) -> Values:
        address = self.address(place)
        is_fixed = "R" not in place.replace("RZ", "")
        return self._word(bank, address, is_fixed)

    def _word(self, bank: str, address: int, is_fixed: bool) -> Values:
        if bank == _LITERALS and is_fixed:
            return constant(int.from_bytes(self._literals[address : address + 4], "little"))
        if bank == _PARAMETERS and is_fixed:
            return leaf(("parameter", address))
        return leaf("bank", hash((bank, address * (bank != _ADDRESSES))))

    def read(self, operand: str, word: int = 0) -> Values:
        """One word of a register, of constant memory or of an integer, with the operand's sign."""
        if found := REGISTER.match(operand):
            bank, number, selection = found.groups()
            values = constant(0) if number == "Z" else self.get((bank, int(number) + word))
            if selection == ".H1_H1" and number != "Z":
                values = _upper_half(values)
        elif found := _BANK.match(operand):
            values = self._in_bank(found[1], f"{found[2]}+{4 * word:#x}")
        elif operand.lstrip("-").startswith("0x"):
            return constant(int(operand, 16) >> 32 * word)
        else:
            return constant(0) if operand == "SRZ" else computed(operand.rstrip("`"), ())
        return negated(values) if operand[0] == "-" else values


def _upper_half(values: Values) -> Values:
    """Only the last label tells the halves apart, since they are moved about freely."""
    number = hash(("upper", labels_of(values)[-1]))
    return frozenset(each._replace(labels=(*each.labels[:-1], number)) for each in values)
