"""The tokens of LLVM's assembly language, and how it spells names and strings."""

import functools
import re
from collections.abc import Iterable, Mapping

_NAME = r'(?:[-\w$.]+|"[^"]*")'
_COMMENT = re.compile(";.*")
_TOKEN = re.compile(r'[ \t]*+(?:;.*+)?+([%@!$c]?"[^"]*":?|[^\s,()\[\]{}<>"=;]+|[^\r])')
# The value of an array of up to three dimensions that names no global, or else a string.
_DATA = r'(?:[^][@"]++|"[^"]*+"|{})*+'
_ROW = rf"\[{_DATA.format('(?!)')}\]"
_PLANE = rf"\[{_DATA.format(_ROW)}\]"
_TABLE = rf'"[^"]*"|(\[(?![0-9]+ x ){_DATA.format(_PLANE)}\])'
# A string is matched whole, and comes back empty, so that nothing in it counts as a name.
_REFERENCE = re.compile(rf'([%@]{_NAME}|![0-9]+)|"[^"]*"')
_GLOBAL_USE = re.compile(rf'"[^"]*"|#dbg_.*|@({_NAME})(\(?)')
_INDIRECT_CALL = re.compile(rf'"[^"]*"|%{_NAME}(\()')
_NODE = re.compile(r'"[^"]*"|(![0-9]+)')
_GROUP = re.compile(r'"[^"]*"|(#[0-9]+)')
_FLOW = re.compile(rf"\n(define) |\n({_NAME}):|label %({_NAME})")
_PLAIN_NAME = re.compile(r"[-a-zA-Z._][-\w.]*|[0-9]+", re.ASCII)
_ESCAPE = re.compile(rb"\\(\\|[0-9A-Fa-f]{2})")
_SPELLINGS = [chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in range(256)]
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}
_NO_SPACE_BEFORE = {",", "=", "(", ")", "]", "}", ">"}
_NO_SPACE_AFTER = {"", "!", "=", *_CLOSERS}

GLOBAL_NAME = re.compile(f"@{_NAME}")


class ParseError(ValueError):
    """The text is not IR as LLVM prints it."""


def tokenize(text: str) -> list[str]:
    """Returns the tokens last first, so that `pop` gives the next. A line break is a token, and
    one ends the text."""
    if len(text) < 200 or '"' in text or "\t" in text:
        tokens = _TOKEN.findall(text + "\n")
    else:  # the same tokens, in half the time
        text = _COMMENT.sub("", text) + "\n"
        for mark in ",()[]{}<>=\n":
            text = text.replace(mark, f" {mark} ")
        tokens = list(filter(None, text.split(" ")))
    tokens.reverse()
    return tokens


def tokenize_variable(text: str) -> list[str]:
    """A table may have millions of elements, so in a long line it is one token."""
    if len(text) < 1000:
        return tokenize(text)
    tokens, start = list[str](), 0
    for found in re.finditer(_TABLE, text):
        if found[1]:
            tokens += [*tokenize(text[start : found.start()])[:0:-1], found[1]]
            start = found.end()
    return tokenize(text[start:]) + tokens[::-1]


def take_group(tokens: list[str]) -> list[str]:
    """Takes an opening bracket, and all up to and with the one that closes it."""
    taken = [tokens.pop()]
    while tokens[-1] != _CLOSERS[taken[0]]:
        taken += take_group(tokens) if tokens[-1] in _CLOSERS else [tokens.pop()]
    return [*taken, tokens.pop()]


def take_item(tokens: list[str]) -> list[str]:
    """Takes all before the next comma, closing bracket or line break, and any brackets whole."""
    taken: list[str] = []
    while tokens[-1] not in ",)]}>\n":
        taken += take_group(tokens) if tokens[-1] in _CLOSERS else [tokens.pop()]
    return taken


def join(tokens: Iterable[str]) -> str:
    text, before = [], ""
    for token in tokens:
        is_tight = token in _NO_SPACE_BEFORE or before in _NO_SPACE_AFTER
        text.append(token if is_tight else " " + token)
        before = token
    return "".join(text)


def references(text: str) -> list[str]:
    """The globals, named types, local values and metadata nodes in a text, as it spells them."""
    return [name for name in _REFERENCE.findall(text) if name]


def nodes_in(text: str) -> list[str]:
    """The metadata nodes, each once."""
    return [name for name in dict.fromkeys(_NODE.findall(text)) if name]


def groups_in(text: str) -> list[str]:
    """The attribute groups, each once."""
    return [name for name in dict.fromkeys(_GROUP.findall(text)) if name]


@functools.lru_cache(maxsize=8192)  # a unit's kernels share most of their callees
def global_uses(body: str) -> list[tuple[str, bool]]:
    """Each global's name with whether it is called there, leaving out debug records."""
    uses = dict.fromkeys(_GLOBAL_USE.findall(body))
    return [(unquoted(name), bool(call)) for name, call in uses if name]


def has_indirect_call(body: str) -> bool:
    return any(_INDIRECT_CALL.findall(body))


def has_backward_branch(module: str) -> bool:
    """Whether any branch, in IR as LLVM prints it, goes to a block at or before its own. Without
    one there is no loop."""
    seen: set[str] = set()
    for start, label, target in _FLOW.findall(module):
        if target and target in seen:
            return True
        if start:
            seen.clear()
        seen.add(label)
    return False


def with_references_renamed(text: str, names: Mapping[str, str]) -> str:
    return _REFERENCE.sub(lambda found: names.get(found[0], found[0]), text)


def quoted(data: str | bytes) -> str:
    raw = data.encode(errors="surrogateescape") if isinstance(data, str) else data
    return f'"{"".join(map(_SPELLINGS.__getitem__, raw))}"'


def unquoted_bytes(text: str) -> bytes:
    """The contents of a string, given with its quotes."""
    return _ESCAPE.sub(
        lambda found: b"\\" if found[1] == b"\\" else bytes([int(found[1], 16)]),
        text[1:-1].encode(),
    )


def unquoted(text: str) -> str:
    """The contents of a string, or a word that has no quotes as it is."""
    if text[0] != '"':
        return text
    return unquoted_bytes(text).decode(errors="surrogateescape") if "\\" in text else text[1:-1]


def spelled(name: str) -> str:
    """A global's name, as LLVM prints it."""
    return f"@{name if _PLAIN_NAME.fullmatch(name) else quoted(name)}"
