"""Draws speedups as bars on a logarithmic scale, in SVG."""

import math
from collections.abc import Iterator, Mapping
from html import escape

COLOURS = ("#9aa5b1", "#e0a030", "#1f6fb5")  # the last is for the series that matters most
WIDTH, LEFT, RIGHT, TOP = 760, 200, 56, 72
BAR, GAP, LEGEND = 12, 12, 190

Series = Mapping[str, Mapping[str, float]]  # speedups, by series and by row


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(words)}</text>'


def _box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def _shapes(title: str, series: Series, rows: list[str], bottom: int) -> Iterator[str]:
    powers = [math.log2(speedup) for own in series.values() for speedup in own.values()]
    low, high = math.floor(min(*powers, 0) - 0.4), math.ceil(max(*powers, 1))

    def x_of(speedup: float) -> float:
        return LEFT + (math.log2(speedup) - low) / (high - low) * (WIDTH - LEFT - RIGHT)

    yield _text(16, 26, title, 'font-size="15" font-weight="bold"')
    for tick in (2.0**power for power in range(low, high + 1)):
        yield _box(
            x_of(tick) - 0.5, TOP - 6, 1, bottom - TOP + 6, "#333" if tick == 1 else "#e2e5e9"
        )
        yield _text(
            x_of(tick), bottom + 16, f"{tick:g}\N{MULTIPLICATION SIGN}", 'text-anchor="middle"'
        )
    pitch = BAR * len(series) + GAP
    for number, row in enumerate(rows):
        yield _text(
            LEFT - 12, TOP + number * pitch + (pitch - GAP) / 2 + 4, row, 'text-anchor="end"'
        )
    for place, (name, colour) in enumerate(zip(series, COLOURS[-len(series) :], strict=True)):
        yield _box(LEFT + LEGEND * place, 41, 11, 11, colour)
        yield _text(LEFT + LEGEND * place + 16, 51, name)
        for number, row in enumerate(rows):
            speedup, y = series[name][row], TOP + number * pitch + place * BAR
            start, end = sorted((x_of(1), x_of(speedup)))
            yield _box(start, y, end - start, BAR - 1, colour)
            x, anchor = (end + 4, "start") if speedup >= 1 else (start - 4, "end")
            yield _text(x, y + BAR - 3, f"{speedup:.2f}", f'font-size="10" text-anchor="{anchor}"')


def chart(title: str, series: Series) -> str:
    rows = list(next(iter(series.values())))
    bottom = TOP + len(rows) * (BAR * len(series) + GAP)
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 28}" '
            'font-family="Helvetica, Arial, DejaVu Sans, sans-serif" font-size="12" fill="#222">',
            _box(0, 0, WIDTH, bottom + 28, "#fff"),
            *_shapes(title, series, rows, bottom),
            "</svg>\n",
        ]
    )
