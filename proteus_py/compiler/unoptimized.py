"""A job's IR with its constants put in, before anything is made of them. It is for people."""

from typing import Any

from ..core.job import Compiled, Job
from ..core.native import NativeJob
from .native.hosting import with_native_code
from .native.stages import folded_native, read_job
from .passes import machine_for, run
from .python_kernels import assemble


def _module(job: Job | NativeJob, libdevice: str, context: Any) -> Any:
    if isinstance(job, NativeJob):
        return folded_native(job, *read_job(job), libdevice, context)
    machine = machine_for(job.target)
    module = assemble(job, machine, context)
    run(module, machine, "sroa")  # so that a constant stands where it is used
    if all(isinstance(linked, str) for linked in job.code.linked):
        return module
    return with_native_code(module, job, libdevice, context)


def unoptimized(job: Job | NativeJob, libdevice: str, context: Any) -> Compiled:
    with _module(job, libdevice, context) as module:
        return Compiled(b"", str(module), None, None, None, 0, 0, False, 0.0)
