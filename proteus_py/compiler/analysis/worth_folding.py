"""Which arguments of a function in IR are worth folding, by the rule of core/fold_rule.py."""

from collections import defaultdict
from collections.abc import Sequence

from ...core import abi
from ...core.fold_rule import GAINING, with_sources
from ...core.job import KernelCode
from ...ir import Call, Function, Instruction, Parameter, Value, parse_module
from .addresses import Addresses

_COSTLY_CALLS = ("proteus.math.", "linked.")
_OPERATIONS = ("llvm.", "proteus.")  # these are inlined, so their results follow their arguments
_READING = ("load", "atomicrmw", "cmpxchg")  # what lies at a constant address is not a constant


def _gaining_operands(each: Instruction) -> Sequence[Value]:
    if isinstance(each, Call):
        name = each.callee.name if isinstance(each.callee, Function) else ""
        return each.arguments if name.startswith(_COSTLY_CALLS) or "pow" in name else ()
    return each.operands[GAINING.get(each.opcode, slice(0))]


def _values_that_gain(entry: Function) -> set[Value]:
    """In the entry point and in the functions that it calls. A function stands for its result."""
    made_of = defaultdict[Value, list[Value]](list)
    functions, pending = [entry], list[Value]()
    for function in functions:
        for each in function.instructions():
            pending += _gaining_operands(each)
            if not isinstance(each, Call):
                result = function if each.opcode == "ret" else each
                made_of[result] += () if each.opcode in _READING else each.operands
            elif isinstance(callee := each.callee, Function) and callee.is_defined:
                functions += [callee] * (callee not in functions)
                made_of[each].append(callee)
                for parameter, argument in zip(callee.parameters, each.arguments, strict=False):
                    made_of[parameter].append(argument)
            elif callee.name.startswith(_OPERATIONS):
                made_of[each] += each.arguments
    return with_sources(pending, lambda value: made_of.get(value, ()))


def worth_folding(function: Function) -> set[tuple[int, int]]:
    """The number of each such argument, with 0 or the offset in a struct that is passed by value.
    The function's local variables have to be in registers."""
    numbers = {parameter: number for number, parameter in enumerate(function.parameters)}
    copies = {each for each in numbers if each.attributes & ("byval", "byref")}
    addresses, found = Addresses(function.module), set()
    for value in _values_that_gain(function):
        if isinstance(value, Parameter) and value in numbers and value not in copies:
            found.add((numbers[value], 0))
        elif copies and isinstance(value, Instruction) and value.opcode == "load":
            base, offset = addresses.fixed(value.address) or (value, 0)
            if isinstance(base, Parameter) and base in copies:
                found.add((numbers[base], offset))
    return found


def offsets_worth_folding(code: KernelCode) -> set[int]:
    """The same for the parameters of a Python kernel, which follow one of its body's own."""
    body = parse_module(code.ir).function(abi.BODY)
    assert body
    return {code.parameters[number - 1].offset for number, _ in worth_folding(body) if number}
