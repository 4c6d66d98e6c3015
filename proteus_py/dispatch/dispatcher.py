"""The base of kernels and functions. Its native base calls these methods when a launch misses."""

import contextlib
import functools
import inspect
import struct
from collections.abc import Iterator
from typing import Any

from .. import _runtime
from ..compiler.targets import CPU
from ..core.config import settings
from ..core.errors import LaunchError
from ..devices import arrays, driver
from ..devices.log import Log
from ..frontend.entry import Program
from ..frontend.interpreter.debugger import admit_debuggers
from ..frontend.routine import Routine
from . import records
from .classify import classify, global_names
from .folding import constants_in, table_in
from .interpreting import interpreting_plan
from .jobs import make_job
from .recipe import Recipe, check_limits, make_plan, make_recipe, program_for
from .signature import Call
from .specializations import Specialization, obtain

_runtime.set_hooks(classify, global_names, arrays.stream_handle, driver.retain)

# Passed as the target of a compile, it asks for the one that a launch would have.
FOLLOW_ARRAYS = ""


def copy_tables(recipe: Recipe, call: Call) -> tuple[bytes, list[driver.Allocation]]:
    """A generic kernel on a GPU cannot read a host array, so it is pointed to a copy."""
    patches: list[tuple[int, int]] = []
    copies = []
    for table in () if recipe.specializes or recipe.target == CPU else recipe.folding.tables:
        host = table_in(call, table)
        copies.append(driver.Allocation(recipe.device, host.nbytes))
        copies[-1].write(host.ctypes.data, host.nbytes)
        patches += zip(table.words, (copies[-1].address, *host.shape, *host.strides), strict=True)
    return b"".join(struct.pack("qq", *patch) for patch in patches), copies


class Dispatcher(_runtime.Dispatcher):
    __name__: str

    def __init__(self, routine: Routine, specialize: tuple[str, ...], jit: str | None) -> None:
        parameters = inspect.signature(routine.function, follow_wrapped=False).parameters.values()
        code = routine.function.__code__
        self._routine, self._specialize_names, self._jit = routine, specialize, jit
        self._names = tuple(parameter.name for parameter in parameters)
        self._specializations: dict[str, Specialization] = {}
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
            yield
        except LaunchError as error:
            raise LaunchError(f"{self.__name__}: {error}") from None

    def _recipe(self, call: Call, target: str | None, specialize: tuple[str, ...]) -> Recipe:
        # The setting "off" outranks a kernel's own mode, so that one switch disables everything.
        specializes = "off" not in (settings().jit, self._jit)
        return make_recipe(self._routine, self._names, specialize, specializes, call, target)

    def _make_plan(self, call: Call, target: str | None) -> _runtime.Plan:
        recipe = functools.partial(self._recipe, call, target, self._specialize_names)
        if settings().interpret and target is None:
            return interpreting_plan(recipe)
        return make_plan(recipe())

    def _plan(self, described: tuple[Any, ...], target: str | None) -> _runtime.Plan:
        _runtime.limit_threads(settings().cpu_threads or 0)
        admit_debuggers()
        with self._named():
            return self._make_plan(Call(*described), target)

    def _obtain(
        self, recipe: Recipe, call: Call, overlap: int
    ) -> tuple[Specialization, bool, Program]:
        check_limits(recipe, call)
        program, arguments = program_for(recipe, call)
        job = make_job(recipe, program, arguments, call, overlap)
        folds = recipe.specializes or recipe.program.wants_pins
        specialization, is_new = obtain(job, constants_in(call, recipe.folding) if folds else {})
        self._specializations[specialization.key] = specialization
        return specialization, is_new, program

    def _specialize(
        self, plan: _runtime.Plan, described: tuple[Any, ...], overlap: int
    ) -> Specialization:
        with self._named():
            return self._obtain(plan.recipe, Call(*described), overlap)[0]

    def _entry(
        self, plan: _runtime.Plan, described: tuple[Any, ...], overlap: int
    ) -> _runtime.Entry:
        recipe: Recipe = plan.recipe
        call = Call(*described)
        with self._named():
            specialization, is_new, program = self._obtain(recipe, call, overlap)
            patches, copies = copy_tables(recipe, call)
            executable = specialization._executable(recipe.device)
        report = functools.partial(records.report, self.__name__, program.sites)
        logs = recipe.target != CPU and program.code.logs
        return _runtime.Entry(
            executable=executable,
            fresh=is_new,
            patches=patches,
            keep=copies,
            report=report,
            open_log=functools.partial(Log, recipe.device, report) if logs else None,
            result=program.result,
        )
