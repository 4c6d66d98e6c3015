"""Writes down what is known of one call, as a job for the compiler."""

import struct
from collections.abc import Iterator, Sequence

from ..compiler.targets import CPU
from ..core.abi import NARROW_LIMIT, NARROW_NUMBER_LIMIT
from ..core.errors import LaunchError
from ..core.job import Fact, Job, Shape
from ..core.layout import dense_strides
from ..frontend.model.types import Array
from ..frontend.source.program import Program
from .folding import shape_in, table_in
from .installation import toolchain
from .recipe import Recipe, leaves_of
from .signature import ALIGNED, NARROW, UNIT_FIRST, UNIT_LAST, Argument, Call

# As in runtime/python/plan.c.
OVERLAPS_ARRAY, OVERLAPS_TABLE = 1, 2

_NARROW_NUMBER = Fact(bounds=(1 - NARROW_NUMBER_LIMIT, NARROW_NUMBER_LIMIT - 1))
_NARROW_STRIDE = Fact(bounds=(1 - NARROW_LIMIT, NARROW_LIMIT - 1))
_NARROW_EXTENT = Fact(bounds=(1, NARROW_LIMIT - 1))
_EXTENT = Fact(bounds=(0, (1 << 63) - 2))


def _constant(number: int) -> Fact:
    return Fact(constant=struct.pack("q", number))


def _is_narrow(recipe: Recipe, leaf: Argument) -> bool:
    return bool(leaf.token & NARROW) and recipe.target != CPU


def _array_facts(recipe: Recipe, call: Call, array: Argument, overlap: int) -> Iterator[Fact]:
    type_, program = array.type, recipe.program
    assert isinstance(type_, Array)
    is_table = array in recipe.folding.tables
    if is_table and recipe.specializes:
        yield Fact(constant=table_in(call, array).tobytes())
        shape = shape_in(call, array)
        yield from map(_constant, [*shape, *dense_strides(shape, type_.itemsize)])
        return
    is_copy = (is_table or array in recipe.folding.loose) and recipe.target != CPU
    written = array.array in program.written
    yield Fact(
        alignment=16 if is_copy or array.token & ALIGNED else 0,
        # What threads tell each other through memory must be read afresh.
        distinct=not overlap and not (written and program.communicates),
        read_only=not written,
        apart=written and not overlap,
    )
    if recipe.specializes and array in recipe.folding.shapes:
        yield from map(_constant, call.integers(array.word + 1, 2 * type_.ndim))
        return
    narrow = _is_narrow(recipe, array)
    yield from [_NARROW_EXTENT if narrow else _EXTENT] * type_.ndim
    strides = [_NARROW_STRIDE if narrow else Fact()] * type_.ndim
    if strides and (is_copy or array.token & (UNIT_LAST | UNIT_FIRST)):
        strides[-1 if is_copy or array.token & UNIT_LAST else 0] = _constant(type_.itemsize)
    yield from strides


def _facts(recipe: Recipe, call: Call, leaf: Argument, overlap: int) -> Iterator[Fact]:
    if leaf.array is not None:
        yield from _array_facts(recipe, call, leaf, overlap)
    elif recipe.specializes and leaf in recipe.folding.numbers:
        for parameter in leaf.parameters:
            yield Fact(constant=call.words[parameter.offset : parameter.offset + parameter.size])
    else:
        yield from [_NARROW_NUMBER if _is_narrow(recipe, leaf) else Fact()] * len(leaf.parameters)


def launch_facts(recipe: Recipe, call: Call) -> Shape:
    if not recipe.routine.is_kernel:
        return Shape()
    reads = recipe.program.reads
    # Under forall the extent is the count, so there it does not depend on the grid.
    grid = tuple(
        size if folds and (f"grid_dim.{a}" in reads or not call.counted) else None
        for a, size, folds in zip("xyz", call.grid, recipe.folds_grid, strict=True)
    )
    on_gpu = recipe.target != CPU
    return Shape(
        block=call.block if recipe.folds_block else None,
        grid=grid,
        counted=call.counted
        and (on_gpu or any(recipe.reads_grid) or recipe.program.code.blockwise),
        narrow=call.narrow and on_gpu,
    )


def check_overlap(recipe: Recipe, overlap: int) -> None:
    if overlap & OVERLAPS_TABLE:
        names = ", ".join(f"`{table.path}`" for table in recipe.folding.tables)
        raise LaunchError(
            f"the kernel writes to memory that a folded array ({names}) shares; pass a copy of it"
        )


def make_job(
    recipe: Recipe, program: Program, arguments: Sequence[Argument], call: Call, overlap: int
) -> Job:
    check_overlap(recipe, overlap)
    facts = tuple(
        fact for leaf in leaves_of(arguments) for fact in _facts(recipe, call, leaf, overlap)
    )
    shape = launch_facts(recipe, call)
    return Job(program.code, facts, shape, recipe.target, toolchain(recipe.target))
