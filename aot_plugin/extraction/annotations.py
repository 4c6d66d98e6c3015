"""Reads __attribute__((annotate("jit", ...)))."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from proteus_py.core.errors import CompileError
from proteus_py.core.ir_syntax import split_list, unescape, value_of

from . import Declared
from .debug_info import DebugInfo, Location
from .ir_text import Module, references

_TABLE = "@llvm.global.annotations"


@dataclass(frozen=True)
class Annotation:
    location: Location
    indices: tuple[int, ...]  # of parameters, counted from 1
    is_lost: bool = False  # clang dropped it, and the source does not tell enough to restore it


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


def restore_annotations(
    annotations: dict[str, Annotation],
    declared: Sequence[Declared],
    module: Module,
    debug: DebugInfo,
) -> None:
    """Adds those that are in the source and that clang has left out of the IR."""
    for name, definitions, indices in declared:
        # Flags such as -fdebug-prefix-map change the folders that debug info names.
        places = {(os.path.basename(file), line) for file, line in definitions}
        candidates = {}
        for symbol, function in module.functions.items() if places else ():
            if function.subprogram and (name in symbol or name.startswith("operator")):
                at, own = debug.location(function.subprogram), debug.fields(function.subprogram)
                is_named = f"{own.get('name')}<".startswith(f"{name}<")
                if is_named and (os.path.basename(at.file), at.line) in places:
                    candidates[symbol] = at
        if indices is not None and len(definitions) == 1:
            for symbol, at in candidates.items():
                kept = annotations.get(symbol, Annotation(at, ()))
                annotations[symbol] = Annotation(at, tuple(sorted({*kept.indices, *indices})))
        elif annotations.keys().isdisjoint(candidates):
            annotations |= {symbol: Annotation(at, (), True) for symbol, at in candidates.items()}
