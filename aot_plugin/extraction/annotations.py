"""Reads __attribute__((annotate("jit", ...)))."""

import json
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from proteus_py import ir
from proteus_py.core.errors import CompileError

from . import Declared
from .debug_info import DebugInfo, Location


class Annotation(NamedTuple):
    location: Location
    indices: tuple[int, ...]  # of parameters, counted from 1
    is_lost: bool = False  # clang dropped it, and the source does not tell enough to restore it


def _pointee(pointer: ir.Value) -> ir.Value | None:
    variable = next(ir.globals_in(pointer), None)
    return variable.initializer if isinstance(variable, ir.Variable) else None


def _string(pointer: ir.Value) -> str | None:
    data = text.data if isinstance(text := _pointee(pointer), ir.Literal) else None
    return data[:-1].decode(errors="replace") if data and data[-1] == 0 else None


def _fields(value: ir.Value | None) -> Sequence[ir.Value]:
    """Those of a constant struct, or the elements of an array of structs."""
    if isinstance(value, ir.Composite):
        return value.operands
    return [ir.literal(type_, "0") for type_ in value.type.elements] if value else ()


def annotation_table(
    module: ir.Module,
) -> Iterator[tuple[ir.Global, str, Location, Sequence[ir.Value]]]:
    """The subject, text, place and arguments of each annotation."""
    table = module.variable("llvm.global.annotations")
    for subject, text, file, line, arguments in map(_fields, _fields(table and table.initializer)):
        location = Location(_string(file) or "<unknown>", int(line.spelling))
        yield (
            next(ir.globals_in(subject)),
            _string(text) or "",
            location,
            _fields(_pointee(arguments)),
        )


def _index(argument: ir.Value, location: Location) -> int:
    if isinstance(argument, ir.Integer) and argument.type is not ir.types.I1:
        return argument.value
    return index_in(_string(argument), location)


def index_in(text: str | None, location: Location) -> int:
    """Of an argument that is no integer. It has no text unless it is a string."""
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


def find_annotations(module: ir.Module) -> dict[str, Annotation]:
    """By each function's symbol. Several on one function add up."""
    annotations: dict[str, Annotation] = {}
    for subject, text, location, arguments in annotation_table(module):
        if isinstance(subject, ir.Function) and text == "jit":
            earlier = annotations[subject.name].indices if subject.name in annotations else ()
            indices = {*earlier, *(_index(each, location) for each in arguments)}
            annotations[subject.name] = Annotation(location, tuple(sorted(indices)))
    return annotations


def restore_annotations(
    annotations: dict[str, Annotation],
    declared: Sequence[Declared],
    module: ir.Module,
    debug: DebugInfo,
) -> None:
    """Adds those that are in the source and that clang has left out of the IR."""
    for name, definitions, indices in declared:
        # Flags such as -fdebug-prefix-map change the folders that debug info names.
        places = {(os.path.basename(file), line) for file, line in definitions}
        candidates = {}
        for function in module.functions if places else ():
            if (name in function.name or name.startswith("operator")) and function.subprogram:
                at, own = debug.location(function.subprogram), debug.fields(function.subprogram)
                is_named = f"{own.get('name')}<".startswith(f"{name}<")
                if is_named and (os.path.basename(at.file), at.line) in places:
                    candidates[function.name] = at
        if indices is not None and len(definitions) == 1:
            for symbol, at in candidates.items():
                kept = annotations.get(symbol, Annotation(at, ()))
                annotations[symbol] = Annotation(at, tuple(sorted({*kept.indices, *indices})))
        elif annotations.keys().isdisjoint(candidates):
            annotations |= {symbol: Annotation(at, (), True) for symbol, at in candidates.items()}
