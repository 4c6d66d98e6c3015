"""Describes a procedure for a caller in Python."""

from collections.abc import Iterator
from dataclasses import replace

from proteus_py.core.fortran import Dummy, Procedure
from proteus_py.core.native import CType, NativeParameter

from .fir_types import NUMBERS
from .hlfir import Subprogram
from .modifications import Modifications
from .variables import Formula, Scope, Variable, variables_in

_INTENTS = ("in", "out", "inout")
_VOID = CType("void", 0, "void")


def _postfix(formula: Formula) -> Iterator[str]:
    if isinstance(formula, tuple):
        yield from (*_postfix(formula[1]), *_postfix(formula[2]), formula[0])
    else:
        yield formula.name if isinstance(formula, Variable) else str(formula)


def _is_of_arguments(formula: Formula) -> bool:
    """Python can evaluate only such a one."""
    return not any(each.is_shared or "%" in each.name for each in variables_in(formula))


def _is_assumed_size(subprogram: Subprogram, position: int) -> bool:
    for declaration in subprogram.operations("hlfir.declare"):
        shape = subprogram.source_of(declaration, 1)
        if shape and subprogram.position_of(declaration) == position:
            last = subprogram.source_of(shape, len(shape.operands) - 1)
            return last is not None and last.name == "fir.assumed_size_extent"
    return False


def _obstacle(variable: Variable) -> str | None:
    element, descriptor = variable.type.element, variable.descriptor
    if kind := {"pointer", "allocatable"} & variable.attributes:
        return f"has the {min(kind)} attribute"
    if element.kind == "character":
        is_text = element.alignment == 1 and (variable.type is not element or not descriptor)
        return None if is_text and variable.place else "is not a string of the default kind"
    if descriptor and descriptor.type.name == "class":
        return "is polymorphic"
    if not element.is_plain:
        return f"is {element.name}" + ", which has more than numbers in it" * bool(element.fields)
    if descriptor and element.kind == "record":
        return f"is an array of {element.name} of assumed shape"
    return None


def _dummy(variable: Variable, modifications: Modifications, folded: str) -> Dummy:
    intent = next((each for each in _INTENTS if f"intent_{each}" in variable.attributes), "")
    intent = "in" if "value" in variable.attributes else intent
    formulas = variable.type.extents if variable.descriptor else variable.extents
    return Dummy(
        "descriptor" if variable.descriptor else "reference" if variable.place else "value",
        intent,
        tuple(
            tuple(_postfix(f)) if f is not None and _is_of_arguments(f) else () for f in formulas
        ),
        "optional" in variable.attributes,
        "contiguous" in variable.attributes,
        intent != "in" and (bool(intent) or modifications.may_be_written(variable)),
        folded,
    )


def foldable_numbers(
    subprogram: Subprogram, scope: Scope, modifications: Modifications
) -> Iterator[NativeParameter]:
    """The scalar arguments that a directive could name, for the advice in a program's stats."""
    for argument, own in zip(subprogram.arguments, scope.ir_arguments, strict=True):
        for each in scope.named(argument.name)[:1]:
            is_number = each.type.kind in NUMBERS and not each.descriptor
            if is_number and not modifications.obstacle(each):
                yield NativeParameter(each.name, each.type.c_type, ((own[0], 0, bool(each.place)),))


def describe(
    subprogram: Subprogram,
    scope: Scope,
    modifications: Modifications,
    folded: set[str],
    argument_count: int,
) -> tuple[tuple[NativeParameter, ...], CType, Procedure]:
    """Its parameters, its result and the rest. `folded` are the names of its folds."""

    def refused(reason: str) -> tuple[tuple[NativeParameter, ...], CType, Procedure]:
        names = [argument.name for argument in subprogram.arguments if argument.name]
        unknown = tuple(NativeParameter(name, CType("opaque", 0, "?")) for name in names)
        return unknown, _VOID, Procedure((Dummy("value"),) * len(names), reason)

    result = subprogram.result
    if result and (result.kind in ("array", "record") or not result.is_plain):
        return refused("its result is not a number or a logical; make it an argument")
    strings = [argument for argument in subprogram.arguments if argument.type.kind == "boxchar"]
    lengths = iter(range(argument_count - len(strings), argument_count))
    parameters, dummies = [], list[Dummy]()
    for argument, own in zip(subprogram.arguments, scope.ir_arguments, strict=True):
        name = argument.name
        if not (found := scope.named(name)):
            return refused("it takes a procedure, or uses the variables of its host")
        if reason := _obstacle(variable := found[0]):
            return refused(f"its argument '{name}' {reason}")
        pieces = [(each, 8 * number, False) for number, each in enumerate(own)]
        pieces += [(next(lengths), 8, False)] if argument.type.kind == "boxchar" else []
        has_value = any(each.partition("%")[0] == name for each in folded)
        has_shape = f"size({name},1)" in folded
        element = variable.type.element
        c_type = replace(element.c_type, name=element.name)
        parameters.append(NativeParameter(name, c_type, tuple(pieces)))
        dummy = _dummy(variable, modifications, "value" if has_value else "shape" * has_shape)
        dummies.append(replace(dummy, is_assumed_size=_is_assumed_size(subprogram, len(dummies))))
    returned = result.c_type if result else _VOID
    return tuple(parameters), returned, Procedure(tuple(dummies))
