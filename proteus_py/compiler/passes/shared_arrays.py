"""Gives each `proteus::shared_array` the size that it is asked for, where that is a constant."""

from collections import defaultdict

from ... import ir
from ...ir import Call, Instruction, Integer, Module, Value, Variable
from ..code import Code

MARKER = "__proteus_shared_array"  # it takes the storage and a size, and returns the storage


def hide_shared_arrays(module: Module) -> None:
    """Each stays opaque until its size is known."""
    if marker := module.function(MARKER):
        marker.drop_body()
        marker.attributes = ir.Attributes.parse("nounwind willreturn memory(none)")
        marker.result_attributes = ir.NO_ATTRIBUTES
        for parameter in marker.parameters:
            parameter.attributes = ir.NO_ATTRIBUTES


def _is_only_requested(value: Value, requests: list[Call]) -> bool:
    """An array that is mentioned elsewhere may reach another request through a variable."""
    return all(
        user in requests if isinstance(user, Instruction) else _is_only_requested(user, requests)
        for user in value.users
    ) and not any(isinstance(user, Variable) for user in value.users)


def size_shared_arrays(code: Code) -> None:
    if not code.has_function(MARKER):
        return
    code.run("sroa", "instruction_combine", "sroa", "sccp")
    marker = code.ir.function(MARKER)
    assert marker
    calls, requests = marker.calls(), defaultdict(list)
    for call in calls:
        requests[next(ir.globals_in(call.operands[0]), None)].append(call)
    for storage, own in requests.items():
        sizes = [call.operands[1].value for call in own if isinstance(call.operands[1], Integer)]
        if (
            isinstance(storage, Variable)
            and len(sizes) == len(own)
            and _is_only_requested(storage, own)
        ):
            storage.value_type = ir.types.array(max(1, *sizes), ir.types.I8)
            storage.initializer = ir.literal(storage.value_type, "undef")
    for call in calls:
        call.substitute(call.operands[0])
    marker.erase()
