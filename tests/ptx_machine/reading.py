"""Reads PTX as compilers write it. A name that a scope declares gets the scope's number."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

_TYPE = re.compile(r"(?:[busf]|bf|tf)\d+(?:x2)?|e\dm\dx2|pred")
_VARIABLE = re.compile(
    r"\.(param|local|shared|global|const)\s+(?:\.align (\d+)\s+)?\.[busf](\d+)\s+"
    r"(?:\.ptr\s+)?(?:\.\w+\s+(?:\d+\s+)?)*([\w$]+)(?:\[(\d*)\])?(?:\s*=\s*([^;]*))?"
)
_FUNCTION = re.compile(
    r"\.(entry|func)\s+(?:\(([^)]*)\)\s*)?([\w$]+)\s*(?:\(([^)]*)\))?(?:\.pragma[^;]*;|[^{;])*([{;])"
)
_OPERAND = re.compile(r"\[[^]]*\]|\{[^}]*\}(?:\|[%\w]+)?|\([^)]*\)|[^,\s]+")
_NAME = re.compile(r"(?<![\w.$%])[%A-Za-z_$][\w$]*")


class Variable(NamedTuple):
    space: str
    name: str
    size: int  # 0 for dynamic shared memory
    alignment: int
    element: int
    values: list


class Statement(NamedTuple):
    guard: str
    name: str
    words: list
    types: list
    operands: list


@dataclass
class Function:
    is_kernel: bool
    results: list
    parameters: list
    variables: list = field(default_factory=list)
    statements: list = field(default_factory=list)
    labels: dict = field(default_factory=dict)  # to a statement's number, or to a list of labels


def _variables(text):
    for space, alignment, bits, name, count, values in _VARIABLE.findall(text):
        element, listed = int(bits) // 8, re.findall(r"[^{},\s]+", values)
        size = 0 if f"{name}[]" in text else element * int(count or 1)
        yield Variable(space, name, size, int(alignment or element), element, listed)


def _declared_by(token):
    if token.endswith(":"):
        return [token[:-1].strip()]
    if token.startswith(".reg"):
        found = re.findall(r"([%\w$]+)(?:<(\d+)>)?\s*[,;]", token)
        return [f"{name}{n}" for name, count in found for n in range(int(count or 0)) or [""]]
    return [each.name for each in _variables(token)] if token.startswith(".") else []


def _scoped(body):
    """Its statements and labels."""
    tokens = re.findall(r"[{}]|[\w$]+\s*:(?!:)|[@.a-z][^;]*;", body)
    scopes, places = [{}], []
    for number, token in enumerate(tokens):
        if token in "{}":
            scopes = [{"": number}, *scopes] if token == "{" else scopes[1:]
        elif len(scopes) > 1:
            scopes[0] |= {name: f"{name}${scopes[0]['']}" for name in _declared_by(token)}
        places.append(scopes)
    for token, scopes in zip(tokens, places, strict=True):
        if len(scopes) > 1:
            names = {old: new for scope in reversed(scopes) for old, new in scope.items()}
            token = _NAME.sub(lambda found, names=names: names.get(found[0], found[0]), token)
        if token not in "{}":
            yield token


def _read_body(function, body):
    label = None
    for token in _scoped(body):
        if token.endswith(":"):
            function.labels[label := token[:-1].strip()] = len(function.statements)
        elif token.startswith(".branchtargets"):
            function.labels[label] = re.findall(r"[\w$]+", token)[1:]
        elif token.startswith("."):
            function.variables += _variables(token) if "callprototype" not in token else ()
        else:
            guard, name, rest = re.match(r"(@\S+\s+)?([^\s;]+)([^;]*)", token).groups("")
            name, *words = name.split(".")
            types = list(filter(_TYPE.fullmatch, words))
            made = Statement(guard.strip()[1:], name, words, types, _OPERAND.findall(rest))
            function.statements.append(made)


def _end_of_body(text, start):
    depth = 1
    for brace in re.compile("[{}]").finditer(text, start):
        if not (depth := depth + (1 if brace[0] == "{" else -1)):
            return brace.start()


def read_module(text):
    """Its functions by name, and its variables."""
    text = re.sub(r"//.*|\.(?:loc|file)\s.*|\.section\s[^}]*\}", "", text)
    functions, variables, at = {}, [], 0
    while found := _FUNCTION.search(text, at):
        kind, results, name, parameters, opening = found.groups("")
        variables += _variables(text[at : found.start()])
        at = found.end()
        if opening == "{":
            signature = (list(_variables(each)) for each in (results, parameters))
            functions[name] = Function(kind == "entry", *signature)
            _read_body(functions[name], text[at : (at := _end_of_body(text, at))])
    return functions, [*variables, *_variables(text[at:])]
