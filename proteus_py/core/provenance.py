"""What a piece of code was compiled from. Its cache entry keeps that, so that the entry alone is
enough to show the code beside the generic kernel's. No launch reads it."""

import zlib
from dataclasses import dataclass, replace

from .job import Compiled, Fact, Job, Shape
from .native import NativeJob
from .packable import packable
from .packing import pack, unpack
from .schema import conforms

# The tuning of a job that asks only for its IR, as it is before the optimizer. No candidate has it.
UNOPTIMIZED = "unoptimized"

_MOST_BYTES = 1 << 30


@packable
@dataclass(frozen=True)
class Provenance:
    job: Job | NativeJob
    # Of a Job only: a NativeJob's code says what is folded.
    generic: tuple[tuple[Fact, ...], Shape] | None = None
    constants: str = ""

    @property
    def generic_job(self) -> Job | NativeJob:
        job = replace(self.job, tuning="")
        if isinstance(job, NativeJob):
            return replace(job, values=(None,) * len(job.values), block=None, grid=(None,) * 3)
        return replace(job, facts=self.generic[0], shape=self.generic[1]) if self.generic else job

    def packed(self) -> bytes:
        return zlib.compress(pack(self), 1)

    def added_to(self, compiled: Compiled) -> Compiled:
        return replace(compiled, provenance=self.packed())


def provenance_of(compiled: Compiled) -> Provenance | None:
    """None if the entry has none, or one that this release cannot read."""
    try:
        found = unpack(
            zlib.decompressobj().decompress(compiled.provenance, _MOST_BYTES), Provenance
        )
    except (ValueError, zlib.error):
        return None
    return found if conforms(found, Provenance) else None
