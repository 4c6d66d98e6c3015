"""The folded values of a cache entry, as one line."""

from ..cache.native_traits import value_text
from ..core.job import Job
from ..core.native import NativeCode
from ..core.packing import unpack
from ..core.provenance import Provenance


def constants_of(provenance: Provenance) -> str:
    if isinstance(job := provenance.job, Job):
        return provenance.constants
    try:
        folds = zip(unpack(job.code, NativeCode).folds, job.values, strict=True)
        return ", ".join(f"{f.name}={value_text(f.type, v)}" for f, v in folds if v is not None)
    except (AttributeError, TypeError, ValueError):
        return ""
