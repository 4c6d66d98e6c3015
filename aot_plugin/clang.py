"""Finds a clang whose IR the specializer can read."""

import os
import re
import shutil
import subprocess

from .messages import BuildError

# llvmlite reads the IR of its own LLVM and of earlier ones.
NEWEST = 22
OLDEST = 19
VARIABLE = "PROTEUS_CLANG"


def version_in(banner: str) -> int | None:
    found = re.search(r"clang version (\d+)", banner)
    return int(found[1]) if found else None


def is_readable(version: int | None) -> bool:
    return version is not None and OLDEST <= version <= NEWEST


def check_version(name: str, version: int | None, place: str) -> None:
    if version is None:
        raise BuildError(f"{place}: error: {name} is not clang; use clang {NEWEST}")
    if not is_readable(version):
        raise BuildError(
            f"{place}: error: {name} is clang {version}, which is too "
            f"{'new' if version > NEWEST else 'old'}: annotated code needs clang {OLDEST} to "
            f"{NEWEST}. Use clang {NEWEST}, or build without proteus-cc"
        )


def _version_of(path: str) -> int | None:
    try:
        banner = subprocess.run([path, "--version"], capture_output=True, input=b"").stdout
    except OSError:
        return None
    return version_in(os.fsdecode(banner))


def find_clang(place: str) -> str:
    """For when the user's compiler is not clang. An error names `place`."""
    if chosen := os.environ.get(VARIABLE):
        if not (path := shutil.which(chosen)):
            raise BuildError(f"{place}: error: {VARIABLE} names {chosen}, which is no program")
        check_version(chosen, _version_of(path), place)
        return path

    names = [f"clang-{NEWEST}", "clang", *(f"clang-{n}" for n in range(NEWEST - 1, OLDEST - 1, -1))]
    unfit = []
    for path in filter(None, map(shutil.which, names)):
        version = _version_of(path)
        if is_readable(version):
            return path
        unfit.append((path, version))
    if unfit:
        check_version(*unfit[0], place)
    raise BuildError(
        f"{place}: error: annotated code needs clang {OLDEST} to {NEWEST}, and the PATH has none. "
        f"Install clang-{NEWEST}, or name one in {VARIABLE}"
    )
