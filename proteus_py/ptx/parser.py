"""Parses a module's declarations, and finds where the body of each function ends."""

import re

from .module import Function, Module
from .operands import NAME, ParseError
from .statements import Variable, parse_variables

_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*+|/\*(?s:.*?)(?:\*/|\Z)")
_HEADER = re.compile(
    r"\s*+\.version\s++(\d{1,3})\.(\d{1,3})\s++\.target\s++(\w++(?:\s*+,\s*+\w++)*+)"
    r"\s++\.address_size\s++64\b",
    re.ASCII,
)
_ITEM = re.compile(
    rf"""\s*+(?:
        (?:\.(?P<linkage>visible|extern|weak)\s++)?\.(?P<kind>entry|func)\b\s*+
        (?:\((?P<results>[^()]*+)\)\s*+)?(?P<function>{NAME})\s*+
        (?:\((?P<parameters>[^()]*+)\))?
        (?P<directives>(?:\.pragma\s[^;]*+;|[^{{;])*+)(?P<opening>[{{;])
      | \.file\s++(?P<file>\d{{1,9}})\s++(?P<path>{_STRING})(?:\s*+,\s*+\d++)*+
      | \.section\s++(?P<section>[\w.]++)\s*+\{{(?P<contents>[^}}]*+)\}}
      | \.alias\s++(?P<alias>{NAME})\s*+,\s*+(?P<original>{NAME})\s*+;
      | \.pragma\s++(?P<pragma>[^;]*+);
      | (?P<variables>\.[^;]*+);
      | (?P<nothing>;|\Z)
    )""",
    re.VERBOSE | re.ASCII,
)
_BRACE = re.compile(r"[{}]")


def _parameters(text: str | None) -> tuple[Variable, ...]:
    listed = text.split(",") if text and text.strip() else ()
    return tuple(parse_variables(each)[0] for each in listed)


def _end_of_body(text: str, start: int, name: str) -> int:
    depth = 1
    for brace in _BRACE.finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.start()
    raise ParseError(f"the body of {name} has no end")


def _add_function(module: Module, found: re.Match[str]) -> int:
    name, end, source = found["function"], found.end(), None
    if found["opening"] == "{":
        closing = _end_of_body(found.string, end, name)
        source, end = found.string[end:closing], closing + 1
    if source is not None or name not in module.functions:
        module.functions[name] = Function(
            name,
            found["kind"] == "entry",
            found["linkage"] or "",
            _parameters(found["parameters"]),
            _parameters(found["results"]),
            found["directives"].strip(),
            source,
        )
    return end


def parse_module(text: str) -> Module:
    text = _COMMENT.sub(lambda found: found[1] or " ", text.rstrip("\0"))
    if not (found := _HEADER.match(text)):
        raise ParseError("it does not begin with .version, .target and .address_size 64")
    module, at = Module((int(found[1]), int(found[2])), found[3]), found.end()
    while at < len(text):
        if not (found := _ITEM.match(text, at)):
            raise ParseError(f"`{text[at:].split(None, 1)[0][:80]}` begins no declaration")
        at = _add_function(module, found) if found["function"] else found.end()
        if found["file"]:
            module.files[int(found["file"])] = found["path"]
        elif found["section"]:
            earlier = module.sections.get(found["section"], "")
            module.sections[found["section"]] = earlier + found["contents"]
        elif found["alias"]:
            module.aliases[found["alias"]] = found["original"]
        elif found["pragma"]:
            module.pragmas.append(found["pragma"])
        for variable in parse_variables(found["variables"]) if found["variables"] else ():
            if variable.linkage != "extern" or variable.name not in module.variables:
                module.variables[variable.name] = variable
    return module
