"""Has NVIDIA's compilers read loaded CUDA once, for all the jobs that specialize its kernels."""

import hashlib
from collections.abc import Callable
from dataclasses import replace

from ..cache.disk import disk_cache
from ..cache.memory import MemoryCache
from ..compiler.cuda.toolkit import toolkit_name
from ..compiler.targets import CPU, PTX_VERSIONS, best_for, stand_in_for, target_for
from ..compiler.toolchain import toolchain
from ..core.cuda_kernel import CudaBuild, CudaKernel, CudaSurvey
from ..core.errors import CompileError
from ..core.job import Compiled, Job
from ..core.native import NativeCode
from ..core.packing import pack

Ask = Callable[[CudaSurvey], Compiled]

_modules: MemoryCache[CudaBuild, bytes] = MemoryCache(most=8)


def answer_to(survey: CudaSurvey, name: str, ask: Ask) -> tuple[Compiled, str]:
    """As `DiskCache.obtain`."""
    tools = f"{toolchain(survey.target)}, {toolkit_name()}"
    key = hashlib.sha256(pack((survey, tools))).hexdigest()
    return disk_cache().obtain(key, lambda: ask(survey), name, "bundle")


def _target_for(kernel: CudaKernel, gpu: str) -> str:
    target = target_for([kernel.architecture], stand_in_for(gpu) or gpu)
    if gpu == CPU:
        raise CompileError(f"{kernel.name} is a CUDA kernel, and cannot be compiled for {gpu}")
    if target not in PTX_VERSIONS:
        raise CompileError(f"{kernel.name}: CUDA runs only on NVIDIA's GPUs; load it as HIP")
    if kernel.lto_ir and not best_for([kernel.architecture], target.removesuffix("a")):
        raise CompileError(
            f"{kernel.name} was built for {kernel.architecture}; build its LTO IR for {target}"
        )
    return target


def with_ptx(job: Job, ask: Ask) -> Job:
    """The job's key is that of the source, so it is the same on a machine with another GPU."""

    def built(kernel: NativeCode) -> NativeCode:
        if not isinstance(kernel, CudaKernel):
            return kernel
        name = kernel.source.name if kernel.source else "the LTO IR"
        instances = kernel.instances or (kernel.expression,) * ("<" in kernel.name)
        options = (*kernel.options, *["-lineinfo"] * job.code.line_info)
        target = _target_for(kernel, job.target)
        build = CudaBuild(name, kernel.source, kernel.lto_ir, instances, target, options)
        module, _ = _modules.get(build, lambda: answer_to(build, name, ask)[0].binary)
        return replace(kernel, source=None, lto_ir=b"", module=module)

    linked = (own if isinstance(own, str) else (*map(built, own),) for own in job.code.linked)
    return replace(job, code=replace(job.code, linked=tuple(linked)))
