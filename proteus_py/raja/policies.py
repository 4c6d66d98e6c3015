"""Where a loop runs, and how it is laid out there."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypedDict, Unpack

import proteus_py as pj
from proteus_py.deferred import run_queued

from .integers import integers, is_integer, permutation

_FLAGS = ("debug", "fastmath", "fuse")
_FOR_ALL = ("order", "tile", "collapse", *_FLAGS)
_FOR_BLOCKS = ("block", "stream", "wait")


class _Options(TypedDict, total=False):
    stream: Any
    wait: bool
    order: Sequence[int] | None
    tile: int | Sequence[int] | None
    collapse: int | None
    debug: bool
    fastmath: bool
    fuse: bool


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """Call one of the four, such as `cuda_exec(128, stream=s)`, for a copy with other options."""

    name: str
    device: str
    _is_parallel: bool
    _is_ordered: bool = False
    block: int | None = None
    stream: Any = None
    wait: bool = False
    order: tuple[int, ...] | None = None
    tile: tuple[int, ...] | None = None
    collapse: int | None = None
    debug: bool = False
    fastmath: bool = False
    fuse: bool = False

    def __call__(self, block: int | None = None, **options: Unpack[_Options]) -> "Policy":
        # Loops are kept by their policy, so one that is written out at each call must be the same.
        try:
            return _same_variant(self, block, **options)
        except TypeError:  # an option has no hash
            return _variant(self, block, **options)

    def __repr__(self) -> str:
        given = ((name, getattr(self, name)) for name in (*_FOR_BLOCKS, *_FOR_ALL))
        options = ", ".join(f"{name}={value!r}" for name, value in given if value)
        return f"{self.name}({options})" if options else self.name


def _checked(name: str, value: Any) -> Any:
    if name in (*_FLAGS, "wait"):
        if not isinstance(value, bool):
            raise pj.ConfigError(f"`{name}` must be True or False, not {value!r}")
        return bool(value)
    if name == "stream" or value is None:
        return value
    if name in ("order", "tile"):
        return permutation(value) if name == "order" else integers("`tile`", value, 1)
    most = 1024 if name == "block" else 64
    if not (is_integer(value) and 1 <= value <= most):
        raise pj.ConfigError(f"`{name}` must be an integer from 1 to {most}, not {value!r}")
    return int(value)


def _variant(policy: Policy, block: int | None, /, **options: Any) -> Policy:
    if block is not None:
        options["block"] = block
    allowed = (*_FOR_BLOCKS, *_FOR_ALL) if policy.block else _FOR_ALL
    for name in options:
        if name not in allowed:
            raise pj.ConfigError(
                f"{policy.name} has no option `{name}`; it has {', '.join(allowed)}"
            )
    return dataclasses.replace(policy, **{n: _checked(n, value) for n, value in options.items()})


_same_variant = functools.lru_cache(maxsize=256, typed=True)(_variant)


def check_policy(what: str, policy: object) -> None:
    """Begins any work that is not queued, so it also runs the loops that are."""
    if pj.in_kernel():
        pj.refuse(f"only Python can call raja.{what}", "in a body, write a `for` loop")
    run_queued()
    if not isinstance(policy, Policy):
        raise pj.LaunchError(
            f"{what}: the first argument must be a policy, such as raja.seq_exec, "
            f"raja.parallel_exec or raja.cuda_exec(256); got {policy!r}"
        )


def refuse_capture(what: str, policy: Policy, arguments: object, remedy: str) -> None:
    """For work on memory that is used again afterwards, where a graph would go on writing."""
    if policy.device == "gpu" and pj.is_capturing(arguments, policy.stream):
        raise pj.LaunchError(f"{what} cannot be captured in a CUDA graph; {remedy}")


def finish(policy: Policy, arguments: object) -> None:
    """Waits for the work that was queued on `arguments`."""
    if hasattr(policy.stream, "synchronize"):
        policy.stream.synchronize()
    else:
        pj.synchronize(pj.device_in(arguments))


seq_exec = Policy("seq_exec", "cpu", _is_parallel=False, _is_ordered=True)
simd_exec = Policy("simd_exec", "cpu", _is_parallel=False)
parallel_exec = Policy("parallel_exec", "cpu", _is_parallel=True)
cuda_exec = Policy("cuda_exec", "gpu", _is_parallel=True, block=256)
