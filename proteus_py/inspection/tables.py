"""A `Stats` as tables: for the terminal, for Jupyter and for pandas."""

import html
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from .counters import constants_line
from .names import HELPERS
from .snapshot import COUNTS, Snapshot, SpecializationStats
from .text_table import cut, printable, text_table

_WIDEST_CONSTANTS = 48


class Text(str):
    """It shows as itself at a prompt and in a notebook."""

    def __repr__(self) -> str:
        return str(self)


@dataclass(frozen=True)
class Table:
    heads: list[str]
    rows: list[list[str]]
    words: int  # the first so many columns; the others hold numbers


def duration(seconds: float) -> str:
    unit, scale = next(
        (each for each in (("s", 1), ("ms", 1e3), ("µs", 1e6)) if abs(seconds) * each[1] >= 1),
        ("ns", 1e9),
    )
    number = seconds * scale
    return f"{number:.{0 if abs(number) >= 99.5 else 1 if abs(number) >= 9.95 else 2}f} {unit}"


def _shape(sizes: list[int | None]) -> str:
    shown = ["_" if size is None else str(size) for size in sizes]
    return "x".join(shown) if any(sizes) else ""


def _speedup(each: SpecializationStats) -> float | None:
    return each.generic_seconds / each.seconds if each.generic_seconds and each.seconds else None


def rows_of(stats: Snapshot) -> list[dict[str, Any]]:
    rows = []
    process = {name: getattr(stats.process, name, None) for name in ("host", "pid", "rank")}
    for name, kernel in stats.kernels.items():
        for each in kernel.specializations if name != HELPERS else ():
            row = {"kernel": name, **vars(each), "speedup": _speedup(each), **process}
            row |= {"block": _shape(each.block) or None, "grid": _shape(each.grid) or None}
            row |= {f"stages.{stage}": seconds for stage, seconds in row.pop("stages").items()}
            row |= {f"constants.{path}": value for path, value in each.constants.items()}
            del row["changes"]
            rows.append(row | {"constants": constants_line(each.constants)})
    return rows


def counts_in(stats: Snapshot) -> Table:
    rows = []
    for name, counts in [*stats.kernels.items(), ("total", stats)]:
        *numbers, seconds = (getattr(counts, column) for column in COUNTS)
        rows.append([name, *map(str, numbers), f"{seconds:.3f}"])
    return Table(["kernel", *(name.replace("_", " ") for name in COUNTS)], rows, 1)


_WORDS: dict[str, Callable[[Any], str]] = dict.fromkeys(
    ("kernel", "constants", "block", "grid", "target", "candidate", "origin"), str
) | {"constants": partial(cut, width=_WIDEST_CONSTANTS)}
_NUMBERS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "launches": ("launches", str),
    "compile_seconds": ("compile", duration),
    "binary_bytes": ("bytes", str),
    "registers": ("registers", str),
    "spill_bytes": ("spills", str),
    "shared_bytes": ("shared", str),
    "occupancy": ("occupancy", "{:.0%}".format),
    "seconds": ("launch", duration),
    "speedup": ("speed-up", "{:.2f}".format),
    "saved_seconds": ("saved", duration),
}


def specializations_in(stats: Snapshot) -> Table:
    """A column of which nothing is known is left out."""
    rows = rows_of(stats)
    columns = {name: (name, show) for name, show in _WORDS.items()} | _NUMBERS
    kept = [n for n in columns if n == "kernel" or any(row[n] not in (None, "") for row in rows)]
    cells = [["" if row[n] is None else columns[n][1](row[n]) for n in kept] for row in rows]
    return Table([columns[n][0] for n in kept], cells, sum(name in _WORDS for name in kept))


def as_text(table: Table) -> Text:
    return Text(text_table([table.heads, *table.rows], table.words))


def as_html(table: Table) -> str:
    def line(tag: str, cells: list[str]) -> str:
        sides = ["left" if n < table.words else "right" for n in range(len(cells))]
        return "".join(
            f'<{tag} style="text-align: {side}">{html.escape(printable(cell))}</{tag}>'
            for side, cell in zip(sides, cells, strict=True)
        )

    body = "".join(f"<tr>{line('td', row)}</tr>" for row in table.rows)
    # The classes keep a notebook from reading dollars in a name as mathematics.
    return body and (
        '<table class="tex2jax_ignore mathjax_ignore">'
        f"<thead><tr>{line('th', table.heads)}</tr></thead><tbody>{body}</tbody></table>"
    )
