"""Lowers a kernel, or a function that is called from Python, to a KernelCode."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..compiler.toolchain import llvmlite_package
from ..core import abi
from ..core.job import KernelCode, Parameter
from .calls.callees import call
from .calls.functions import invoke, lower_function
from .captures.fingerprints import definitions_in, sources_of
from .emission.emitter import Lowered, Unit, define, describe, locate
from .emission.print_and_fail import store_words
from .model import ir
from .model.types import Tuple, Type
from .model.values import IR_TYPES, Value, i64, items_of
from .refusal import Refusal
from .source.program import Pins, Program, result_maker
from .source.routine import Closure, Routine

_MAX_STACK_BYTES = 480 << 10  # CUDA gives a thread 512 KiB, spills included


def _lower(
    unit: Unit, routine: Routine, types: Mapping[str, Type], pins: Pins | None
) -> tuple[Any, Lowered]:
    definition = routine.definition
    place = definition.place(definition.node)
    whole_type = Tuple(tuple(types.values()))
    body = define(unit, abi.BODY, whole_type.parts)
    thread, *parts = body.args
    for number, extent in pins.parts.items() if pins else ():
        parts[number] = i64(extent)
    whole = Value(whole_type, tuple(parts))
    closure = Closure(definition, (), routine.function, annotated=True)
    variables = dict(zip(types, items_of(whole), strict=True))
    lowered = lower_function(unit, closure, routine.options, variables)

    builder = ir.IRBuilder(body.append_basic_block())
    if scope := describe(unit, body, place):
        builder.debug_metadata = locate(unit, scope, definition.node.lineno)
    result = invoke(builder, thread, lowered, whole)
    try:
        if lowered.stack_bytes > _MAX_STACK_BYTES:
            raise Refusal(
                f"its local arrays take {lowered.stack_bytes} bytes, and {_MAX_STACK_BYTES} is "
                "the most",
                "pass a scratch array as an argument",
            )
        maker = result_maker(result.type)
    except Refusal as refusal:
        refusal.places.append(place)
        raise
    if result.parts:
        slot = builder.gep(thread, i64(abi.slot_offset("result")), IR_TYPES["i8"])
        store_words(builder, result, builder.load(slot, typ=IR_TYPES["ptr"]))
    builder.ret_void()
    return maker, lowered


def lower(
    routine: Routine,
    types: Mapping[str, Type],
    parameters: Sequence[Parameter],
    argument_bytes: int,
    line_info: bool,
    pins: Pins | None = None,
) -> Program:
    """`parameters` are the parts of `types`, in order."""
    llvmlite_package()
    name = routine.function.__name__
    unit = Unit(call, routine.is_kernel, line_info, pins.block if pins else None)
    try:
        result, lowered = _lower(unit, routine, types, pins)
    except Refusal as refusal:
        raise refusal.error(name) from refusal.__cause__
    unit.outside.definitions += definitions_in(unit)
    code = KernelCode(
        name=name,
        ir=unit.text(),
        parameters=tuple(parameters),
        argument_bytes=argument_bytes,
        is_function=not routine.is_kernel,
        shared_arrays=tuple(unit.shared.values()),
        stack_bytes=lowered.stack_bytes,
        blockwise=unit.blockwise,
        logs=unit.logs,
        fastmath=routine.options.fastmath,
        line_info=line_info,
        linked=tuple(unit.linked),
        externals=tuple(unit.externals),
        inputs=tuple(unit.inputs),
    )
    return Program(
        code=code,
        outside=unit.outside,
        sites=tuple(unit.sites),
        reads=frozenset(unit.reads),
        written={o: place for o, place in unit.written.items() if isinstance(o, int)},
        communicates=unit.communicates,
        wants_pins=unit.wants_pins,
        result=result,
        result_type=lowered.result,
        sources=sources_of(unit, routine, types),
    )
