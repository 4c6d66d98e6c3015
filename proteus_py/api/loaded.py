"""A kernel or function of a bundle."""

import functools
import warnings
from dataclasses import replace
from typing import Any, Self

from .. import _runtime
from ..compiler.toolchain import toolchain
from ..core.bundle import TypedCode
from ..core.errors import CompileError, ProteusWarning
from ..core.link_input import LinkInput
from ..core.precompiled import Precompiled
from ..devices import driver
from ..devices.log import Log
from ..dispatch import records
from ..dispatch.candidates import copy_tables, tables_in
from ..dispatch.folding import shape_in
from ..dispatch.jobs import check_overlap
from ..dispatch.recipe import Recipe, make_plan, make_recipe
from ..dispatch.signature import HOST, Call, read_signature
from ..inspection.counters import counters_of
from ..loading import typed
from ..loading.fallback import Fallback, Item
from ..loading.images import check_driver
from ..loading.languages import native_function
from ..loading.native import Demands, check_contiguous
from ..loading.routines import relinked, set_interpreted
from .decorators import Decorated, Function, Kernel


class _Loaded(Decorated):
    def __init__(
        self,
        item: Item,
        builds: tuple[Precompiled, ...] = (),
        specialize: tuple[str, ...] = (),
        effort: str | None = None,
    ) -> None:
        """`specialize` adds to what the item itself marks."""
        self._item, self._builds, self._given = item, builds, (specialize, effort)
        if isinstance(item, TypedCode):
            self._native, self._fallback = None, Fallback(item, builds)
            super().__init__(typed.routine_for(item), (*item.specialize, *specialize), item.jit)
        else:
            self._native = native_function(item)
            self._fallback = Fallback(self._native, builds)
            super().__init__(self._native.routine, specialize, None)
        if effort:
            self._routine.effort = effort
        set_interpreted(self._routine, self)
        self._obstacles: dict[int, CompileError] = {}  # why nothing compiles for a GPU

    def _insists(self) -> bool:
        return self._mode() == "always"

    def _give_up(self, call: Call, obstacle: CompileError) -> None:
        """Turns to the precompiled code for the call's GPU, or raises."""
        if call.device == HOST or self._insists() or not self._builds:
            raise obstacle
        self._fallback.build_for(driver.target_of(call.device), obstacle)
        self._obstacles[call.device] = obstacle.with_traceback(None)
        if self._mode() != "off":
            message = f"a bundle's precompiled code runs, with nothing folded: {obstacle}"
            warnings.warn(message, ProteusWarning, stacklevel=1)

    def _can_compile(self, call: Call) -> bool:
        """As far as is known before trying."""
        if call.device == HOST or not driver.is_available():
            return True
        if call.device in self._obstacles and not self._insists():
            return False
        try:
            check_driver()
            toolchain(driver.target_of(call.device))
        except CompileError as error:
            self._give_up(call, error)
            return False
        return True

    def _demands(self, call: Call) -> Demands:
        if self._native:
            return self._native.demands(read_signature(call, self._names), self._specialize_names)
        return Demands(self._specialize_names, (), ())

    def _make_plan(self, call: Call, target: str | None) -> _runtime.Plan:
        """Built code is never interpreted."""
        demands = self._demands(call)
        if target is None and not self._can_compile(call):
            routine = self._fallback.lowered(self._routine, read_signature(call, self._names))
            recipe = make_recipe(routine, self._names, demands.folded, False, call, None)
        else:
            recipe = self._recipe(call, target, demands.folded)
        if self._native:
            recipe = replace(recipe, limits=demands.limits)
        checked = tuple(word for array in demands.maybe_sparse for word in array.words[1:])
        return make_plan(replace(recipe, checked=checked))

    def _check(self, recipe: Recipe, call: Call) -> None:
        super()._check(recipe, call)
        for array in self._demands(call).maybe_sparse:
            shape = shape_in(call, array)
            strides = call.integers(array.word + 1 + len(shape), len(shape))
            check_contiguous(array, shape, strides)

    def _entry(
        self, plan: _runtime.Plan, described: tuple[Any, ...], overlap: int, stream: int
    ) -> _runtime.Entry | None:
        recipe: Recipe = plan.recipe
        call = Call(*described)
        if recipe.routine is self._routine:
            try:
                return super()._entry(plan, described, overlap, stream)
            except CompileError as error:
                self._give_up(call, error)
                _runtime.drop_plans()  # the next one tells no folded values apart
        with self._named():
            return self._precompiled_entry(replace(recipe, specializes=False), call, overlap)

    def _precompiled_entry(self, recipe: Recipe, call: Call, overlap: int) -> _runtime.Entry:
        self._check(recipe, call)
        check_overlap(recipe, overlap)
        build = self._fallback.build_for(recipe.target, self._obstacles[call.device])
        executable = self._fallback.executable(build, recipe.target, call.device, recipe.arguments)
        tables = tables_in(recipe, call, (*recipe.folding.tables, *recipe.folding.loose))
        patches, copies = copy_tables(tables, call.device)
        report = functools.partial(records.report, self.__name__, recipe.program.sites)
        logs = recipe.program.code.logs
        return _runtime.Entry(
            executable=executable,
            fresh=False,
            patches=patches,
            keep=copies,
            report=report,
            open_log=functools.partial(Log, call.device, report) if logs else None,
            fallback=self._mode() != "off",
            counters=counters_of(recipe.program.code.name),
            reason="precompiled",
        )

    def _relinked(self, inputs: tuple[LinkInput, ...]) -> Self:
        """Its precompiled code knows nothing of them, and is dropped."""
        item = relinked(self._item, inputs)
        return self if item is self._item else type(self)(item, (), *self._given)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._item, self._builds, *self._given)

    def _reduce_by_value(self, packer: object) -> tuple[Any, ...]:
        return self.__reduce__()

    def __repr__(self) -> str:
        return f"<loaded {'kernel' if self._routine.is_kernel else 'function'} {self.__name__}>"


class LoadedKernel(_Loaded, Kernel):
    pass


class LoadedFunction(_Loaded, Function):
    pass
