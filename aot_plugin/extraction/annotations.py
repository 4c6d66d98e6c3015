"""Reads __attribute__((annotate("jit", ...)))."""

import json
import re
from dataclasses import dataclass

from proteus_py.core.errors import CompileError
from proteus_py.core.ir_syntax import split_list, unescape, value_of

from .debug_info import Location
from .ir_text import Module, references

_TABLE = "@llvm.global.annotations"


@dataclass(frozen=True)
class Annotation:
    location: Location
    indices: tuple[int, ...]  # of parameters, counted from 1


def _string(module: Module, operand: str) -> str | None:
    for symbol, _ in references(operand):
        if symbol in module.variable_lines:
            text = re.fullmatch(r'c"(.*)\\00"', module.variable(symbol).initializer)
            return unescape(text[1]) if text else None
    return None


def _index(module: Module, operand: str, location: Location) -> int:
    if re.fullmatch(r"i\d+ -?\d+", operand):
        return int(value_of(operand))
    text = _string(module, operand)
    try:
        index = json.loads(text or "")["arg"]
    except (ValueError, KeyError, TypeError):
        index = None
    if type(index) is not int:
        given = "something else" if text is None else f"'{text}'"
        raise CompileError(
            f'{location}: after "jit" an annotation takes the numbers of arguments, such as 1, or '
            f'strings such as "{{\\"arg\\":1}}", but this one has {given}'
        )
    return index


def _indices(module: Module, operand: str, location: Location) -> tuple[int, ...]:
    for symbol, _ in references(operand):
        values = module.variable(symbol).initializer
        if values == "zeroinitializer":
            return (0,)
        return tuple(_index(module, item, location) for item in split_list(values, 1)[0])
    return ()


def find_annotations(module: Module) -> dict[str, Annotation]:
    """Several on one function add up."""
    if _TABLE not in module.variable_lines:
        return {}
    annotations: dict[str, Annotation] = {}
    for entry in split_list(module.variable(_TABLE).initializer, 1)[0]:
        subject, text, file, line, arguments = split_list(entry, entry.index("} {") + 3)[0]
        symbol = references(subject)[0][0]
        if symbol not in module.functions or _string(module, text) != "jit":
            continue
        location = Location(_string(module, file) or "<unknown>", int(value_of(line)))
        earlier = annotations[symbol].indices if symbol in annotations else ()
        indices = {*earlier, *_indices(module, arguments, location)}
        annotations[symbol] = Annotation(location, tuple(sorted(indices)))
    return annotations
