"""The base of kernels and functions. Its native base calls these methods when a launch misses."""

import contextlib
import functools
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from .. import _runtime
from ..compiler.targets import CPU
from ..core.candidate import GENERIC
from ..core.config import settings
from ..core.errors import LaunchError
from ..devices import arrays, driver
from ..devices.log import Log
from ..frontend.source.program import Program
from ..frontend.source.routine import Routine
from ..frontend.source.signatures import signature_of
from ..inspection.events import timeline
from ..inspection.names import note_function
from . import records
from .autotuner import Autotuner, tuners
from .background import background
from .budget import obtain_within_budget
from .candidates import Candidates, Table, copy_tables, order_for, tables_in
from .classify import classify, global_names
from .entries import generic_at_hand, may_overlap, named_entry, preload_generic, stand_in_for
from .jobs import OVERLAPS_ARRAY, OVERLAPS_TABLE
from .recipe import Recipe, check_limits, make_plan, make_recipe, program_for
from .signature import Call
from .specialization import GpuBusyError, Order, Specialization
from .specializations import MOST_KEPT
from .watcher import Admission
from .watching import admit, unfit_guesses, watched

_runtime.set_hooks(classify, global_names, arrays.stream_handle, driver.retain)
timeline.note_failure = background.note_failure

# Passed as the target of a compile, it asks for the one that a launch would have.
FOLLOW_ARRAYS = ""

_K = TypeVar("_K")
_V = TypeVar("_V")


def _keep(kept: OrderedDict[_K, _V], key: _K, value: _V) -> None:
    kept[key] = value
    if len(kept) > MOST_KEPT:
        kept.popitem(last=False)


class Dispatcher(_runtime.Dispatcher):
    __name__: str

    def __init__(self, routine: Routine, specialize: tuple[str, ...], jit: str | None) -> None:
        parameters = signature_of(routine.function).parameters.values()
        code = routine.function.__code__
        note_function(routine.function)
        self._routine, self._specialize_names, self._jit = routine, specialize, jit
        self._names = tuple(parameter.name for parameter in parameters)
        self._specializations: OrderedDict[str, Specialization] = OrderedDict()
        self._tuners: OrderedDict[object, Autotuner] = OrderedDict()
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        super().__init__(
            self._names,
            defaults,
            code.co_posonlyargcount,
            code.co_argcount,
            routine.is_kernel,
            routine.device == "gpu",
        )

    @contextlib.contextmanager
    def _named(self) -> Iterator[None]:
        try:
            timeline.refuse_listener("compile a kernel")
            yield
        except LaunchError as error:
            raise LaunchError(f"{self.__name__}: {error}") from None

    def _mode(self) -> str:
        """The setting "off" outranks a kernel's own mode, so that one switch disables everything,
        and tuning reaches the kernels that ask for "auto"."""
        setting = settings().jit
        if setting == "off" or (setting, self._jit) == ("tune", "auto"):
            return setting
        return self._jit or setting

    def _recipe(self, call: Call, target: str | None, specialize: tuple[str, ...]) -> Recipe:
        mode = self._mode()
        recipe = make_recipe(self._routine, self._names, specialize, mode != "off", call, target)
        is_watched = target is None and (mode in ("auto", "tune") or recipe.guesses)
        return watched(recipe) if is_watched else recipe

    def _make_plan(self, call: Call, target: str | None) -> _runtime.Plan:
        recipe = functools.partial(self._recipe, call, target, self._specialize_names)
        if settings().interpret and target is None:
            from .interpreting import interpreting_plan  # few programs need the interpreter

            return interpreting_plan(recipe)
        return make_plan(recipe())

    def _plan(self, described: tuple[Any, ...], target: str | None) -> _runtime.Plan:
        _runtime.limit_threads(settings().cpu_threads or 0)
        with self._named():
            return self._make_plan(Call(*described), target)

    def _check(self, recipe: Recipe, call: Call) -> None:
        check_limits(recipe, call)

    def _pin(self) -> str | None:
        return settings().candidate and _runtime.pinned_candidate(self.__name__)

    def _obtain(self, order: Order) -> tuple[Specialization, bool]:
        specialization, is_new = obtain_within_budget(order)
        _keep(self._specializations, specialization.key, specialization)
        return specialization, is_new

    def _specialize(
        self, plan: _runtime.Plan, described: tuple[Any, ...], overlap: int
    ) -> Specialization:
        recipe: Recipe = plan.recipe
        call = Call(*described)
        if overlap & OVERLAPS_TABLE and (unfit := unfit_guesses(recipe, call, overlap)):
            recipe = recipe.without(unfit)
            overlap = OVERLAPS_TABLE if recipe.folding.tables else OVERLAPS_ARRAY
        with self._named():
            self._check(recipe, call)
            program, arguments = program_for(recipe, call)
            order = order_for(recipe, program, arguments, call, overlap)
            if recipe.specializes and (pin := self._pin()):
                order = Candidates(recipe, order, arguments, call, overlap).order(pin)
            return self._obtain(order)[0]

    def _tuner(
        self,
        recipe: Recipe,
        folded: Order,
        candidates: Callable[[], Candidates],
        admission: Admission,
        stream: int,
    ) -> Autotuner:
        tunes, watcher = self._mode() == "tune", recipe.watcher
        assert watcher

        def begin() -> Autotuner:
            tuner = Autotuner(candidates(), recipe.device, admission, tunes)
            watcher.tuners.add(tuner)
            return tuner

        key = (folded.key, recipe.device, tunes)
        tuner, _ = tuners.get(key, begin)
        _keep(self._tuners, key, tuner)
        tuner.prepare(stream)
        if not watcher.changing.isdisjoint(recipe.folding.names):  # as another thread has found
            tuner.retire()
        return tuner

    def _code_for(
        self, recipe: Recipe, call: Call, overlap: int, admission: Admission, stream: int
    ) -> tuple[dict[str, Any], list[Table], Program]:
        """The part of an Entry that says what runs, and the tables that this needs copied."""
        program, arguments = program_for(recipe, call)
        order = order_for(recipe, program, arguments, call, overlap)
        tables = tables_in(recipe, call, recipe.folding.loose)
        candidates = functools.cache(
            functools.partial(Candidates, recipe, order, arguments, call, overlap)
        )
        overlaps = recipe.specializes and may_overlap(order.job, stream)
        if overlaps and not recipe.program.wants_pins and not _runtime.is_capturing(None, stream):
            preload_generic(candidates(), recipe.device)
        pin, is_fallback = self._pin(), False
        if not recipe.specializes:
            tables += tables_in(recipe, call, recipe.folding.tables)
        elif pin or admission == Admission.NO_ROOM:
            among, name = candidates(), pin or GENERIC
            order, is_fallback = among.order(name), among.is_fallback(name)
            tables += among.tables_to_copy(name)
        elif self._mode() != "always":
            tuner = self._tuner(recipe, order, candidates, admission, stream)
            return {"tuner": tuner}, tables, program
        specialization, is_new = self._obtain(order)
        code: dict[str, Any] = {"fresh": is_new, "fallback": is_fallback}
        code |= {"counters": specialization._counters, "reason": "pinned" if pin else "changing"}
        generic = generic_at_hand(candidates(), recipe.device) if overlaps else None
        try:
            code["executable"] = specialization._executable(recipe.device, stream if generic else 0)
        except GpuBusyError:
            assert generic
            code["executable"] = generic._executable(recipe.device)
            code |= {"fallback": True, "transient": True}
            code |= {"counters": generic._counters, "reason": "unsuitable"}
            return code, tables + candidates().tables_to_copy(GENERIC), program
        if recipe.specializes and (other := stand_in_for(order.job, specialization._compiled)):
            code["find_stand_in"] = functools.partial(
                named_entry, candidates(), other, recipe.device
            )
        return code, tables, program

    def _entry(
        self, plan: _runtime.Plan, described: tuple[Any, ...], overlap: int, stream: int
    ) -> _runtime.Entry | None:
        """None if the plan has been succeeded by one that folds less."""
        recipe: Recipe = plan.recipe
        call = Call(*described)
        with self._named():
            self._check(recipe, call)
            if (admission := admit(recipe, call, overlap)) is None:
                assert recipe.watcher
                plan.give_way_to(make_plan(recipe.without(recipe.watcher.changing)))
                return None
            code, tables, program = self._code_for(recipe, call, overlap, admission, stream)
            patches, copies = copy_tables(tables, recipe.device)
        report = functools.partial(records.report, self.__name__, program.sites)
        logs = recipe.target != CPU and program.code.logs
        return _runtime.Entry(
            **code,
            patches=patches,
            keep=copies,
            report=report,
            open_log=functools.partial(Log, recipe.device, report) if logs else None,
            result=program.result,
        )
