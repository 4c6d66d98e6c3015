"""Has the AOT step turn C, C++, CUDA and IR files into a bundle, and keeps what it made."""

import base64
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path

from ..cache.disk import disk_cache
from ..compiler.targets import CPU
from ..compiler.toolchain import toolchain
from ..core.config import environment_for
from ..core.errors import CompileError, ProteusWarning
from ..core.job import Compiled
from ..core.packing import pack, unpack
from ..core.snapshot import SNAPSHOT_FLAG, Snapshot
from ..core.version import __version__

_PACKAGES = str(Path(__file__).parents[2])  # the folder that holds the AOT step too
_START = """
import runpy, sys
sys.path.insert(0, sys.argv.pop(1))
runpy.run_module("aot_plugin", run_name="__main__")
"""
# The variables by which the drivers of clang and flang find files, or change their own flags.
COMPILER_VARIABLES = (
    *("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "COMPILER_PATH"),
    *("CCC_OVERRIDE_OPTIONS", "FCC_OVERRIDE_OPTIONS", "CLANG_NO_DEFAULT_CONFIG"),
    *("CUDA_PATH", "ROCM_PATH", "HIP_PATH", "SOURCE_DATE_EPOCH"),
)
COMPILER_PROGRAMS = {
    "PROTEUS_CLANG": ("clang", *(f"clang-{version}" for version in range(19, 23))),
    "PROTEUS_FLANG": ("flang", "flang-22"),
    "": ("ptxas",),  # clang takes CUDA's headers from beside it
}


def _run(words: Sequence[str], output: Path, source: str | None) -> bytes:
    try:
        run = subprocess.run(
            # Without -P, a file in the working folder could shadow a module.
            [sys.executable, "-P", "-c", _START, _PACKAGES, "--bundle", str(output), *words],
            input=(source or "").encode(errors="replace"),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
    except (OSError, ValueError) as error:
        raise CompileError(f"cannot start proteus-cc: {error}") from None
    said = run.stdout.decode(errors="replace").strip()
    if run.returncode or not output.exists():
        raise CompileError(said or f"proteus-cc ended with status {run.returncode}")
    if said:
        warnings.warn(said, ProteusWarning, stacklevel=4)
    return output.read_bytes()


def bundle_of(words: Sequence[str]) -> bytes:
    """`words` are inputs and clang's flags."""
    with tempfile.TemporaryDirectory(prefix="proteus-py-") as folder:
        return _run(words, Path(folder, "bundle"), None)


def _programs(variable: str) -> list[str]:
    chosen = environment_for().get(variable)
    return list(
        filter(None, map(shutil.which, [chosen] if chosen else COMPILER_PROGRAMS[variable]))
    )


def may_have_clang() -> bool:
    """Whether the AOT step is worth starting. It decides which clang, if any, will do."""
    return bool(environment_for().get("PROTEUS_CLANG") or _programs("PROTEUS_CLANG"))


def _compilers() -> list[str]:
    """A digest for each kind of program that the AOT step may pick, empty if there is none."""

    def digest(paths: list[str]) -> str:
        files = [(os.path.realpath(path), os.stat(path)) for path in paths]
        identity = [(path, status.st_size, status.st_mtime_ns) for path, status in files]
        return hashlib.sha256(ascii(identity).encode()).hexdigest() if paths else ""

    return [digest(_programs(variable)) for variable in COMPILER_PROGRAMS]


def _key(words: Sequence[str], contents: bytes) -> str:
    environment = environment_for()
    variables = [environment.get(name) for name in COMPILER_VARIABLES]
    processor = toolchain(CPU) if any(word.endswith("=native") for word in words) else ""
    command = ascii((os.getcwd(), words, variables, processor))
    return hashlib.sha256(pack(("bundle and snapshot", __version__, command, contents))).hexdigest()


def _stored_bundle(words: Sequence[str], contents: bytes) -> bytes | None:
    """None if a build might now give something else. A machine that lacks the compiler takes what
    another has built. The entry has the digests of the compilers and a snapshot in place of IR."""
    if not (entry := disk_cache().load(_key(words, contents))):
        return None
    *compilers, snapshot = entry.ir.split(",")
    if any(now not in ("", then) for now, then in zip(_compilers(), compilers, strict=True)):
        return None
    return entry.binary if unpack(base64.b64decode(snapshot), Snapshot).is_current() else None


def cached_bundle_of(words: Sequence[str], source: str | None, contents: bytes) -> bytes:
    """For one input, which has these `contents`."""
    if stored := _stored_bundle(words, contents):
        return stored
    disk, key, compilers = disk_cache(), _key(words, contents), _compilers()
    disk.check_may_compile("the source" if source else words[0])
    with tempfile.TemporaryDirectory(prefix="proteus-py-") as folder:
        snapshot = Path(folder, "snapshot")
        bundle = _run([*words, f"{SNAPSHOT_FLAG}{snapshot}"], Path(folder, "bundle"), source)
        if snapshot.exists():
            inputs = ",".join([*compilers, base64.b64encode(snapshot.read_bytes()).decode()])
            entry = Compiled(bundle, inputs)
            disk.store(key, entry, "pj.load", "bundle")
    return bundle
