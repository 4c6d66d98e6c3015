"""How the toolchain gets into the keys of a native program, which starts no Python when it is warm.

The program digests the job, and the key is the digest of that and of the toolchain's name. A worker
leaves that name in the cache, in a note for the Python that runs it. The note has fingerprints of
the toolchain's files, by which the program (runtime/program/builds/cache_toolchain.c) sees an
upgrade. A second copy, for no Python at all, serves machines that cannot compile.
"""

import hashlib
import os
import sys

from ..compiler.targets import CPU, PTX_VERSIONS
from ..compiler.toolchain import fingerprints, tools
from ..core.code_digest import code_digest
from ..core.cuda_release import cuda_release
from ..core.job import AnyJob
from ..core.packing import pack
from ..core.version import __version__
from .disk import DiskCache
from .entries import TOOLCHAIN


def job_digest(job: AnyJob, build: bytes, release: str, processor: bytes) -> str:
    """As runtime/program/builds/job.c takes it.

    `build` is the job's code, packed as in the program.
    """
    fields = {
        "": "Job",
        "code": code_digest(build),
        "facts": [{"": "Fact", "constant": fact.constant} for fact in job.facts],
        "shape": {"": "Shape", "block": job.shape.block, "grid": job.shape.grid},
        "target": job.target,
        "tuning": job.tuning,
        "link": [{"": "LinkInput", "kind": "", "data": each.data} for each in job.link],
        "tables": job.tables,
    }
    return hashlib.sha256(pack([release, processor, fields])).hexdigest()


def stored_key(
    disk: DiskCache,
    digest: str,
    target: str,
    python: str | bytes = sys.executable,
    release: str = __version__,
) -> str:
    """The key for a job's digest. `release` is that of the program's runtime. Leaves the notes."""
    note = {"name": tools(target), "files": fingerprints(target)}
    kind = (
        "cpu"
        if target == CPU
        else "gpu 12"
        if target in PTX_VERSIONS and cuda_release() == 12
        else "gpu"
    )
    for owner in (os.fsencode(python), b""):
        subject = f"toolchain {release} {kind} ".encode() + owner
        key = hashlib.sha256(subject).hexdigest()
        if disk.read(key, TOOLCHAIN) != note:
            disk.write(key, TOOLCHAIN, note)
    return hashlib.sha256(f"{digest} {note['name']}".encode()).hexdigest()
