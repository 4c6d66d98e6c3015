"""Reads IR as LLVM prints it. It trusts its input, and LLVM's verifier judges what passes make.

Written IR is read too, if each instruction and each function's header has one line.
"""

from collections.abc import Callable

from . import types
from .attributes import NO_ATTRIBUTES, Attributes, take_attribute
from .body_parser import BodyParser
from .instructions import Block
from .module import Function, Global, Module, Parameter, Variable
from .reader import Reader
from .syntax import (
    GLOBAL_NAME,
    ParseError,
    join,
    take_group,
    take_item,
    tokenize_variable,
    unquoted,
)
from .types import Type

_LINKAGES = frozenset(
    ["private", "internal", "available_externally", "linkonce", "linkonce_odr", "weak", "weak_odr"]
) | {"common", "appending", "extern_weak", "external"}
_VISIBILITIES = ("dso_local", "dso_preemptable", "hidden", "protected", "dllimport", "dllexport")
_KINDS = ("global", "constant", "alias", "ifunc")


class _HeaderParser(Reader):
    def _linkage(self, value: Global) -> None:
        tokens = self.tokens
        value.linkage = tokens.pop() if tokens[-1] in _LINKAGES else "external"
        value.type, value.qualifiers, value.options = types.PTR, (), {}
        while tokens[-1] in _VISIBILITIES:
            value.qualifiers += (tokens.pop(),)

    def _attachments(self, value: Global) -> None:
        while self.tokens[-1][0] == "!":
            value.metadata.append((self.tokens.pop()[1:], self.metadata()))

    def variable(self, variable: Variable) -> None:
        tokens = self.tokens
        del tokens[-2:]  # its name and the =
        variable.metadata, variable.attributes = [], NO_ATTRIBUTES
        self._linkage(variable)
        while tokens[-1] not in _KINDS:
            if tokens[-1] == "addrspace":
                variable.type = types.pointer(self.address_space())
            else:
                variable.qualifiers += (take_attribute(tokens)[1],)
        variable.kind, variable.value_type = tokens.pop(), self.signature()
        if variable.kind in ("alias", "ifunc"):
            self.expect(",")
            # LLVM leaves out the type of a constant expression here.
            variable.initializer = self.typed() if self.is_at_type() else self.value(types.PTR)
            variable.type = variable.operands[0].type
        elif tokens[-1][0] not in ",#\n":
            variable.initializer = self.value(variable.value_type)
        if tokens[1:] and tokens[1][0] == "#":
            variable.attributes = self.group(tokens.pop(1))
        while self.accept(","):
            self._attachments(variable)
            if item := take_item(tokens):
                variable.options[item[0]] = join(item[1:])

    def _parameters(self, function: Function) -> None:
        function.parameters, function.is_variadic = [], False
        self.expect("(")
        while not self.accept(")"):
            if self.accept("..."):
                function.is_variadic = True
            else:
                type_, attributes = self.type(), self.argument_attributes()
                spelling = self.tokens.pop() if self.tokens[-1][0] == "%" else ""
                parameter = Parameter(type_, self.local_name(spelling), attributes)
                parameter.spelling, parameter.parsed_for = spelling, function
                function.parameters.append(parameter)
            self.accept(",")

    def function(self, function: Function) -> None:
        tokens, operands = self.tokens, []
        tokens.pop()
        function.metadata, function.roles, function.attributes = [], (), NO_ATTRIBUTES
        self._attachments(function)
        self._linkage(function)
        function.convention, function.result_attributes = self.result_prefix()
        function.result = self.type()
        tokens.pop()
        self._parameters(function)
        while (word := tokens[-1]) not in "{\n":
            if word[0] == "!":
                self._attachments(function)
            elif word[0] == "#":
                function.attributes += self.group(tokens.pop())
            elif word in ("unnamed_addr", "local_unnamed_addr"):
                function.qualifiers += (tokens.pop(),)
            elif word == "addrspace":
                function.type = types.pointer(self.address_space())
            elif word in ("personality", "prefix", "prologue"):
                function.roles += (tokens.pop(),)
                operands.append(self.typed())
            elif self.accept("comdat"):
                function.options[word] = join(take_group(tokens)) if tokens[-1] == "(" else ""
            elif word in ("section", "partition", "align", "gc"):
                tokens.pop()
                function.options[word] = tokens.pop()
            else:
                function.attributes += Attributes([take_attribute(tokens)])
        function.set_operands(operands)


def _guarded(value: Global, parse: Callable[[], list[Block] | None]) -> list[Block]:
    try:
        return parse() or []
    except (IndexError, KeyError, ValueError) as error:
        raise ParseError(f"cannot read the IR of {value.spelling}: {error!r}") from error


def _parse_variable(variable: Variable, text: str) -> None:
    parser = _HeaderParser(variable.module, "")
    parser.tokens = tokenize_variable(text)
    _guarded(variable, lambda: parser.variable(variable))


def _parse_header(function: Function, text: str) -> None:
    _guarded(function, lambda: _HeaderParser(function.module, text).function(function))


def _parse_body(function: Function, text: str) -> list[Block]:
    return _guarded(function, lambda: BodyParser(function, text).blocks())


def _spelling_in(line: str) -> str:
    # A string attribute of the result may hold an @, but no compiler writes one.
    if not (found := GLOBAL_NAME.search(line)):
        raise ParseError(f"no name in: {line[:200]}")
    return found[0]


def _add_line(module: Module, line: str) -> None:
    if line[0] == "@":
        module.add(Variable.unparsed(_spelling_in(line), line, _parse_variable))
        return
    if line.startswith("module asm "):
        module.assembly.append(unquoted(line.removeprefix("module asm ")))
        return
    name, _, text = line.partition(" = ") if line[0] not in "%$" else line.rpartition(" = ")
    if line[0] == "%":
        module.types[name] = text.removeprefix("type ")
    elif line[0] == "$":
        module.comdats[name] = text.removeprefix("comdat ")
    elif name.startswith("attributes "):
        module.attribute_groups[name.removeprefix("attributes ")] = text[1:-1].strip()
    elif name == "target triple":
        module.triple = unquoted(text)
    elif name == "target datalayout":
        module.data_layout = unquoted(text)
    elif name == "source_filename":
        module.source_filename = unquoted(text)
    else:
        raise ParseError(f"cannot read this line of IR: {line[:200]}")


def parse_into(module: Module, text: str) -> None:
    """Adds more definitions, which may use those that the module has."""
    start, end, text = 0, len(text), text + "\n"
    while start < end:
        stop = text.index("\n", start)
        line, start = text[start:stop].strip(), stop + 1
        if not line or line[0] in ";^":
            continue
        if line[0] == "!":
            name, _, node = line.partition(" = ")
            module.metadata[name] = node
        elif line.startswith(("define ", "declare ")):
            if text.startswith("{\n", start):  # as the Python front end writes it
                line, stop, start = line + " {", start + 1, start + 2
            function = module.add(Function.unparsed(_spelling_in(line), line, _parse_header))
            body = ""
            if line.startswith("define "):
                if (last := text.find("\n}", stop)) < 0:
                    raise ParseError(f"the body of {function.spelling} has no end")
                body, start = text[start : last + 1], last + 2
            function.set_body(body, _parse_body)
        else:
            _add_line(module, line)


def parse_module(text: str) -> Module:
    parse_into(module := Module(), text)
    return module


def parse_type(text: str) -> Type:
    return types.BY_TEXT.get(text) or Reader(Module(), text).signature()


def copied_type(parameter: Parameter) -> Type | None:
    """The type of the struct, if the parameter points to the function's own copy of one."""
    text = parameter.attributes.get("byval") or parameter.attributes.get("byref")
    return parse_type(text) if text else None
