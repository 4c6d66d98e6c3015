"""The folded values of a cache entry, as one line."""

import contextlib

import numpy as np

from ..core.job import Job
from ..core.native import CType, NativeCode
from ..core.packing import unpack
from ..core.provenance import Provenance

_LETTERS = {"bool": "u", "int": "i", "uint": "u", "float": "f"}


def _shown(type_: CType, value: bytes) -> str:
    if type_.kind in _LETTERS and len(value) == type_.size and type_.size in (1, 2, 4, 8):
        with contextlib.suppress(TypeError):  # a float of one byte
            return str(np.frombuffer(value, f"{_LETTERS[type_.kind]}{type_.size}")[0])
    return f"<{len(value)} bytes>"


def constants_of(provenance: Provenance) -> str:
    if isinstance(job := provenance.job, Job):
        return provenance.constants
    try:
        folds = zip(unpack(job.code, NativeCode).folds, job.values, strict=True)
        return ", ".join(f"{f.name}={_shown(f.type, v)}" for f, v in folds if v is not None)
    except (AttributeError, TypeError, ValueError):
        return ""
