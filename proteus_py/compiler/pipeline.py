"""One compile: a job's code is imported, taken through STEPS, and emitted by its back end.

It runs in a worker, since an error in LLVM may end the process.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from ..core.effort import HIGH, LOW
from ..core.fatbin_kernel import FatbinKernel
from ..core.job import AnyJob, Compiled, Job, Shape
from ..core.native import NativeCode
from ..core.provenance import UNOPTIMIZED
from ..ir import Function
from ..ir.syntax import has_backward_branch
from .backends.interface import Backend, backend_for
from .code import new_context
from .importers.interface import Importer
from .importers.python import PythonImporter
from .kernel import Kernel
from .optimizer import inline_marked, tidy
from .passes.assumed_sizes import check_assumed_sizes
from .passes.constant_arrays import share_constant_arrays
from .passes.finite_counters import mark_finite_counters
from .passes.float_guards import hide_from_libm
from .passes.fold_values import fold_values
from .passes.guarded_tables import fold_guarded
from .passes.import_table import read_imports_from_table
from .passes.late_constants import optimize_exactly
from .passes.linkage import check_references
from .passes.math_calls import keep_math_calls
from .passes.narrow_integers import narrow_integers
from .passes.open_regions import open_regions
from .passes.poison_guards import drop_poison_guards
from .passes.share_neighbours import share_neighbours
from .passes.share_strides import share_strides
from .passes.shared_arrays import size_shared_arrays
from .passes.unrolling import unroll_indexing_loops
from .resource_usage import with_resource_usage
from .stage_timer import end_stage, timing_stages
from .targets import stand_in_for

if TYPE_CHECKING:
    from ..core.cuda_kernel import CudaSurvey

Pass = Callable[[Kernel, Backend], object]


def _on_functions(edit: Callable[[Function], None]) -> Pass:
    def run(kernel: Kernel, _: Backend) -> None:
        for function in kernel.code.ir.definitions:
            edit(function)

    return run


def _fold_values(kernel: Kernel, backend: Backend) -> None:
    function = kernel.code.ir.function(kernel.function)
    assert function
    fold_values(function, kernel.known, backend.is_gpu)
    if kernel.guarded:
        fold_guarded(function, kernel.guarded)
    kernel.has_tables = bool(kernel.guarded) or any(each.is_table for each in kernel.known)


def _fold_launch(kernel: Kernel, backend: Backend) -> None:
    for code in (kernel.code, *kernel.parts):
        backend.fold_launch(code.ir, Shape() if kernel.tuning.no_dims else kernel.shape)
    if kernel.tuning.no_dims:  # the block stays known, and with no grid no thread is moved
        kernel.shape = Shape(kernel.shape.block)
        kernel.geometry = replace(kernel.geometry, grid=(0, 0, 0))
    if (
        kernel.tuning.needs_grid
    ):  # it is folded even if the kernel then allows nothing that was asked
        kernel.geometry = replace(kernel.geometry, only_for=kernel.geometry.grid)


def _link(kernel: Kernel, backend: Backend) -> None:
    """With all inlined into the entry point, every later pass sees the constants."""
    if kernel.launcher:
        kernel.parts.insert(0, kernel.code)
        kernel.code = backend.adopt(kernel.launcher, kernel.code.context)
        while kernel.parts:
            kernel.code.link(kernel.parts.pop(0))
        kernel.code.internalize([kernel.entry, *kernel.exports, *backend.kept_apart])
        inline_marked(kernel.code)


def _unroll_indexing_loops(kernel: Kernel, _: Backend) -> None:
    if kernel.tuning.effort == HIGH:
        kernel.has_tables = not unroll_indexing_loops(kernel.code, kernel.tuning.unroll)


def _drop_bounds(kernel: Kernel, _: Backend) -> None:
    """From here on, the block only gives the launch bounds."""
    if kernel.tuning.no_bounds:
        kernel.shape = replace(kernel.shape, block=None)


def _keep_own_libm(kernel: Kernel, _: Backend) -> None:
    for function in kernel.code.ir.definitions if kernel.tuning.own_libm else ():
        hide_from_libm(function)


def _keep_math_calls(kernel: Kernel, _: Backend) -> None:
    if kernel.tuning.effort == LOW and not kernel.fastmath:  # a callee would not flush denormals
        keep_math_calls(kernel.code.ir)


class Step(NamedTuple):
    stage: str  # the stats give the time of each stage, and `diff` its text
    run: Pass
    is_for_gpus: bool = False  # and not for the CPU


STEPS = (
    Step("fold", lambda kernel, _: open_regions(kernel.code)),
    Step("fold", _fold_values),
    Step("fold", _fold_launch, is_for_gpus=True),
    Step("fold", _link),
    Step("fold", lambda kernel, _: open_regions(kernel.code)),
    Step("fold", lambda kernel, _: check_assumed_sizes(kernel.code)),
    Step("fold", lambda kernel, _: size_shared_arrays(kernel.code), is_for_gpus=True),
    Step("prepare", lambda kernel, _: tidy(kernel.code), is_for_gpus=True),
    Step("prepare", _on_functions(mark_finite_counters), is_for_gpus=True),
    Step("prepare", _on_functions(share_strides), is_for_gpus=True),
    Step("prepare", _on_functions(narrow_integers), is_for_gpus=True),
    Step("prepare", _unroll_indexing_loops, is_for_gpus=True),
    Step("prepare", _on_functions(share_constant_arrays), is_for_gpus=True),
    Step("prepare", lambda kernel, backend: backend.arrange(kernel)),
    Step("prepare", _drop_bounds, is_for_gpus=True),
    Step("prepare", _keep_own_libm),
    Step("prepare", _keep_math_calls, is_for_gpus=True),
    Step("prepare", lambda kernel, backend: backend.prepare(kernel)),
    Step("prepare", lambda kernel, backend: backend.link_math(kernel.code, precise_sqrt=True)),
    Step("optimize", lambda kernel, _: optimize_exactly(kernel)),
    Step("optimize", lambda kernel, _: drop_poison_guards(kernel.code)),
    Step("optimize", _on_functions(share_neighbours), is_for_gpus=True),
    # The optimizer widens some clamps again.
    Step("optimize", _on_functions(narrow_integers), is_for_gpus=True),
    Step("optimize", lambda kernel, _: read_imports_from_table(kernel), is_for_gpus=True),
    Step("optimize", lambda kernel, backend: backend.finish(kernel.code)),
    Step("optimize", lambda kernel, backend: check_references(kernel, backend.is_gpu)),
)


def _compile(importer: Importer, backend: Backend) -> Compiled:
    with new_context(backend.machine(), backend.is_gpu, importer.name) as context:
        kernel = importer.read(backend, context)
        for step, following in zip(STEPS, [*STEPS[1:], None], strict=True):
            if backend.is_gpu or not step.is_for_gpus:
                step.run(kernel, backend)
            if following is None or following.stage != step.stage:
                end_stage(step.stage, kernel.code)
        compiled = backend.emit(kernel)
        compiled = replace(compiled, geometry=kernel.geometry, behaviour=kernel.behaviour)
        compiled = replace(compiled, has_loops=has_backward_branch(compiled.ir))
        return importer.completed(compiled, kernel)


def _compile_any(job: "Job[Any]", linker: str, libraries: str) -> Compiled:
    importer: Importer
    if isinstance(job.code, NativeCode) and job.code.ptx:
        from .importers.ptx.importer import PtxImporter  # most workers need only one importer

        importer = PtxImporter(job)
    elif isinstance(job.code, NativeCode):
        from .importers.clang import ClangImporter

        importer = ClangImporter(job)
    else:
        importer = PythonImporter(job)
    return _compile(importer, backend_for(importer.target, linker, libraries))


def compile_job(job: "AnyJob | CudaSurvey | FatbinKernel", linker: str, libraries: str) -> Compiled:
    """The paths are those that `toolchain.worker_tools` finds for the job's target."""
    if isinstance(job, FatbinKernel):
        from ..core.bundle import write_bundle
        from ..ptx.extraction import extracted

        return Compiled(write_bundle([extracted(job)]), "")
    if not isinstance(job, Job):
        from .cuda.survey import answer

        return answer(job, linker, libraries)
    if older := stand_in_for(job.target):
        compiled = compile_job(replace(job, target=older), linker, libraries)
        return replace(compiled, binary=f"{compiled.ptx}\0".encode(), occupancy=None)
    start, wants_text = time.perf_counter(), job.tuning == UNOPTIMIZED
    job = replace(job, tuning="") if wants_text else job
    with timing_stages(keeps_texts=wants_text) as stages:
        compiled = _compile_any(job, linker, libraries)
    compiled = with_resource_usage(compiled, job.target, stages.seconds)
    text = stages.texts["fold"] if wants_text else compiled.ir
    return replace(compiled, ir=text, seconds=time.perf_counter() - start)
