"""Follows the arguments of a kernel's calls of jit_arg, jit_array and jit_object to its parameters.

The statements are run in the order of the text, as extraction/parameters.py runs clang's IR. What
is assigned twice, or whose address is given to a function, is unknown from then on.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from ...extraction.debug_info import Location
from ...extraction.markers import (
    Address,
    Known,
    Marker,
    Parameter,
    Trace,
    computed,
    marker_kind,
)
from .declarations import Declarations
from .source import Source, Tokens, Unreadable
from .types import Type, pointer_to

_LEVELS = ["||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %"]
_PRECEDENCE = {sign: level for level, signs in enumerate(_LEVELS) for sign in signs.split()}
_OPCODES = {"+": "add", "-": "sub", "*": "mul", "<<": "shl"}
_INTEGER = re.compile(r"(0x[\da-fA-F]+|0|[1-9]\d*)[uUlL]*")
_UNKNOWN = Type("opaque")


class _Value(NamedTuple):
    known: Known = None  # an object's address
    type: Type = _UNKNOWN
    is_object: bool = False


class _Trace(Trace):
    def __init__(
        self,
        source: Source,
        declarations: Declarations,
        tokens: Tokens,
        parameters: Mapping[str, tuple[Parameter, Type]],
    ) -> None:
        self._source, self._declarations, self._tokens = source, declarations, tokens
        super().__init__({name: parameter for name, (parameter, _) in parameters.items()})
        self._types = {name: type_ for name, (_, type_) in parameters.items()}
        self._jumps: set[str] = set()  # what may take a call around the statement in hand

    def _read(self, value: _Value) -> _Value:
        if value.is_object and value.type.kind == "array" and value.type.element:
            return _Value(value.known, pointer_to(value.type.element))
        return _Value(self._load(value.known), value.type) if value.is_object else value

    def _let_go(self, value: Known) -> None:
        if isinstance(value, Address) and len(value.offsets) == 1:
            self._unknown.add(value.root)

    def _store(self, address: Known, value: Known) -> None:
        is_local = isinstance(address, Address) and address.root not in self.parameters
        if isinstance(address, Address):
            self._memory[address] = value if is_local and address not in self._memory else None
        if not (isinstance(address, Address) and is_local and address.offsets == (0,)):
            self._let_go(value)

    def _mark(self, kind: str, position: int, arguments: list[Known]) -> None:
        location = Location(*self._source.location(position))
        self._add_marker(kind, arguments, location, bool(self._jumps))

    def _binary(self, sign: str, left: _Value, right: _Value) -> _Value:
        if left.type.element and sign in ("+", "-"):
            if not (isinstance(left.known, Address) and isinstance(right.known, int)):
                self._let_go(left.known)
                return _Value(None, left.type)
            step = right.known * left.type.element.size
            return _Value(left.known.moved(step if sign == "+" else -step), left.type)
        if sign in _OPCODES and "float" not in (left.type.kind, right.type.kind):
            return _Value(computed(_OPCODES[sign], left.known, right.known))
        return _Value()

    def _call(self, name: str, position: int) -> None:
        arguments = []
        while not self._tokens.accept(")"):
            arguments.append(self._read(self._assignment()).known)
            self._tokens.accept(",")
        if kind := marker_kind(name):
            self._mark(kind, position, arguments)
        else:
            for each in arguments:
                self._let_go(each)

    def _member(self, value: _Value, name: str) -> _Value:
        if not isinstance(value.known, Address) or not value.is_object:
            return _Value()
        member = value.type.member(name)
        return _Value(value.known.moved(member.offset), member.type, True)

    def _postfix(self, value: _Value, name: str, position: int) -> _Value:
        tokens = self._tokens
        while True:
            if tokens.accept("("):
                self._call(name, position)
                value = _Value()
            elif tokens.accept("["):
                value = _at(self._binary("+", self._read(value), self._read(self._expression())))
                tokens.expect("]")
            elif tokens.accept("."):
                value = self._member(value, tokens.take())
            elif tokens.accept("->"):
                value = self._member(_at(self._read(value)), tokens.take())
            elif tokens.accept("++") or tokens.accept("--"):
                value = self._overwritten(value)
            else:
                return value

    def _overwritten(self, value: _Value) -> _Value:
        self._store(value.known if value.is_object else None, None)
        return _Value()

    def _cast(self) -> _Value:
        type_ = self._declarations.declaration(self._tokens)[1]
        self._tokens.expect(")")
        value = self._read(self._unary())
        is_narrowed = type_.kind in ("int", "uint") and type_.bytes < max(4, value.type.bytes)
        is_kept = type_.kind in ("pointer", "int", "uint") and value.type.kind != "float"
        return _Value(value.known if is_kept and not is_narrowed else None, type_)

    def _unary(self) -> _Value:
        tokens = self._tokens
        position, token = tokens.position, tokens.take()
        if token == "(" and self._declarations.starts_type(tokens.next):
            return self._cast()
        if token == "(":
            value = self._expression()
            tokens.expect(")")
        elif token == "&":
            value = self._unary()
            return _Value(value.known if value.is_object else None, pointer_to(value.type))
        elif token == "*":
            return _at(self._read(self._unary()))
        elif token in ("++", "--"):
            return self._overwritten(self._unary())
        elif token in ("+", "-", "!", "~"):
            value = self._read(self._unary())
            is_negated = token == "-" and isinstance(value.known, int)
            negated = -value.known if is_negated and isinstance(value.known, int) else None
            return value if token == "+" else _Value(negated)
        elif number := _INTEGER.fullmatch(token):
            value = _Value(int(number[1], 0))
        elif token in self._types:
            value = _Value(Address(token), self._types[token], True)
        elif token in ("{", "}", ";", ")", ":"):  # the last is in inline assembly
            raise Unreadable
        else:
            value = _Value()
        return self._postfix(value, token, position)

    def _operation(self, lowest: int = 0) -> _Value:
        left = self._unary()
        while (level := _PRECEDENCE.get(self._tokens.next, -1)) >= lowest:
            if (sign := self._tokens.take()) in ("&&", "||"):
                self._jumps.add("?")
            left = self._binary(sign, self._read(left), self._read(self._operation(level + 1)))
        return left

    def _assignment(self) -> _Value:
        left, tokens = self._operation(), self._tokens
        if tokens.accept("?"):
            self._jumps.add("?")
            self._let_go(self._read(self._expression()).known)
            tokens.expect(":")
            self._let_go(self._read(self._assignment()).known)
            return _Value()
        if tokens.next.endswith("=") and tokens.next not in _PRECEDENCE:
            sign, value = tokens.take(), self._read(self._assignment())
            if sign != "=":
                return self._overwritten(left)
            self._store(left.known if left.is_object else None, value.known)
            return value
        return left

    def _expression(self) -> _Value:
        value = self._assignment()
        while self._tokens.accept(","):
            value = self._assignment()
        return value

    def _simple(self, end: str) -> None:
        """A declaration or an expression. Of one that is not understood, all variables are lost."""
        tokens, marked = self._tokens, len(self.markers)
        start = tokens.position
        try:
            if self._declarations.starts_type(tokens.next):
                name, self._types[name] = self._declarations.declaration(tokens)
                if tokens.accept("="):
                    self._store(Address(name), self._read(self._assignment()).known)
            elif tokens.next != end:
                self._expression()
            tokens.expect(end)
        except (Unreadable, RecursionError):
            tokens.seek(start)
            del self.markers[marked:]
            while not tokens.accept(end):
                for token in tokens.group():
                    self._unknown.add(token)
                    if kind := marker_kind(token):
                        self._mark(kind, start, [None, None])
        self._jumps.discard("?")

    def _perhaps(self) -> None:
        self._jumps.add(branch := f"branch {self._tokens.position}")
        self.statement()
        self._jumps.discard(branch)

    def statement(self) -> None:
        tokens = self._tokens
        start, first = tokens.position, tokens.take()
        if first == "{":
            while not tokens.accept("}"):
                self.statement()
        elif first in ("if", "switch", "while", "for", "do"):
            outer = self._jumps & {"break", "continue"}
            if first == "do":
                self.statement()
            else:
                tokens.expect("(")
                for end in ";;)" if first == "for" else ")":
                    self._simple(end)
                self._perhaps()
            if first != "if":
                self._jumps -= {"break", "continue"} - outer
            elif tokens.accept("else"):
                self._perhaps()
        elif first in ("return", "goto", "break", "continue"):
            jump = tokens.take() if first == "goto" else first
            self._simple(";")
            self._jumps.add(jump)
        elif first == "__copy_param":
            tokens.group()
        elif first == "case" or tokens.next == ":":
            while not tokens.accept(":"):
                tokens.take()
            self._jumps.discard(first)
        else:
            tokens.seek(start)
            self._simple(";")


def _at(pointer: _Value) -> _Value:
    known = pointer.known if isinstance(pointer.known, Address) else None
    return _Value(known, pointer.type.element or _UNKNOWN, True)


def markers_in(
    source: Source,
    declarations: Declarations,
    body: int,
    parameters: Mapping[str, tuple[Parameter, Type]],
) -> list[Marker]:
    """`body` is a position, and `parameters` are by their names in the C."""
    trace = _Trace(source, declarations, source.tokens(body), parameters)
    trace.statement()
    return trace.markers
