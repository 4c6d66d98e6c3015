"""The names, strings, lists and operands of the IR that LLVM prints.

The AOT step and the specializer both edit IR as text, since llvmlite cannot edit a module.
"""

import re

NAME = r'(?:[-\w$.]+|"[^"]*")'
# A quoted string is matched whole, so that nothing in it counts.
_MARKS = {mark: re.compile(rf'"[^"]*"|[][(){{}}<>{mark}]') for mark in ", "}
_PLAIN_TYPE = re.compile(rf"ptr addrspace\(\d+\)|%{NAME}|\w+")
_ESCAPES = [f"\\{byte:02X}" for byte in range(256)]


def quoted(text: str) -> str:
    spelling = (chr(b) if 32 <= b < 127 and b not in b'"\\' else _ESCAPES[b] for b in text.encode())
    return f'"{"".join(spelling)}"'


def spelled(name: str) -> str:
    """A global's name, as LLVM prints it."""
    is_plain = re.fullmatch(r"[-a-zA-Z._][-\w.]*", name, re.ASCII)
    return f"@{name if is_plain else quoted(name)}"


def byte_string(data: bytes) -> str:
    return f'[{len(data)} x i8] c"{"".join(map(_ESCAPES.__getitem__, data))}"'


def unescape(text: str) -> str:
    """The contents of a quoted string."""
    if "\\" not in text:
        return text
    raw = re.sub(
        rb"\\(\\|[0-9A-Fa-f]{2})",
        lambda found: b"\\" if found[1] == b"\\" else bytes([int(found[1], 16)]),
        text.encode(),
    )
    return raw.decode(errors="replace")


def plain_name(symbol: str) -> str:
    """The name that the linker sees."""
    return unescape(symbol[1:].strip('"'))


def split_list(text: str, start: int = 0, separator: str = ",") -> tuple[list[str], int]:
    """The items from `start` to the bracket that closes them, and where that is."""
    items, depth, end = [], 0, len(text)
    for found in _MARKS[separator].finditer(text, start):
        mark = found[0]
        if mark in "([{<":
            depth += 1
        elif mark in ")]}>":
            if depth == 0:
                end = found.start()
                break
            depth -= 1
        elif mark == separator and depth == 0:
            items.append(text[start : found.start()].strip())
            start = found.end()
    last = text[start:end].strip()
    return [*items, last] if last else items, end


def split(text: str, separator: str = ",") -> list[str]:
    return list(filter(None, split_list(text, 0, separator)[0]))


def closing(text: str, opening: int) -> int:
    return split_list(text, opening + 1)[1]


def leading_type(text: str) -> str:
    if plain := _PLAIN_TYPE.match(text):
        return plain[0]
    return text[: closing(text, 0) + 1]


def value_of(operand: str) -> str:
    """The last word of a typed operand: a name or a number, unless it is a constant expression."""
    if operand.endswith('"'):
        return operand[operand.rindex('"', 0, -1) - 1 :]
    return operand.rpartition(" ")[2]
