"""A module of PTX, and its functions."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from .body_parser import DIGITS, parse_body
from .operands import ParseError
from .statements import Instruction, Statement, Variable

_SYMBOL = re.compile(r"(?<![\w$%.:])[A-Za-z_$][\w$]*+(?!\.)", re.ASCII)
_INLINED_AT = re.compile(r",\s*+function_name\s[^,]*+,\s*+inlined_at(?:\s++\d++){3}")


def _respelled(text: str, names: Mapping[str, str]) -> str:
    return _SYMBOL.sub(lambda word: names.get(word[0], word[0]), text)


@dataclass(eq=False)
class Function:
    name: str
    is_kernel: bool
    linkage: str = ""
    parameters: tuple[Variable, ...] = ()
    results: tuple[Variable, ...] = ()
    directives: str = ""  # between the parameters and the body
    source: str | None = None  # of the body, with no comments. A declaration has none
    _body: list[Statement] | None = None

    @property
    def is_defined(self) -> bool:
        return self.source is not None

    @property
    def body(self) -> list[Statement]:
        if self._body is None:
            try:
                self._body = parse_body(self.source or "")
            except ParseError as error:
                raise ParseError(f"in {self.name}, {error}") from None
        return self._body

    def with_body(self, body: list[Statement]) -> "Function":
        return replace(self, source="\n" + "".join(f"{each}\n" for each in body), _body=body)

    def instructions(self) -> list[Instruction]:
        return [each for each in self.body if isinstance(each, Instruction)]

    def declared(self) -> "Declared":
        own = (each for each in self.body if isinstance(each, Variable))
        return Declared([*self.results, *self.parameters, *own])

    @cached_property
    def _words(self) -> list[str]:
        return list(dict.fromkeys(_SYMBOL.findall(self.source or "")))

    def mentions(self) -> list[str]:
        """Every word that may name a function or a variable. The body is not parsed for this."""
        return self._words

    def renamed(self, names: Mapping[str, str]) -> "Function":
        """With other names for itself, its parameters, and whatever its body mentions."""
        if self.name not in names and names.keys().isdisjoint(self.mentions()):
            return self
        return replace(
            self,
            name=names.get(self.name, self.name),
            parameters=tuple(replace(p, name=names.get(p.name, p.name)) for p in self.parameters),
            source=self.source and _respelled(self.source, names),
            _body=None,
        )

    @property
    def header(self) -> str:
        results, parameters = (
            ",\n".join(each.declaration for each in listed)
            for listed in (self.results, self.parameters)
        )
        words = [self.linkage and f".{self.linkage}", ".entry" if self.is_kernel else ".func"]
        start = " ".join(filter(None, [*words, results and f"({results})", self.name]))
        return f"{start}(\n{parameters}\n)\n{self.directives}".rstrip()

    def __str__(self) -> str:
        return f"{self.header}\n{{{self.source}}}" if self.is_defined else f"{self.header};"


class Declared:
    """The registers, parameters and variables of one function, by name."""

    def __init__(self, variables: list[Variable]) -> None:
        self._named = {each.name: each for each in variables if not each.count}
        self._ranges = {each.name: each for each in variables if each.count}

    def get(self, name: str) -> Variable | None:
        if (found := self._named.get(name)) is None:
            stem = name.rstrip(DIGITS)
            if (found := self._ranges.get(stem)) and name != stem:
                return found if int(name[len(stem) :][:19]) < found.count else None
            return None
        return found


@dataclass(eq=False)
class Module:
    version: tuple[int, int]
    target: str  # such as "sm_90" or "sm_90, debug"
    functions: dict[str, Function] = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)  # to the function that each stands for
    files: dict[int, str] = field(default_factory=dict)  # the quoted path for each Location
    pragmas: list[str] = field(default_factory=list)
    sections: dict[str, str] = field(default_factory=dict)  # of debug info, as text

    @property
    def architecture(self) -> str:
        return self.target.partition(",")[0].strip()

    @property
    def kernels(self) -> list[Function]:
        return [each for each in self.functions.values() if each.is_kernel and each.is_defined]

    def mentioned_by(self, name: str) -> list[str]:
        if name in self.aliases:
            return [self.aliases[name]]
        if name in self.functions:
            return self.functions[name].mentions()
        return _SYMBOL.findall(self.variables[name].initializer)

    def reached_from(self, name: str, outside: Collection[str] = ()) -> Iterator[str]:
        """The function, and the functions and variables that it names, directly or not. What the
        `outside` ones name is left out."""
        reached, seen = [name], {name}
        for each in reached:
            yield each
            for other in () if each in outside else self.mentioned_by(each):
                if other not in seen and (other in self.functions or other in self.variables):
                    seen.add(other)
                    reached.append(other)

    def excerpt(self, name: str, outside: Collection[str] = ()) -> "Module":
        """A module of what one function reaches. The `outside` variables lose their values."""
        part = Module(self.version, self.target, pragmas=self.pragmas)
        for each in reversed(list(self.reached_from(name, outside))):
            if each in self.functions:
                part.functions[each] = self.functions[each]
            else:
                variable = self.variables[each]
                is_outside = each in outside and variable.initializer
                part.variables[each] = replace(variable, initializer="") if is_outside else variable
            if each in self.aliases:
                part.aliases[each] = self.aliases[each]
        part.files = self.files
        return part.with_plain_locations()

    def with_plain_locations(self) -> "Module":
        """Without the names of inlined functions, which are in a section that an excerpt drops."""
        functions = dict(self.functions)
        for name, function in functions.items() if self.files else ():
            source, count = _INLINED_AT.subn("", function.source or "")
            functions[name] = replace(function, source=source) if count else function
        return replace(self, functions=functions)

    def renamed(self, names: Mapping[str, str]) -> "Module":
        """With other names for some of its functions and variables."""
        functions = (each.renamed(names) for each in self.functions.values())
        variables = (
            replace(
                each, name=names.get(name, name), initializer=_respelled(each.initializer, names)
            )
            for name, each in self.variables.items()
        )
        return replace(
            self,
            functions={each.name: each for each in functions},
            variables={each.name: each for each in variables},
            aliases={names.get(a, a): names.get(b, b) for a, b in self.aliases.items()},
        )

    def __str__(self) -> str:
        lines = [".version {}.{}".format(*self.version), f".target {self.target}"]
        lines += [".address_size 64", *(f".pragma {each};" for each in self.pragmas)]
        # Everything is declared first, so that the order does not matter.
        functions = self.functions.values()
        lines += [f"{f.header};" for f in functions if not (f.is_kernel and f.is_defined)]
        lines += map(str, self._ordered_variables())
        defined = (each for each in functions if each.is_defined)
        lines += map(str, sorted(defined, key=lambda each: each.is_kernel))
        lines += [f".alias {name}, {function};" for name, function in self.aliases.items()]
        lines += [f".file {number} {path}" for number, path in self.files.items()]
        lines += [f".section {name} {{{text}}}" for name, text in self.sections.items()]
        return "\n".join(lines) + "\n"

    def _ordered_variables(self) -> Iterator[Variable]:
        """Each comes after those whose addresses it holds."""
        seen: set[str] = set()
        pending = [(name, False) for name in reversed(self.variables)]
        while pending:
            name, is_ready = pending.pop()
            if is_ready:
                yield self.variables[name]
            elif name in self.variables and name not in seen:
                seen.add(name)
                pending += [(name, True), *((n, False) for n in self.mentioned_by(name))]
