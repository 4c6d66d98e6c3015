"""Recordings: the jobs of a run, kept so that they can be compiled somewhere else.

A recording is a folder with one file for each job: a header, the SHA-256 of the rest, and a
RecordedJob in msgpack. The checksum is also the file's name, so that any number of ranks can record
into one folder, and two recordings merge by copying. runtime/program/builds/recording.c writes the
same format.

Every later release reads these files. A field may be added with a default, here or in a Job; none
may be removed or change its meaning.
"""

import contextlib
import hashlib
import os
import re
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgpack

from .. import _runtime
from ..compiler.targets import CPU
from ..core.code_digest import code_digest
from ..core.config import settings
from ..core.errors import CacheError, ProteusWarning
from ..core.frozen import frozen
from ..core.job import AnyJob, Fact, Job, Shape, cuda_kernel_in
from ..core.link_input import LinkInput
from ..core.native import NativeCode
from ..core.packable import packable
from ..core.packing import pack, unpack
from ..core.version import __version__

VERSION = 1
SUFFIX = ".pjr"

_HEADER = re.compile(rb"proteus-py recording (\d{1,9})\n")
_CHECKSUM_BYTES = 32
_MOST_BYTES = 1 << 30


@packable
@frozen
class RecordedJob:
    release: str
    processor: bytes  # empty for a GPU's job
    job: AnyJob  # with no toolchain
    # Only of a native program: its packed NativeCode for each architecture that it was built for.
    builds: tuple[bytes, ...] = ()


@packable
@frozen
class RecordedNativeJob:
    """What the native programs of release 0.1 wrote in place of a RecordedJob."""

    identity: bytes  # a version, the release, the processor and the job, whose code is a digest
    builds: tuple[bytes, ...]

    def migrated(self) -> RecordedJob:
        """It takes this release, since such a program has to be built again to use the result."""
        _, _, processor, old = msgpack.unpackb(self.identity, use_list=False)
        build = {code_digest(each): each for each in self.builds}[old["code"]]
        job = Job(
            unpack(build, NativeCode),
            tuple(map(Fact, old["values"])),
            Shape(old["block"], old["grid"]),
            old["target"],
            tuning=old.get("tuning", ""),
            link=tuple(LinkInput("", each["data"]) for each in old.get("link", ())),
        )
        return RecordedJob(__version__, processor, job, self.builds)


_unwritable: set[Path] = set()


def _publish(path: Path, contents: bytes) -> None:
    with contextlib.suppress(OSError):
        if path.stat().st_size == len(contents):
            return
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = Path(f"{path}.{os.urandom(8).hex()}.tmp")
    try:
        temporary.write_bytes(contents)
        temporary.replace(path)
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise


def record(job: Job) -> None:
    """Does nothing unless `record_dir` is set."""
    if (folder := settings().record_dir) is None:
        return
    processor = _runtime.processor() if job.target == CPU else b""
    payload = pack(RecordedJob(__version__, processor, replace(job, toolchain="")))
    checksum = hashlib.sha256(payload).digest()
    header = b"proteus-py recording %d\n" % VERSION
    try:
        _publish(folder / (checksum.hex() + SUFFIX), header + checksum + payload)
    except OSError as error:
        if folder not in _unwritable:
            _unwritable.add(folder)
            warnings.warn(
                f"cannot record in {folder} ({error.strerror}), so the recording is incomplete",
                ProteusWarning,
                stacklevel=2,
            )


def files_in(recording: Path) -> list[Path]:
    """`recording` is a folder, or one file of it."""
    if recording.is_file():
        return [recording]
    try:
        files = sorted(path for path in recording.iterdir() if path.suffix == SUFFIX)
    except OSError as error:
        raise CacheError(f"cannot read the recording {recording}: {error.strerror}") from None
    if not files:
        raise CacheError(
            f"nothing is recorded in {recording}; run the program with PROTEUS_RECORD_DIR set to it"
        )
    return files


def _current(recorded: RecordedJob) -> RecordedJob:
    job: Any = recorded.job
    if (kernel := cuda_kernel_in(job.code)) and kernel.feeds:
        from .recorded_feeds import without_feeds

        return replace(recorded, job=without_feeds(job, kernel))
    return recorded


def read_recorded(path: Path) -> RecordedJob:
    try:
        data = path.read_bytes() if path.is_file() and path.stat().st_size <= _MOST_BYTES else b""
    except OSError as error:
        raise CacheError(f"cannot read {path}: {error.strerror}") from None
    if header := _HEADER.match(data):
        if int(header[1]) > VERSION:
            raise CacheError(
                f"{path} is a recording of format {int(header[1])}, and this release reads up to "
                f"{VERSION}; upgrade proteus-py"
            )
        start = header.end() + _CHECKSUM_BYTES
        if hashlib.sha256(data[start:]).digest() == data[header.end() : start]:
            with contextlib.suppress(ValueError):
                if isinstance(recorded := unpack(data[start:], object), RecordedJob):
                    return _current(recorded)
                if isinstance(recorded, RecordedNativeJob):
                    return recorded.migrated()
    raise CacheError(f"{path} is not a recording, or is damaged; delete it and record again")
