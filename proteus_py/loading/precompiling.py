"""Compiles the kernels of a bundle as they are, for GPUs that are named ahead of time."""

import warnings
import zlib
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

from ..compiler.targets import family_of
from ..core.bundle import TypedCode
from ..core.config import settings
from ..core.errors import CompileError, ProteusWarning
from ..core.job import Fact, Job, KernelCode, Parameter, Shape
from ..core.precompiled import Precompiled
from ..frontend import entry
from ..frontend.model.types import Tuple
from ..worker.client import compile_in_worker
from . import typed
from .fallback import Item, identity_of
from .languages import native_function


def _generic_code(item: Item) -> KernelCode | None:
    """None unless Python can launch it on a GPU."""
    if isinstance(item, TypedCode):
        if not item.is_kernel or item.device == "cpu":
            return None
        routine, declared = typed.routine_for(item), typed.declared_types(item)
    elif item[0].is_kernel and (flattened := native_function(item).flattened()):
        routine, declared = flattened
    else:
        return None
    parts = Tuple(tuple(declared.values())).parts
    parameters = [Parameter(str(n), part, 8 * n) for n, part in enumerate(parts)]
    return entry.lower(routine, declared, parameters, 8 * len(parts), line_info=False).code


def _precompiled(item: Item, code: KernelCode, target: str) -> Precompiled | None:
    job = Job(code, (Fact(),) * len(code.parameters), Shape(counted=True), target, toolchain="")
    try:
        compiled = compile_in_worker(job)
    except CompileError as error:
        is_open = item.externals if isinstance(item, TypedCode) else item[0].externals
        if not is_open and (isinstance(item, TypedCode) or not item[0].imports):
            raise
        warnings.warn(f"not precompiled: {error}", ProteusWarning, stacklevel=1)
        return None
    return Precompiled(
        *identity_of(item),
        target=target,
        entry=code.symbol,
        cubin=compiled.binary,
        ptx=zlib.compress((compiled.ptx or "").encode()),
        parameter_bytes=code.parameter_bytes,
        registers=compiled.registers or 0,
        spill_bytes=compiled.spill_bytes or 0,
        shared_bytes=compiled.shared_bytes,
        extra_shared_bytes=compiled.geometry.extra_shared_bytes,
        is_cooperative=compiled.geometry.is_cooperative,
    )


def _of_its_maker(item: Item, targets: Sequence[str]) -> list[str]:
    """A Python kernel is for any GPU, a CUDA kernel for NVIDIA's and a HIP kernel for AMD's."""
    if isinstance(item, TypedCode):
        return list(targets)
    return [
        t for t in targets if any(family_of(t) is family_of(code.architecture) for code in item)
    ]


def precompile(items: Iterable[Item], targets: Sequence[str]) -> list[Precompiled]:
    kernels = [(item, code) for item in items if targets and (code := _generic_code(item))]
    pool = ThreadPoolExecutor(settings().compile_threads)
    try:
        builds = [
            pool.submit(_precompiled, item, code, target)
            for item, code in kernels
            for target in _of_its_maker(item, targets)
        ]
        return [built for build in builds if (built := build.result())]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
