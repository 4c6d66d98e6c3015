"""Values, their use lists, and constants."""

import weakref
from collections.abc import Iterable, Sequence

from . import types
from .syntax import quoted, unquoted_bytes
from .types import I8, PTR, Type


class Value:
    type: Type
    name = ""  # optional for a local value, and the printer makes it unique
    # How an operand spells it. The printer sets that of a local value.
    spelling = ""
    # A literal keeps no list, since all modules share it.
    _users: "dict[User, None] | None" = None

    def __init__(self, type_: Type, name: str = "") -> None:
        self.type, self.name, self._users = type_, name, {}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name or self.spelling}>"

    @property
    def typed(self) -> str:
        return f"{self.type.text} {self.spelling}"

    @property
    def users(self) -> "list[User]":
        """Each once, however many of its operands this is."""
        return [u for u in self._users or () if not isinstance(u, Composite) or u.users]

    def replace_with(self, other: "Value") -> None:
        """Replaces every use, except those by `other` itself."""
        for user in self.users:
            if user is not other:
                user.replace_operand(self, other)


class User(Value):
    """A value with operands. Change them through its methods, which keep the use lists."""

    operands: Sequence[Value] = ()

    def set_operands(self, operands: Iterable[Value]) -> None:
        for old in self.operands:
            if old._users is not None:
                old._users.pop(self, None)
        self.operands = tuple(operands)
        for new in self.operands:
            if new._users is not None:
                new._users[self] = None

    def set_operand(self, number: int, value: Value) -> None:
        operands = list(self.operands)
        operands[number] = value
        self.set_operands(operands)

    def replace_operand(self, old: Value, new: Value) -> None:
        self.set_operands([new if each is old else each for each in self.operands])


class Constant(Value):
    """A value that is the same in every function."""


class Literal(Constant):
    """A constant with no parts: a number, a string, a large table of plain data, `null`, `undef`,
    or a piece of metadata. `literal` makes them, and gives one object for each constant."""

    def __init__(self, type_: Type, spelling: str) -> None:
        self.type, self.spelling = type_, spelling

    @property
    def data(self) -> bytes | None:
        """The bytes of a string."""
        return unquoted_bytes(self.spelling[1:]) if self.spelling.startswith('c"') else None


class Integer(Literal):
    """`value` is signed, except that `true` is 1."""

    def __init__(self, type_: Type, spelling: str) -> None:
        self.type, self.spelling = type_, spelling
        self.value = int(spelling) if spelling[-1] != "e" else int(spelling == "true")


_LITERALS: "weakref.WeakValueDictionary[tuple[Type, str], Literal]" = weakref.WeakValueDictionary()


def literal(type_: Type, spelling: str) -> Literal:
    if (known := _LITERALS.get((type_, spelling))) is None:
        is_number = type_.kind == "integer" and spelling[0] in "-0123456789tf"
        known = _LITERALS[type_, spelling] = (Integer if is_number else Literal)(type_, spelling)
    return known


def integer(type_: Type, value: int) -> Literal:
    """The value wraps round if the type cannot hold it."""
    if type_.bits == 1:
        return literal(type_, "true" if value & 1 else "false")
    half = 1 << type_.bits - 1
    return literal(type_, str((value + half) % (2 * half) - half))


def byte_string(data: bytes) -> Literal:
    return Literal(types.array(len(data), I8), "c" + quoted(data))


def is_zero(value: Value) -> bool:
    """Whether it is a constant all of whose bits are zero, as LLVM spells one."""
    return isinstance(value, Literal) and value.spelling in _ZEROS


_ZEROS = ("zeroinitializer", "null", "0", "false", "0.000000e+00")
TRUE, FALSE, NULL = integer(types.I1, 1), integer(types.I1, 0), literal(PTR, "null")


class InlineAssembly(Constant):
    def __init__(self, code: str, constraints: str, flags: Sequence[str] = ()) -> None:
        self.type, self.code, self.constraints, self.flags = PTR, code, constraints, tuple(flags)
        self.spelling = " ".join(["asm", *flags, f"{quoted(code)}, {quoted(constraints)}"])


class Composite(User, Constant):
    """A constant with operands, such as an array's elements. Its text is the operands with their
    types, between `opening` and `closing`."""

    def __init__(self, type_: Type, opening: str, operands: Sequence[Value], closing: str) -> None:
        super().__init__(type_)
        self.opening, self.closing = opening, closing
        self.set_operands(operands)

    @property
    def spelling(self) -> str:  # type: ignore[override]
        return f"{self.opening}{', '.join([each.typed for each in self.operands])}{self.closing}"


class Label(Composite):
    """`blockaddress`, `no_cfi` or `dso_local_equivalent`, which name a function with no type."""

    @property
    def spelling(self) -> str:  # type: ignore[override]
        return f"{self.opening}{self.operands[0].spelling}{self.closing}"


class Expression(Composite):
    """An operation on constants. Its fields are those of the instruction that does the same."""

    def __init__(
        self,
        opcode: str,
        type_: Type,
        operands: Sequence[Value],
        flags: Sequence[str] = (),
        element: Type | None = None,
    ) -> None:
        self.opcode, self.flags, self.element = opcode, tuple(flags), element
        opening = " ".join([opcode, *flags, f"({element}, " if element else "("])
        super().__init__(type_, opening, operands, f" to {type_})" if opcode in CASTS else ")")


CASTS = frozenset(
    ["trunc", "zext", "sext", "fptrunc", "fpext", "fptoui", "fptosi", "uitofp", "sitofp"]
) | {"ptrtoint", "ptrtoaddr", "inttoptr", "bitcast", "addrspacecast"}
