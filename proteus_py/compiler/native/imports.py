"""Lets a kernel reach the program's own device variables, through a table of their addresses.

They stay variables until the optimizer is done, so that it can tell them from each other.
"""

import itertools
import re
from collections.abc import Iterator

from ...core.errors import CompileError
from ...core.ir_syntax import NAME, closing, leading_type, spelled, split, value_of
from ...core.native import IMPORT_TABLE, NativeCode
from .text import GLOBAL, Function, edit_functions
from .values import derived_pointers

_EXPRESSION = re.compile(
    r"\b(getelementptr|addrspacecast|ptrtoint|inttoptr|bitcast|trunc|add|sub|xor)"
    r"((?: inbounds| nusw| nuw| nsw)*)(?: inrange\([^)]*\))? \("
)
_LOAD = re.compile(rf"%{NAME} = load (?!atomic |volatile )(.*)")
_CONSTANT_SPACE, _GLOBAL_SPACE = "addrspace(4)", "addrspace(1)"


def declare_imports(module: str, code: NativeCode) -> str:
    """The program's constant bank cannot be reached from another module, so a `__constant__`
    variable is read as the global memory that is behind it."""
    for name in map(spelled, code.imports):
        declaration = rf"^{re.escape(name)} = (?:[a-z_]+ )*(addrspace\(\d\))?.*$"
        if match := re.search(declaration, module, re.MULTILINE):
            kind = "constant" if match[1] == _CONSTANT_SPACE else "global"
            if match[1] not in (_CONSTANT_SPACE, _GLOBAL_SPACE):
                raise CompileError(f"{code.name} uses `{name[1:]}`, which is not a device variable")
            alignment = re.search(r", align \d+", match[0][-40:])
            line = f"{name} = external {_GLOBAL_SPACE} {kind} {_type_in(match[0])}"
            module = module.replace(match[0], line + (alignment[0] if alignment else ""))
            use = rf"{re.escape(_CONSTANT_SPACE)}(?= {re.escape(name)}(?![-\w.$]))"
            module = re.sub(use, _GLOBAL_SPACE, module)
    return module


def _type_in(declaration: str) -> str:
    words = split(split(declaration)[0], " ")
    start = next(n for n, word in enumerate(words) if word in ("global", "constant")) + 1
    return leading_type(" ".join(words[start:]))


class _Expansion:
    """Turns the constant expressions that hold an import into instructions."""

    def __init__(self, slots: dict[str, int]) -> None:
        self._slots = slots
        self._numbers = itertools.count()
        self.lines: list[str] = []
        self.addresses: dict[str, str] = {}

    def _define(self, operation: str) -> str:
        self.lines.append(f"%import.{(number := next(self._numbers))} = {operation}")
        return f"%import.{number}"

    def _address(self, match: re.Match[str]) -> str:
        if (name := match[0]) in self._slots and name not in self.addresses:
            table = f"ptr {_CONSTANT_SPACE} @{IMPORT_TABLE}"
            slot = self._define(f"getelementptr i64, {table}, i64 {self._slots[name]}")
            self.addresses[name] = self._define(
                f"load ptr {_GLOBAL_SPACE}, ptr {_CONSTANT_SPACE} {slot}, !invariant.load !{{}}"
            )
        return self.addresses.get(name, name)

    def _holds_import(self, text: str) -> bool:
        return "@" in text and not self._slots.keys().isdisjoint(GLOBAL.findall(text))

    def expand(self, text: str) -> str:
        if not self._holds_import(text):
            return text
        start = 0
        while match := _EXPRESSION.search(text, start):
            end = closing(text, match.end() - 1)
            start, inside = end, text[match.end() : end]
            if self._holds_import(inside):
                operands = split(self.expand(inside))
                if match[1] in ("add", "sub", "xor"):
                    operands[1] = operands[1].partition(" ")[2]
                name = self._define(f"{match[1]}{match[2]} {', '.join(operands)}")
                text, start = text[: match.start()] + name + text[end + 1 :], match.start()
        return GLOBAL.sub(self._address, text)


def _invariant(function: Function, addresses: list[str]) -> Iterator[str]:
    """Loads of constants go through the read-only cache."""
    reached = derived_pointers(function, addresses, only_steps=True)
    for line in function.lines:
        load = _LOAD.fullmatch(line)
        is_constant = load and value_of(split(load[1])[1]) in reached
        yield line + ", !invariant.load !{}" if is_constant and "!invariant" not in line else line


def read_from_table(module: str, code: NativeCode) -> str:
    slots = {spelled(name): number for number, name in enumerate(code.imports)}
    declared = re.compile(rf"^(@{NAME}) = external .*?\b(global|constant) .*$", re.MULTILINE)
    constants = {name for name, kind in declared.findall(module) if kind == "constant"}
    module = declared.sub(lambda match: "" if match[1] in slots else match[0], module)
    for initializer in re.findall(r"^@.*", module, re.MULTILINE):
        if held := slots.keys() & GLOBAL.findall(re.sub(r'c"[^"]*"', "", initializer)):
            raise CompileError(
                f"{code.name} uses a constant that holds the address of `{min(held)[1:]}`; "
                "take the address in the kernel itself"
            )

    def edit(functions: list[Function]) -> str:
        for function in functions:
            expansion = _Expansion(slots)
            function.lines = list(map(expansion.expand, function.lines))
            function.prepend(expansion.lines)
            if fixed := [at for name, at in expansion.addresses.items() if name in constants]:
                function.lines = list(_invariant(function, fixed))
        return (
            f"@{IMPORT_TABLE} = {_CONSTANT_SPACE} externally_initialized global "
            f"[{len(slots)} x i64] zeroinitializer, align 8"
        )

    return edit_functions(module, edit)
