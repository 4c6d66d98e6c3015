"""Reads the types, constants and attributes that occur all through a module's text."""

import functools

from . import types
from .attributes import NO_ATTRIBUTES, Attributes, take_attribute
from .instructions import FAST_MATH
from .module import Module
from .syntax import ParseError, join, take_group, tokenize, unquoted
from .types import BY_TEXT, METADATA, PTR, Type
from .values import CASTS, Composite, Expression, InlineAssembly, Label, Value, literal

FLAGS = frozenset(
    [*FAST_MATH, "fast", "nuw", "nsw", "exact", "disjoint", "nneg", "samesign", "inbounds", "nusw"]
) | {"inrange", "volatile", "atomic", "weak", "inalloca", "swifterror"}
_EXPRESSIONS = CASTS | {"getelementptr", "add", "sub", "xor"}
_EXPRESSIONS |= {"extractelement", "insertelement", "shufflevector"}
_LABELS = ("blockaddress", "no_cfi", "dso_local_equivalent")
_WORDS = {"true", "false", "null", "none", "undef", "poison", "zeroinitializer"}
_COMPOUND = {*_EXPRESSIONS, *_LABELS, "[", "{", "<", "splat", "ptrauth", "asm"}
_VALUE_WORDS = _WORDS | _COMPOUND
_CONVENTIONS = ("ptx_", "amdgpu_", "spir_", "aarch64_", "intel_", "cc")

_group = functools.lru_cache(maxsize=512)(Attributes.parse)


class Reader:
    def __init__(self, module: Module, text: str) -> None:
        self.module, self.tokens = module, tokenize(text)

    def accept(self, token: str) -> bool:
        if is_next := self.tokens[-1] == token:
            self.tokens.pop()
        return is_next

    def expect(self, token: str) -> None:
        if (found := self.tokens.pop()) != token:
            raise ParseError(f"expected {token!r}, found {found!r}")

    @staticmethod
    def local_name(spelling: str) -> str:
        """A number is no name, since the printer numbers the values afresh."""
        return "" if spelling[1:2].isdigit() else spelling[1:]

    def address_space(self) -> int:
        number = int(self.tokens[-3])
        del self.tokens[-4:]
        return number

    def is_at_type(self) -> bool:
        token = self.tokens[-1]
        return token in BY_TEXT or token[0] in "%[{<" or token[1:].isdigit() or token == "target"

    def type(self) -> Type:
        known = BY_TEXT.get(token := self.tokens.pop())
        if known is None:
            return self._compound_type(token)
        if known is PTR and self.tokens[-1] == "addrspace":
            return types.pointer(self.address_space())
        return known

    def _types(self, closing: str) -> list[Type]:
        found = []
        while self.tokens[-1] != "..." and not self.accept(closing):
            found.append(self.type())
            self.accept(",")
        return found

    def _compound_type(self, token: str) -> Type:
        if token[0] == "%":
            return types.named(token)
        if token[0] == "i":
            return types.integer(int(token[1:]))
        if token == "target":
            return types.other(token + join(take_group(self.tokens)))
        if token == "{":
            return types.struct(self._types("}"))
        if token not in "[<":
            raise ParseError(f"expected a type, found {token!r}")
        if self.accept("{"):
            compound = types.struct(self._types("}"), is_packed=True)
        else:
            is_scalable = self.accept("vscale") and self.accept("x")
            count = int(self.tokens.pop())
            self.expect("x")
            if token == "[":
                compound = types.array(count, self.type())
            else:
                compound = types.vector(count, self.type(), is_scalable)
        self.tokens.pop()
        return compound

    def signature(self) -> Type:
        """A type, where it may be that of a function."""
        result = self.type()
        if not self.accept("("):
            return result
        parameters = self._types(")")
        return types.function(result, parameters, self.accept("...") and self.accept(")"))

    def flags(self) -> tuple[str, ...]:
        found: tuple[str, ...] = ()
        tokens = self.tokens
        while (flag := tokens[-1]) in FLAGS:
            flag = take_attribute(tokens)[1] if flag == "inrange" else tokens.pop()
            found += FAST_MATH if flag == "fast" else (flag,)
        return found

    def group(self, name: str) -> Attributes:
        return _group(self.module.attribute_groups[name])

    def argument_attributes(self) -> Attributes:
        """Those between a type and a value, or the end of a parameter."""
        tokens, found = self.tokens, []
        while (token := tokens[-1])[0] == '"' or (
            token.isidentifier() and token not in _VALUE_WORDS
        ):
            found.append(take_attribute(tokens))
        return Attributes(found) if found else NO_ATTRIBUTES

    def result_prefix(self) -> tuple[str, Attributes]:
        """The calling convention and the attributes that come before the type of a result."""
        tokens, convention, found = self.tokens, "", []
        if tokens[-1] in BY_TEXT:
            return convention, NO_ATTRIBUTES
        if tokens[-1].endswith("cc") or tokens[-1].startswith(_CONVENTIONS):
            convention = "" if tokens[-1][0] == "%" else tokens.pop()
        while not self.is_at_type():
            found.append(take_attribute(tokens))
        return convention, Attributes(found) if found else NO_ATTRIBUTES

    def metadata(self) -> str:
        """The name of a node, or one that is written in place."""
        token = self.tokens.pop()
        is_in_place = token == "!" or token[1].isalpha()
        return token + join(take_group(self.tokens)) if is_in_place else token

    def typed(self) -> Value:
        return self.value(self.type())

    def value(self, type_: Type) -> Value:
        token = self.tokens[-1]
        if token[0] == "@":
            return self.module.symbol(unquoted(self.tokens.pop()[1:]))
        if type_ is METADATA:
            if token[0] == "!":
                return literal(type_, self.metadata())
            return Composite(type_, "", [self.typed()], "")
        self.tokens.pop()
        return self._compound(type_, token) if token in _COMPOUND else literal(type_, token)

    def values(self, closing: str) -> list[Value]:
        found = []
        while self.tokens[-1] != "to" and not self.accept(closing):
            found.append(self.typed())
            self.accept(",")
        return found

    def _compound(self, type_: Type, token: str) -> Value:
        tokens = self.tokens
        if token in _EXPRESSIONS:
            return self._expression(type_, token)
        if token == "asm":
            flags = []
            while tokens[-1][0] != '"':
                flags.append(tokens.pop())
            code, _, constraints = tokens.pop(), tokens.pop(), tokens.pop()
            return InlineAssembly(unquoted(code), unquoted(constraints), flags)
        if token == "blockaddress":
            _, function, _, block, _ = take_group(tokens)
            return Label(
                type_, f"{token}(", [self.module.symbol(unquoted(function[1:]))], f", {block})"
            )
        if token in _LABELS:
            return Label(type_, f"{token} ", [self.value(type_)], "")
        if token in ("splat", "ptrauth"):
            self.expect("(")
            return Composite(type_, f"{token} (", self.values(")"), ")")
        if token == "<" and self.accept("{"):
            packed = Composite(type_, "<{ ", self.values("}"), " }>")
            self.expect(">")
            return packed
        closing = {"[": "]", "{": "}", "<": ">"}[token]
        return Composite(type_, token, self.values(closing), closing)

    def _expression(self, type_: Type, opcode: str) -> Expression:
        flags, element = self.flags(), None
        self.expect("(")
        if opcode == "getelementptr":
            element = self.type()
            self.expect(",")
        operands = self.values(")")
        if opcode in CASTS:
            self.expect("to")
            type_ = self.type()
            self.expect(")")
        elif element and type_.kind == "pointer":
            type_ = operands[0].type
        return Expression(opcode, type_, operands, flags, element)
