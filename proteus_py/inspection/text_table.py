"""Tables for a terminal."""

from collections.abc import Sequence


def printable(text: str) -> str:
    """A name or a value must not move a terminal's cursor."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}{'.' * (not text.endswith('.'))}"


def cut(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 3]}..."


def text_table(rows: Sequence[Sequence[str]], words: int | None = None) -> str:
    """The columns after the first `words` hold numbers, and are aligned on the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    sides = ["<" if words is None or n < words else ">" for n in range(len(widths))]
    layout = "  ".join(f"{{:{side}{width}}}" for side, width in zip(sides, widths, strict=True))
    return "\n".join(layout.format(*row).rstrip() for row in cells)
