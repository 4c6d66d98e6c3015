"""Parses the body of a function, and gives each name of an inner scope a spelling of its own."""

import re
from dataclasses import replace

from .operands import NAME, OperandParser, ParseError, renamed
from .statements import (
    LINKAGES,
    SPACES,
    Brace,
    Directive,
    Instruction,
    Label,
    Location,
    Statement,
    Variable,
    parse_variables,
)

_STATEMENT = re.compile(
    rf"""\s*+(?:
        (?P<label>{NAME})\s*+:
      | (?:@\s*+(?P<negated>!?)\s*+(?P<guard>{NAME})\s*+)?
        (?P<mnemonic>[a-z]\w*+(?:\s*+\.\w++(?:::\w++)*+)*+)\s*+(?P<operands>[^;]*+);
      | (?P<brace>[{{}}])
      | \.loc\s++(?P<file>\d{{1,9}})\s++(?P<line>\d{{1,10}})\s++(?P<column>\d{{1,9}})
        (?:\s*+,\s*+function_name\s[^,]*+,\s*+inlined_at(?:\s++\d++){{3}})?
      | (?P<directive>\.(?P<name>\w++)(?P<text>(?:[^;"]++|"[^"\n]*+")*+));
      | (?P<nothing>;|\Z)
    )""",
    re.VERBOSE | re.ASCII,
)
_LABELLED = ("branchtargets", "calltargets", "callprototype")
_MOST_DEPTH = 64
DIGITS = "0123456789"


def _close_scope(body: list[Statement], start: int, declared: list[int], suffix: str) -> None:
    """`declared` has the places of the scope's own declarations and labels."""
    names: dict[str, str] = {}
    ranges: dict[str, int] = {}
    for at in declared:
        each = body[at]
        assert isinstance(each, Directive | Label | Variable)
        old = each.label if isinstance(each, Directive) else each.name
        new = old if old.endswith(suffix) else old + suffix
        body[at] = (
            replace(each, label=new) if isinstance(each, Directive) else replace(each, name=new)
        )
        if isinstance(each, Variable) and each.count and new != old:
            ranges[old] = each.count
        elif new != old:
            names[old] = new

    def rename(name: str) -> str:
        root, dot, part = name.partition(".")
        stem = root.rstrip(DIGITS)
        if stem in ranges and int(root[len(stem) :][:19] or ranges[stem]) < ranges[stem]:
            return f"{stem}{suffix}{name[len(stem) :]}"
        return names.get(root, root) + dot + part

    for at in range(start, len(body)) if names or ranges else ():
        if isinstance(each := body[at], Instruction):
            operands = tuple(renamed(operand, rename) for operand in each.operands)
            body[at] = each._replace(operands=operands, guard=each.guard and rename(each.guard))
        elif isinstance(each, Directive) and each.name == "branchtargets":
            targets = (rename(target.strip()) for target in each.text.split(","))
            body[at] = replace(each, text=", ".join(targets))


def parse_body(text: str) -> list[Statement]:
    """The text has no comments."""
    body: list[Statement] = []
    scopes: list[tuple[int, list[int], str]] = [(0, [], "")]
    mnemonics: dict[str, tuple[str, tuple[str, ...]]] = {}
    operands, at, opened = OperandParser(), 0, 0
    while at < len(text):
        if not (found := _STATEMENT.match(text, at)):
            raise ParseError(f"`{text[at:].split(None, 1)[0][:80]}` begins no statement")
        at = found.end()
        if mnemonic := found["mnemonic"]:
            if mnemonic not in mnemonics:
                opcode, *modifiers = "".join(mnemonic.split()).split(".")
                mnemonics[mnemonic] = opcode, tuple(modifiers)
            opcode, parts = mnemonics[mnemonic]
            read = operands.parse(found["operands"], opcode == "call")
            guard, is_negated = found["guard"] or "", bool(found["negated"])
            body.append(Instruction(opcode, parts, read, guard, is_negated))
        elif found["file"]:
            body.append(Location(*map(int, found.group("file", "line", "column"))))
        elif found["label"]:
            scopes[-1][1].append(len(body))
            body.append(Label(found["label"]))
        elif found["brace"] == "{":
            if len(scopes) > _MOST_DEPTH:
                raise ParseError(f"scopes are nested more than {_MOST_DEPTH} deep")
            opened += 1
            scopes.append((len(body), [], f"${opened}_"))
            body.append(Brace("{"))
        elif found["brace"]:
            if len(scopes) == 1:
                raise ParseError("`}` closes no scope")
            _close_scope(body, *scopes.pop())
            body.append(Brace("}"))
        elif (name := found["name"]) in SPACES or name in LINKAGES:
            for variable in parse_variables(found["directive"]):
                if variable.count and variable.name[-1] in DIGITS:
                    raise ParseError(f"the names of `{variable.declaration}` are ambiguous")
                scopes[-1][1].append(len(body))
                body.append(variable)
        elif name in _LABELLED and body and isinstance(label := body[-1], Label):
            body[-1] = Directive(name, " ".join(found["text"].split()), label.name)
        elif name:
            body.append(Directive(name, found["text"].strip()))
    if len(scopes) > 1:
        raise ParseError("`{` is never closed")
    return body
