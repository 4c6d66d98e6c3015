"""Takes the host's code out of a CUDA file, since NVRTC refuses a file that has any.

NVRTC's own errors say which declarations those are. Every other character keeps its place, so later
messages still point into the user's file.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from ...core.cuda_source import CudaSource
from .headers import IMPLIED_HEADERS

_COMPLAINT = re.compile(
    r"^(.*)\((\d+)\): error: (?:(A (?:function|namespace scope variable) .*host.* in JIT mode)"
    r'|namespace "std" has no member|identifier "\w+" is undefined).*\n  (.*)\n  ([ \t]*)\^',
    re.MULTILINE,
)
_UNDEFINED = re.compile(r'error: identifier "(\w+)" is undefined')
_DIRECTIVE = r"^[ \t]*#(?:\\\n|[^\n])*"
_NOT_CODE = re.compile(
    rf"{_DIRECTIVE}|//[^\n]*|/\*.*?\*/"
    r"""|R"(\w*)\(.*?\)\1"|"(?:\\.|[^"\\\n])*"|(?<!\w)'(?:\\.|[^'\\\n])*'""",
    re.DOTALL | re.MULTILINE,
)
# An access specifier, or a macro that stands on a line of its own, belongs to no declaration.
_BEFORE = re.compile(r"(?:\s*(?:(?:public|protected|private)\s*:|[A-Z_][A-Z\d_]*\(.*\)[ \t]*\n))*")
_SCOPE = re.compile(r"\bnamespace\s*([\w:]*)\s*\{|\bextern\s*\{|[{}]")
_MUST_STAY = re.compile(r"\b(?:__global__|__device__|virtual|override)\b")


def _blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


def code_of(text: str) -> str:
    """With spaces for its comments, literals and directives."""
    return _NOT_CODE.sub(lambda match: _blank(match[0]), text)


def _declaration(code: str, name: int) -> tuple[int, int]:
    """The extent of the one whose name starts at `name`."""
    start = max(code.rfind(mark, 0, name) for mark in ";{}") + 1
    before = _BEFORE.match(code, start, name)
    depth = 0
    for mark in re.compile(r"[(\[{;]|[)\]]|\}(?:\s*[,{;(])?").finditer(code, name):
        depth += sum(map(mark[0].count, "([{")) - sum(map(mark[0].count, ")]}"))
        if depth <= 0 and mark[0][-1] in ";}":
            return before.end() if before else start, mark.end()
    return name, name


def scopes_at(code: str, place: int) -> list[str | None]:
    """The braces around it: the name of each namespace, and None for any other kind."""
    scopes: list[str | None] = []
    for token in _SCOPE.finditer(code, 0, place):
        opened = None if token[0] == "{" else token[1] or ""
        scopes = scopes[:-1] if token[0] == "}" else [*scopes, opened]
    return scopes


def _is_plain_function(code: str, span: tuple[int, int], macros: set[str]) -> bool:
    """Whether it is at namespace scope, and has no macro that might stand for __device__."""
    head = re.split(r"[{;]", code[slice(*span)])[0]
    words = set(re.findall(r"\w+|[=(]", head.partition("(")[0] + "(" * ("(" in head)))
    is_function = "(" in words and words.isdisjoint({"=", "typedef", "using", "constexpr", *macros})
    return is_function and None not in scopes_at(code, span[0])


def _without(text: str, complaints: list[list[str]], macros: set[str]) -> str:
    code, lines, spans = code_of(text), text.split("\n"), set[tuple[int, int]]()
    for number, is_host, quoted, indent in complaints:
        *before, line = lines[: int(number)] or [""]
        if line.rstrip() == quoted.rstrip():
            span = _declaration(code, sum(map(len, before)) + len(before) + len(indent))
            # Where its result is of a type that only the host has, NVRTC gets no further.
            spans |= {span} if is_host or _is_plain_function(code, span, macros) else set()
    for start, end in sorted(spans, reverse=True):
        own, head = text[start:end], code[start:end].partition("{")[0]
        if _MUST_STAY.search(code, start, end):
            continue
        if word := re.search(r"\bconstexpr\b", head):
            own = f"{own[: word.start()]}__device__ {own[word.start() :]}"
        else:
            parts = re.split(f"({_DIRECTIVE})", own, flags=re.MULTILINE)
            own = "".join(part if n % 2 else _blank(part) for n, part in enumerate(parts))
        text = text[:start] + own + text[end:]
    return text


def without_host_code(source: CudaSource, log: str) -> CudaSource:
    """Without what the log of a failed compile complains of. Device code may call a constexpr
    function, so that stays."""
    texts = "\n".join([source.text, *(text for _, text in source.headers), *source.options])
    found, macros = _COMPLAINT.findall(log), set(re.findall(r"(?:\bdefine\s+|-D)(\w+)", texts))

    def cleaned(name: str, text: str) -> str:
        own = [complaint for file, *complaint in found if file == name]
        return _without(text, own, macros) if own else text

    headers = tuple((name, cleaned(name, text)) for name, text in source.headers)
    return replace(source, text=cleaned(source.name, source.text), headers=headers)


def host_code_used(logs: Sequence[str]) -> str:
    """A note on what was taken out after the earlier logs, and the last one finds missing."""
    errors = "\n".join(re.findall(r"error: .*", logs[-1]))
    notes = [
        f"\n{file}({line}): `{name[0]}` is host code, so a kernel cannot use it; mark it __device__"
        for log in logs[:-1]
        for file, line, is_host, quoted, indent in _COMPLAINT.findall(log)
        if is_host and (name := re.match(r"\w+", quoted[len(indent) :]))
        if re.search(rf'["(:]{name[0]}\b', errors)
    ]
    return "".join(dict.fromkeys(notes))


def with_implied_headers(source: CudaSource, log: str) -> CudaSource:
    """With those that nvcc includes in every file, as far as the log finds their names missing."""
    headers = filter(None, map(IMPLIED_HEADERS.get, _UNDEFINED.findall(log)))
    options = dict.fromkeys(f"--pre-include={header}" for header in headers)
    return replace(
        source, options=(*(o for o in options if o not in source.options), *source.options)
    )
