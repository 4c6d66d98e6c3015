"""Reads the PTX that NVIDIA's compilers write."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

SYMBOL = r"[%$\w]+"
# Variables that are constants, though PTX does not say so.
COMPILERS_OWN = re.compile(r"\$str|__cudart_|__unnamed_|__const_|_ZT[VTC]|.*pj0_table\d")

_NOISE = r'//[^\n]*|/\*.*?\*/|"[^"\n]*"'
_BRACES = re.compile(rf"{_NOISE}|[{{}}]", re.DOTALL)
_HEADER = re.compile(
    rf"^(?:\.visible |\.weak )?\.(entry|func)\s+(?:\([^)]*\)\s*)?({SYMBOL})\s*"
    r"(?:\(([^)]*)\))?([^{;]*)\{",
    re.MULTILINE,
)
_PARAMETER = re.compile(rf"\.param.*? \.([busf])(\d+) (?:.* )?({SYMBOL})(?:\[(\d+)\])?")
_INSTRUCTION = re.compile(
    rf"\s*(?:{SYMBOL}:\s*)*(?:@!?{SYMBOL}\s+)?([a-z]\w*)(\S*)\s+(.*)", re.DOTALL
)
_READS = ("ld", "ldu", "prefetch", "setp", "isspacep")
_MEMORY = " memory"  # a holder of addresses that no register is named like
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


def _instructions(body: str) -> Iterator[tuple[str, str, list[str]]]:
    text = re.sub(rf"{_NOISE}|\.loc\s[^\n]*|[{{}}]", " ", body, flags=re.DOTALL)
    for statement in text.split(";"):
        if match := _INSTRUCTION.fullmatch(statement):
            yield match[1], match[2], re.findall(SYMBOL, match[3])


class Addresses:
    """Follows an address through the registers of some functions, whatever the order."""

    def __init__(self, functions: Iterable[Function]) -> None:
        self._uses: dict[str, list[tuple[str, str]]] = defaultdict(list)
        self._flows: dict[str, set[str]] = defaultdict(set)
        self._written_through: set[str] = set()
        self._functions = {function.name: function for function in functions}
        for function in self._functions.values():
            for operation, suffixes, operands in _instructions(function.body):
                own = [f"{function.name} {o}" if o.startswith("%") else o for o in operands]
                has_result = operation in _READS[:2] or operation in _PASSES_ON
                for operand in own[has_result:]:
                    self._uses[operand].append((operation, own[0]))
                self._note_flow(operation, suffixes, own)

    def _note_flow(self, operation: str, suffixes: str, operands: list[str]) -> None:
        sources: list[str] = []
        results: list[str] = []
        if operation == "call":
            sources, results = self._passed(operands)
        elif operation in _PASSES_ON or (operation == "st" and ".param" in suffixes):
            results, sources = operands[:1], operands[1:]
        elif operation in _READS[:2]:
            results = [operand for operand in operands if "%" in operand or operand == "_"]
            is_passed = ".param" in suffixes
            sources = operands[len(results) :] if is_passed else [_MEMORY] * ("64" in suffixes)
            results = results if is_passed else results[: 1 + (".v" in suffixes)]
        elif operation in ("st", "red", "atom"):
            address, *sources = operands[operation == "atom" :]
            results = [_MEMORY]
            self._written_through.add(address)
        for source in sources:
            self._flows[source].update(results)

    def _passed(self, call: list[str]) -> tuple[list[str], list[str]]:
        """Notes how arguments reach the callee, and returns how its result comes back."""
        at = next((n for n, name in enumerate(call) if name in self._functions), None)
        if at is None:  # another module's function may write through any of them
            self._written_through.update(call if "vprintf" not in call else ())
            return [], []
        own = self._functions[call[at]].parameters
        for argument, parameter in zip(call[at + 1 :], own, strict=False):
            self._flows[argument].add(parameter.name)
        return ["func_retval0"], call[:at]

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

    def may_be_written(self, variable: str, is_in_memory: bool) -> bool:
        """Its address is followed through calls too. Once that `is_in_memory`, any wide load may
        yield it."""
        holders = [variable, *[_MEMORY] * is_in_memory]
        seen = set(holders)
        for holder in holders:
            if holder in self._written_through:
                return True
            holders += self._flows[holder] - seen
            seen |= self._flows[holder]
        return False

    def is_only_read_through(self, parameter: str) -> bool:
        """The same, of what a parameter points to."""
        uses = self._uses.get(parameter, [])
        return all(operation == "ld" for operation, _ in uses) and self._is_only_read(
            [register for _, register in uses]
        )
