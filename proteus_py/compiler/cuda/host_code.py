"""Takes the host's code out of a CUDA file, since NVRTC refuses a file that has any.

NVRTC's own errors say which declarations those are. Every other character keeps its place, so later
messages still point into the user's file.
"""

import re
from dataclasses import replace

from ...core.cuda_source import CudaSource

_COMPLAINT = re.compile(
    r"^(.*)\((\d+)\): error: A (?:function|namespace scope variable) .*host.* in JIT mode.*\n"
    r"  (.*)\n  ([ \t]*)\^",
    re.MULTILINE,
)
_DIRECTIVE = r"^[ \t]*#(?:\\\n|[^\n])*"
_NOT_CODE = re.compile(
    rf"{_DIRECTIVE}|//[^\n]*|/\*.*?\*/"
    r"""|R"(\w*)\(.*?\)\1"|"(?:\\.|[^"\\\n])*"|(?<!\w)'(?:\\.|[^'\\\n])*'""",
    re.DOTALL | re.MULTILINE,
)
# An access specifier, or a macro that stands on a line of its own, belongs to no declaration.
_BEFORE = re.compile(r"(?:\s*(?:(?:public|protected|private)\s*:|[A-Z_][A-Z\d_]*\(.*\)[ \t]*\n))*")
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


def _without(text: str, complaints: list[tuple[int, str, int]]) -> str:
    code, lines = code_of(text), text.split("\n")
    spans = {
        _declaration(code, sum(len(line) + 1 for line in lines[: number - 1]) + column)
        for number, quoted, column in complaints
        if lines[number - 1 : number] and lines[number - 1].rstrip() == quoted.rstrip()
    }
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
    found = _COMPLAINT.findall(log)

    def cleaned(name: str, text: str) -> str:
        own = [(int(n), line, len(indent)) for file, n, line, indent in found if file == name]
        return _without(text, own) if own else text

    headers = tuple((name, cleaned(name, text)) for name, text in source.headers)
    return replace(source, text=cleaned(source.name, source.text), headers=headers)
