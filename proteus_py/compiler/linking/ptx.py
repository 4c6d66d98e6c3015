"""Takes PTX apart at its top level, so that several modules can be made one.

Only within a module does the assembler allot the registers of a caller and its callee together.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from .signatures import Signature, of_ptx

# A function may be called `add` or `trap`. Most instructions are told from it by the dot that
# follows them, and the others by starting a statement.
_BARE = r"(?:[;{}:]|@!?[%\w$]+)\s*(?:(?:ret|exit|trap|brkpt)(?=\s*;)|(?:call|bra)(?=[\s(]))"
_NAME = re.compile(rf"{_BARE}|(?<![\w$%.:])[A-Za-z_$][\w$]*(?![\w$.])")

_IGNORED = re.compile(
    r"//.*|/\*(?s:.*?)\*/|^\s*\.(?:version|target|address_size|file|loc)\b.*", re.M
)
_FUNCTION = re.compile(
    r"\.(func|entry)\s*(?:\.attribute\s*\((?:[^()]|\([^()]*\))*\)\s*)?"
    r"(?:\(([^)]*)\))?\s*([\w$]+)\s*(?:\(([^)]*)\))?"
)
_VARIABLE = re.compile(r"\.(?:global|const|shared|local)\b[^=;]*?([\w$]+)\s*(?:\[\d*\]\s*)*[=;]")
_UNSET = re.compile(r"\.(?:global|const)\b[^=]*(?<!\[1\]);")  # an empty C++ object has one byte
_ALIAS = re.compile(r"\.alias\s+([\w$]+)")
_LINKAGE = re.compile(r"\A\.(visible|weak|common|extern)\s+")
_FUSIBLE = re.compile(r"(?<=\s)(add|sub|mul)(?=(?:\.ftz)?(?:\.sat)?\.b?f\d\d)")


@dataclass(frozen=True)
class Item:
    """A function or a variable. Its texts have no linkage."""

    declaration: str  # of a variable, all of it
    body: str  # of a function, with its header; or the statement that makes it an alias
    signature: Signature | None
    is_defined: bool
    is_public: bool

    @property
    def is_variable(self) -> bool:
        """One that outlives a launch."""
        return self.is_defined and self.declaration.startswith((".global", ".const"))

    @property
    def is_unset(self) -> bool:
        """PTX does not say what is const, but a variable with no value is there to be set."""
        return bool(_UNSET.fullmatch(self.declaration))

    @property
    def uses(self) -> list[str]:
        return _NAME.findall(self.body or self.declaration)


def _statements(ptx: str) -> Iterator[str]:
    text, start, depth = _IGNORED.sub("", ptx), 0, 0
    is_initializer = False
    for mark in re.finditer(r"[{};=]", text):
        depth += (mark[0] == "{") - (mark[0] == "}")
        is_initializer |= mark[0] == "=" and not depth
        if not depth and (mark[0] == ";" or (mark[0] == "}" and not is_initializer)):
            yield text[start : mark.end()].strip()
            start, is_initializer = mark.end(), False
    if text[start:].strip():
        raise ValueError("it ends in the middle of a statement")


def read_items(ptx: str) -> dict[str, Item]:
    """In order, and without its kernels. Raises ValueError if it is cut short."""
    items: dict[str, Item] = {}
    for statement in _statements(ptx):
        linkage = found[1] if (found := _LINKAGE.match(statement)) else ""
        text = _LINKAGE.sub("", statement)
        if function := _FUNCTION.match(text):
            kind, result, name, parameters = function.groups("")
            header, brace, _ = text.partition("{")
            if kind == "func" and (brace or name not in items):
                declaration, types = header.rstrip("; \n") + ";", of_ptx(result, parameters)
                body = text if brace else ""
                items[name] = Item(declaration, body, types, bool(brace), bool(linkage))
        elif (alias := _ALIAS.match(text)) and (declared := items.get(alias[1])):
            items[alias[1]] = Item(declared.declaration, text, declared.signature, True, True)
        elif variable := _VARIABLE.match(text):
            is_dynamic = linkage == "extern" and text.startswith(".shared")
            is_defined = is_dynamic or linkage != "extern"
            if is_defined or variable[1] not in items:
                declaration, is_public = statement if is_dynamic else text, bool(linkage)
                items[variable[1]] = Item(declaration, "", None, is_defined, is_public > is_dynamic)
    return items


def renamed(text: str, names: Mapping[str, str]) -> str:
    return _NAME.sub(lambda name: names.get(name[0], name[0]), text)


def target_of(ptx: str) -> str:
    return found[1] if (found := re.search(r"^\s*\.target\s+(\w+)", ptx, re.M)) else ""


def version_of(ptx: str) -> tuple[int, int]:
    found = re.search(r"^\s*\.version\s+(\d+)\.(\d+)", ptx, re.M)
    return (int(found[1]), int(found[2])) if found else (0, 0)


def with_roundings_fixed(text: str) -> str:
    """The assembler may fuse a product and a sum that name no rounding, and it would choose
    differently once it knew an operand."""
    return _FUSIBLE.sub(r"\1.rn", text)
