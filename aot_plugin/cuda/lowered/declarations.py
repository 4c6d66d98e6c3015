"""Parses the declarations of the lowered C, and only those that are asked for."""

import re
from bisect import bisect
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

from proteus_py.core.demangling import type_name

from .source import Source, Tokens, Unreadable
from .types import Definition, Field, Record, Type, pointer_to

_TAG = re.compile(r"\n((?:struct|union) ([\w$]++) \{)")
_TYPEDEF = re.compile(r"\ntypedef ([^;\n]*?([\w$]++)(?=[;\[)]|\((?![*(])| __attribute__))")
_PACK = re.compile(r"\n#pragma pack\((\d*)\)")
_VECTOR = re.compile(r"(u?)(char|short|int|long|longlong|float|double)([1-4])(?:_(16|32)a)?")
_UNNAMED = re.compile(r"__T\d+\w*")
_MARK = "20proteus_jit_variableE"
_QUALIFIERS = ("const", "volatile", "__restrict__", "register", "static", "extern")
_SIZES = {"char": 1, "short": 2, "int": 4, "long": 8, "longlong": 8, "float": 4, "double": 8}
_WORDS = (*_SIZES, "signed", "unsigned", "void")
# The toolkit's own types are used without being defined.
_BUILT_IN = {
    "__nv_bool": Type("bool", 1, "bool"),
    "wchar_t": Type("int", 4, "wchar_t"),
    "CUtensorMap": Type("opaque", 128, "CUtensorMap"),
    **{
        name: Type("opaque", 8, name)
        for name in ("cudaTextureObject_t", "cudaSurfaceObject_t", "cudaStream_t", "cudaEvent_t")
    },
}


def _number(words: list[str]) -> Type:
    if "void" in words:
        return Type("void", name="void")
    name = " ".join(["unsigned", "int"] if words == ["unsigned"] else words)
    if name == "long double":  # which nvcc's front end and its back end give different sizes
        return Type("opaque", name=name)
    base = next((word for word in words if word in _SIZES and word != "int"), "int")
    kind = "float" if base in ("float", "double") else "uint" if "unsigned" in words else "int"
    return Type(kind, _SIZES[base], name)


def _vector(tag: str) -> Definition:
    if not (found := _VECTOR.fullmatch("uint3" if tag == "dim3" else tag)):
        raise Unreadable
    base = ["long", "long"] if found[2] == "longlong" else [found[2]]
    lane, count = _number(["unsigned"] * bool(found[1]) + base), int(found[3])
    alignment = int(found[4] or min(16, lane.size * (1 if count == 3 else count)))
    return Definition(
        [Field(n, n, lane, at) for at, n in enumerate("xyzw"[:count])], False, alignment
    )


def _attributes(tokens: Tokens) -> tuple[int, bool]:
    """The alignment that they ask for, and whether they say `packed`."""
    words = []
    while tokens.accept("__attribute__"):
        words += tokens.group()
    if "__vector_size__" in words or "__mode__" in words:
        raise Unreadable
    asked = [words[at + 2] for at, word in enumerate(words) if word == "__aligned__"]
    return max((int(n) if n.isdecimal() else 16 for n in asked), default=1), "__packed__" in words


class Declarations:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._records: dict[str, Record] = {}
        self._named = dict(_BUILT_IN)

    @cached_property
    def _tags(self) -> dict[str, int]:
        return {found[2]: found.start(1) for found in _TAG.finditer(self._source.text)}

    @cached_property
    def _typedefs(self) -> dict[str, int]:
        return {found[2]: found.start(1) for found in _TYPEDEF.finditer(self._source.text)}

    @cached_property
    def _packings(self) -> list[tuple[int, int]]:
        found = _PACK.finditer(self._source.text)
        return [(0, 0), *((each.start(), int(each[1] or 0)) for each in found)]

    def starts_type(self, token: str) -> bool:
        is_keyword = token in (*_QUALIFIERS, *_WORDS, "struct", "union", "enum")
        return is_keyword or token in self._named or token in self._typedefs

    def _typedef(self, name: str) -> Type:
        if name not in self._named:
            self._named[name] = Type("opaque", name=name)
            if name in self._typedefs:
                tokens = self._source.tokens(self._typedefs[name])
                type_ = self.declaration(tokens)[1]
                self._named[name] = replace(
                    type_,
                    least_alignment=max(type_.least_alignment, _attributes(tokens)[0]),
                    is_marked=type_.is_marked or name.endswith(_MARK),
                )
        return self._named[name]

    def _own_name(self, spelling: str) -> str:
        """A base class whose padding is used again lends its members, under longer names."""
        ends = [at for at, letter in enumerate(spelling) if letter == "_"]
        for at in ends if spelling.startswith("__b_") else ():
            if f"__SO__{spelling[4:at]}" in self._tags:
                return self._own_name(spelling[at + 1 :])
        return spelling

    def _definition(self, tokens: Tokens, is_union: bool) -> Definition:
        packing = self._packings[bisect(self._packings, (tokens.position, 0)) - 1][1]
        tokens.expect("{")
        fields = []
        while not tokens.accept("}"):
            position, (spelling, type_) = tokens.position, self.declaration(tokens)
            bits = int(tokens.take()) if tokens.accept(":") else None
            name = self._own_name(spelling)
            if _UNNAMED.fullmatch(name):
                # A host-device closure ends in a pointer to the host's copy, which no kernel reads.
                is_filler = type_.element is not None and type_.element.kind == "void"
                spelling, name = "__dummy" if is_filler else spelling, "this"
            fields.append(Field(spelling, name, type_, position, bits, *_attributes(tokens)))
            tokens.expect(";")
        alignment, is_packed = _attributes(tokens)
        fields = [each._replace(is_packed=each.is_packed or is_packed) for each in fields]
        return Definition(fields, is_union, alignment, packing)

    def _defined(self, tag: str) -> Definition:
        if tag not in self._tags:
            return _vector(tag)
        tokens = self._source.tokens(self._tags[tag])
        keyword, _ = tokens.take(), tokens.take()
        return self._definition(tokens, keyword == "union")

    def _struct(self, keyword: str, tokens: Tokens) -> Type:
        if tokens.next == "{":
            definition = self._definition(tokens, keyword == "union")
            return Type("struct", record=Record("", lambda: definition))
        if (tag := tokens.take()) not in self._records:
            self._records[tag] = Record(tag, partial(self._defined, tag))
        return Type("struct", record=self._records[tag])

    def _specified(self, tokens: Tokens) -> Type:
        words, qualifiers, type_ = list[str](), set[str](), None
        while True:
            if (token := tokens.next) in _QUALIFIERS:
                qualifiers.add(tokens.take())
            elif token in _WORDS:
                words.append(tokens.take())
            elif token in ("struct", "union"):
                type_ = self._struct(tokens.take(), tokens)
            elif tokens.accept("enum"):  # One of another size is spelled as its integer.
                type_ = Type("int", 4, type_name(tokens.take()))
            elif not words and not type_ and token.isidentifier():
                type_ = self._typedef(tokens.take())
            elif words or type_:
                return _qualified(type_ or _number(words), qualifiers)
            else:
                raise Unreadable

    def _declarator(self, tokens: Tokens) -> tuple[str, Callable[[Type], Type]]:
        """The name, and what makes its type from the type to the left."""
        if tokens.accept("*"):
            qualifiers = set()
            while tokens.next in _QUALIFIERS:
                qualifiers.add(tokens.take())
            name, rest = self._declarator(tokens)
            return name, lambda type_: rest(_qualified(pointer_to(type_), qualifiers))
        name = ""
        inner: Callable[[Type], Type] | None = None
        if tokens.accept("__val_param"):
            name = tokens.group()[1]
        elif tokens.accept("("):
            name, inner = self._declarator(tokens)
            tokens.expect(")")
        elif tokens.next.replace("$", "_").isidentifier() and tokens.next != "__attribute__":
            name = tokens.take()
        suffixes = []
        while tokens.next in ("[", "("):
            suffixes.append(tokens.group())

        def made(type_: Type) -> Type:
            for bracket, length, *_ in reversed(suffixes):
                count = int(length) if length.isdecimal() else 0
                array = Type("array", element=type_, count=count)
                type_ = array if bracket == "[" else Type("opaque")
            return inner(type_) if inner else type_

        return name, made

    def declaration(self, tokens: Tokens) -> tuple[str, Type]:
        type_ = self._specified(tokens)
        name, made = self._declarator(tokens)
        return name, made(type_)

    def parameters(self, tokens: Tokens) -> list[tuple[str, Type]]:
        """Takes them and the closing parenthesis. The names are as the C spells them."""
        found = []
        while not tokens.accept(")"):
            found.append(self.declaration(tokens))
            _attributes(tokens)
            tokens.accept(",")
        return [(name, type_) for name, type_ in found if type_.kind != "void"]


def _qualified(type_: Type, qualifiers: set[str]) -> Type:
    if "const" in qualifiers:
        type_ = replace(type_, is_const=True)
    return replace(type_, is_restrict=True) if "__restrict__" in qualifiers else type_
