"""The targets that can be compiled for."""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from ..core.errors import CompileError

CPU = "cpu"
MOST_STATIC_SHARED = 48 << 10  # bytes in a block of an NVIDIA GPU

# The PTX version for each architecture that both LLVM 22 and CUDA 13 know. LLVM ends the process
# if it is too old, and below 8.1 a kernel's parameters are limited to 4 KB.
PTX_VERSIONS = {
    "sm_75": 85,
    "sm_80": 85,
    "sm_86": 85,
    "sm_87": 85,
    "sm_88": 90,
    "sm_89": 85,
    "sm_90": 85,
    "sm_90a": 85,
    "sm_100": 86,
    "sm_100a": 86,
    "sm_103": 88,
    "sm_110": 90,
    "sm_120": 87,
    "sm_121": 88,
}

# The newest PTX of each CUDA 12, from 12.0 on.
_PTX_OF_CUDA_12 = ("8.0", "8.1", "8.2", "8.3", "8.4", "8.5", "8.5", "8.6", "8.7", "8.8")

# AMD's architectures, as the ROCm device libraries number them. Both have wavefronts of 64 lanes.
AMD_VERSIONS = {"gfx90a": 9010, "gfx942": 9402}

_GPUS = (*PTX_VERSIONS, *AMD_VERSIONS)
_FEATURES = re.compile(r"^(gfx\w+)(?::(?:sramecc|xnack)[+-])+$")


class Family(NamedTuple):
    """The targets that one back end serves."""

    name: str  # of its folder in `backends`
    prefix: str  # of the targets' names
    runs_older_code: bool = False  # that of any architecture with a lower number


HOST, NVPTX, AMDGPU = FAMILIES = (
    Family("cpu", CPU),
    Family("nvptx", "sm_", runs_older_code=True),
    Family("amdgpu", "gfx"),
)


def ptx_for_cuda_12(ptx: str, minor: int) -> str:
    """Its tools refuse a later version outright, though few kernels use anything of it."""
    known = _PTX_OF_CUDA_12[min(minor, len(_PTX_OF_CUDA_12) - 1)]
    return re.sub(r"(?m)(?<=^\.version )\S+", lambda own: min(own[0], known), ptx, count=1)


def family_of(target: str) -> Family:
    """A host function's architecture is empty."""
    return next((family for family in FAMILIES if target.startswith(family.prefix)), HOST)


def without_features(target: str) -> str:
    """ "gfx90a" for "gfx90a:sramecc+:xnack-". Our code runs with either setting of both."""
    return _FEATURES.sub(r"\1", target)


def number_of(target: str) -> int:
    """90 for "sm_90" and "sm_90a", and 0 for what names no architecture."""
    digits = target.removeprefix("sm_").removesuffix("a")
    return int(digits) if digits.isdecimal() and len(digits) < 5 else 0


def best_for(architectures: Iterable[str], gpu: str) -> str | None:
    """The newest of those whose code the GPU can run."""
    if not family_of(gpu).runs_older_code:
        return gpu if gpu in architectures else None
    fitting = [
        each
        for each in architectures
        if family_of(each) is family_of(gpu)
        and number_of(each) <= number_of(gpu)
        and (each == gpu + "a" or not each.endswith("a"))
    ]
    return max(fitting, key=lambda each: (number_of(each), each), default=None)


def target_for(architectures: Collection[str], gpu: str) -> str:
    """The GPU's own target, or "sm_90a" for "sm_90" if the code was built for that in its place."""
    specific = gpu + "a"
    is_specific = specific in architectures and specific in PTX_VERSIONS
    return specific if is_specific and gpu not in architectures else gpu


def stand_in_for(target: str) -> str | None:
    """For a GPU that came after the toolchain: the target whose PTX its driver is to compile."""
    older = [known for known in PTX_VERSIONS if number_of(known) < number_of(target)]
    if target in PTX_VERSIONS or not older or target.endswith("a"):
        return None
    return older[-1].removesuffix("a")


def check_target(target: object) -> str:
    if not isinstance(target, str) or without_features(target) not in (CPU, *_GPUS):
        raise CompileError(f"unknown target {target!r}; the targets are {CPU}, {', '.join(_GPUS)}")
    return without_features(target)


def check_gpus(targets: Iterable[object]) -> list[str]:
    """Each once, in order."""
    for target in (targets := list(targets)):
        if not isinstance(target, str) or without_features(target) not in _GPUS:
            known = ", ".join(_GPUS)
            raise CompileError(f"unknown architecture {target!r}; the architectures are {known}")
    return list(dict.fromkeys(without_features(str(target)) for target in targets))
