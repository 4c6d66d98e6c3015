"""All that follows from a call's signature: its checks, its generic code, and what keys it."""

import enum
import inspect
import struct
from collections.abc import Iterable, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from .. import _runtime
from ..cache.disk import disk_cache
from ..compiler.targets import CPU, check_target, stand_in_for
from ..core.config import settings
from ..core.errors import CompileError, LaunchError
from ..core.frozen import frozen
from ..devices import driver
from ..frontend.language.marks import Vacancy
from ..frontend.late_imports import late_import
from ..frontend.model import types
from ..frontend.model.types import Scalar, Static
from ..frontend.source.annotations import admits, expected_types
from ..frontend.source.program import Pins, Program
from ..frontend.source.reads import CapturedArray
from ..frontend.source.routine import Routine
from ..inspection.front_end import lowered
from . import folding as folds
from . import head_start
from .changing_globals import note_globals
from .installation import installation
from .lowerings import remembered
from .observing import observer_for, on_trial
from .signature import HOST, READ_ONLY, Argument, Call, read_signature, with_literals
from .watcher import Watcher

_TO_GPU = "copy it there with pj.to_device, or mark a small table with pj.jit_variable"


@frozen
class Recipe:
    routine: Routine
    arguments: tuple[Argument, ...]
    folding: folds.Folding
    program: Program
    target: str
    device: int
    specializes: bool
    limits: tuple[tuple[Argument, Scalar], ...]  # Python ints that must fit an annotated type
    reads_block: bool
    reads_grid: tuple[bool, ...]
    call: Call  # keeps alive the objects whose addresses are in the signature
    guesses: bool  # `specialize` is "auto"
    watcher: Watcher | None = None  # unless all that is named stays folded
    checked: tuple[int, ...] = ()  # words whose every new value comes back to Python

    @property
    def folds_block(self) -> bool:
        return self.specializes and self.reads_block and folds.BLOCK not in self.folding.changing

    @property
    def folds_grid(self) -> tuple[bool, ...]:
        return tuple(
            self.specializes and reads and name not in self.folding.changing
            for name, reads in zip(folds.GRID, self.reads_grid, strict=True)
        )

    def without(self, changing: frozenset[str]) -> "Recipe":
        return replace(self, folding=self.folding.without(changing))

    def check_captured(
        self, captured: CapturedArray, described: tuple[Any, ...], number: int
    ) -> None:
        """Called when a written array lies within the bounds of a captured one."""
        written = next(leaf for leaf in leaves_of(self.arguments) if leaf.array == number)
        # The constant's definition is its only mention in a kernel that reads only its shape.
        is_read = not captured.symbol or self.program.code.ir.count(captured.symbol) > 1
        if is_read and np.shares_memory(captured.array, _memory_of(written, Call(*described))):
            raise LaunchError(
                f"{self.routine.function.__name__}: it writes to `{written.path}`, which shares "
                f"memory with `{captured.name}`, a constant that it captures; pass "
                f"`{captured.name}` as an argument too\n{self.program.written[number]}"
            )


def _memory_of(array: Argument, call: Call) -> np.ndarray[Any, Any]:
    """Only to compare addresses."""
    assert isinstance(array.type, types.Array)
    ndim = array.type.ndim
    pointer, *sizes = call.integers(array.word, 1 + 2 * ndim)
    interface = {
        "version": 3,
        "data": (pointer, True),
        "typestr": f"|V{array.type.itemsize}",
        "shape": tuple(sizes[:ndim]),
        "strides": tuple(sizes[ndim:]),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def leaves_of(arguments: Iterable[Argument]) -> list[Argument]:
    return [leaf for argument in arguments for leaf in argument.leaves]


def _check_values(arguments: Sequence[Argument]) -> None:
    for argument in arguments:
        value = argument.type.value if isinstance(argument.type, Static) else None
        if isinstance(
            value, list | dict | set | bytearray | memoryview | np.ndarray | np.generic
        ) or not (
            value is None
            or callable(value)
            or inspect.ismodule(value)
            or isinstance(value, str | np.dtype | enum.Enum | Vacancy)
        ):
            raise LaunchError(
                f"cannot pass argument `{argument.path}`: a kernel cannot take a "
                f"{type(value).__name__}; pass a number, an array, a tuple, a named tuple, "
                "a frozen dataclass, an enum or a function"
            )


def _check_annotations(
    routine: Routine, arguments: Sequence[Argument]
) -> tuple[tuple[Argument, Scalar], ...]:
    expected, limits = expected_types(routine.function), []
    for argument in arguments:
        wanted = expected.get(argument.path)
        if wanted and not admits(wanted, argument.type):
            raise LaunchError(f"`{argument.path}` is annotated as {wanted}, but is {argument.type}")
        if argument.type is types.INT and isinstance(wanted, Scalar) and wanted.kind in "iu":
            limits.append((argument, wanted))
    return tuple(limits)


def check_limits(recipe: Recipe, call: Call) -> None:
    for argument, type_ in recipe.limits:
        (number,) = call.integers(argument.word, 1)
        if not type_.limits[0] <= number <= type_.limits[1]:
            raise LaunchError(f"`{argument.path}` is annotated as {type_}, but is {number}")


def _place(device: int) -> str:
    return "the host" if device == HOST else f"GPU {device}"


def _check_devices(routine: Routine, arrays: Sequence[Argument], device: int) -> None:
    """`arrays` are those whose contents are not folded."""
    for array in arrays:
        if array.device != HOST and not routine.is_kernel:
            raise LaunchError(
                f"`{array.path}` is on {_place(array.device)}, but a function called from Python "
                "runs on the CPU; call it from a kernel"
            )
        if routine.device and (array.device == HOST) != (routine.device == "cpu"):
            remedy = "copy it to the host" if routine.device == "cpu" else _TO_GPU
            raise LaunchError(
                f"`{array.path}` is on {_place(array.device)}, but the kernel is to run on the "
                f"{routine.device.upper()}; {remedy}"
            )
        if array.device != device:
            other = next((a for a in arrays if a.device == device), None)
            because = (
                f"`{other.path}` is on {_place(device)}" if other else "the launch has a stream"
            )
            raise LaunchError(
                f"`{array.path}` is on {_place(array.device)}, but {because}; put all arrays on "
                "one device (pj.to_device copies one), or name a small host array in `specialize`"
            )
    if routine.device == "cpu" and device != HOST:
        raise LaunchError("the kernel is to run on the CPU, which has no streams")


def _check_writes(program: Program, arrays: Sequence[Argument], tables: Sequence[Argument]) -> None:
    for number, place in program.written.items():
        array = arrays[number]
        if array in tables:
            raise LaunchError(
                f"`{array.path}` is folded, so it cannot be written to; "
                f"name only '{array.path}.shape' in `specialize`\n{place}"
            )
        if array.token & READ_ONLY:
            raise LaunchError(f"`{array.path}` is read-only, and the kernel writes to it\n{place}")


def _sizes_read(program: Program, target: str) -> tuple[bool, tuple[bool, ...]]:
    """Whether the code depends on the block, and on the grid along each axis. A GPU computes the
    index from the block; a CPU counts the index, and computes the rest from that."""
    from_block = {"thread_idx", "block_idx", "lane"} if target == CPU else {"index"}
    vectors = {slot.partition(".")[0] for slot in program.reads}
    return (
        bool(vectors & {"block_dim", "extent", *from_block}),
        tuple(bool({f"grid_dim.{a}", f"extent.{a}"} & program.reads) for a in "xyz"),
    )


def _lower(
    routine: Routine,
    arguments: Sequence[Argument],
    call: Call,
    target: str,
    pins: Pins | None,
) -> Program:
    if isinstance(routine.program, Program):
        return routine.program
    parameters = [parameter for leaf in leaves_of(arguments) for parameter in leaf.parameters]
    line_info = target != CPU and (settings().line_info or routine.options.debug)
    types_by_name = {argument.path: argument.type for argument in arguments}

    def lower() -> Program:
        head_start.at_lowering(routine, types_by_name.values(), target)
        late_import("proteus_py.frontend.entry")  # a warm start does not need the front end
        from ..frontend import entry
        from ..frontend.interpreter.debugger import admit_debuggers

        admit_debuggers()
        return entry.lower(routine, types_by_name, parameters, len(call.words), line_info, pins)

    def find() -> Program:
        if settings().interpret:
            return lower()
        try:
            front_end = installation(target).front_end
        except CompileError:  # a tool is missing, which matters less than an error in the kernel
            return lower()
        layout = tuple(tuple(vars(parameter).values()) for parameter in parameters)
        pinned = pins and (pins.block, *pins.parts.items())
        given = routine, *types_by_name.items(), layout, len(call.words), line_info, pinned
        request = front_end, *given
        return remembered(disk_cache(), request, lower)

    return lowered(routine.function.__name__, types_by_name, find)


def _guess(arguments: Sequence[Argument], program: Program, call: Call, target: str) -> list[str]:
    """The names for `specialize` that could gain something, should their values stay the same."""
    from ..compiler.analysis.worth_folding import offsets_worth_folding  # it loads the IR model

    offsets, names = offsets_worth_folding(program.code), []
    for leaf in leaves_of(arguments):
        matters = any(p.offset in offsets for p in leaf.parameters if p.type != "ptr")
        if leaf.array is None:
            names += [leaf.path] * matters
        elif (
            target == CPU
            and leaf.device == HOST
            and leaf.array not in program.written
            and call.has_memory(leaf)
            and folds.bytes_in(call, leaf) <= folds.MOST_GUESSED_BYTES
        ):
            names.append(leaf.path)
        elif matters:
            names.append(f"{leaf.path}.shape")
    return names


def make_recipe(
    routine: Routine,
    names: Sequence[str],
    specialize: Sequence[str],
    specializes: bool,
    call: Call,
    target: str | None,
) -> Recipe:
    """With a `target`, the recipe is only for compiling, and host arrays stand in for any."""
    arguments = read_signature(call, names)
    _check_values(arguments)
    limits = _check_annotations(routine, arguments)
    folding = folds.choose(arguments, specialize)
    arrays = [leaf for leaf in leaves_of(arguments) if leaf.array is not None]
    if target:
        check_target(target)
    else:
        _check_devices(routine, [a for a in arrays if a not in folding.tables], call.device)
        target = CPU if call.device == HOST else driver.target_of(call.device)
        check_target(stand_in_for(target) or target)
    if target != CPU and not routine.is_kernel:
        raise CompileError(f"a function compiles for {target} only as part of a kernel")
    if not routine.program:  # precompiled code needs no worker
        head_start.at_launch(target)
    program = _lower(routine, arguments, call, target, None)
    _check_writes(program, arrays, folding.tables)
    note_globals(routine, program.sources)
    guesses = folds.GUESS in specialize and specializes and not program.wants_pins
    guessed = _guess(arguments, program, call, target) if guesses else on_trial(program, arguments)
    if guessed:
        more = folds.choose(arguments, [*specialize, *guessed])
        folding = replace(more, guessed=frozenset(more.names) - frozenset(folding.names))
    return Recipe(
        routine,
        arguments,
        folding,
        program,
        target,
        call.device,
        specializes,
        limits,
        *_sizes_read(program, target),
        call,
        guesses,
    )


def program_for(recipe: Recipe, call: Call) -> tuple[Program, tuple[Argument, ...]]:
    """The code for this very call, and the arguments that it takes.

    The size of a shared or local array must be a literal. A kernel that computes one is lowered
    again, with the folded integers and shapes as literals, and this even when `jit` is off.
    """
    if not recipe.program.wants_pins:
        return recipe.program, recipe.arguments
    literals = {
        number.path: Static(folds.value_in(call, number))
        for number in recipe.folding.numbers
        if not isinstance(number.type, Scalar) or number.type.is_integer or number.type.weak
    }
    arguments = tuple(with_literals(argument, literals) for argument in recipe.arguments)
    extents: dict[int, int] = {}
    count = 0
    for leaf in leaves_of(arguments):
        if leaf in recipe.folding.shapes or leaf in recipe.folding.tables:
            extents.update(enumerate(folds.shape_in(call, leaf), count + 1))
        count += len(leaf.type.parts)
    pins = Pins(call.block, extents)
    return _lower(recipe.routine, arguments, call, recipe.target, pins), arguments


def int64s(numbers: Iterable[int]) -> bytes:
    return b"".join(struct.pack("q", min(number, (1 << 63) - 1)) for number in numbers)


def make_plan(recipe: Recipe) -> _runtime.Plan:
    """Tells the native code which values tell the specializations of this signature apart."""
    folding, program = recipe.folding, recipe.program
    keyed = recipe.specializes or program.wants_pins
    # A generic kernel on a GPU reads a copy of each table, which is kept by its contents.
    tables = folding.tables if keyed or recipe.target != CPU else ()
    tables += folding.loose if recipe.target != CPU else ()
    words = [word for table in tables for word in table.words[1 : 1 + len(table.words) // 2]]
    sizes = 0
    if keyed:
        words += (word for number in folding.numbers for word in number.words)
        words += (word for array in folding.shapes for word in array.words[1:])
        sizes = recipe.folds_block or (program.wants_pins and recipe.reads_block)
    sizes += sum(folded << axis for axis, folded in enumerate(recipe.folds_grid, 1))
    return _runtime.Plan(
        recipe=recipe,
        guards=program.guards,
        folded=int64s([*words, *recipe.checked]),
        limits=int64s(
            n for argument, type_ in recipe.limits for n in (argument.word, *type_.limits)
        ),
        tables=int64s(table.array for table in tables if table.array is not None),
        written=int64s(program.written),
        sizes=sizes,
        bypass=observer_for(recipe.routine, recipe.arguments, folding, program, recipe.call),
    )
