"""What a function's body is made of. `str` gives the PTX of each."""

import math
import re
from typing import NamedTuple, TypeAlias

from ..core.frozen import frozen
from .operands import NAME, Operand, ParseError

_TYPE = re.compile(r"(?:[bsuf]|bf)(8|16|32|64|128)(x2)?")
_OPAQUE_TYPES = ("texref", "samplerref", "surfref")
SPACES = ("reg", "param", "local", "shared", "global", "const", "tex")
LINKAGES = ("visible", "extern", "weak", "common")


def bits_of(type_: str) -> int:
    """Of a type that a variable can have, such as "u32" or "f16x2". For any other word it is 0."""
    found = _TYPE.fullmatch(type_)
    return int(found[1]) * (2 if found[2] else 1) if found else int(type_ == "pred")


class Instruction(NamedTuple):
    """`@!%p1 ld.global.f32 %f1, [%rd1];` has the opcode "ld" and the modifiers "global", "f32"."""

    opcode: str
    modifiers: tuple[str, ...]
    operands: tuple[Operand, ...]
    guard: str = ""  # a predicate
    is_negated: bool = False  # it runs where the guard is false

    @property
    def mnemonic(self) -> str:
        return ".".join((self.opcode, *self.modifiers))

    def __str__(self) -> str:
        guard = f"@{'!' * self.is_negated}{self.guard} " if self.guard else ""
        return f"{guard}{self.mnemonic} {', '.join(map(str, self.operands))}".rstrip() + ";"


@frozen
class Label:
    name: str

    def __str__(self) -> str:
        return f"{self.name}:"


@frozen
class Brace:
    """The parser gives what a scope declares a name of its own, so a reader can ignore these."""

    text: str

    def __str__(self) -> str:
        return self.text


@frozen
class Location:
    """The place in the source of the instructions that follow."""

    file: int
    line: int
    column: int = 0

    def __str__(self) -> str:
        return f".loc {self.file} {self.line} {self.column}"


@frozen
class Directive:
    """Such as `.pragma`, or with a label `.branchtargets` and `.callprototype`."""

    name: str
    text: str
    label: str = ""

    def __str__(self) -> str:
        return f"{self.label}{': ' * bool(self.label)}.{self.name} {self.text};"


@frozen
class Variable:
    """A register, a parameter or a variable in memory."""

    name: str
    space: str
    type: str
    dimensions: tuple[int, ...] = ()  # 0 for one that is left open
    align: int = 0  # where it is given
    lanes: int = 1  # of a vector
    count: int = 0  # `%r<9>` declares nine, from %r0 on
    linkage: str = ""
    attribute: str = ""  # such as ".managed"
    pointee: str = ""  # of a kernel's parameter, such as ".ptr .global .align 4"
    initializer: str = ""

    @property
    def size(self) -> int:
        """In bytes."""
        return bits_of(self.type) // 8 * self.lanes * math.prod(self.dimensions)

    @property
    def alignment(self) -> int:
        return self.align or max(1, bits_of(self.type) // 8 * self.lanes)

    @property
    def declaration(self) -> str:
        words = [
            self.linkage and f".{self.linkage}",
            f".{self.space}",
            self.attribute and f".attribute({self.attribute})",
            f".align {self.align}" * bool(self.align),
            f".v{self.lanes}" * (self.lanes > 1),
            f".{self.type}",
            self.pointee,
            self.name
            + f"<{self.count}>" * bool(self.count)
            + "".join(f"[{size or ''}]" for size in self.dimensions),
            self.initializer and f"= {self.initializer}",
        ]
        return " ".join(filter(None, words))

    def __str__(self) -> str:
        return f"{self.declaration};"


Statement: TypeAlias = Instruction | Label | Brace | Location | Directive | Variable

_COUNT = r"(?:0x[\da-fA-F]{1,15}|[1-9]\d{0,17}|0)"
_QUALIFIER = re.compile(
    rf"\s*+\.(?:align\s++({_COUNT})\b|attribute\s*+\(((?:[^()]|\([^()]*+\))*+)\)"
    r"|(ptr(?:\s*+\.(?:global|shared|const|local))?(?:\s*+\.align\s++\d+)?)|(\w+))",
    re.ASCII,
)
_DECLARATOR = re.compile(
    rf"\s*+({NAME})\s*+(?:<\s*+({_COUNT})\s*+>)?((?:\s*+\[\s*+{_COUNT}?\s*+\])*+)\s*+(,|=|\Z)",
    re.ASCII,
)


def parse_variables(text: str) -> list[Variable]:
    """One declaration, without its semicolon."""
    at, align, attribute, pointee, words = 0, 0, "", "", list[str]()
    while found := _QUALIFIER.match(text, at):
        at, align = found.end(), int(found[1], 0) if found[1] else align
        attribute, pointee = found[2] or attribute, f".{found[3]}" if found[3] else pointee
        words += filter(None, [found[4]])
    linkage = words.pop(0) if words and words[0] in LINKAGES else ""
    lanes = int(words.pop(1)[1]) if words[1:2] in (["v2"], ["v4"], ["v8"]) else 1
    variables: list[Variable] = []
    if len(words) == 2 and words[0] in SPACES and (bits_of(words[1]) or words[1] in _OPAQUE_TYPES):
        while found := _DECLARATOR.match(text, at):
            sizes = tuple(int(n.strip("[ \t\r\n") or "0", 0) for n in found[3].split("]")[:-1])
            at, count = found.end(), int(found[2] or "0", 0)
            initializer = text[at:].strip() if found[4] == "=" else ""
            details = align, lanes, count, linkage, attribute, pointee, initializer
            variables.append(Variable(found[1], words[0], words[1], sizes, *details))
            if found[4] != ",":
                return variables
    raise ParseError(f"`{text.strip()[:80]}` is no declaration")
