"""Reads and rewrites the IR that LLVM prints, since llvmlite cannot change IR that it has parsed.

Only integer arithmetic and control flow are taken apart. Any other instruction is just its text.
"""

import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ..core.ir_syntax import NAME

_OPERAND = rf"(?:%{NAME}|-?\d+|true|false|poison|undef)"
_FLAGS = r"(?P<flags>(?: (?:nuw|nsw|exact|disjoint|nneg|samesign))*)"
_TYPE = r"(?P<type>i\d+)"
_A, _B, _C = (f"(?P<{name}>{_OPERAND})" for name in "abc")
_CALL = r"(?:tail )?call (?:noundef )?"
_RANGE = r"range\(i\d+ (-?\d+), (-?\d+)\)"
_BINARY = "add|sub|mul|shl|ashr|lshr|sdiv|srem|udiv|urem|and|or|xor"
_INTRINSIC = r"smin|smax|umin|umax|usub\.sat"
_CASTS = "sext|zext|trunc|sitofp|uitofp"

# By the words that they can begin with, since trying every form on every line is slow.
_SPELLINGS = {
    _BINARY: [rf"(?P<opcode>{_BINARY}){_FLAGS} {_TYPE} {_A}, {_B}"],
    "icmp": [rf"(?P<opcode>icmp){_FLAGS} (?P<detail>\w+) {_TYPE} {_A}, {_B}"],
    _CASTS: [rf"(?P<opcode>{_CASTS}){_FLAGS} {_TYPE} {_A} to (?P<detail>\w+)"],
    "select": [rf"(?P<opcode>select) i1 {_A}, {_TYPE} {_B}, i\d+ {_C}"],
    "phi": [rf"(?P<opcode>phi) {_TYPE} (?P<incoming>(?:\[ {_OPERAND}, %{NAME} \](?:, (?=\[))?)+)"],
    "getelementptr": [
        rf"(?P<opcode>getelementptr)(?P<flags>(?: inbounds| nusw| nuw)*) i8, "
        rf"ptr (?P<detail>.+), {_TYPE} {_A}"
    ],
    "br": [rf"(?P<opcode>br) i1 {_A}, label %{NAME}, label %{NAME}"],
    "tail|call": [
        rf"{_CALL}{_TYPE} @llvm\.(?P<opcode>{_INTRINSIC})\.i\d+\(i\d+ {_A}, i\d+ {_B}\)",
        rf"{_CALL}{_TYPE} @llvm\.(?P<opcode>fpto[su]i\.sat)\.\w+\.\w+\((?P<detail>\w+) {_A}\)",
        rf"{_CALL}void @llvm\.(?P<opcode>assume)\(i1 {_A}\)",
    ],
}
_PARTS = ("opcode", "type", "flags", "detail", "notes", "incoming", "a", "b", "c")


def _form(spelling: str) -> re.Pattern[str]:
    """It has a group for each of the parts, if only an empty one."""
    spelling += r"(?: #\d+)?(?P<notes>(?:, ![\w.]+ !\d+)*)"
    absent = (f"(?P<{part}>)" for part in _PARTS if f"<{part}>" not in spelling)
    return re.compile(spelling + "".join(absent), re.ASCII)


_FORMS = {
    word: compiled
    for words, spellings in _SPELLINGS.items()
    if (compiled := [*map(_form, spellings)])
    for word in words.split("|")
}
_FIRST_WORD = re.compile(rf"(?:(%{NAME}) = )?(\w*)", re.ASCII)
_RANGED_CALL = re.compile(rf"(%{NAME}) = {_CALL}{_RANGE} (i\d+) @")
_RANGED_PARAMETER = re.compile(rf"(i\d+) (?:noundef )?{_RANGE} (%{NAME})")
_LABEL = re.compile(rf"({NAME}):")
_TARGET = re.compile(rf"label (%{NAME})")
_INCOMING = re.compile(rf"\[ ({_OPERAND}), (%{NAME}) \]")
_LOCAL = re.compile(rf"%{NAME}")
_PARAMETER = re.compile(rf"(\w+) [^%]*(%{NAME})")
_FUNCTION = re.compile(r"^define .*\{\n(?:.*\n)*?\}$", re.MULTILINE)


@dataclass(eq=False, slots=True)
class Instruction:
    text: str
    opcode: str = ""  # empty unless it is understood
    result: str = ""
    type: str = ""  # of its integer operands
    operands: tuple[str, ...] = ()
    flags: str = ""
    detail: str = ""  # a predicate, the other type of a cast, or a base pointer
    sources: tuple[str, ...] = ()  # for a phi, the block that each operand comes from
    notes: str = ""  # its metadata

    @property
    def bits(self) -> int:
        return int(self.type[1:])

    @property
    def location(self) -> str:
        """Its source line, the one note that is valid on any instruction that replaces it."""
        return self.notes and "".join(re.findall(r", !dbg !\d+", self.notes))

    @property
    def names(self) -> list[str]:
        """The values and labels in its text, beginning with its result if it has one."""
        return _LOCAL.findall(self.text)

    def renamed(self, rename: Callable[[str], str]) -> "Instruction":
        return _instruction(_LOCAL.sub(lambda name: rename(name[0]), self.text))


@dataclass(eq=False)
class Block:
    label: str
    instructions: list[Instruction] = field(default_factory=list)

    @property
    def targets(self) -> list[str]:
        return _TARGET.findall(self.instructions[-1].text)


@dataclass
class Function:
    header: str
    blocks: dict[str, Block]  # the entry comes first
    declared: dict[str, tuple[int, int]]  # least and greatest values, from `range` attributes

    @property
    def parameters(self) -> dict[str, str]:
        """Their types, by name."""
        return {name: type_ for type_, name in _PARAMETER.findall(self.header.partition("(")[2])}

    def __str__(self) -> str:
        lines = [self.header]
        for block in self.blocks.values():
            lines += [f"{block.label[1:]}:", *[each.text for each in block.instructions]]
        return "\n".join([*lines, "}"])


def is_number(operand: str) -> bool:
    return operand.lstrip("-").isdecimal()


@functools.lru_cache(maxsize=1 << 14)
def _fields(text: str) -> tuple[Any, ...]:
    """Those of an Instruction. Most lines pass unchanged from one rewrite to the next."""
    start = _FIRST_WORD.match(text)
    assert start
    for form in _FORMS.get(start[2], ()):
        if match := form.fullmatch(text, start.start(2)):
            opcode, type_, flags, detail, notes, incoming, a, b, c = match.group(*_PARTS)
            operands, sources = (a, b, c) if c else (a, b) if b else (a,), ()
            if incoming:
                operands, sources = zip(*_INCOMING.findall(incoming), strict=True)
            return text, opcode, start[1] or "", type_, operands, flags, detail, sources, notes
    return (text,)


def _instruction(text: str) -> Instruction:
    return Instruction(*_fields(text))


def _declared(header: str, lines: list[str]) -> Iterator[tuple[str, tuple[int, int]]]:
    found = [(name, low, end) for _, low, end, name in _RANGED_PARAMETER.findall(header)]
    found += ((call[1], call[2], call[3]) for line in lines if (call := _RANGED_CALL.match(line)))
    for name, low, end in found:
        if int(low) < int(end):  # otherwise it wraps round
            yield name, (int(low), int(end) - 1)


def _function(text: str) -> Function | None:
    # A switch is the one instruction that takes several lines.
    if "switch " in text:
        text = re.sub(r"\n(?:    (?=i)|  (?=\]))", " ", text)
    header, *lines, _ = text.split("\n")
    if not _LABEL.match(lines[0]):
        return None
    blocks: dict[str, Block] = {}
    for line in filter(None, lines):
        if line[0] != " " and (label := _LABEL.match(line)):
            block = blocks["%" + label[1]] = Block("%" + label[1])
        else:
            block.instructions.append(Instruction(*_fields(line.strip())))
    ranged = [line.strip() for line in lines if " range(" in line]
    return Function(header, blocks, dict(_declared(header, ranged)))


def rewrite_functions(module: str, change: Callable[[Function], None]) -> str:
    """Has `change` edit each function in place. One whose entry has no label is left alone."""

    def rewritten(match: re.Match[str]) -> str:
        if (function := _function(match[0])) is None:
            return match[0]
        change(function)
        return str(function)

    return _FUNCTION.sub(rewritten, module)


def take_function(module: str, name: str) -> tuple[Function, str]:
    """One function, whose entry must have a label, and the rest of the module."""
    match = next(m for m in _FUNCTION.finditer(module) if f" @{name}(" in m[0].partition("\n")[0])
    function = _function(match[0])
    assert function is not None
    return function, module[: match.start()] + module[match.end() :]
