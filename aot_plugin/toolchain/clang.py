"""Finds a clang whose IR the specializer can read."""

import os
import re
import shutil
import subprocess

from ..messages import BuildError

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


def _check_program(name: str, path: str, place: str) -> None:
    try:
        result = subprocess.run([path, "--version"], capture_output=True, input=b"")
    except OSError as error:
        raise BuildError(f"{place}: error: {name} does not start: {error.strerror}") from None
    if result.returncode and (said := os.fsdecode(result.stderr).strip()):
        raise BuildError(f"{place}: error: `{name} --version` fails: {said.splitlines()[0]}")
    check_version(name, version_in(os.fsdecode(result.stdout)), place)


def find_clang(place: str) -> str:
    """For when the user's compiler is not clang. An error names `place`."""
    if chosen := os.environ.get(VARIABLE):
        if not (path := shutil.which(chosen)):
            raise BuildError(f"{place}: error: {VARIABLE} names {chosen}, which is no program")
        _check_program(chosen, path, place)
        return path

    names = [f"clang-{NEWEST}", "clang", *(f"clang-{n}" for n in range(NEWEST - 1, OLDEST - 1, -1))]
    unfit = []
    for path in filter(None, map(shutil.which, names)):
        try:
            _check_program(path, path, place)
        except BuildError as error:
            unfit.append(error)
        else:
            return path
    if unfit:
        raise unfit[0]
    raise BuildError(
        f"{place}: error: annotated code needs clang {OLDEST} to {NEWEST}, and the PATH has none. "
        f"Install clang-{NEWEST}, or name one in {VARIABLE}"
    )
