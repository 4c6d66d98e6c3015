"""Reads CUDA source and the user's headers into one value.

NVRTC cannot say which files it read. So it is given no folder of the user's, and every header that
the source may include goes with it as text. What is compiled is then exactly what is in the key.
"""

import functools
import importlib.util
import os
import re
from collections.abc import Callable, Iterable, Sequence

from ...core.cuda_source import NOWHERE, CudaSource
from ...core.errors import CompileError
from .flags import Flags, read_flags
from .headers import INTERFACE, STANDARD_HEADERS

_OF_TOOLKIT = "cuda_runtime_api.h"
_HEADER = r'"[^"\n]+"|<[^>\n]+>'
_GAP = r"(?:[ \t]|\\\r?\n|/\*.*?\*/)*"
_INCLUDE = re.compile(
    rf"(^[ \t]*#[ \t]*include\b{_GAP})({_HEADER}|\w+(?={_GAP}(?://.*)?\r?$))", re.M
)
_DEFINITION = re.compile(rf"^[ \t]*#[ \t]*define[ \t]+(\w+)(\(.*?\))?{_GAP}(.*)", re.M)
_VALUE = re.compile(rf"({_HEADER}|\w+){_GAP}(?://.*)?\r?")
_TESTS = ("__has_include", "__has_include_next", "_CCCL_HAS_INCLUDE")
# NVRTC rejects a call of this, but only in a condition that it evaluates.
UNKNOWN_HEADER = "proteus_cannot_tell_the_header"
# NVRTC would open what these name, if it is a whole path, and the key would not hold it.
_UNNAMED = re.compile(r'^[ \t]*#[ \t]*(?=import|include(?![ \t]*["<]))', re.MULTILINE)
_REFUSAL = "#error for NVRTC, name the header itself, in quotes or angle brackets: #"


def read_text(path: str) -> str:
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return file.read()
    except (OSError, ValueError) as error:
        raise CompileError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None


def _of_cupy(header: str) -> list[str]:
    """The folder of CuPy's other headers, if it is installed. It is not imported."""
    if not header.startswith("cupy/") or header in STANDARD_HEADERS:
        return []
    try:
        spec = importlib.util.find_spec("cupy")
    except ValueError:  # something that is no module stands in for it
        return []
    return [f"{each}/_core/include" for each in (spec and spec.submodule_search_locations) or ()]


class _Macros:
    """The definitions in some texts, whatever conditions they stand under."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self.values: dict[str, set[str]] = {}
        self.tests = set(_TESTS)  # with the macros that only pass their argument on to one
        for name, parameters, body in (d for text in texts for d in _DEFINITION.findall(text)):
            value = None if parameters else _VALUE.fullmatch(body)
            self.values.setdefault(name, set()).add(value[1] if value else "")
            call = re.fullmatch(r"\(?(\w+)(\(\w+\))\)?(?://.*|/\*.*)?", "".join(body.split()))
            passes_on = call and call[1] in self.tests and call[2] == "".join(parameters.split())
            if passes_on or (value and value[1] in self.tests):
                self.tests.add(name)

    def header(self, word: str) -> str | None:
        """What a word stands for, if that is the same header's name wherever it is defined."""
        for _ in range(len(self.values)):
            if len(values := self.values.get(word, set())) == 1:
                (word,) = values
        return word if re.fullmatch(_HEADER, word) else None


def gather(
    text: str,
    path: str | None = None,
    flags: Sequence[str] = (),
    is_file: Callable[[str], bool] = os.path.isfile,
) -> CudaSource:
    """`text` is that of the file at `path`, if it has one. `flags` are clang's or nvcc's.
    `is_file` is asked of each place in which a header is looked for."""
    read, parsed = functools.cache(read_text), read_flags(flags)
    given = (o[2:].replace("=", " ", 1) for o in parsed.options if o.startswith("-D"))
    texts = dict.fromkeys([*(f"#define {macro}" for macro in given), text])
    # A macro may name a header, which may define more of them.
    while True:
        count, macros = len(texts), _Macros(texts)
        source, paths = _gathered(text, path, parsed, macros, read, is_file)
        texts |= dict.fromkeys(map(read, paths))
        if len(texts) == count:
            return source


def _gathered(
    text: str,
    path: str | None,
    flags: Flags,
    macros: _Macros,
    read: Callable[[str], str],
    is_file: Callable[[str], bool],
) -> tuple[CudaSource, list[str]]:
    """Also returns the paths of the headers."""
    # CUDA's own headers are the toolkit's business.
    folders = [f for f in flags.folders if not os.path.exists(os.path.join(f, _OF_TOOLKIT))]
    home = os.path.dirname(path or "") or "."
    names: dict[str, str] = {}  # by real path
    waiting: list[tuple[str, str]] = []

    def spelling(written: str, beside: str) -> str:
        places = [beside] * written.startswith('"') + folders + _of_cupy(written[1:-1])
        paths = (os.path.join(place, written[1:-1]) for place in places)
        found = next(filter(is_file, paths), None)
        if found is None or written[1:-1] == INTERFACE:
            return written
        if (real := os.path.realpath(found)) not in names:
            name = re.sub(r'^[./]+|["\\]', "", os.path.normpath(written[1:-1]))
            name = os.path.basename(name) if os.path.isabs(written[1:-1]) else name
            while name in names.values():
                name = "./" + name
            names[real] = name
            waiting.append((name, found))
        return f'"{NOWHERE}{names[real]}"'

    tests = re.compile(
        rf"(^[ \t]*#[ \t]*define[ \t]+)?\b({'|'.join(macros.tests)})({_GAP}\({_GAP})"
        rf"({_HEADER}|\w+(?={_GAP}\))|)",
        re.MULTILINE,
    )

    def included(match: re.Match[str], beside: str) -> str:
        """An include that keeps its macro is refused."""
        header = macros.header(match[2]) or match[2]
        found = spelling(header, beside) if header[0] in '"<' else header
        return match[1] + (match[2] if found == header and "/" in header[:2] else found)

    def tested(match: re.Match[str], beside: str) -> str:
        line = match.string[match.string.rfind("\n", 0, match.start()) + 1 : match.end()]
        within = _DEFINITION.match(line)
        if match[1] or (within and within[1] in macros.tests):
            return match[0]
        parameters = set(re.findall(r"\w+", within[2] or "")) if within else set()
        is_fixed = parameters.isdisjoint(re.findall(r"\w+", match[4]))
        if (header := macros.header(match[4])) and is_fixed and match[2] != "__has_include_next":
            return match[2] + match[3] + spelling(header, beside)
        return UNKNOWN_HEADER + match[3] + match[4]

    def redirected(contents: str, beside: str) -> str:
        contents = _INCLUDE.sub(lambda match: included(match, beside), contents)
        contents = _UNNAMED.sub(_REFUSAL, contents)
        is_tested = any(name in contents for name in macros.tests)
        return tests.sub(lambda match: tested(match, beside), contents) if is_tested else contents

    first = ["--pre-include=" + spelling(f'"{name}"', ".")[1:-1] for name in flags.first]
    text = redirected(text, home)
    # The list grows while it is walked.
    headers = [(name, redirected(read(at), os.path.dirname(at))) for name, at in waiting]
    name = os.path.basename(path).encode(errors="replace").decode() if path else "<source>"
    return CudaSource(name, text, tuple(headers), (*flags.options, *first)), [
        at for _, at in waiting
    ]
