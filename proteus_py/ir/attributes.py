"""The attributes of a function, a parameter or a call."""

from collections.abc import Container, Iterable, Iterator, Mapping

from .syntax import join, quoted, take_group, tokenize, unquoted


def take_attribute(tokens: list[str]) -> tuple[str, str]:
    """Returns its name, and its whole spelling."""
    word = tokens.pop()
    if tokens[-1] == "(":
        return word, word + join(take_group(tokens))
    if tokens[-1] == "=":
        return unquoted(word), word + tokens.pop() + tokens.pop()
    return unquoted(word), f"align {tokens.pop()}" if word == "align" else word


class Attributes(Mapping[str, str]):
    """Maps each name to its argument: "align" to "16", "byval" to "%struct.S", "target-cpu" to
    "sm_90", and "noinline" to "". It is immutable: write `function.attributes += "noinline"`."""

    __slots__ = ("_spellings", "text")

    def __init__(self, spellings: Iterable[tuple[str, str]] = ()) -> None:
        self._spellings = dict(spellings)
        self.text = " ".join(self._spellings.values())

    @staticmethod
    def parse(text: str) -> "Attributes":
        tokens, spellings = tokenize(text), []
        while tokens[-1] != "\n":
            spellings.append(take_attribute(tokens))
        return Attributes(spellings)

    @staticmethod
    def string(name: str, value: str) -> "Attributes":
        return Attributes([(name, f"{quoted(name)}={quoted(value)}")])

    def __getitem__(self, name: str) -> str:
        spelling = self._spellings[name]
        rest = spelling[len(quoted(name) if spelling[0] == '"' else name) :]
        return rest and (rest[1:-1] if rest[0] == "(" else unquoted(rest[1:]))

    def __contains__(self, name: object) -> bool:
        return name in self._spellings

    def __iter__(self) -> Iterator[str]:
        return iter(self._spellings)

    def __len__(self) -> int:
        return len(self._spellings)

    def __repr__(self) -> str:
        return self.text

    def __add__(self, more: "Attributes | str") -> "Attributes":
        """Where both have a name, `more` wins."""
        added = Attributes.parse(more) if isinstance(more, str) else more
        return Attributes([*self._spellings.items(), *added._spellings.items()])

    def __sub__(self, names: Container[str]) -> "Attributes":
        return Attributes(item for item in self._spellings.items() if item[0] not in names)

    def __and__(self, names: Container[str]) -> "Attributes":
        return Attributes(item for item in self._spellings.items() if item[0] in names)

    @property
    def bounds(self) -> tuple[int, int] | None:
        """The least and greatest signed values that `range` allows, unless it wraps round."""
        if "range" not in self._spellings:
            return None
        low, end = (int(word.rstrip(",")) for word in self["range"].split()[1:])
        return (low, end - 1) if low < end else None


NO_ATTRIBUTES = Attributes()
