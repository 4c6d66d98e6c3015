"""The operands of an instruction. A register, a variable, a function or a label is a `str`."""

import operator
import re
import struct
from collections.abc import Callable, Iterator
from typing import TypeAlias

from ..core.frozen import frozen


class ParseError(ValueError):
    """The text is not PTX, or has a form that no compiler writes."""


@frozen
class Number:
    value: int  # a float's bits; an integer is signed, and fits in 64 bits
    float_bits: int = 0  # 32 or 64 for a float

    def __str__(self) -> str:
        if self.float_bits:
            return f"0f{self.value:08X}" if self.float_bits == 32 else f"0d{self.value:016X}"
        return str(self.value)


@frozen
class Displaced:
    """`table+8`: the address of a variable, or a register's value, with a constant added."""

    base: str
    offset: int

    def __str__(self) -> str:
        return f"{self.base}+{self.offset}"


@frozen
class Address:
    """`[base+offset]`. A texture or a tensor map is followed by its coordinates, in `more`."""

    base: str  # empty for an absolute address
    offset: int = 0
    more: "tuple[Operand, ...]" = ()

    def __str__(self) -> str:
        at = f"{self.base}+{self.offset}" if self.base and self.offset else self.base or self.offset
        return f"[{', '.join(map(str, (at, *self.more)))}]"


@frozen
class Negated:
    name: str
    sign: str = "!"  # of a predicate; a video instruction's operand may have "-"

    def __str__(self) -> str:
        return self.sign + self.name


@frozen
class Group:
    """A vector in "{", the arguments or results of a call in "(", or two results joined by "|"."""

    kind: str
    items: "tuple[Operand, ...]"

    def __str__(self) -> str:
        if self.kind == "|":
            return "|".join(map(str, self.items))
        return f"{self.kind}{', '.join(map(str, self.items))}{_CLOSING[self.kind]}"


Operand: TypeAlias = str | Number | Displaced | Address | Negated | Group

_CLOSING = {"{": "}", "(": ")"}


def names_in(operand: Operand) -> Iterator[str]:
    if isinstance(operand, str):
        yield operand
    elif isinstance(operand, Group):
        for item in operand.items:
            yield from names_in(item)
    elif isinstance(operand, Negated):
        yield operand.name
    elif not isinstance(operand, Number):
        yield from filter(None, [operand.base])
        for item in operand.more if isinstance(operand, Address) else ():
            yield from names_in(item)


def renamed(operand: Operand, rename: Callable[[str], str]) -> Operand:
    match operand:
        case str():
            return rename(operand)
        case Group(kind, items):
            return Group(kind, tuple(renamed(item, rename) for item in items))
        case Address(base, offset, more):
            return Address(base and rename(base), offset, tuple(renamed(m, rename) for m in more))
        case Displaced(base, offset):
            return Displaced(rename(base), offset)
        case Negated(name, sign):
            return Negated(rename(name), sign)
    return operand


NAME = r"[A-Za-z_$%][\w$]*+"
_NAMED = re.compile(rf"{NAME}(?:\.\w+)*+", re.ASCII)  # as in %tid.x
_PLAIN_ADDRESS = re.compile(rf"\[({NAME})(?:\+(-?(?:0|[1-9]\d{{0,9}})))?\]", re.ASCII)
_TOKEN = re.compile(
    rf"{_NAMED.pattern}|(?:\d++\.\d*+|\.\d++|\d++(?=[eE]))(?:[eE][-+]?\d+)?|\d\w*+|<<|>>|\S",
    re.ASCII,
)
_INTEGER = re.compile(r"(?:0[xX]([\da-fA-F]+)|0[bB]([01]+)|(0[0-7]*)|([1-9]\d{0,19}))U?", re.ASCII)
_FLOAT = re.compile(r"0[fF]([\da-fA-F]{8})|0[dD]([\da-fA-F]{16})", re.ASCII)
_MOST_DEPTH = 32

# With their precedence. Division and the right shift depend on signs that are not tracked, so they
# are taken only of numbers that are not negative.
_OPERATORS: dict[str, tuple[int, Callable[[int, int], int]]] = {
    "|": (1, operator.or_),
    "^": (2, operator.xor),
    "&": (3, operator.and_),
    "<<": (4, lambda a, b: a << (b & 63)),
    ">>": (4, lambda a, b: a >> (b & 63)),
    "+": (5, operator.add),
    "-": (5, operator.sub),
    "*": (6, operator.mul),
    "/": (6, operator.floordiv),
}


def _integer(value: int) -> Number:
    return Number((value + (1 << 63)) % (1 << 64) - (1 << 63))


def _number(token: str) -> Number:
    if found := _INTEGER.fullmatch(token):
        assert found.lastindex
        return _integer(int(found[found.lastindex], (16, 2, 8, 10)[found.lastindex - 1]))
    if found := _FLOAT.fullmatch(token):
        return Number(int(found[1] or found[2], 16), 32 if found[1] else 64)
    try:
        return Number(int.from_bytes(struct.pack("<d", float(token)), "little"), 64)
    except ValueError:
        raise ParseError(f"`{token[:40]}` is no operand") from None


def _combined(sign: str, a: Operand, b: Operand) -> Operand:
    if sign == "|" and isinstance(a, str | Group) and isinstance(b, str):
        return Group("|", (a, b))
    if sign == "+" and isinstance(a, Number) and not isinstance(b, Number):
        a, b = b, a
    if isinstance(b, Number) and not b.float_bits:
        if isinstance(a, Number) and not a.float_bits:
            if sign not in ("/", ">>") or (a.value >= 0 and b.value >= (sign == "/")):
                return _integer(_OPERATORS[sign][1](a.value, b.value))
        elif isinstance(a, str | Displaced) and sign in "+-":
            base, offset = (a, 0) if isinstance(a, str) else (a.base, a.offset)
            return Displaced(base, _integer(_OPERATORS[sign][1](offset, b.value)).value)
    raise ParseError(f"`{a} {sign} {b}` cannot be computed")


def _signed(sign: str, a: Operand) -> Operand:
    if isinstance(a, str) and sign in "!-":
        return Negated(a, sign)
    if isinstance(a, Number) and not a.float_bits:
        return _integer({"-": -a.value, "+": a.value, "~": ~a.value, "!": int(not a.value)}[sign])
    if isinstance(a, Number) and sign in "+-":
        return Number(a.value ^ (sign == "-") << a.float_bits - 1, a.float_bits)
    raise ParseError(f"`{sign}{a}` cannot be computed")


class _Reader:
    def __init__(self, text: str, is_call: bool) -> None:
        self._tokens, self._is_call = ["", *reversed(_TOKEN.findall(text))], is_call

    def _take(self, token: str) -> bool:
        found = self._tokens[-1] == token
        if found and token:
            self._tokens.pop()
        return found

    def items(self, closing: str, depth: int = 0) -> tuple[Operand, ...]:
        items: list[Operand] = []
        while not self._take(closing):
            if items and not self._take(","):
                raise ParseError(f"`{self._tokens[-1] or ';'}` cannot follow `{items[-1]}`")
            items.append(self._expression(0, depth))
        return tuple(items)

    def _expression(self, above: int, depth: int) -> Operand:
        value = self._primary(depth + 1)
        while (level := _OPERATORS.get(self._tokens[-1], (0,))[0]) > above:
            value = _combined(self._tokens.pop(), value, self._expression(level, depth))
        return value

    def _primary(self, depth: int) -> Operand:
        if depth > _MOST_DEPTH or not self._tokens[-1]:
            raise ParseError("an operand is missing, or is nested too deeply")
        token = self._tokens.pop()
        if token in _CLOSING:
            items = self.items(_CLOSING[token], depth)
            is_list = token == "{" or (self._is_call and depth == 1) or len(items) != 1
            return Group(token, items) if is_list else items[0]
        if token == "[":
            match self.items("]", depth):
                case (str(base), *more):
                    return Address(base, 0, tuple(more))
                case (Displaced(base, offset), *more):
                    return Address(base, offset, tuple(more))
                case (Number(offset, 0), *more):
                    return Address("", offset, tuple(more))
            raise ParseError("`[` does not begin an address")
        if token in ("-", "+", "~", "!"):
            return _signed(token, self._primary(depth + 1))
        return token if _NAMED.fullmatch(token) else _number(token)


class OperandParser:
    """Most operands come again and again, so it keeps those that it has read."""

    def __init__(self) -> None:
        self._known: dict[str, Operand] = {}

    def _one(self, text: str) -> Operand:
        bare = text.strip()
        read: Operand
        if _NAMED.fullmatch(bare):
            read = bare
        elif found := _PLAIN_ADDRESS.fullmatch(bare):
            read = Address(found[1], int(found[2] or 0))
        elif bare:
            read = _Reader(bare, is_call=False).items("")[0]
        else:
            raise ParseError("an operand is missing")
        self._known[text] = read
        return read

    def parse(self, text: str, is_call: bool) -> tuple[Operand, ...]:
        if not text or "{" in text or "(" in text or ("[" in text and _HAS_LIST.search(text)):
            return _Reader(text, is_call).items("")
        return tuple([self._known.get(each) or self._one(each) for each in text.split(",")])


_HAS_LIST = re.compile(r"\[[^][,]*+,")
