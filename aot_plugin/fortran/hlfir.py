"""An index of the procedures in flang's HLFIR, as it prints them with their source lines."""

import os
import re
from dataclasses import dataclass
from functools import cached_property

from proteus_py.ir.syntax import unquoted

from .fir_types import Type, parse_type, split_list

MARKERS = {
    "_QMproteusPproteus_jit": "value",
    "_QMproteusPproteus_jit_shape": "shape",
    "_QMproteusPproteus_jit_strides": "strides",
}

# These give another view of the variable that their first operand leads to.
_VIEWS = {
    *("fir.convert", "fir.load", "fir.box_addr", "fir.embox", "fir.rebox", "fir.unboxchar"),
    *("fir.rebox_assumed_rank", "fir.emboxchar", "fir.volatile_cast"),
    *("fir.if", "fir.is_present", "arith.select", "arith.cmpi"),
}
_HEADER = re.compile(r'  func\.func (?:private )?@("[^"]*"|[^(]+)\(')
_OPERATION = re.compile(r"\s*(?:(%\w+)(?::\d+)? = )?([\w.]+)(.*)")
_VALUE = re.compile(r"%\w+(?:#\d+)?")
_SYMBOL = re.compile(r'@("[^"]*"|[\w.$]+)')
_LABORIOUS = re.compile(r"\b(?:call @(?!_QMproteusP)|dispatch |do_loop |cf\.|math\.|complex\.)")
_OBJECT_FOR_RUNTIME = re.compile(
    r"hlfir\.\w*assign .*!fir\.(?:type|class)<|fir\.convert .*!fir\.(?:type|class)<.*box<none>"
)
_LOCATION = re.compile(r' loc\([^"]*"([^"]*)":(\d+):')


@dataclass(frozen=True)
class Operation:
    name: str
    text: str
    line: int  # within the procedure

    @cached_property
    def operands(self) -> list[str]:
        return _VALUE.findall(self.text.partition(" loc(")[0])

    @property
    def place(self) -> str:
        file, line = _location(self.text)
        return f"{os.path.relpath(file) if file.startswith(os.getcwd() + '/') else file}:{line}"

    @property
    def result_type(self) -> Type:
        """That of a declaration's last result. A type within it may be a procedure's."""
        _, end = split_list(self.text, self.text.index("} : (") + len("} : ("))
        return parse_type(split_list(self.text, end + len(") to ("))[0][-1])

    @property
    def variable_name(self) -> str:
        """The one that it declares."""
        return self.attribute(r'uniq_name = "[^"]*?([^A-Z"]*)"')

    @property
    def symbol(self) -> str:
        """The one that it takes the address of."""
        return self.attribute(r'@"?([^")]+)') if self.name == "fir.address_of" else ""

    def attribute(self, pattern: str) -> str:
        found = re.search(pattern, self.text)
        return found[1] if found else ""


def _location(text: str) -> tuple[str, int]:
    found = _LOCATION.search(text)
    return (unquoted(f'"{found[1]}"'), int(found[2])) if found else ("", 0)


@dataclass(frozen=True)
class Argument:
    name: str  # empty for one that flang added
    type: Type


class Subprogram:
    def __init__(self, lines: list[str]) -> None:
        """`lines` are its header, and any body up to its closing brace."""
        self.source = lines
        self._lines = [line.replace("->", "to") for line in lines]
        found = _HEADER.match(lines[0])
        assert found
        self.symbol, self.is_defined = found[1].strip('"'), len(lines) > 1
        self._items, end = split_list(self._lines[0], found.end())
        self._rest = self._lines[0][end + 1 :]
        self.calls_module = any("@_QMproteusP" in line for line in lines[1:])

    @property
    def parameters(self) -> list[str]:
        """As its header has them. None of them may be a procedure, whose type has an arrow."""
        return self._items

    @property
    def is_the_compilers(self) -> bool:
        """Whether it belongs to Fortran's runtime, or to the C library."""
        return "fir.runtime" in self._rest

    @property
    def is_pure(self) -> bool:
        return bool(re.search(r"proc_attrs<[^>]*\bpure\b", self._rest))

    @property
    def is_elemental_arithmetic(self) -> bool:
        """Whether it is so little that a loop over the elements would have it in vectors."""
        is_elemental = re.search(r"proc_attrs<[^>]*\belemental\b", self._rest)
        return bool(is_elemental) and not any(map(_LABORIOUS.search, self._lines[1:]))

    @property
    def gives_objects_to_runtime(self) -> bool:
        """If so, the runtime may call the procedures that are bound to their types."""
        return any(map(_OBJECT_FOR_RUNTIME.search, self._lines[1:]))

    @property
    def references(self) -> set[str]:
        return {name.strip('"') for line in self._lines[1:] for name in _SYMBOL.findall(line)}

    @property
    def result(self) -> Type | None:
        has_one = self._rest.startswith(" to ")
        return parse_type(split_list(self._rest, 4, " ")[0][0]) if has_one else None

    @cached_property
    def arguments(self) -> list[Argument]:
        # The header has no names if flang came upon the procedure first in a type's bindings.
        names = {self.position_of(d): d.variable_name for d in self.operations("hlfir.declare")}
        return [
            Argument(names.get(position, ""), parse_type(split_list(item, 0, " ")[0][1]))
            for position, item in enumerate(self._items)
        ]

    def position_of(self, declaration: Operation) -> int | None:
        """Among the arguments, where a string result's address and length come first."""
        number = declaration.attribute(r" dummy_scope %\w+ arg (\d+)")
        gives_string = self.result is not None and self.result.kind == "boxchar"
        return int(number) - 1 + 2 * gives_string if number else None

    @cached_property
    def span(self) -> tuple[str, int, int]:
        """Its file, and the lines of its first and last statements."""
        file, first = _location(self._lines[-1])
        lines = [line for own, line in map(_location, self._lines) if own == file]
        return file, first, max(lines)

    @cached_property
    def _parsed(self) -> list[tuple[str | None, Operation]]:
        matches = map(_OPERATION.match, self._lines)
        return [(m[1], Operation(m[2], m[3], n)) for n, m in enumerate(matches) if m and n]

    @cached_property
    def _definitions(self) -> dict[str, list[Operation]]:
        found: dict[str, list[Operation]] = {}
        for result, operation in self._parsed:
            found.setdefault(result or "", []).append(operation)
        return found

    def operations(self, name: str) -> list[Operation]:
        return [operation for _, operation in self._parsed if operation.name == name]

    def source_of(self, user: Operation, position: int = 0) -> Operation | None:
        """What defines an operand. Regions side by side use the same names."""
        value = user.operands[position].partition("#")[0] if user.operands[position:] else "none"
        earlier = [each for each in self._definitions.get(value, ()) if each.line < user.line]
        return earlier[-1] if earlier else None

    def origin_of(self, user: Operation, position: int = 0) -> Operation | None:
        """What an operand is a view of."""
        source = self.source_of(user, position)
        return self.origin_of(source) if source and source.name in _VIEWS else source

    def storage_of(self, declaration: Operation) -> tuple[str, int] | None:
        """The symbol and offset of a variable in a COMMON block or a saved EQUIVALENCE."""
        found = re.search(r"storage\((%\w+)\[(\d+)\]", declaration.text)
        block = found and self.origin_of(declaration, declaration.operands.index(found[1]))
        return (block.symbol, int(found[2])) if found and block and block.symbol else None

    @cached_property
    def name(self) -> str:
        """With its module and its host, as in `solver::step`."""
        symbol = self.symbol
        if not symbol.startswith("_Q"):  # it is a binding label
            own = (d.attribute(r'arg \d+ .*"(_Q\w+)E') for d in self.operations("hlfir.declare"))
            symbol = next(filter(None, own), f"_QP{symbol.lower()}")
        if symbol == "_QQmain":
            return "the main program"
        return "::".join(re.findall(r"[MFP]([^A-Z]+)", symbol))


def read_subprograms(text: str) -> list[Subprogram]:
    lines, found, number = text.split("\n"), [], 0
    while number < len(lines):
        end = number
        if _HEADER.match(lines[number]):
            while lines[number].endswith("{") and not lines[end].startswith("  }"):
                end += 1
            found.append(Subprogram(lines[number : end + 1]))
        number = end + 1
    return found
