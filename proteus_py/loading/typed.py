"""Python kernels and functions whose parameters are all annotated: into a bundle, and back."""

import ast
import itertools
import json
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..core import abi
from ..core.bundle import TypedCode, TypedSite
from ..core.effort import is_effort
from ..core.errors import CompileError
from ..core.job import Parameter
from ..frontend import entry
from ..frontend.emission.conversions import as_number, convert
from ..frontend.emission.emitter import Emitter
from ..frontend.model import types
from ..frontend.model.objects import composite
from ..frontend.model.types import (
    SCALARS,
    Array,
    Member,
    Mixed,
    Scalar,
    Static,
    Tuple,
    Type,
    element_of,
)
from ..frontend.model.values import IR_TYPES, Value, make_tuple
from ..frontend.operations.arrays import note_write
from ..frontend.refusal import Place, Refusal
from ..frontend.source import annotations
from ..frontend.source.program import Site
from ..frontend.source.routine import Options, Routine
from ..frontend.source.signatures import signature_of
from .routines import link, stand_in, with_externals

_SITE = re.compile(r'(@"?proteus\.(?:print|fail)"?\(ptr [^,]+, i32 )(\d+)')


def _describe(type_: Type) -> Any:
    """For JSON: a number by its name, a tuple as a list, and a constant as a map."""
    if isinstance(type_, Tuple):
        return [_describe(item) for item in type_.items]
    if isinstance(type_, Static):
        value = type_.value.item() if isinstance(type_.value, np.generic) else type_.value
        if not isinstance(value, bool | int | float | str | None):
            raise CompileError(f"a function in a bundle cannot return the constant {value!r}")
        scalar = types.number_type(type_.value)
        return {"value": value, "type": scalar and scalar.name}
    if isinstance(type_, Member):
        if not type_.by_value:  # its position would come out in its place
            raise CompileError(
                f"code in a bundle cannot return or print a member of {type_}, whose values are "
                "not ints; make it an IntEnum"
            )
        return str(types.INT)
    return "mixed" if isinstance(type_, Mixed) else str(type_)


def _type(description: Any) -> Type:
    if isinstance(description, list):
        return Tuple(tuple(map(_type, description)))
    if isinstance(description, dict):
        value, name = description["value"], description["type"]
        return Static(SCALARS[name].python_type(value) if name else value)
    return Mixed(types.TAGGED) if description == "mixed" else SCALARS[description]


class _Blank:
    """Stands for a value while a site writes its text, and leaves a field of a format string."""

    def __init__(self, number: int) -> None:
        self._number = number

    def __format__(self, specification: str) -> str:
        return f"\1{self._number}:{specification}\2"

    def __str__(self) -> str:
        return f"\1{self._number}!s\2"

    def __repr__(self) -> str:
        return f"\1{self._number}!r\2"


def _blanks(type_: Type, leaves: list[Type]) -> Any:
    if isinstance(type_, Tuple):
        return composite(type_.kind, [_blanks(item, leaves) for item in type_.items])
    if isinstance(type_, Static):
        return type_.value
    leaves.append(type_)
    return _Blank(len(leaves) - 1)


def _leaves(type_: Type) -> Iterator[Type]:
    if isinstance(type_, Tuple):
        yield from itertools.chain.from_iterable(map(_leaves, type_.items))
    elif type_.parts:
        yield type_


def _stored_site(site: Site) -> TypedSite:
    leaves = list(_leaves(site.values))
    try:
        text = site.text(*_blanks(site.values, []))
    except (TypeError, ValueError):  # it computes with the values
        text = " ".join(str(_Blank(number)) for number in range(len(leaves))) + "\n"
    template = text.replace("{", "{{").replace("}", "}}").replace("\1", "{").replace("\2", "}")
    where = site.place._replace(file=os.path.basename(site.place.file)).plain
    return TypedSite(template, json.dumps(_describe(Tuple(tuple(leaves)))), site.is_failure, where)


def _site(stored: TypedSite) -> Site:
    values = _type(json.loads(stored.values))
    return Site(Place.of(stored.place), values, stored.template.format, stored.is_failure)


def untyped_parameters(routine: Routine) -> list[str]:
    expected = annotations.expected_types(routine.function)

    def is_typed(name: str) -> bool:
        wanted = expected.get(name)
        if isinstance(wanted, annotations.Array):
            return wanted.dtype is not None and wanted.ndim is not None
        return wanted is not None

    names = signature_of(routine.function).parameters
    return [name for name in names if not is_typed(name)]


def _declared(wanted: annotations.Expected, number: int) -> Type:
    if isinstance(wanted, Scalar):
        return wanted
    assert wanted.dtype is not None and wanted.ndim is not None
    element = element_of(wanted.dtype)
    alignment = element.size // len(element.parts) if isinstance(element, Scalar) else 1
    return Array(element, wanted.ndim, frozenset([number]), alignment)


def _annotation_text(wanted: annotations.Expected) -> str:
    if isinstance(wanted, Scalar):
        return json.dumps(wanted.name)
    assert wanted.dtype is not None
    scalar = types.scalar_of(wanted.dtype)
    element = scalar.name if scalar else repr(np.lib.format.dtype_to_descr(wanted.dtype))
    return json.dumps([element, wanted.ndim])


def _annotation(text: str) -> Any:
    if isinstance(parsed := json.loads(text), str):
        return SCALARS[parsed].python_type
    element, ndim = parsed
    if element in SCALARS:
        return annotations.Array(SCALARS[element].dtype, ndim)
    return annotations.Array(np.lib.format.descr_to_dtype(ast.literal_eval(element)), ndim)


def declared_types(code: TypedCode) -> dict[str, Type]:
    return {
        name: _declared(SCALARS.get(text.strip('"')) or _annotation(text), number)
        for number, (name, text) in enumerate(code.parameters)
    }


def sites_of(code: TypedCode) -> tuple[Site, ...]:
    return tuple(map(_site, code.sites))


def _defaults(routine: Routine) -> dict[str, Any]:
    parameters = signature_of(routine.function).parameters.values()
    given = {p.name: p.default for p in parameters if p.default is not p.empty}
    plain = {name: v.item() if isinstance(v, np.generic) else v for name, v in given.items()}
    for name, value in plain.items():
        if type(value) not in (bool, int, float):
            raise CompileError(
                f"cannot build {routine.function.__name__}: the default of `{name}` is not a real "
                "number; remove it"
            )
    return plain


def build(name: str, routine: Routine, specialize: tuple[str, ...], jit: str | None) -> TypedCode:
    expected = annotations.expected_types(routine.function)
    names = tuple(signature_of(routine.function).parameters)
    try:
        by_name = {each: _declared(expected[each], n) for n, each in enumerate(names)}
    except Refusal as refusal:
        raise refusal.error(name) from None
    parts = Tuple(tuple(by_name.values())).parts
    parameters = [Parameter(str(n), part, 8 * n) for n, part in enumerate(parts)]
    program = entry.lower(routine, by_name, parameters, 8 * len(parts), line_info=False)
    if program.wants_pins or program.code.linked:
        reason = (
            "the size of a shared or local array depends on the launch; give it a literal size"
            if program.wants_pins
            else "it calls a loaded function; build that one's source into the bundle instead"
        )
        raise CompileError(f"cannot build {name} ahead of time: {reason}")
    code = program.code
    return TypedCode(
        name=name,
        ir=code.ir,
        is_kernel=routine.is_kernel,
        parameters=tuple((each, _annotation_text(expected[each])) for each in names),
        defaults=tuple(_defaults(routine).items()),
        result=json.dumps(_describe(program.result_type)),
        specialize=specialize,
        jit=jit,
        device=routine.device,
        fastmath=code.fastmath,
        reads=tuple(sorted(program.reads)),
        written=tuple(sorted(program.written)),
        shared_arrays=code.shared_arrays,
        stack_bytes=code.stack_bytes,
        communicates=program.communicates,
        blockwise=code.blockwise,
        logs=code.logs,
        sites=tuple(map(_stored_site, program.sites)),
        effort=routine.effort,
        externals=code.externals,
        inputs=code.inputs,
    )


def _result(e: Emitter, type_: Type, words: Iterator[Any]) -> Value:
    if isinstance(type_, Tuple):
        return make_tuple([_result(e, item, words) for item in type_.items])
    parts = tuple(e.ir.load(next(words), typ=IR_TYPES[part]) for part in type_.parts)
    return Value(type_, parts)


def _lower(code: TypedCode, e: Emitter, arguments: Sequence[Value]) -> Value:
    unit, parts = e.unit, list[Any]()
    for number, ((_, annotation), value) in enumerate(zip(code.parameters, arguments, strict=True)):
        if isinstance(described := json.loads(annotation), str):
            value = convert(e, as_number(value), SCALARS[described])
        elif number in code.written:
            note_write(e, value)
        parts += value.parts
    first = len(unit.sites)
    ir = _SITE.sub(lambda call: f"{call[1]}{first + int(call[2])}", code.ir)
    ir = with_externals(e, ir, code)
    unit.sites += sites_of(code)
    unit.reads |= {*code.reads}
    unit.shared |= {(code.name, n): size for n, size in enumerate(code.shared_arrays)}
    unit.communicates |= code.communicates
    unit.blockwise |= code.blockwise
    unit.logs |= code.logs
    e.stack_bytes += code.stack_bytes
    type_ = _type(json.loads(code.result))
    if not type_.parts:
        e.external(link(e, ir), "void", e.thread, *parts)
        return _result(e, type_, iter(()))
    # It stores its result through a slot of the thread, which is lent to it.
    slot, memory = e.offset(e.thread, abi.slot_offset("result")), e.allocate(8 * len(type_.parts))
    own = e.ir.load(slot, typ=IR_TYPES["ptr"])
    e.ir.store(memory, slot)
    e.external(link(e, ir), "void", e.thread, *parts)
    e.ir.store(own, slot)
    return _result(e, type_, (e.offset(memory, 8 * n) for n in itertools.count()))


def routine_for(code: TypedCode) -> Routine:
    names, defaults = [name for name, _ in code.parameters], dict(code.defaults)
    function = stand_in(code.name, names, lambda e, arguments: _lower(code, e, arguments))
    function.__annotations__ = {name: _annotation(text) for name, text in code.parameters}
    trailing = itertools.takewhile(defaults.__contains__, reversed(names))
    function.__defaults__ = tuple(defaults[name] for name in trailing)[::-1]
    routine = Routine(function, Options(fastmath=code.fastmath), code.is_kernel, code.device)
    routine.effort = code.effort if is_effort(code.effort) else None
    return routine
