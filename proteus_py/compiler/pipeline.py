"""One compile: specialize the IR and emit it. Runs in a worker, which LLVM may end."""

import contextlib
import re
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import llvmlite.binding as llvm

from ..core.candidate import read_tuning
from ..core.directives import true_sizes
from ..core.errors import CompileError
from ..core.job import Compiled, Job
from ..core.native import NativeCode, NativeJob
from ..core.provenance import UNOPTIMIZED, Provenance
from .directives import Bounds, with_true_shape
from .emission import Linker, Output, emit
from .figures import with_figures
from .fold import shared_layout
from .gpu_entry import extra_shared_bytes
from .linking.links import links_of
from .marks import watching_stages
from .python_kernels import specialize_python
from .targets import CPU, stand_in_for, target_for

if TYPE_CHECKING:
    from ..core.cuda_kernel import CudaSurvey

_TENSOR_MAP_BYTES = 128


def _calls(module: Any) -> bool:
    """Whether it calls anything but LLVM's own functions and the runtime's."""
    names = [function.name for function in module.functions]
    return sum(not name.startswith(("llvm.", "proteus_")) for name in names) > 1


@contextlib.contextmanager
def _context_for(name: str) -> Iterator[Any]:
    """One for each compile: a shared context renames types, and never frees constants."""
    context = llvm.create_context()
    try:
        yield context
    except (CompileError, RuntimeError) as error:
        context.detach()  # a module may still be open, and would be freed twice
        if isinstance(error, CompileError):
            raise
        raise CompileError(f"LLVM refuses the IR of {name}: {error}") from None
    context.close()


def _as_declared(output: Output, kernel: NativeCode, block: tuple[int, ...] | None) -> Output:
    bounds = Bounds(kernel.directives, block, kernel.max_registers)
    return replace(output, bounds=bounds, cache_options=kernel.cache_options)


def _check_tensor_maps(kernel: NativeCode, compiled: Compiled) -> Compiled:
    """A launch from Python makes a struct of its parts, so __grid_constant__ cannot keep it among
    the parameters. Only the instructions that take a tensor map can tell."""
    ptx = compiled.ptx or ""
    has_room = any(size >= _TENSOR_MAP_BYTES for size in kernel.argument_sizes)
    if has_room and "__local_depot" in ptx and re.search(r"\.bulk\.(prefetch\.)?tensor\.", ptx):
        raise CompileError(
            f"{kernel.name} may take a tensor map by value, which a launch from Python cannot "
            "pass; put the map in an array on the GPU, and take a pointer to it"
        )
    return compiled


def _compile_python(job: Job, libdevice: str, linker: Linker) -> Compiled:
    code = job.code
    loaded = [builds for builds in code.linked if not isinstance(builds, str)]
    natives = [builds[0] for builds in loaded]
    if natives and not natives[0].bitcode:
        from .cuda.stages import compile_cuda  # most workers never need it

        return _check_tensor_maps(natives[0], compile_cuda(job, linker))
    built = {build.architecture for builds in loaded for build in builds}
    job = replace(job, target=target_for(built, job.target))
    fastmath = code.fastmath or any(native.fastmath for native in natives)
    output = Output(job.target, read_tuning(job.tuning), fastmath, links_of(code), code.line_info)
    if natives and natives[0].is_kernel:
        from .native.hosting import choose

        kernel = choose(loaded[0], job.target)
        job = with_true_shape(job, kernel.directives)
        output = _as_declared(output, kernel, job.shape.block)
    is_mixed = bool(natives or code.externals)
    with _context_for(code.name) as context, specialize_python(job, libdevice, context) as module:
        calls = is_mixed and _calls(module)
        compiled = emit(module, output, libdevice, linker)
    if natives:
        _check_tensor_maps(natives[0], compiled)
    if extra_shared_bytes(job) and (compiled.ptx or "").count(".extern .shared") > 1:
        raise CompileError(
            f"{code.name} has over 48 KiB of shared arrays, which lie where the code that it calls "
            "takes its `extern __shared__` array to be; pass that code a pj.shared_array instead"
        )
    if job.target == CPU or not is_mixed:  # otherwise a callee may have shared memory of its own
        compiled = replace(compiled, shared_bytes=shared_layout(job)[1])
    return replace(
        compiled,
        extra_shared_bytes=extra_shared_bytes(job),
        brief=code.is_function and not compiled.has_loops and not calls,
    )


def _compile_native(job: NativeJob, libdevice: str, linker: Linker) -> Compiled:
    from .native.stages import read_job, specialize_native  # most workers never need it

    code, target = read_job(job)
    output = Output(target, read_tuning(job.tuning), code.fastmath, links_of(code))
    block, grid = true_sizes(code.directives, job.block, job.grid)
    job, output = replace(job, block=block, grid=grid), _as_declared(output, code, block)
    with (
        _context_for(code.name) as context,
        specialize_native(job, code, target, libdevice, context) as module,
    ):
        return emit(module, output, libdevice, linker)


def compile_job(job: "Job | NativeJob | CudaSurvey", libdevice: str, linker: Linker) -> Compiled:
    if not isinstance(job, Job | NativeJob):
        from .cuda.stages import answer

        return answer(job, linker())
    if older := stand_in_for(job.target):
        compiled = compile_job(replace(job, target=older), libdevice, linker)
        return replace(compiled, binary=f"{compiled.ptx}\0".encode(), occupancy=None)
    if job.tuning == UNOPTIMIZED:
        from .unoptimized import unoptimized

        return unoptimized(job, lambda plain: compile_job(plain, libdevice, linker))
    start = time.perf_counter()
    with watching_stages() as stages:
        if isinstance(job, NativeJob):
            compiled, block = _compile_native(job, libdevice, linker), job.block
            compiled = Provenance(job).added_to(compiled)
        else:
            compiled, block = _compile_python(job, libdevice, linker), job.shape.block
    compiled = with_figures(compiled, job.target, block, stages.seconds)
    return replace(compiled, seconds=time.perf_counter() - start)
