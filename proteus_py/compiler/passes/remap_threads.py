"""Runs a kernel's threads in blocks of another size and shape, or several in one thread.

The launch's threads form a box, which is cut into tiles, and a block of the new code takes one
tile. Each thread computes the threadIdx and blockIdx that its work had in the launch. Threads that
share memory or meet at barriers stay in their blocks, and a tile is then several whole blocks.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ... import ir
from ...core import abi
from ...core.abi import MOST_BLOCK_THREADS, WARP
from ...core.behaviour import Hint
from ...core.candidate import Tuning
from ...ir import Block, Builder, Expression, Instruction, Value, Variable
from ...ir.control_flow import copy_blocks
from ...ir.types import I32, VOID
from ..analysis.accesses import REGISTER_READER, coordinate_of
from ..analysis.arrangements import Arrangements, shared_variables
from ..analysis.effects import LIFETIME_MARKS
from ..analysis.survey import Survey
from ..targets import MOST_STATIC_SHARED
from .interleave import Body, Copy, interleave

_DEEPEST_BLOCK, _TALLEST_GRID = 64, 65535
_DEEPEST_SUM = 3
_BARRIER = "llvm.nvvm.barrier.cta.sync.aligned.all"


@dataclass(frozen=True)
class Tiling:
    launched: Sequence[int]  # the block of the launch
    blocks: Sequence[int]  # and its grid
    threads: Sequence[int]  # of a new block, along the launch's axes
    order: Sequence[int]  # the launch's axis for each of the new block's
    axis: int  # along which one thread does the work of several
    loop: int
    interleave: int
    is_packed: bool  # interleaved threads are neighbours

    @property
    def block(self) -> tuple[int, ...]:
        return tuple(self.threads[axis] for axis in self.order)

    @property
    def tile(self) -> tuple[int, ...]:
        work = self.loop * self.interleave
        return tuple(n * (work if a == self.axis else 1) for a, n in enumerate(self.threads))

    @property
    def extents(self) -> tuple[int, ...]:
        return tuple(size * count for size, count in zip(self.launched, self.blocks, strict=True))

    @property
    def grid(self) -> tuple[int, ...]:
        return tuple(-(-whole // part) for whole, part in zip(self.extents, self.tile, strict=True))


def _sizes(tuning: Tuning, launched: Sequence[int]) -> list[int]:
    """Of the new block, from its lanes outward."""
    wanted = tuning.warps * WARP or math.prod(launched)
    if width := tuning.width or (WARP if tuning.lanes else 0):
        return [min(width, wanted), max(wanted // width, 1), 1]
    if wanted >= math.prod(launched):
        return [wanted // (launched[1] * launched[2]), *launched[1:]]
    row = min(launched[0], wanted)  # whole rows are kept for as long as they fit
    rows = min(launched[1], wanted // row)
    return [row, rows, min(wanted // (row * rows), _DEEPEST_BLOCK)]


def tiling_for(
    tuning: Tuning, launched: Sequence[int], blocks: Sequence[int], allowed: Arrangements
) -> Tiling | None:
    """None if the candidate moves no thread, or asks for what the kernel does not allow."""
    order, axis = (1, 0, 2) if tuning.lanes else (0, 1, 2), abi.AXES.index(tuning.along or "x")
    sizes, hints = _sizes(tuning, launched), allowed.hints
    # Along another axis than the lanes', neighbouring threads often load the same.
    is_packed = tuning.vectors if axis == order[0] else not allowed.keeps_blocks
    work = tuning.loop or 1, tuning.interleave or 1
    tiling = Tiling(launched, blocks, [sizes[a] for a in order], order, axis, *work, is_packed)
    is_resized = tiling.block != tuple(launched)
    breaks_warps = tuning.lanes or sizes[0] % WARP or (is_packed and axis == order[0])
    needs = {
        Hint.MAY_RESIZE: is_resized,
        Hint.MAY_RESHAPE: breaks_warps and (is_resized or tuning.lanes or tuning.vectors),
        Hint.MAY_LOOP: tuning.loop,
        Hint.MAY_INTERLEAVE: tuning.interleave,
    }
    fits = (
        max(tiling.grid[1:]) <= _TALLEST_GRID
        and math.prod(sizes) <= MOST_BLOCK_THREADS
        and (allowed.shared_bytes or 0) * (work[1] - 1) <= MOST_STATIC_SHARED // 2
    )
    is_moved = is_resized or tuning.lanes or work != (1, 1)
    is_allowed = all(hint in hints for hint, is_needed in needs.items() if is_needed)
    return tiling if is_moved and is_allowed and fits else None


def _read(build: Builder, register: str, end: int) -> Value:
    if end == 1:
        return ir.integer(I32, 0)
    call = build.intrinsic(f"{REGISTER_READER}.{register}", I32)
    call.result_attributes += f"range(i32 0, {end})"
    return call


def _scaled(build: Builder, value: Value, factor: int, plus: Value) -> Value:
    return build.binary("add", build.binary("mul", value, factor, "nuw", "nsw"), plus, "nuw", "nsw")


def _terms(value: Value, depth: int = 0) -> list[Value]:
    if not isinstance(value, Instruction) or depth == _DEEPEST_SUM:
        return [value]
    if value.opcode == "add" or "disjoint" in value.flags:
        return [term for each in value.operands for term in _terms(each, depth + 1)]
    return [value]


def _multiple(term: Value) -> tuple[tuple[str, int] | None, int]:
    """The coordinate that it is a multiple of, if any, and the factor."""
    factor = 1
    while isinstance(term, Instruction) and term.opcode in ("zext", "sext", "mul", "shl"):
        if term.opcode in ("mul", "shl"):
            if not isinstance(number := term.operands[1], ir.Integer) or number.value < 0:
                break
            factor *= number.value if term.opcode == "mul" else 1 << min(number.value, 64)
        term = term.operands[0]
    return coordinate_of(term) if isinstance(term, Instruction) else None, factor


class _Remapping:
    def __init__(self, survey: Survey, tiling: Tiling) -> None:
        function = self._function = survey.function
        self._module, self._effects, self._tiling = function.module, survey.effects, tiling
        # Each thread that is interleaved gets a copy: its stand-in, the array of all, and a size.
        self._shared: list[tuple[Value, Variable, int]] = []
        for variable in shared_variables(function) if tiling.interleave > 1 else ():
            self._multiply(variable)
        self._old, self._start = list(function.blocks), Block()
        function.blocks[:] = [self._start]
        build = self._build = Builder(self._module, self._start)
        self._tiles, self._places = [], []  # the latter of the thread within its new block
        for axis, letter in enumerate(abi.AXES):
            own = abi.AXES[tiling.order.index(axis)]
            self._tiles.append(_read(build, f"ctaid.{letter}", tiling.grid[axis]))
            self._places.append(_read(build, f"tid.{own}", tiling.threads[axis]))
        self._step: Value = ir.integer(I32, 0)
        self._coordinates: dict[tuple[str, int], Value] = {}
        self._allocas: list[Instruction] = []
        self._end = Block()

    def _multiply(self, variable: Variable) -> None:
        size = ir.DataLayout(self._module).size(variable.value_type)
        alignment = max(int(variable.options.get("align", 1)), 16)
        size += -size % alignment
        room = ir.types.array(size * self._tiling.interleave, ir.types.I8)
        space, empty = variable.type.address_space, ir.literal(room, "undef")
        copies = Variable(f"{variable.name}_copies", room, empty, "global", "internal", space)
        copies.options = {"align": str(alignment)}
        self._shared.append((stand_in := Value(variable.type), self._module.add(copies), size))
        build = Builder.at_entry(self._function)

        def replaced(value: Value) -> Value:
            if isinstance(value, Expression) and variable in ir.globals_in(value):
                return build.evaluate(value, list(map(replaced, value.operands)))
            return stand_in if value is variable else value

        for each in self._function.instructions():
            each.set_operands(list(map(replaced, each.operands)))

    def _use_index(self, each: Instruction, axis: int) -> None:
        """LLVM would not see that blockIdx * blockDim + threadIdx undoes our division."""
        terms = _terms(each)
        multiples = list(map(_multiple, terms))
        wanted = (("tid", axis), 1), (("ctaid", axis), self._tiling.launched[axis])
        if len(terms) < 2 or each.type.bits < 32 or not all(w in multiples for w in wanted):
            return
        build = Builder.before(self._module, each)
        total = self._coordinates.setdefault(("index", axis), Value(I32))
        total = total if each.type is I32 else build.cast("zext", total, each.type)
        used = set(map(multiples.index, wanted))
        for term in (term for number, term in enumerate(terms) if number not in used):
            total = build.binary("add", total, term)
        each.replace_with(total)

    def _cut_out_body(self) -> Body:
        """The body gets one stand-in for each coordinate, and reaches an alloca by a pointer of its
        own, which can be saved as any value."""
        for axis in (axis for axis in range(3) if not self._steps_by_blocks(axis)):
            for each in [each for block in self._old for each in block]:
                self._use_index(each, axis)
        for each in (each for block in self._old for each in block):
            if coordinate := coordinate_of(each):
                each.substitute(self._coordinates.setdefault(coordinate, Value(I32)))
            elif each.operation in LIFETIME_MARKS or isinstance(each, ir.Unknown):
                each.erase()  # of unknown instructions, only debug records come here
            elif each.opcode == "alloca":
                each.replace_with(Builder.after(self._module, each).offset(each, 0))
                self._allocas.append(each.detach())
            elif each.opcode == "ret":
                Builder.before(self._module, each).branch(self._end)
                each.erase()
        tiling, effects = self._tiling, self._effects
        moving = ("ctaid",) if self._steps_by_blocks(tiling.axis) else ("ctaid", "tid", "index")
        along = [self._coordinates.get((name, tiling.axis)) for name in moving]
        inputs = [*filter(None, along), *self._allocas, *(each[0] for each in self._shared)]
        done = [each.instruction for each in effects.accesses if each.writes]
        done += [*effects.barriers, *effects.warp_operations]
        late = {each.block for each in done} | set(self._old[: effects.uses_shared])
        return Body(self._old, inputs, late, {e for e in effects.barriers if e.type is VOID})

    def _steps_by_blocks(self, axis: int) -> bool:
        """Whether each thread keeps its threadIdx along that axis."""
        tiling = self._tiling
        is_packed = tiling.is_packed and axis == tiling.axis and tiling.tile != tiling.threads
        return tiling.threads[axis] == tiling.launched[axis] and not is_packed

    def _position(self, build: Builder, axis: int, number: Value) -> dict[str, Value]:
        """Where a thread was in the launch, and whether the launch has such a thread."""
        tiling, place, tile = self._tiling, self._places[axis], self._tiles[axis]
        threads, size, is_worked = tiling.threads[axis], tiling.launched[axis], axis == tiling.axis
        turn = _scaled(build, self._step, tiling.interleave, number)
        work = tiling.tile[axis] // threads
        if self._steps_by_blocks(axis):
            block = _scaled(build, tile, work, turn) if is_worked else tile
            fits = build.compare("ult", block, tiling.blocks[axis])
            return {"ctaid": block, "tid": place, "fits": fits}
        if is_worked and not tiling.is_packed:
            place = _scaled(build, turn, threads, place)
        elif is_worked and axis == tiling.order[0]:  # the lanes' vectors stay neighbours
            place = _scaled(build, self._step, threads, place)
            place = _scaled(build, place, tiling.interleave, number)
        elif is_worked:
            place = _scaled(build, place, work, turn)
        index = _scaled(build, tile, tiling.tile[axis], place)
        block = build.binary("udiv", index, size)
        thread, fits = (
            build.binary("urem", index, size),
            build.compare("ult", index, tiling.extents[axis]),
        )
        return {"ctaid": block, "tid": thread, "index": index, "fits": fits}

    def _inputs(self, build: Builder, number: Value) -> tuple[Copy, Value]:
        tiling, values = self._tiling, dict[tuple[str, int], Value]()
        is_launched: Value = ir.TRUE
        for axis in range(3):
            values |= {(n, axis): v for n, v in self._position(build, axis, number).items()}
            values["nctaid", axis] = ir.integer(I32, tiling.blocks[axis])
            values["ntid", axis] = ir.integer(I32, tiling.launched[axis])
            if tiling.extents[axis] % tiling.tile[axis]:
                is_launched = build.binary("and", values["fits", axis], is_launched)
        copy = {stand_in: values[name] for name, stand_in in self._coordinates.items()}
        for each in self._allocas:
            copy[each] = self._start.insert(each.clone(), self._start.first)
        for stand_in, copies, size in self._shared:
            copy[stand_in] = build.offset(copies, build.binary("mul", number, size))
        return copy, is_launched

    def run(self) -> None:
        function, tiling, body = self._function, self._tiling, self._cut_out_body()
        function.blocks.extend([head := Block(), self._end, done := Block()])
        self._build.branch(head)
        build, latch = Builder(self._module, head), Builder(self._module, self._end)
        self._step = step = build.phi(I32, [])
        if self._effects.uses_shared and tiling.loop > 1:  # the next block writes it again
            latch.intrinsic(_BARRIER, VOID, ir.integer(I32, 0))
        following = latch.binary("add", step, 1, "nuw", "nsw")
        latch.branch(latch.compare("ult", following, tiling.loop), head, done)
        step.set_operands([ir.integer(I32, 0), self._start, following, self._end])
        Builder(self._module, done).ret()
        if tiling.interleave > 1:
            interleave(function, body, tiling.interleave, self._inputs, build, self._end)
        else:
            copy, is_launched = self._inputs(build, ir.integer(I32, 0))
            build.branch(is_launched, copy_blocks(function, body.blocks, copy), done)
        for each in (each for block in self._old for each in block):
            each.set_operands(())


def remap(survey: Survey, tiling: Tiling) -> None:
    _Remapping(survey, tiling).run()
