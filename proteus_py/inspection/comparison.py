"""Two texts of one stage, line beside line."""

import html
import itertools
import re
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .alignment import matching
from .normal import DIALECTS, Dialect

_CONTEXT = 3
_MOST_HTML_ROWS = 2000
_OPERATIONS_SHOWN = 8
_RED, _GREEN, _FAINT = "31", "32", "2"
_TINTS = ("rgba(230,70,60,.16)", "rgba(40,170,90,.18)")  # they suit light and dark themes alike


class Row(NamedTuple):
    before: str | None
    after: str | None
    changed: bool


def _painted(text: str, code: str, color: bool) -> str:
    return f"\033[{code}m{text}\033[0m" if color and text.strip() else text


@dataclass(frozen=True, repr=False)
class Diff:
    """Prints as a unified diff, and shows as two columns in Jupyter. False if nothing differs."""

    stage: str
    titles: tuple[str, str]
    rows: tuple[Row, ...]
    operations: dict[str, tuple[int, int]]  #: how many of each instruction, before and after

    @property
    def removed(self) -> list[str]:
        return [row.before for row in self.rows if row.changed and row.before is not None]

    @property
    def added(self) -> list[str]:
        return [row.after for row in self.rows if row.changed and row.after is not None]

    def __bool__(self) -> bool:
        return any(row.changed for row in self.rows)

    @property
    def summary(self) -> str:
        before, after = (
            sum(counts[side] for counts in self.operations.values()) for side in (0, 1)
        )
        changes = [f"{name} {a} to {b}" for name, (a, b) in self.operations.items() if a != b]
        if not self:
            return f"{self.stage}: the same {after:,} instructions"
        details = f" ({', '.join(changes[:_OPERATIONS_SHOWN])})" if changes else ""
        return f"{self.stage}: {before:,} instructions to {after:,}{details}"

    def _hunks(self, context: int | None) -> Iterator[list[Row] | int]:
        """Runs of rows that are all changed or all not, and the counts of those left out."""
        runs = [list(run) for _, run in itertools.groupby(self.rows, lambda row: row.changed)]
        for index, run in enumerate(runs):
            head = 0 if index == 0 else context or 0
            tail = 0 if index == len(runs) - 1 else context or 0
            if context is None or run[0].changed or len(run) <= head + tail + 1:
                yield run
            else:
                parts = run[:head], len(run) - head - tail, run[len(run) - tail :]
                yield from filter(None, parts)

    def unified(self, context: int | None = _CONTEXT, color: bool = False) -> str:
        """With `context` None, no line is left out."""
        lines = [f"--- {self.titles[0]}", f"+++ {self.titles[1]}", f"@@ {self.summary} @@"]
        for run in self._hunks(context):
            if isinstance(run, int):
                lines.append(_painted(f"@@ {run:,} lines alike @@", _FAINT, color))
            elif not run[0].changed:
                lines += (f" {row.after}" for row in run)
            else:
                lines += (_painted(f"-{row.before}", _RED, color) for row in run if row.before)
                lines += (_painted(f"+{row.after}", _GREEN, color) for row in run if row.after)
        return "\n".join(lines)

    def side_by_side(
        self, width: int | None = None, context: int | None = _CONTEXT, color: bool = False
    ) -> str:
        """As wide as the terminal, unless `width` is given. Long lines wrap."""
        half = max(((width or shutil.get_terminal_size((160, 0)).columns) - 3) // 2, 10)

        def pieces(text: str | None) -> list[str]:
            return [(text or "")[at : at + half] for at in range(0, len(text or ""), half)]

        lines = [self.summary, f"{self.titles[0]:{half}}   {self.titles[1]}"]
        for run in self._hunks(context):
            if isinstance(run, int):
                lines.append(_painted(f"... {run:,} lines alike", _FAINT, color))
                continue
            for before, after, changed in run:
                mark = " " if not changed else "|" if before and after else "<" if before else ">"
                for a, b in itertools.zip_longest(pieces(before), pieces(after), fillvalue=""):
                    left = _painted(a.ljust(half), _RED, color and changed)
                    lines.append(f"{left} {mark} {_painted(b, _GREEN, color and changed)}".rstrip())
        return "\n".join(lines)

    def __str__(self) -> str:
        return self.unified()

    __repr__ = __str__

    def _repr_html_(self) -> str:
        def cell(text: str | None, tint: str = "none", more: str = "") -> str:
            style = f"text-align:left;white-space:pre-wrap;padding:0 .5em;background:{tint}"
            return f'<td {more}style="{style}">{html.escape(text or "")}</td>'

        def tinted(row: Row) -> str:
            return "".join(
                cell(text, tint if row.changed and text else "none")
                for text, tint in zip(row[:2], _TINTS, strict=True)
            )

        rows = []
        for run in self._hunks(_CONTEXT):
            if isinstance(run, int):
                rows.append(cell(f"... {run:,} lines alike", more='colspan="2" '))
            else:
                rows += map(tinted, run)
        if len(rows) > _MOST_HTML_ROWS:
            rows[_MOST_HTML_ROWS:] = [cell("... print() shows the rest", more='colspan="2" ')]
        heads = "".join(f'<th style="text-align:left">{html.escape(t)}</th>' for t in self.titles)
        body = "".join(f'<tr style="background:none">{row}</tr>' for row in rows)
        return (
            f'<p>{html.escape(self.summary)}</p><table class="tex2jax_ignore mathjax_ignore" '
            f'style="font-family:monospace;table-layout:fixed;width:100%"><tr>{heads}</tr>{body}</table>'
        )


def _kind(name: re.Match[str]) -> str:
    return next(filter(None, name.groups()))


def _renumbered(
    before: list[str], after: list[str], pairs: Sequence[tuple[int, int]], names: re.Pattern[str]
) -> tuple[list[str], list[str]]:
    """The first text counts up from 1. A name in the second becomes the one that stands in its
    place in a like line, or else gets a number that the first does not use."""
    counts: Counter[str] = Counter()

    def rename(lines: Iterable[str], given: dict[str, str]) -> list[str]:
        def new(name: re.Match[str]) -> str:
            if name[0] not in given:
                counts[kind := _kind(name)] += 1
                given[name[0]] = f"{kind}{counts[kind]}"
            return given[name[0]]

        return [names.sub(new, line) for line in lines]

    before = rename(before, {})
    inherited: dict[str, str] = {}
    taken = set()
    for i, j in sorted(pairs, key=lambda pair: not before[pair[0]].endswith(":")):  # labels first
        for own, other in zip(names.finditer(after[j]), names.finditer(before[i]), strict=False):
            if own[0] not in inherited and other[0] not in taken:
                inherited[own[0]] = other[0]
                taken.add(other[0])
    return before, rename(after, inherited)


def _rows(before: list[str], after: list[str], pairs: Sequence[tuple[int, int]]) -> Iterator[Row]:
    i = j = 0
    for next_i, next_j in (*pairs, (len(before), len(after))):
        for left, right in itertools.zip_longest(before[i:next_i], after[j:next_j]):
            yield Row(left, right, True)
        if next_i < len(before):
            yield Row(before[next_i], after[next_j], False)
        i, j = next_i + 1, next_j + 1


def _operations(lines: Iterable[str], dialect: Dialect) -> Counter[str]:
    return Counter(map(_kind, filter(None, map(dialect.operation.match, lines))))


def compare(first: str, second: str, stage: str, titles: tuple[str, str]) -> Diff:
    """Lines are alike if they differ only in which values, registers or labels they name."""
    dialect = DIALECTS[stage]
    before, after = dialect.lines(first), dialect.lines(second)
    pairs = matching(
        *([dialect.names.sub(_kind, line) for line in side] for side in (before, after))
    )
    if dialect.renumbers:
        before, after = _renumbered(before, after, pairs, dialect.names)
    old, new = _operations(before, dialect), _operations(after, dialect)
    order = sorted(old | new, key=lambda name: (-abs(old[name] - new[name]), name))
    operations = {name: (old[name], new[name]) for name in order}
    return Diff(stage, titles, tuple(_rows(before, after, pairs)), operations)
