"""Reads the declarations that have a `jit` attribute out of preprocessed source.

clang leaves an annotation out of the IR if the function was first used through an earlier
declaration that lacks it. So the source has to say which annotations there should be.
"""

import re
from dataclasses import dataclass

_STRING = r'"(?:\\.|[^"\\])*"'
_REST_OF_HEAD = re.compile(rf'(?:{_STRING}|[^";{{])*')
_NOISE = re.compile(rf"^#.*|{_STRING}|\[\[.*?\]\]", re.MULTILINE)
_NAME_OR_PARENTHESIS = re.compile(
    r"(\boperator\s*(?:\(\s*\)|[^\s\w(]+)|\b(?!template\b)\w+)\s*(?:<[^<>()]*>\s*)?\(|[()]"
)
_KEYWORD = re.compile(r"_*(?:attribute|declspec|alignas|decltype|typeof|requires|explicit)_*")
_IS_DEFINED_HERE = re.compile(r"\b(?:static|(?:__)?inline(?:__)?|constexpr|template)\b")
_ARGUMENTS = re.compile(r'((?:\s*,\s*(?:\d+[uUlL]*|"\{\s*\\"arg\\"\s*:\s*\d+\s*\}"))*)\s*\)')


@dataclass(frozen=True)
class Head:
    """A declaration with a `jit` attribute, up to its body or its semicolon."""

    text: str  # of the whole file
    start: int
    attribute: int  # the position of `annotate`
    arguments: int  # the position after "jit"

    @classmethod
    def around(cls, attribute: re.Match[str]) -> "Head":
        text, at = attribute.string, attribute.start()
        return cls(text, max(text.rfind(end, 0, at) for end in ";{}") + 1, at, attribute.end())

    @property
    def end(self) -> int:
        rest = _REST_OF_HEAD.match(self.text, self.arguments)
        return rest.end() if rest else self.arguments

    @property
    def words(self) -> str:
        return self.text[self.start : self.end]

    @property
    def indices(self) -> tuple[int, ...] | None:
        """None unless they are literals."""
        given = _ARGUMENTS.match(self.text, self.arguments)
        return tuple(map(int, re.findall(r"\d+", given[1]))) if given else None

    def _declarator(self) -> re.Match[str] | None:
        """The function's name. There is none if the attribute is a parameter's."""
        blanked = _NOISE.sub(lambda noise: " " * len(noise[0]), self.words)
        depth, name = 0, None
        for token in _NAME_OR_PARENTHESIS.finditer(blanked):
            if not depth and not name and token[1] and not _KEYWORD.fullmatch(token[1]):
                name = token
            depth += -1 if token[0] == ")" else 1
            if name and not depth:
                is_parameter = name.start() < self.attribute - self.start < token.end()
                return None if is_parameter else name
        return None

    def definitions(self) -> tuple[str, list[int]]:
        """The function's name, and where it has that name in each definition that may be its own.
        A prototype counts only if it repeats another, since clang keeps what the first one says."""
        if not (declarator := self._declarator()):
            return "", []
        name, at = "".join(declarator[1].split()), self.start + declarator.start()
        is_prototype = self.text.startswith(";", self.end)
        if is_prototype and not _IS_DEFINED_HERE.search(self.words):
            return name, []
        # Debug info has no column, so a definition cannot be told from others on its line.
        first = 0 if is_prototype else self.text.rfind("\n", 0, at) + 1
        last = len(self.text) if is_prototype else self.text.find("\n", at) % (len(self.text) + 1)
        uses = [
            first + use.start()
            for use in re.finditer(rf"{re.escape(declarator[1])}\s*\(", self.text[first:last])
            if not re.match(r"\w", self.text[first + use.start() - 1])
        ]
        bodies = [use for use in uses if use != at and self._has_body(use)]
        if is_prototype:
            return name, [body for body in bodies if uses[0] < at < body]
        return name, [at, *bodies]

    def _has_body(self, name: int) -> bool:
        """A call in the condition of an `if` or a loop closes more parentheses than it opens."""
        rest = _REST_OF_HEAD.match(self.text, name)
        is_balanced = rest is not None and rest[0].count("(") == rest[0].count(")")
        return rest is not None and is_balanced and self.text.startswith("{", rest.end())
