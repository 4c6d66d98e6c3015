"""Times a specialization with nothing cached, from source to cubin. It needs no GPU.

Both compilers are loaded beforehand. The time of whole programs includes starting ours.
"""

import functools
import tempfile

import proteus_py as pj

from ..baselines import cuda_c
from ..measuring import wall_clock
from . import rivals
from .case import Case


@pj.kernel
def _empty() -> None:
    pass


@functools.cache
def _load_compilers(target: str) -> None:
    cuda_c.by_nvrtc("KERNEL empty() {}", target)
    _empty.compile(target=target)


def measure(case: Case, target: str) -> dict[str, float]:
    """Call it before the case's kernels have been used, or it finds them in memory."""

    def ours() -> None:
        for launch in case.launches:
            if launch.compile(case.arguments, target).origin != "compiled":
                raise SystemExit(f"{case.title} was cached")

    before = pj.config.to_dict()
    with tempfile.TemporaryDirectory() as folder:
        pj.configure(jit="always", cache_dir=folder)
        try:
            _load_compilers(target)
            pasted = functools.partial(cuda_c.by_nvrtc, rivals.pasted_source(case), target)
            return {"NVRTC": wall_clock(pasted, 1), "ours": wall_clock(ours, 1)}
        finally:
            pj.configure(**before)
