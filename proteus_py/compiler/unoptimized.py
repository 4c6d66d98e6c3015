"""A job's IR with its constants put in, before the optimizer has made anything of them."""

from collections.abc import Callable
from dataclasses import replace

from ..core.job import Compiled, Job
from ..core.native import NativeJob
from .marks import watching_stages


def unoptimized(job: Job | NativeJob, compile: Callable[[Job | NativeJob], Compiled]) -> Compiled:
    with watching_stages(keeps_texts=True) as stages:
        compiled = compile(replace(job, tuning=""))
    # Code from other languages joins a Python kernel only after the fold.
    links = isinstance(job, Job) and not all(isinstance(each, str) for each in job.code.linked)
    return replace(compiled, ir=stages.texts["prepare" if links else "fold"])
