"""The names by which compilers, and the launchers that stand right before them, are known."""

import os
from collections.abc import Sequence

# These start the same compiler more than once, or not at all, so proteus-cc has to stand in front.
LAUNCHERS = ("ccache", "sccache", "buildcache", "distcc", "icecc")
# A script of one of these names may lead to any compiler.
GENERIC = ("cc", "c++")
COMPILERS = (
    *GENERIC,
    *("nvcc", "clang", "clang++", "flang", "flang-new", "gcc", "g++", "gfortran"),
    *("nvc", "nvc++", "nvfortran", "icx", "icpx", "ifx", "icc", "icpc", "ifort"),
)


def known_name(path: str) -> str | None:
    """Without a folder, a target or a version. driver/interceptor.c reads a name alike."""
    name = os.path.basename(path)
    stem, dash, version = name.rpartition("-")
    name = stem if dash and not version.strip("0123456789.") else name
    return next((known for known in COMPILERS if f"-{name}".endswith(f"-{known}")), None)


def count_launchers(words: Sequence[str]) -> int:
    """How many stand at the start of a command."""
    count = 0
    while count + 1 < len(words) and os.path.basename(words[count]) in LAUNCHERS:
        count += 1
    return count


def is_for_launcher(words: Sequence[str]) -> bool:
    """Whether the command asks something of a launcher itself, as `ccache --show-stats` does."""
    is_launcher = os.path.basename(words[0]) in LAUNCHERS
    return is_launcher and (not words[1:] or words[1].startswith("-"))
