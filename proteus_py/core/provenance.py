"""What a piece of code was compiled from. Its cache entry keeps that, so that the entry alone is
enough to show the code beside the generic kernel's. No launch reads it."""

import ctypes
import struct
import zlib
from dataclasses import replace

from .frozen import frozen
from .job import AnyJob, Compiled, Fact, Job, Shape
from .native import CType, NativeCode
from .packable import packable
from .packing import pack, unpack
from .schema import conforms

# The tuning of a job that asks only for its IR, as it is before the optimizer. No candidate has it.
UNOPTIMIZED = "unoptimized"

_MOST_BYTES = 1 << 30


@packable
@frozen
class Provenance:
    job: AnyJob
    generic: tuple[tuple[Fact, ...], Shape] | None = None  # unless they are the job's own
    constants: str = ""

    @property
    def generic_job(self) -> AnyJob:
        facts, shape = self.generic or (self.job.facts, self.job.shape)
        return replace(self.job, facts=facts, shape=shape, tuning="")

    def packed(self) -> bytes:
        return zlib.compress(pack(self), 1)


def _value_text(type_: CType, value: bytes) -> str:
    if len(value) == type_.size and type_.kind in ("int", "uint", "bool"):
        return str(int.from_bytes(value, "little", signed=type_.kind == "int"))
    if len(value) == type_.size == 8 and type_.kind == "float":
        return repr(struct.unpack("d", value)[0])
    if len(value) == type_.size == 4 and type_.kind == "float":
        texts = [f"{struct.unpack('f', value)[0]:.{digits}g}" for digits in range(6, 10)]
        return next((t for t in texts if bytes(ctypes.c_float(float(t))) == value), texts[-1])
    import hashlib  # which a worker would load for nothing, on the clock of the first launch

    return f"<{len(value)} bytes, {hashlib.sha256(value).hexdigest()[:8]}>"


def folded_values(job: Job[NativeCode]) -> list[tuple[str, str]]:
    """The name and the text of each."""
    folds = zip(job.code.folds, (fact.constant for fact in job.facts), strict=False)
    return [(fold.name, _value_text(fold.type, value)) for fold, value in folds if value]


def native_provenance(job: Job[NativeCode]) -> Provenance:
    constants = ", ".join(f"{name}={text}" for name, text in folded_values(job))
    return Provenance(job, ((Fact(),) * len(job.facts), Shape()), constants)


def provenance_of(compiled: Compiled) -> Provenance | None:
    """None if the entry has none, or one that this release cannot read."""
    try:
        found = unpack(
            zlib.decompressobj().decompress(compiled.provenance, _MOST_BYTES), Provenance
        )
    except (ValueError, zlib.error):
        return None
    return found if conforms(found, Provenance) else None
