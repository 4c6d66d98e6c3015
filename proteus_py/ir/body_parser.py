"""Reads the blocks and instructions of one function. Every compile spends time here."""

from collections.abc import Callable

from . import types
from .attributes import NO_ATTRIBUTES, Attributes, take_attribute
from .instructions import FLOAT_BINARY, INTEGER_BINARY, Block, Call, Instruction, Unknown
from .module import Function
from .reader import FLAGS, Reader
from .syntax import ParseError, join, spelled, take_group, unquoted
from .types import I1, LABEL, PTR, UNKNOWN, VOID, Type
from .values import CASTS, Literal, Value

_ORDERINGS = frozenset(["unordered", "monotonic", "acquire", "release", "acq_rel", "seq_cst"])
_CONTINUATIONS = ("to", "cleanup", "catch", "filter")  # LLVM puts these on lines of their own


def _resolve(stand_in: Value, made: Instruction) -> None:
    """Unlike `replace_with`, this reaches a phi that uses itself."""
    for user in stand_in.users:
        user.replace_operand(stand_in, made)


class BodyParser(Reader):
    def __init__(self, function: Function, text: str) -> None:
        super().__init__(function.module, text)
        self._defined: dict[str, Value] = {each.spelling: each for each in function.parameters}
        self._awaited: dict[str, Value] = {}  # stand-ins for what is used before it is defined
        self._literals: dict[tuple[Type, str], Value] = {}
        self._entry = f"%{sum(not each.name for each in function.parameters)}"

    def value(self, type_: Type) -> Value:
        token = self.tokens.pop()
        return self._defined.get(token) or self._other(type_, token)

    def _other(self, type_: Type, token: str) -> Value:
        """A value that is not a local one defined already."""
        if known := self._literals.get((type_, token)):
            return known
        if token[0] == "%" and type_ is not types.METADATA:
            return self._await(token, type_)
        self.tokens.append(token)
        found = super().value(type_)
        if token[0] == "@":
            self._defined[token] = found
        elif isinstance(found, Literal) and found.spelling == token:
            self._literals[type_, token] = found
        return found

    def typed(self) -> Value:
        tokens = self.tokens
        if (known := self._defined.get(tokens[-2])) and tokens[-1] in types.BY_TEXT:
            del tokens[-2:]
            return known
        return self.value(self.type())

    def _await(self, spelling: str, type_: Type) -> Value:
        if type_ is LABEL:
            return self._block(spelling)
        if (stand_in := self._awaited.get(spelling)) is None:
            stand_in = self._awaited[spelling] = Value(type_)
        elif stand_in.type is UNKNOWN:
            stand_in.type = type_
        return stand_in

    def _block(self, spelling: str) -> Block:
        if spelling[1] == '"' and not spelling[2].isdigit():  # the quotes may not be needed
            spelling = "%" + spelled(unquoted(spelling[1:]))[1:]
        block = self._defined.get(spelling)
        if not isinstance(block, Block):
            block = self._defined[spelling] = Block(self.local_name(spelling))
        return block

    def _operands(self) -> list[Value]:
        """Typed values, up to the first thing after a comma that is none."""
        tokens, found = self.tokens, [self.typed()]
        while tokens[-1] == ",":
            tokens.pop()
            if tokens[-1][0] == "!" or tokens[-1].isdigit() or tokens[-1] in ("align", "addrspace"):
                tokens.append(",")
                break
            found.append(self.typed())
        return found

    def _binary(self, opcode: str) -> Instruction:
        first = self.value(type_ := self.type())
        self.tokens.pop()
        return Instruction(opcode, type_, (first, self.value(type_)))

    def _comparison(self, opcode: str) -> Instruction:
        predicate, made = self.tokens.pop(), self._binary(opcode)
        made.predicate, made.type = predicate, made.type.with_scalar(I1)
        return made

    def _cast(self, opcode: str) -> Instruction:
        operand = self.typed()
        self.tokens.pop()
        return Instruction(opcode, self.type(), (operand,))

    def _load(self, opcode: str) -> Instruction:
        type_ = self.type()
        self.tokens.pop()
        return Instruction(opcode, type_, (self.typed(),))

    def _address(self, opcode: str) -> Instruction:
        element = self.type()
        self.tokens.pop()
        operands = self._operands()
        type_ = operands[0].type
        for index in operands:
            if index.type.kind == "vector":
                type_ = index.type.with_scalar(type_.scalar)
        made = Instruction(opcode, type_, operands)
        made.element = element
        return made

    def _alloca(self, opcode: str) -> Instruction:
        element, tokens = self.type(), self.tokens
        has_count = tokens[-1] == "," and tokens[-2][0] == "i" and self.accept(",")
        made = Instruction(opcode, PTR, [self.typed()] if has_count else [])
        made.element = element
        return made

    def _phi(self, opcode: str) -> Instruction:
        type_, tokens, operands = self.type(), self.tokens, list[Value]()
        while self.accept("["):
            operands.append(self.value(type_))
            operands.append(self._block(tokens[-2]))
            del tokens[-3:]
            if tokens[-1] == "," and tokens[-2] == "[":
                tokens.pop()
        return Instruction(opcode, type_, operands)

    def _switch(self, opcode: str) -> Instruction:
        operands = self._operands()
        self.expect("[")
        while not self.accept("]"):
            operands += [] if self.accept("\n") else self._operands()
        return Instruction(opcode, VOID, operands)

    def _return(self, opcode: str) -> Instruction:
        return Instruction(opcode, VOID, [] if self.accept("void") else [self.typed()])

    def _bare(self, opcode: str) -> Instruction:
        return Instruction(opcode, VOID)

    def _plain(self, opcode: str) -> Instruction:
        """One that only lists its operands."""
        predicate = self.tokens.pop() if opcode == "atomicrmw" else ""
        operands = self._operands()
        made = Instruction(opcode, _RESULTS[opcode](*[each.type for each in operands]), operands)
        if predicate:
            made.predicate = predicate
        return made

    def _call(self, opcode: str) -> Instruction:
        tokens, tail = self.tokens, ""
        flags: tuple[str, ...] = ()
        if opcode not in ("call", "invoke"):
            tail, opcode, flags = opcode, tokens.pop(), self.flags()
        convention, result_attributes = self.result_prefix()
        type_ = self.signature()
        callee = self.value(PTR)
        operands: list[Value] = []
        attributes: list[Attributes] = []
        self.expect("(")
        while tokens[-1] != ")":
            if tokens[-1] == "...":  # a musttail call passes on what its caller was given
                tail += tokens.pop()
                continue
            own = self.type()
            is_bare = tokens[-1][0] == "%" or own is types.METADATA
            attributes.append(NO_ATTRIBUTES if is_bare else self.argument_attributes())
            operands.append(self.value(own))
            if tokens[-1] == ",":
                tokens.pop()
        tokens.pop()
        own_attributes, bundles = self._call_attributes(), self._bundles(operands)
        if opcode == "invoke":
            self.accept("\n")
            for word in ("to", "unwind"):
                self.expect(word)
                operands.append(self.typed())
        is_variadic = type_.kind == "function"
        made = Call(
            opcode, type_.elements[0] if is_variadic else type_, [*operands, callee], attributes
        )
        made.tail, made.flags, made.convention, made.bundles = tail, flags, convention, bundles
        made.attributes, made.result_attributes = own_attributes, result_attributes
        made.signature = type_ if is_variadic else None
        return made

    def _call_attributes(self) -> Attributes:
        found = NO_ATTRIBUTES
        while (token := self.tokens[-1]) not in ("\n", ",", "[", "to"):
            if token[0] == "#":
                more = self.group(self.tokens.pop())
            else:
                more = Attributes([take_attribute(self.tokens)])
            found = found + more if found else more
        return found

    def _bundles(self, operands: list[Value]) -> tuple[tuple[str, int], ...]:
        if not self.accept("["):
            return ()
        bundles = []
        while not self.accept("]"):
            tag = unquoted(self.tokens.pop())
            self.expect("(")
            operands += (values := self.values(")"))
            bundles.append((tag, len(values)))
            self.accept(",")
        return tuple(bundles)

    def _unknown(self, opcode: str) -> Instruction:
        tokens, words = self.tokens, list[str]()
        while tokens[-1] != "\n" or (tokens[1:] and tokens[-2] in _CONTINUATIONS):
            if tokens[-1] == "," and tokens[-2][0] == "!":
                break
            words += take_group(tokens) if tokens[-1] in "([{" else [tokens.pop()]
        words = [word for word in words if word != "\n"]
        operands, pieces = [], []
        for before, word in zip([opcode, *words], words, strict=False):
            if word[0] == "@" or (word[0] == "%" and word not in self.module.types):
                tokens.append(word)
                operands.append(self.value(LABEL if before == "label" else UNKNOWN))
                pieces.append("\0")
            else:
                pieces.append(word)
        made = Unknown(opcode, VOID, operands)
        made.template = join(pieces).replace("{", "{{").replace("}", "}}").replace("\0", "{}")
        return made

    def _finish(self, made: Instruction) -> None:
        """Reads what follows the operands."""
        tokens = self.tokens
        if tokens[-1] == "syncscope":
            made.scope = unquoted(tokens[-3])
            del tokens[-4:]
        while tokens[-1] in _ORDERINGS:
            made.orderings += (tokens.pop(),)
        while (token := tokens.pop()) == ",":
            if tokens[-1] == "align":
                made.align = int(tokens[-2])
                del tokens[-2:]
            elif tokens[-1][0] == "!":
                made.metadata = {**made.metadata, tokens.pop()[1:]: self.metadata()}
            elif tokens[-1] == "addrspace":
                made.type = types.pointer(self.address_space())
            else:
                made.indices += (index := int(tokens.pop()),)
                if made.opcode == "extractvalue":
                    made.type = self._field(made.type, index)
        if token != "\n":
            raise ParseError(f"unexpected {token!r} after {made.opcode}")

    def _field(self, aggregate: Type, index: int) -> Type:
        if aggregate.kind == "named":
            aggregate = Reader(self.module, self.module.types[aggregate.text]).type()
        return aggregate.elements[index if aggregate.kind == "struct" else 0]

    def blocks(self) -> list[Block]:
        tokens, defined, awaited = self.tokens, self._defined, self._awaited
        blocks: list[Block] = []
        untyped: dict[str, Instruction] = {}
        while tokens:
            token, result = tokens.pop(), ""
            if token[0] == "%":
                result, _, token = token, tokens.pop(), tokens.pop()
            elif token == "\n":
                continue
            elif token[-1] == ":":
                blocks.append(self._block("%" + token[:-1]))
                continue
            flags = self.flags() if tokens[-1] in FLAGS else ()
            made = _PARSERS.get(token, BodyParser._unknown)(self, token)
            if flags:
                made.flags = flags
            if tokens[-1] == "\n":
                tokens.pop()
            else:
                self._finish(made)
            if not blocks:
                blocks.append(self._block(self._entry))
            blocks[-1].insert(made)
            if result:
                made.name = "" if result[1].isdigit() else result[1:]
                if made.type is VOID:  # only its uses can tell its type
                    untyped[result] = made
                    continue
                defined[result] = made
                if result in awaited:
                    _resolve(awaited.pop(result), made)
        for result, made in untyped.items():
            stand_in = awaited.pop(result, Value(UNKNOWN))
            made.type = stand_in.type
            _resolve(stand_in, made)
        empty = [name for name, each in defined.items() if type(each) is Block and not each.first]
        if awaited or empty:
            raise ParseError(f"{min([*awaited, *empty])} is not defined")
        return blocks


def _first(first: Type, *_: Type) -> Type:
    return first


_RESULTS: dict[str, Callable[..., Type]] = {
    **dict.fromkeys(("store", "br", "resume"), lambda *_: VOID),
    **dict.fromkeys(("fneg", "freeze", "insertelement", "insertvalue", "extractvalue"), _first),
    **dict.fromkeys(("select", "atomicrmw"), lambda *listed: listed[-1]),
    "extractelement": lambda vector, _: vector.scalar,
    "shufflevector": lambda vector, _, mask: mask.with_scalar(vector.scalar),
    "cmpxchg": lambda _, old, new: types.struct([old, I1]),
}
_PARSERS: dict[str, Callable[[BodyParser, str], Instruction]] = {
    **dict.fromkeys(INTEGER_BINARY | FLOAT_BINARY, BodyParser._binary),
    **dict.fromkeys(("icmp", "fcmp"), BodyParser._comparison),
    **dict.fromkeys(CASTS, BodyParser._cast),
    **dict.fromkeys(("call", "invoke", "tail", "musttail", "notail"), BodyParser._call),
    **dict.fromkeys(("unreachable", "fence"), BodyParser._bare),
    **dict.fromkeys(_RESULTS, BodyParser._plain),
    "load": BodyParser._load,
    "getelementptr": BodyParser._address,
    "alloca": BodyParser._alloca,
    "phi": BodyParser._phi,
    "switch": BodyParser._switch,
    "ret": BodyParser._return,
}
