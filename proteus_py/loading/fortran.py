"""Calls of a Fortran procedure from Python."""

import collections
import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..core.errors import LaunchError
from ..core.fortran import LENGTH, Dummy
from ..core.native import CType, NativeCode
from ..core.packing import unpack
from ..dispatch.signature import Argument
from ..frontend.emission.conversions import as_number, convert
from ..frontend.emission.emitter import Emitter
from ..frontend.emission.print_and_fail import fail_if
from ..frontend.model import types
from ..frontend.model.types import Array, Scalar, Static, Type
from ..frontend.model.values import IR_TYPES, NONE, Operand, Value, i64, make_tuple
from ..frontend.operations.arrays import array_type, load, note_write, shape_of
from ..frontend.refusal import Refusal
from ..frontend.source.routine import Routine
from . import fortran_arrays as arrays
from . import fortran_strings as strings
from .c_types import Slot, holds, scalar_for, slots
from .fortran_libraries import open_library
from .native import Demands, NativeFunction, limits_of, piece_for
from .routines import identifiers, link, stand_in

_STOPPED = "it came to a STOP or a run-time error; Fortran has printed any reason"


@dataclass(frozen=True)
class _Parameter:
    name: str
    type: CType  # of one element
    dummy: Dummy

    @property
    def is_string(self) -> bool:
        return self.type.name.startswith("character")

    @property
    def is_returned(self) -> bool:
        return self.dummy.intent in ("out", "inout") and not (self.dummy.extents or self.is_string)

    @property
    def is_given(self) -> bool:
        return not self.is_returned or self.dummy.intent == "inout"

    @property
    def needs_order(self) -> bool:
        return self.dummy.passing == "reference" or self.dummy.is_contiguous

    @property
    def folds_contents(self) -> bool:
        return self.dummy.folded == "value" and not self.dummy.is_written

    def __str__(self) -> str:
        colons = ",".join(":" * len(self.dummy.extents))
        return f"{self.type.name} {self.name}" + f"({colons})" * bool(colons)


def _as_python_has_it(type_: CType) -> CType:
    """A logical's first byte is all that tells true from false."""
    fields = tuple((name, at, _as_python_has_it(inner)) for name, at, inner in type_.fields)
    return replace(type_, size=1) if type_.kind == "bool" else replace(type_, fields=fields)


def _element_of_array(type_: CType) -> CType:
    return replace(type_, kind="int") if type_.kind == "bool" and type_.size > 1 else type_


def _is_absent(given: Type) -> bool:
    return isinstance(given, Static) and given.value is None


def _check_array(parameter: _Parameter, given: Type) -> None:
    element, rank = _element_of_array(parameter.type), len(parameter.dummy.extents)
    wanted = scalar_for(element)
    if isinstance(given, Array) and given.ndim == rank:
        is_records = not wanted and element.fields and not isinstance(given.element, Scalar)
        if given.element is wanted or (is_records and holds(given, element)):
            return
    remedy = f"pass a {rank}-dimensional array of {wanted or 'records with the same layout'}"
    if not wanted and not element.name.startswith("type"):
        remedy = "Python has no such type"
    elif wanted and not rank:
        remedy = f"pass a number, or a 0-dimensional array of {wanted}"
    raise LaunchError(f"`{parameter.name}` is declared as {parameter}, but is {given}; {remedy}")


def _check_strings(parameter: _Parameter, given: Type) -> None:
    rank, declared = len(parameter.dummy.extents), parameter.type.size
    if isinstance(given, Array) and given.ndim == rank and strings.is_strings(given):
        is_padded = given.itemsize < declared and not parameter.dummy.is_written
        if declared in (0, given.itemsize) or is_padded:
            return
    raise LaunchError(
        f"`{parameter.name}` is declared as {parameter}, but is {given}; "
        f"pass a {rank}-dimensional array of the dtype 'S{declared or ''}'"
    )


def _slots_of(parameter: _Parameter, given: Type) -> list[Slot]:
    """Those of a number or a struct, and none of anything else. Raises LaunchError for a misfit."""
    name, dummy = parameter.name, parameter.dummy
    if _is_absent(given) and dummy.is_optional:
        return []
    if parameter.is_string and dummy.extents:
        _check_strings(parameter, given)
    elif parameter.is_string:
        is_bytes = isinstance(given, Array) and given.ndim == 1 and given.element is types.U8
        is_text = isinstance(given, Static) and isinstance(given.value, str)
        is_output = dummy.intent in ("out", "inout")
        if not is_bytes and (is_output or not is_text):
            wanted = "an array of uint8 to receive it" if is_output else "a str"
            raise LaunchError(f"`{name}` is declared as {parameter}, but is {given}; pass {wanted}")
    elif dummy.extents or (isinstance(given, Array) and dummy.passing == "reference"):
        _check_array(parameter, given)
    else:
        type_ = _as_python_has_it(parameter.type)
        return list(slots(type_, given, Slot(0, type_, name, ())))
    return []


class FortranProcedure(NativeFunction):
    def __init__(self, code: NativeCode) -> None:
        assert code.procedure
        self._procedure = code.procedure
        # Each job carries the code, and has no use for the library.
        self._code = replace(code, procedure=None)
        self._builds = (self._code,)
        names = identifiers([parameter.name for parameter in code.parameters])
        self._all = [
            _Parameter(name, parameter.type, dummy)
            for name, parameter, dummy in zip(
                names, code.parameters, code.procedure.dummies, strict=True
            )
        ]
        self._given = [parameter for parameter in self._all if parameter.is_given]
        self._names = tuple(parameter.name for parameter in self._given)
        function = stand_in(code.name, self._names, self._lower)
        optional = itertools.takewhile(lambda p: p.dummy.is_optional, reversed(self._given))
        function.__defaults__ = tuple(None for _ in optional)
        results = [code.result.name] * (code.result.kind != "void")
        results += [str(parameter) for parameter in self._all if parameter.is_returned]
        function.__doc__ = (
            f"{code.name}({', '.join(map(str, self._given))}) -> {', '.join(results) or None}"
        )
        self.routine = Routine(function, None, False, None)

    def _check_callable(self) -> None:
        if obstacle := self._procedure.obstacle:
            raise LaunchError(f"Python cannot call {self._code.name}, because {obstacle}")

    def demands(self, arguments: Sequence[Argument], named: Sequence[str] = ()) -> Demands:
        self._check_callable()
        folded, limits = [], []
        for parameter, argument in zip(self._given, arguments, strict=True):
            found = _slots_of(parameter, argument.type)
            is_named = parameter.name in named
            if argument.array is not None and (parameter.dummy.folded or is_named):
                folded.append(argument.path + ("" if parameter.folds_contents else ".shape"))
            for slot in found:
                piece = piece_for(argument, slot)
                if (is_named or self._is_marked(slot.name)) and piece.type.parts:
                    folded.append(piece.path)
                limits += limits_of(piece, slot)
        return Demands(tuple(folded), tuple(limits), ())

    def _is_marked(self, slot: str) -> bool:
        """Whether a fold has its name, or that of a part of it."""
        first, *rest = slot.partition("[")[0].split(".")
        own = self._code.parameters[[p.name for p in self._all].index(first)].name
        name = "%".join([own, *rest])
        return any(f"{fold.name}%".startswith(f"{name}%") for fold in self._code.folds)

    def _integers(self, e: Emitter, values: dict[str, Value]) -> dict[str, Operand]:
        """Those that an extent may be declared with, by their names in Fortran."""
        known = {}
        for own, parameter in zip(self._code.parameters, self._all, strict=True):
            value = values.get(parameter.name, NONE)
            if isinstance(value.type, Array):
                for axis, extent in enumerate(shape_of(value), 1):
                    known[f"size({own.name},{axis})"] = extent
                if not value.type.ndim and parameter.type.kind == "int":
                    known[own.name] = convert(e, load(e, value), types.I64).first
            elif parameter.type.kind == "int" and not _is_absent(value.type):
                known[own.name] = convert(e, as_number(value), types.I64).first
        return known

    def _address(self, e: Emitter, parameter: _Parameter, value: Value | None) -> Operand:
        """What the procedure is given for it, or if that is a value, where to find it."""
        if value is None:
            return self._bytes(e, parameter.type.size, [], NONE)
        if isinstance(value.type, Array) and parameter.dummy.passing != "value":
            if parameter.dummy.is_written:
                note_write(e, value)
            if parameter.dummy.is_assumed_size:
                return arrays.checked_address(e, parameter.name, value)
            if parameter.is_string and not parameter.dummy.extents:
                arrays.check_order(e, parameter.name, value)
                _check_length(e, parameter, value, i64(parameter.type.size))
            is_plain = parameter.dummy.passing == "reference"
            return value.first if is_plain else arrays.descriptor_of(e, value, parameter.type)
        if _is_absent(value.type):
            return IR_TYPES["ptr"](None)
        if parameter.is_string:
            return _string(e, _text_of(parameter, value), parameter.dummy.is_written)
        return self._bytes(e, parameter.type.size, _slots_of(parameter, value.type), value)

    def _check_formulas(
        self, e: Emitter, parameter: _Parameter, array: Value, extents: list[Operand | None]
    ) -> None:
        """Checks an array whose shape follows from formulas alone."""
        dummy, number = parameter.dummy, self._all.index(parameter)
        if any(number == owner for owner, _ in self._procedure.computed):
            return
        declared = extents[: len(extents) - dummy.is_assumed_size]
        if dummy.passing == "reference" and any(extent is None for extent in declared):
            raise Refusal(
                f"this bundle does not say how large `{parameter.name}` must be", "build it again"
            )
        arrays.check_extents(e, parameter.name, array, extents)

    def _check_computed(
        self,
        e: Emitter,
        values: dict[str, Value],
        extents: dict[str, list[Operand | None]],
        images: Sequence[Operand],
    ) -> None:
        """Checks the other arrays and the strings, each before a later bound may read it."""
        computed = enumerate(self._procedure.computed)
        for number, own in itertools.groupby(computed, lambda item: item[1][0]):
            parameter = self._all[number]
            name, value = parameter.name, values[parameter.name]
            if _is_absent(value.type):
                continue
            symbol = link(e, (unpack(self._procedure.bounds, NativeCode),))
            for position, (_, axis) in own:
                e.ir.store(i64(position), which := e.allocate(8))
                fail_if(e, e.external(symbol, "i1", which, *images, at := e.allocate(8)), _STOPPED)
                bound = e.ir.load(at, typ=IR_TYPES["i64"], align=1)
                if axis == LENGTH:
                    _check_length(e, parameter, value, bound)
                else:
                    extents[name][axis] = bound
            if name in extents:
                arrays.check_extents(e, name, value, extents[name])

    def _lower(self, e: Emitter, arguments: Sequence[Value]) -> Value:
        values = dict(zip(self._names, arguments, strict=True))
        try:
            self._check_callable()
            for parameter in self._given:
                _slots_of(parameter, values[parameter.name].type)
        except LaunchError as error:  # it is called from a kernel
            reason, _, remedy = str(error).partition("; ")
            raise Refusal(
                reason, remedy or "call it from a procedure that Python can call"
            ) from None
        open_library(self._procedure)
        known, copied, extents = self._integers(e, values), [], {}
        texts: dict[_Parameter, Value] = {}
        for parameter in self._given:
            name, value = parameter.name, values[parameter.name]
            if parameter.dummy.extents and isinstance(value.type, Array):
                extents[name] = [arrays.evaluate(e, f, known) for f in parameter.dummy.extents]
                self._check_formulas(e, parameter, value, extents[name])
                if parameter.is_string:
                    texts[parameter] = value
                elif parameter.needs_order and parameter.folds_contents:
                    copied.append(name)
                elif parameter.needs_order:
                    arrays.check_order(e, name, value)
        values |= {name: arrays.copy_in_order(e, values[name]) for name in copied}
        values |= {p.name: strings.copy_in(e, given, p.type.size) for p, given in texts.items()}

        addresses = [self._address(e, p, values.get(p.name)) for p in self._all]
        images = []
        for parameter, address in zip(self._all, addresses, strict=True):
            if parameter.dummy.passing == "value":
                images.append(address)
                continue
            images.append(image := e.allocate(16))
            e.ir.store(address, image)
            if parameter.is_string:
                e.ir.store(_length_of(parameter, values[parameter.name]), e.offset(image, 8))
        e.unit.communicates = True
        self._check_computed(e, values, extents, images)
        result = e.allocate(self._code.result.size + 16)
        stopped = e.external(link(e, self._builds), "i1", *images, result)
        for parameter, given in texts.items():
            if parameter.dummy.is_written:
                strings.copy_out(e, given, values[parameter.name])
        for name in [*copied, *(parameter.name for parameter in texts)]:
            e.external("free", "void", values[name].first)
        fail_if(e, stopped, _STOPPED)
        return self._results(e, result, addresses, values)

    def _results(
        self, e: Emitter, result: Operand, addresses: Sequence[Operand], values: dict[str, Value]
    ) -> Value:
        found = []
        if self._code.result.kind != "void":
            own = self._code.name.rpartition("::")[2]
            found.append((own, self._result(e, _as_python_has_it(self._code.result), result)))
        for parameter, address in zip(self._all, addresses, strict=True):
            if parameter.is_returned:
                is_absent = parameter.name in values and _is_absent(values[parameter.name].type)
                type_ = _as_python_has_it(parameter.type)
                found.append(
                    (parameter.name, NONE if is_absent else self._result(e, type_, address))
                )
        if len(found) < 2:
            return found[0][1] if found else NONE
        names = tuple(name for name, _ in found)
        return make_tuple([value for _, value in found], _class_for(names))


@functools.cache
def _class_for(names: tuple[str, ...]) -> type:
    return collections.namedtuple("Results", names, rename=True)


def _string(e: Emitter, text: bytes, is_written: bool) -> Operand:
    """A constant is in memory that cannot be written."""
    constant = e.unit.constant(text + b"\0")
    if not is_written:
        return constant
    e.external("memcpy", "ptr", copy := e.allocate(len(text) + 1), constant, i64(len(text)))
    return copy


def _length_of(parameter: _Parameter, string: Value) -> Operand:
    is_bytes = isinstance(string.type, Array)
    if is_bytes and parameter.dummy.extents:
        return i64(array_type(string).itemsize)
    return shape_of(string)[0] if is_bytes else i64(len(_text_of(parameter, string)))


def _check_length(e: Emitter, parameter: _Parameter, string: Value, declared: Operand) -> None:
    test, fault = ("!=", "does not have") if parameter.dummy.extents else ("<", "is shorter than")
    is_wrong = e.ir.icmp_signed(test, _length_of(parameter, string), declared)
    fail_if(e, is_wrong, f"`{parameter.name}` {fault} its declared length")


def _text_of(parameter: _Parameter, value: Value) -> bytes:
    """Padded with blanks, where it is declared with a length."""
    text = value.type.value if isinstance(value.type, Static) else None
    return (text or "").encode().ljust(parameter.type.size)
