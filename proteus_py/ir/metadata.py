"""A module's metadata. Nodes stay text, and are taken apart only on request."""

import re
from collections.abc import Iterable

from .syntax import join, take_item, tokenize, unquoted

_FIELD = re.compile(r'(\w+): ("[^"]*"|![A-Za-z]*[({][^)}]*[)}]|[^,)]*)')
_FLAT_TUPLE = re.compile(r'(?:distinct )?!\{((?:!"[^",]*"|[^"(\[{<}])*+)\}')


class Metadata(dict[str, str]):
    """Maps a name such as "!12" or "!llvm.module.flags" to a text such as "distinct !{!12}".
    Where a method takes a node, it takes a name or such a text."""

    _unused = 0

    def add(self, operands: Iterable[str], is_distinct: bool = False) -> str:
        """Returns the name of a new tuple."""
        self[name := self._new_name()] = "distinct " * is_distinct + _tuple(operands)
        return name

    def _new_name(self) -> str:
        self._unused = max(self._unused, len(self))
        while f"!{self._unused}" in self:
            self._unused += 1
        return f"!{self._unused}"

    def kind(self, node: str) -> str:
        """ "DIFile" and the like for debug info, and "" for anything else."""
        text = self.get(node, node).removeprefix("distinct ")
        return text[1 : text.index("(")] if text[:1] == "!" and text[1].isalpha() else ""

    def operands(self, node: str) -> list[str]:
        """Those of a tuple, or the fields of debug info. A name that is not defined has none."""
        if flat := _FLAT_TUPLE.fullmatch(text := self.get(node, node)):
            return flat[1].split(", ") if flat[1] else []
        tokens, found = tokenize(text), []
        while tokens and tokens.pop() not in "({":
            pass
        while tokens and (item := take_item(tokens)):
            found.append(join(item))
            tokens.pop()
        return found

    def fields(self, node: str) -> dict[str, str]:
        """Those of debug info. A string keeps its quotes."""
        return dict(_FIELD.findall(self.get(node, node)))

    def set_field(self, name: str, field: str, value: str) -> None:
        """Replaces one that the node has."""
        self[name] = _FIELD.sub(
            lambda found: f"{field}: {value}" if found[1] == field else found[0], self[name]
        )

    def set_operands(self, name: str, operands: Iterable[str]) -> None:
        self[name] = "distinct " * self.get(name, "").startswith("distinct") + _tuple(operands)

    def label(self, node: str) -> str:
        """The string that a tuple begins with, such as the name of a loop's hint."""
        text = self.get(node, node)
        return unquoted(text[3 : text.index('"', 4) + 1]) if text.startswith('!{!"') else ""

    def relabel(self, name: str, label: str) -> None:
        self.set_operands(name, [f'!"{label}"', *self.operands(name)[1:]])

    def add_loop(self, hints: Iterable[str], besides: str | None = None) -> str:
        """A node for `llvm.loop`, with all that the node `besides` has. Each hint is the inside of
        a tuple, as in '!"name", i32 1'."""
        kept = self.operands(besides)[1:] if besides else []
        self[name := self._new_name()] = ""
        self[name] = "distinct " + _tuple([name, *kept, *(self.add([hint]) for hint in hints)])
        return name

    def loop_hints(self, node: str | None) -> set[str]:
        return set(map(self.label, self.operands(node))) if node else set()

    def flags(self) -> dict[str, str]:
        """The node of each module flag, by the flag's name."""
        nodes = self.operands("!llvm.module.flags")
        return {unquoted(self.operands(node)[1][1:]): node for node in nodes}

    def flag(self, name: str) -> str | None:
        """Its value, such as "i32 1"."""
        node = self.flags().get(name)
        return node and self.operands(node)[2]

    def set_flag(self, name: str, value: str | None, behaviour: int = 1) -> None:
        """None removes the flag."""
        nodes = [node for other, node in self.flags().items() if other != name]
        if value is not None:
            nodes.append(self.add([f"i32 {behaviour}", f'!"{name}"', value]))
        self.set_operands("!llvm.module.flags", nodes)


def _tuple(operands: Iterable[str]) -> str:
    return f"!{{{', '.join(operands)}}}"
