"""Calls of a C, C++ or CUDA function from Python."""

import collections
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..core import abi
from ..core.errors import LaunchError
from ..core.layout import dense_strides
from ..core.native import CType, NativeCode
from ..dispatch.signature import HOST, UNIT_LAST, Argument
from ..frontend.calls.externs import NOT_DENSE, require_dense
from ..frontend.emission.conversions import as_number, convert
from ..frontend.emission.emitter import Emitter
from ..frontend.emission.print_and_fail import fail_if
from ..frontend.model import types
from ..frontend.model.types import Array, Scalar, Tuple, Type
from ..frontend.model.values import IR_TYPES, NONE, Operand, Value, items_of, make_tuple
from ..frontend.operations.arrays import note_write
from ..frontend.refusal import Refusal
from ..frontend.source.routine import Routine
from .c_types import Slot, flat_slots, is_read_only, members, scalar_for, slots, spelled
from .routines import identifiers, link, stand_in
from .words import Pair

# A register that carries the end of a struct may be wider than what is left of it.
_SLACK = 16


@dataclass(frozen=True)
class Demands:
    """What a native function asks of the arguments of one signature."""

    folded: tuple[str, ...]  # as in `specialize`
    limits: tuple[tuple[Argument, Scalar], ...]
    maybe_sparse: tuple[Argument, ...]  # arrays whose strides have to be looked at


def _leaves(found: Sequence[Slot]) -> Iterator[Slot]:
    for slot in found:
        yield from [slot] if slot.target is None else _leaves(slot.target)


def piece_for(argument: Argument, slot: Slot) -> Argument:
    return functools.reduce(lambda whole, n: whole.pieces[n], slot.route, argument)


def limits_of(piece: Argument, slot: Slot) -> list[tuple[Argument, Scalar]]:
    """An int, an int64 or an enum is checked against the slot's range. Other types always fit."""
    wanted, is_wide = scalar_for(slot.type), piece.type.parts == ("i64",)
    is_checked = is_wide and piece.type is not types.U64
    return [(piece, wanted)] if wanted and wanted.is_integer and is_checked else []


def check_contiguous(array: Argument, shape: Sequence[int], strides: Sequence[int]) -> None:
    """A kernel is given the memory of a GPU's array as it lies, in C's order or in Fortran's."""
    assert isinstance(array.type, Array)
    itemsize = array.type.itemsize

    def has_order(step: int) -> bool:
        extents = tuple(shape[::step])
        axes = zip(extents, strides[::step], dense_strides(extents, itemsize), strict=True)
        return all(extent == 1 or stride == dense for extent, stride, dense in axes)

    if not all(shape) or has_order(1):
        return
    if not has_order(-1):
        raise LaunchError(NOT_DENSE.format(array.path))
    if array.device == HOST:  # it would be copied to the GPU in C's order
        raise LaunchError(
            f"`{array.path}` is on the host, and in Fortran's order; to give the kernel its "
            f"memory as it lies, pass {array.path}.T or a copy on the GPU"
        )


def _flat_type(type_: CType) -> Type:
    """An array with no axes is only an address."""
    return scalar_for(type_) or Array(types.U8, 0, frozenset(), 1)


@functools.cache
def _class_for(struct: CType) -> type:
    (name,) = identifiers([struct.name.partition("<")[0] or "struct"])
    return collections.namedtuple(name, [field for field, _, _ in struct.fields], rename=True)


class NativeFunction:
    def __init__(self, builds: tuple[NativeCode, ...]) -> None:
        """There is one build for each architecture."""
        self._builds, self._code = builds, builds[0]
        self._names = identifiers([parameter.name for parameter in self._code.parameters])
        code, function = self._code, stand_in(self._code.name, self._names, self._lower)
        self.routine = Routine(function, None, code.is_kernel, "gpu" if code.is_kernel else None)
        listed = ", ".join(f"{spelled(p.type)} {p.name}" for p in code.parameters)
        function.__doc__ = f"{spelled(code.result)} {code.name}({listed})".replace("* ", "*")

    def _is_folded(self, number: int, slot: Slot, indirect: bool) -> bool:
        """Whether the slot is folded, or with `indirect`, what it points to."""
        size, pieces = slot.type.size, self._code.parameters[number].pieces
        return any(
            fold.argument == argument
            and fold.indirect == (indirect or is_indirect)
            and (
                indirect or -size < slot.offset - start - fold.offset < fold.type.size * fold.count
            )
            for fold in self._code.folds
            for argument, start, is_indirect in pieces
            if not indirect or start == slot.offset
        )

    def _is_folded_behind(self, number: int, pointer: Slot, slot: Slot) -> bool:
        arguments = [a for a, at, _ in self._code.parameters[number].pieces if at == pointer.offset]
        return any(
            fold.indirect
            and fold.argument in arguments
            and (
                fold.count_argument >= 0
                or 0 <= slot.offset - fold.offset < fold.type.size * fold.count
            )
            for fold in self._code.folds
        )

    def _slots(self, number: int, given: Type) -> list[Slot]:
        type_ = self._code.parameters[number].type
        whole = Slot(0, type_, self._names[number], ())
        return list(slots(type_, given, whole))

    def _folds(self, number: int, slot: Slot, piece: Argument) -> bool:
        if piece.array is None:
            return scalar_for(slot.type) is not None and self._is_folded(number, slot, False)
        # All of the array becomes a constant, where the annotation may cover only a part that is
        # not written. The contents of a GPU's array cannot be read without waiting for it.
        is_constant = slot.type is self._code.parameters[number].type and is_read_only(slot.type)
        return is_constant and piece.device == HOST and self._is_folded(number, slot, True)

    def demands(self, arguments: Sequence[Argument], named: Sequence[str] = ()) -> Demands:
        """Raises LaunchError if the function does not take these. `named` are folded besides."""
        folded, limits, sparse = [], [], []
        for number, argument in enumerate(arguments):
            own = []
            for outer in self._slots(number, argument.type):
                for slot in _leaves([outer]):
                    piece = piece_for(argument, slot)
                    wanted = scalar_for(slot.type)
                    if slot is not outer:
                        is_folded = wanted and self._is_folded_behind(number, outer, slot)
                    else:
                        is_folded = self._folds(number, slot, piece)
                    if argument.path in named and piece.type.parts:
                        is_table = piece.device == HOST and is_read_only(slot.type)
                        is_folded = is_folded or piece.array is None or is_table
                    own += [piece] if is_folded else []
                    limits += limits_of(piece, slot)
                    if isinstance(piece.type, Array) and self._code.is_kernel:
                        is_dense = piece.type.ndim == 1 and (is_folded or piece.token & UNIT_LAST)
                        sparse += [] if is_dense else [piece]
            is_whole = own and len(own) == len(argument.leaves)
            folded += [argument.path] if is_whole else [piece.path for piece in own]
        return Demands(tuple(folded), tuple(limits), tuple(sparse))

    def _pointer(self, e: Emitter, slot: Slot, array: Value) -> Operand:
        assert isinstance(array.type, Array)
        if not is_read_only(slot.type):
            note_write(e, array)
        if not self._code.is_kernel:  # a failure on a GPU would be the end of its context
            require_dense(e, array, array.type.itemsize, slot.name)
        return array.first

    def _bytes(self, e: Emitter, size: int, found: Sequence[Slot], argument: Value) -> Operand:
        memory = e.allocate(size + _SLACK)
        e.ir.store(memory.allocated_type(None), memory)
        for slot in found:
            value = functools.reduce(lambda v, n: items_of(v)[n], slot.route, argument)
            if slot.target is not None and slot.type.element:
                part = self._bytes(e, slot.type.element.size, slot.target, argument)
            elif wanted := scalar_for(slot.type):
                part, *imaginary = convert(e, as_number(value), wanted).parts
                for other in imaginary:
                    e.ir.store(other, e.offset(memory, slot.offset + wanted.size // 2), align=1)
                part = e.ir.zext(part, IR_TYPES["i8"]) if wanted.kind == "b" else part
            elif isinstance(value.type, Array):
                part = self._pointer(e, slot, value)
            else:
                continue  # a null pointer
            e.ir.store(part, e.offset(memory, slot.offset), align=1)
        return memory

    def _result(self, e: Emitter, type_: CType, at: Operand) -> Value:
        if scalar := scalar_for(type_) or (types.U64 if type_.kind == "pointer" else None):
            places = [e.offset(at, n * scalar.size // 2) for n in range(len(scalar.parts))]
            kind = IR_TYPES[scalar.parts[0]]
            return Value(scalar, tuple(e.ir.load(place, typ=kind, align=1) for place in places))
        if type_.kind == "void":
            return NONE
        if type_.kind not in ("struct", "array"):
            raise Refusal(
                f"its result holds {spelled(type_)}, which Python cannot take",
                "write the result to an array",
            )
        items = [
            self._result(e, inner, e.offset(at, offset)) for _, offset, inner in members(type_)
        ]
        return make_tuple(items, _class_for(type_) if type_.fields else tuple)

    def _lower(self, e: Emitter, arguments: Sequence[Value]) -> Value:
        try:
            found = [self._slots(number, value.type) for number, value in enumerate(arguments)]
        except LaunchError as error:  # it is called from a kernel
            raise Refusal(*str(error).split("; ", 1)) from None
        return self._call(found, e, arguments)

    def _note_launch_reads(self, e: Emitter) -> None:
        e.unit.reads |= {f"block_dim.{axis}" for axis in abi.AXES}
        for build in self._builds:
            axes = zip(abi.AXES, build.reads_grid, strict=True)
            e.unit.reads |= {f"grid_dim.{axis}" for axis, is_read in axes if is_read}

    def _builds_for(self, found: Sequence[list[Slot]]) -> tuple[NativeCode, ...]:
        return self._builds

    def _call(self, found: Sequence[list[Slot]], e: Emitter, arguments: Sequence[Value]) -> Value:
        code = self._code
        images = [
            self._bytes(e, parameter.type.size, own, value)
            for parameter, own, value in zip(code.parameters, found, arguments, strict=True)
        ]
        if code.is_kernel:
            self._note_launch_reads(e)
        e.unit.communicates = True
        result = e.allocate(code.result.size + _SLACK)
        threw = e.external(link(e, self._builds_for(found)), "i1", *images, result)
        if not code.is_kernel:
            fail_if(e, threw, "it threw a C++ exception")
        return self._result(e, code.result, result)

    def bind(self, module: int, device: int) -> None:
        """Connects the module of its precompiled code, which was just loaded."""

    def flattened(self) -> tuple[Routine, dict[str, Type]] | None:
        """The kernel as core/precompiled.py has it, and the types of its parameters. None if Python
        cannot pass one of them."""
        try:
            found = [
                [Slot(*place, name, (n,)) for n, place in enumerate(flat_slots(parameter.type))]
                for name, parameter in zip(self._names, self._code.parameters, strict=True)
            ]
        except LaunchError:
            return None
        function = stand_in(self._code.name, self._names, functools.partial(self._call, found))
        declared = [Tuple(tuple(_flat_type(slot.type) for slot in own)) for own in found]
        return Routine(function, None, True, "gpu"), dict(zip(self._names, declared, strict=True))

    def _pieces(self, arguments: Sequence[Argument]) -> Iterator[tuple[Slot, Argument]]:
        for number, argument in enumerate(arguments):
            for slot in self._slots(number, argument.type):
                yield slot, piece_for(argument, slot)

    def pairs(self, arguments: Sequence[Argument]) -> Iterator[Pair]:
        """What a call gives for each parameter of the `flattened` kernel."""
        for slot, piece in self._pieces(arguments):
            if slot.target is not None:
                raise LaunchError(
                    f"only its precompiled code can run here, which takes `{slot.name}` by "
                    "address; pass an array on the GPU"
                )
            yield piece if piece.type.parts else None, _flat_type(slot.type)

    def written(self, arguments: Sequence[Argument]) -> Iterator[Argument]:
        for slot, piece in self._pieces(arguments):
            if piece.array is not None and not is_read_only(slot.type):
                yield piece
