"""An index of a module as LLVM prints it.

llvmlite can read a module but not edit one, and parsing all of a large unit would cost more than
finding the few functions that matter. So the work is on text.
Symbols are kept as the text spells them, with the @ and any quotes.
"""

import re
from dataclasses import dataclass
from functools import cached_property

from proteus_py.core.ir_syntax import NAME, leading_type, split_list, value_of

OPENMP_REGION = ".omp_outlined"  # in the symbol of a function that clang made of a parallel region
# A quoted string is matched first, and comes back empty, so that its contents are never a name.
_SYMBOLS = re.compile(rf'"[^"]*"|(@{NAME})(\(?)')
_LOCALS_AND_SYMBOLS = re.compile(rf'"[^"]*"|([%@]{NAME})')
_SYMBOL = re.compile(rf"@{NAME}")
_ATTACHMENTS = re.compile(r"(?:, ![\w.]+ !\d+)+$")
_INSTRUCTION = re.compile(rf"\s*(?:(%{NAME}) = )?(?:(?:tail|musttail|notail) )?(#?\w+) ?(.*)")
_CALLEE = re.compile(rf'"[^"]*"|([%@]{NAME})\(')
_LINKAGE = re.compile(
    r"(?:(?:private|internal|available_externally|linkonce(?:_odr)?|weak(?:_odr)?|common|appending"
    r"|extern_weak|external|dso_local|dso_preemptable|hidden|protected|![\w.]+ !\d+) )*"
)
_VARIABLE = re.compile(r"(.*?)\b(global|constant|alias|ifunc) (.*)")


def references(text: str) -> list[tuple[str, bool]]:
    """Each use of a symbol, and whether it is called there."""
    return [(symbol, bool(call)) for symbol, call in _SYMBOLS.findall(text) if symbol]


def names_in(text: str) -> list[str]:
    """The symbols, local values and named types."""
    return [name for name in _LOCALS_AND_SYMBOLS.findall(text) if name]


def rename(text: str, names: dict[str, str], callees: dict[str, str] | None = None) -> str:
    """Replaces symbols and types. Where a symbol is called, `callees` comes first."""
    called = callees or {}

    def replacement(found: re.Match[str]) -> str:
        name = found[0]
        if name in called and text.startswith("(", found.end()):
            return called[name]
        return names.get(name, name)

    return _LOCALS_AND_SYMBOLS.sub(replacement, text)


@dataclass(frozen=True)
class Instruction:
    result: str | None
    opcode: str
    callee: str | None  # None for inline assembly too
    operands: list[str]  # of a call, its arguments


def parse_instruction(line: str) -> Instruction | None:
    found = _INSTRUCTION.match(_ATTACHMENTS.sub("", line)) if line.startswith(" ") else None
    if not found:
        return None
    result, opcode, rest = found.groups()
    if opcode in ("call", "invoke"):
        for callee in _CALLEE.finditer(rest):
            if callee[1]:
                return Instruction(result, "call", callee[1], split_list(rest, callee.end())[0])
        return Instruction(result, "call", None, [rest])
    return Instruction(result, opcode, None, split_list(rest, int(opcode[0] == "#"))[0])


@dataclass(frozen=True)
class Argument:
    text: str  # with its attributes and name

    @property
    def type(self) -> str:
        return leading_type(self.text)

    @property
    def name(self) -> str:
        return value_of(self.text)

    @property
    def byval(self) -> str | None:
        """The type of the struct, if the argument points to the function's own copy of one."""
        _, found, rest = self.text.replace(" byref(", " byval(").partition(" byval(")
        return leading_type(rest) if found else None


@dataclass(frozen=True)
class Header:
    linkage: tuple[str, ...]  # with visibility
    result: str  # the calling convention, and the result's attributes and type
    arguments: tuple[Argument, ...]
    is_variadic: bool
    rest: str

    @property
    def result_type(self) -> str:
        """It comes last, after attributes that cannot be told from a type by their look alone."""
        words = re.finditer(r"(?:^| )(?=\S)", self.result)
        tails = (self.result[word.end() :] for word in words)
        return next(tail for tail in tails if leading_type(tail) == tail)


@dataclass
class Function:
    symbol: str
    lines: list[str]  # the header, and then any body up to its closing brace
    first_line: int

    @property
    def is_defined(self) -> bool:
        return len(self.lines) > 1

    @property
    def is_kernel(self) -> bool:
        return " ptx_kernel " in self.lines[0] or " amdgpu_kernel " in self.lines[0]

    @property
    def subprogram(self) -> str | None:
        found = re.search(r" !dbg (!\d+)", self.lines[0])
        return found[1] if found else None

    @cached_property
    def body(self) -> str:
        return "\n".join(line for line in self.lines[1:] if not line.startswith("    #dbg_"))

    @cached_property
    def references(self) -> list[tuple[str, bool]]:
        return references(self.body)

    @cached_property
    def header(self) -> Header:
        before, _, after = self.lines[0].partition(" ")[2].partition(self.symbol + "(")
        result = _LINKAGE.sub("", before, count=1)
        items, end = split_list(after)
        return Header(
            tuple(before.removesuffix(result).split()),
            result.strip(),
            tuple(Argument(item) for item in items if item != "..."),
            "..." in items,
            after[end + 1 :].removesuffix(" {"),
        )


@dataclass(frozen=True)
class Variable:
    """A global variable, alias or ifunc."""

    linkage: tuple[str, ...]
    qualifiers: str  # such as its address space
    kind: str
    type: str
    initializer: str  # empty in a declaration; of an alias, what it stands for
    alignment: str

    @property
    def is_thread_local(self) -> bool:
        return "thread_local" in self.qualifiers

    @property
    def address_space(self) -> str:
        found = re.search(r"addrspace\(\d+\) ", self.qualifiers)
        return found[0] if found else ""


class Module:
    def __init__(self, text: str) -> None:
        self.lines = text.split("\n")
        self.functions: dict[str, Function] = {}
        self.variable_lines: dict[str, int] = {}
        self.types: dict[str, str] = {}
        self.attributes: dict[str, str] = {}
        self.metadata: dict[str, str] = {}  # by number, or by name
        self.target: list[str] = []
        self._variables: dict[str, Variable] = {}
        number = 0
        while number < len(self.lines):
            number = self._index(number) + 1

    def _index(self, number: int) -> int:
        """Notes what starts at this line, and returns the number of its last."""
        line = self.lines[number]
        if line.startswith("!"):
            name, _, node = line.partition(" = ")
            self.metadata[name] = node
        elif line.startswith(("define ", "declare ", "@")):
            found = _SYMBOL.search(line)
            assert found, line
            if line[0] == "@":
                self.variable_lines[found[0]] = number
                return number
            last = self.lines.index("}", number) if line.startswith("define") else number
            self.functions[found[0]] = Function(found[0], self.lines[number : last + 1], number)
            return last
        elif line.startswith("%"):
            name, _, body = line.partition(" = type ")
            self.types[name] = body
        elif line.startswith("attributes "):
            name, _, group = line.removeprefix("attributes ").partition(" = ")
            self.attributes[name] = group[1:-1].strip()
        elif line.startswith("target "):
            self.target.append(line)
        return number

    @cached_property
    def triple(self) -> str:
        return next((line.split('"')[1] for line in self.target if " triple " in line), "")

    @property
    def is_device(self) -> bool:
        return self.triple.startswith(("nvptx", "amdgcn"))

    def variable(self, symbol: str) -> Variable:
        if symbol not in self._variables:
            self._variables[symbol] = self._parse_variable(symbol)
        return self._variables[symbol]

    def _parse_variable(self, symbol: str) -> Variable:
        text = self.lines[self.variable_lines[symbol]][len(symbol) + len(" = ") :]
        qualified = _LINKAGE.sub("", text, count=1)
        found = _VARIABLE.match(qualified)
        assert found, text
        (value, *options), _ = split_list(found[3])
        type_ = leading_type(value)
        return Variable(
            tuple(text.removesuffix(qualified).split()),
            found[1],
            found[2],
            type_,
            options[0] if found[2] == "alias" else value[len(type_) :].strip(),
            next((f", {option}" for option in options if option.startswith("align ")), ""),
        )

    def attributes_of(self, function: Function) -> str:
        group = re.search(r"#\d+", function.header.rest)
        return self.attributes[group[0]] if group else ""

    def has_attribute(self, function: Function, attribute: str) -> bool:
        return attribute in self.attributes_of(function).split()

    def node_items(self, name: str) -> list[str]:
        """The operands of a metadata tuple."""
        node = self.metadata.get(name, "!{}")
        return split_list(node, node.index("{") + 1)[0]
