"""The job for each candidate's name. It is all taken from a call at once, since the user may change
a folded array while a compile is still to come."""

import math
import struct
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .. import _runtime
from ..compiler.targets import CPU
from ..core.candidate import FOLDED, GENERIC, split_name
from ..core.config import settings
from ..core.effort import AUTO, LEVELS, LOW, MEDIUM, effort_in, with_effort
from ..core.frozen import frozen
from ..core.job import Job
from ..devices import driver
from ..frontend.model.types import Scalar
from ..frontend.source.program import Program
from .folding import constants_in, shape_in, table_in, value_in
from .jobs import make_job
from .recipe import Recipe
from .signature import Argument, Call
from .size_estimate import is_huge
from .specialization import Order

Table = tuple[range, np.ndarray[Any, Any]]  # its words in the call, and its contents

_INTEGERS, _FLOATS = "fold=integers", "fold=floats"


def copy_tables(tables: Iterable[Table], device: int) -> tuple[bytes, list[driver.Allocation]]:
    """A kernel on a GPU cannot read a host array that is not folded, so it is pointed to a copy."""
    patches: list[tuple[int, int]] = []
    copies = []
    for words, host in tables:
        copies.append(driver.Allocation(device, host.nbytes, frees_late=True))
        copies[-1].write(host.ctypes.data, host.nbytes)
        patches += zip(words, (copies[-1].address, *host.shape, *host.strides), strict=True)
    return b"".join(struct.pack("qq", *patch) for patch in patches), copies


def tables_in(recipe: Recipe, call: Call, tables: Iterable[Argument]) -> list[Table]:
    """Those that would need a copy."""
    return [] if recipe.target == CPU else [(t.words, table_in(call, t)) for t in tables]


def _effort(recipe: Recipe) -> str:
    return recipe.routine.effort or settings().effort


def order_for(
    recipe: Recipe, program: Program, arguments: Sequence[Argument], call: Call, overlap: int
) -> Order:
    """The full fold, or the generic kernel if the recipe does not specialize."""
    folds = recipe.specializes or recipe.program.wants_pins
    plain = replace(recipe, specializes=False)
    job = make_job(recipe, program, arguments, call, overlap)
    return Order(
        replace(job, tuning=with_effort("", _effort(recipe))),
        constants_in(call, recipe.folding) if folds else {},
        FOLDED if recipe.specializes else GENERIC,
        generic=make_job(plain, program, arguments, call, overlap) if recipe.specializes else None,
    )


@frozen
class _Constant:
    name: str
    value: Any
    subsets: tuple[str, ...]  # that fold it
    offsets: frozenset[int]  # of its parameters


def _constants(recipe: Recipe, call: Call) -> Iterable[_Constant]:
    def offsets(leaf: Argument) -> frozenset[int]:
        return frozenset(parameter.offset for parameter in leaf.parameters)

    for leaf in recipe.folding.numbers:
        is_float = isinstance(leaf.type, Scalar) and leaf.type.kind in "fc"
        subset = _FLOATS if is_float else _INTEGERS
        yield _Constant(leaf.path, value_in(call, leaf), (subset,), offsets(leaf))
    for leaf in recipe.folding.shapes:
        yield _Constant(f"{leaf.path}.shape", shape_in(call, leaf), (_INTEGERS,), offsets(leaf))
    for leaf in recipe.folding.tables:
        yield _Constant(leaf.path, value_in(call, leaf), (_INTEGERS, _FLOATS), offsets(leaf))


class Candidates:
    def __init__(
        self, recipe: Recipe, folded: Order, arguments: Sequence[Argument], call: Call, overlap: int
    ) -> None:
        self.folded, self._grid = folded, tuple(call.grid)
        self.blocks = 0 if recipe.target == CPU else math.prod(call.grid)
        self.quick_effort = AUTO  # which is none. The lowest may cripple a GPU's code
        if _effort(recipe) == AUTO and is_huge(folded.job.code):
            self.quick_effort = LOW if recipe.target == CPU else MEDIUM
        program = replace(recipe.program, code=folded.job.code)
        self.generic = order_for(
            replace(recipe, specializes=False), program, arguments, call, overlap
        )
        self._constants = list(_constants(recipe, call))
        contents = {constant.name: constant.value for constant in self._constants}
        tables = () if recipe.target == CPU else recipe.folding.tables
        self._tables: list[Table] = [(table.words, contents[table.path]) for table in tables]
        subsets = [constant.subsets for constant in self._constants]
        self.has_constants, self.has_tables = bool(subsets), bool(recipe.folding.tables)
        self.has_integers, self.has_floats = (_INTEGERS,) in subsets, (_FLOATS,) in subsets

    def _subset(self, subset: str) -> tuple[Job, dict[str, Any]]:
        kept = [constant for constant in self._constants if subset in constant.subsets]
        offsets = {offset for constant in kept for offset in constant.offsets}
        job = self.folded.job
        choices = zip(job.code.parameters, job.facts, self.generic.job.facts, strict=True)
        facts = tuple(known if p.offset in offsets else plain for p, known, plain in choices)
        constants = self.generic.constants | {constant.name: constant.value for constant in kept}
        return replace(job, facts=facts), constants

    def order(self, name: str) -> Order:
        subset, tuning = split_name(name)
        if subset == GENERIC:
            return self.generic
        if subset != FOLDED:
            job, constants = self._subset(subset)
        elif tuning:
            job, constants = self.folded.job, self.folded.constants
        else:
            return self.folded
        tuning = with_effort(tuning, max(map(effort_in, (tuning, job.tuning)), key=LEVELS.index))
        if job.target != CPU and _runtime.needs_grid(name):
            job = replace(job, shape=replace(job.shape, grid=self._grid))
        return Order(replace(job, tuning=tuning), constants, name, generic=self.generic.job)

    def tables_to_copy(self, name: str) -> list[Table]:
        return [] if split_name(name)[0] in (FOLDED, _INTEGERS, _FLOATS) else self._tables

    def is_fallback(self, name: str) -> bool:
        return name == GENERIC and self.generic.job != self.folded.job
