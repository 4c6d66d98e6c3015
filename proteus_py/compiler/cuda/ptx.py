"""Reads the PTX that NVIDIA's compilers write."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

SYMBOL = r"[%$\w]+"

_NOISE = r'//[^\n]*|/\*.*?\*/|"[^"\n]*"'
_BRACES = re.compile(rf"{_NOISE}|[{{}}]", re.DOTALL)
_HEADER = re.compile(
    rf"^(?:\.visible |\.weak )?\.(entry|func)\s+(?:\([^)]*\)\s*)?({SYMBOL})\s*"
    r"(?:\(([^)]*)\))?([^{;]*)\{",
    re.MULTILINE,
)
_PARAMETER = re.compile(rf"\.param.*? \.([busf])(\d+) (?:.* )?({SYMBOL})(?:\[(\d+)\])?")
_INSTRUCTION = re.compile(
    rf"\s*(?:{SYMBOL}:\s*)*(?:@!?{SYMBOL}\s+)?([a-z]\w*)\S*\s+(.*)", re.DOTALL
)
_READS = ("ld", "ldu", "prefetch", "setp", "isspacep")
_PASSES_ON = ("mov", "cvta", "add", "sub", "mad", "selp", "and", "or")


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: str  # u, s or f; b for bits of no type; "bytes" for a struct
    size: int


@dataclass(frozen=True)
class Function:
    name: str
    is_entry: bool
    declarations: str  # of its parameters
    directives: str
    body: str  # within the braces
    span: tuple[int, int]

    @property
    def parameters(self) -> list[Parameter]:
        return [
            Parameter(name, "bytes" if count else kind, int(bits) // 8 * int(count or 1))
            for kind, bits, name, count in _PARAMETER.findall(self.declarations)
        ]


def _closing(ptx: str, start: int) -> int:
    depth = 1
    for token in _BRACES.finditer(ptx, start):
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if not depth:
            return token.start()
    return len(ptx)


def functions_in(ptx: str) -> dict[str, Function]:
    functions, end = {}, 0
    while header := _HEADER.search(ptx, end):
        kind, name, declarations, directives = header.groups("")
        end = _closing(ptx, header.end())
        body, span = ptx[header.end() : end], (header.start(), end + 1)
        functions[name] = Function(
            name, kind == "entry", declarations, directives.strip(), body, span
        )
    return functions


def reached_from(entry: Function, functions: dict[str, Function]) -> list[Function]:
    """Those that it names, itself included. A virtual call is not followed."""
    reached = {entry.name: entry}
    for function in (waiting := [entry]):
        for name in dict.fromkeys(re.findall(SYMBOL, function.body)):
            if name in functions and name not in reached:
                waiting.append(reached.setdefault(name, functions[name]))
    return waiting


def inlined_size(entry: Function, functions: dict[str, Function]) -> int:
    """In statements, with each callee's counted wherever it is called."""
    sizes: dict[str, int] = {}

    def size_of(function: Function) -> int:
        if function.name not in sizes:
            sizes[function.name] = 0  # where it calls itself
            callees = (functions[n] for n in re.findall(SYMBOL, function.body) if n in functions)
            sizes[function.name] = function.body.count(";") + sum(map(size_of, callees))
        return sizes[function.name]

    return size_of(entry)


def has_loop(ptx: str) -> bool:
    seen = set()
    for label, target in re.findall(rf"^\s*({SYMBOL}):|\bbra(?:\.uni)?\s+({SYMBOL})", ptx, re.M):
        if target and target in seen:
            return True
        seen.add(label)
    return False


def _instructions(body: str) -> Iterator[tuple[str, list[str]]]:
    text = re.sub(rf"{_NOISE}|\.loc\s[^\n]*|[{{}}]", " ", body, flags=re.DOTALL)
    for statement in text.split(";"):
        if match := _INSTRUCTION.fullmatch(statement):
            yield match[1], re.findall(SYMBOL, match[2])


class Addresses:
    """Follows an address through the registers of some functions, whatever the order."""

    def __init__(self, functions: Iterable[Function]) -> None:
        self._uses: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for function in functions:
            for operation, operands in _instructions(function.body):
                own = [f"{function.name} {o}" if o.startswith("%") else o for o in operands]
                has_result = operation in _READS[:2] or operation in _PASSES_ON
                for operand in own[has_result:]:
                    self._uses[operand].append((operation, own[0]))

    def is_used(self, symbol: str) -> bool:
        return symbol in self._uses

    def _is_only_read(self, holders: list[str]) -> bool:
        seen = set(holders)
        for holder in holders:
            for operation, result in self._uses.get(holder, ()):
                if operation not in _READS and operation not in _PASSES_ON:
                    return False
                if operation in _PASSES_ON and result not in seen:
                    seen.add(result)
                    holders.append(result)
        return True

    def is_only_read(self, variable: str) -> bool:
        """False also where its address is stored or passed on."""
        return self._is_only_read([variable])

    def is_written(self, variable: str) -> bool:
        """Only where that is plain to see."""
        holders = [variable]
        for holder in holders:
            for operation, first in self._uses.get(holder, ()):
                if operation in ("atom", "red") or (operation == "st" and first == holder):
                    return True
                if operation in _PASSES_ON and first not in holders:
                    holders.append(first)
        return False

    def is_only_read_through(self, parameter: str) -> bool:
        """The same, of what a parameter points to."""
        uses = self._uses.get(parameter, [])
        return all(operation == "ld" for operation, _ in uses) and self._is_only_read(
            [register for _, register in uses]
        )
