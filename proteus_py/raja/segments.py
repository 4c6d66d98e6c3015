"""The sets of indices that a loop runs over."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

import proteus_py as pj

from .integers import is_marked
from .libraries import dtype_of, is_array
from .policies import Policy
from .schedules import FAR

# That a range starts no lower than this is folded. It proves that `x[i - 4]` does not count from
# the end, without which a stencil could not be vectorized.
_HIGHEST_FLOOR = 4
_FLOORS = [pj.jit_variable(floor) for floor in range(_HIGHEST_FLOOR + 1)]


class ListSegment:
    """A fixed list of indices, for any policy. It is copied to a GPU once, when first used."""

    def __init__(self, indices: Iterable[int]) -> None:
        try:
            host = np.array(indices if is_array(indices) else list(indices))
        except (TypeError, ValueError, RuntimeError) as error:
            raise pj.LaunchError(f"a ListSegment takes integers on the host: {error}") from None
        self._indices = host if host.size else np.zeros(0, np.int64)
        _check_indices(self._indices)
        self._copies: dict[int | None, pj.DeviceArray] = {}

    def __len__(self) -> int:
        return len(self._indices)

    def __iter__(self) -> Iterator[int]:
        return iter(self._indices.tolist())

    def __repr__(self) -> str:
        return f"ListSegment({self._indices})"

    def _beside(self, policy: Policy, body: object) -> Any:
        if policy.device == "cpu" or not len(self):
            return self._indices
        device = pj.device_in(body)
        if device not in self._copies:
            self._copies[device] = pj.to_device(self._indices, device)
        return self._copies[device]


class IndexSet:
    """Segments of any kinds, which `forall` runs one after the other."""

    def __init__(self, segments: Iterable[Any] = ()) -> None:
        if isinstance(segments, range) or not isinstance(segments, Iterable):
            raise pj.LaunchError(f"an IndexSet takes a list of segments, not {segments!r}")
        self.segments: list[Any] = []
        for segment in segments:
            self.append(segment)

    def append(self, segment: Any) -> None:
        self.segments += segment.segments if isinstance(segment, IndexSet) else [checked(segment)]

    def __len__(self) -> int:
        return sum(map(len, self.segments))

    def __repr__(self) -> str:
        return f"IndexSet({self.segments})"


def _check_indices(array: Any) -> None:
    if len(array.shape) != 1 or dtype_of(array).kind not in "iu":
        raise pj.LaunchError(
            "a list of indices must have one axis and hold integers, but this has the shape "
            f"{tuple(array.shape)} and holds {dtype_of(array)}"
        )


def checked(segment: Any) -> Any:
    """A range, a ListSegment or an array."""
    if isinstance(segment, range):
        if max(abs(segment.start), abs(segment.stop), abs(segment.step)) >= FAR:
            raise pj.LaunchError(f"the bounds of {segment} must be below 2**59 in size")
    elif isinstance(segment, list | tuple):
        if segment and isinstance(segment[0], range):
            raise pj.LaunchError(
                "one loop cannot take several ranges; nest them with raja.kernel, or run them in "
                "turn with an IndexSet"
            )
        return ListSegment(segment)
    elif is_array(segment):
        _check_indices(segment)
    elif not isinstance(segment, ListSegment):
        raise pj.LaunchError(
            "a segment is a range, or a list or array of indices, and forall also takes an "
            f"IndexSet; got {segment!r}"
        )
    return segment


def axis_from(start: int, step: int) -> tuple[Any, ...]:
    """A range as `schedules.index_at` takes it."""
    stride = None if step == 1 else step
    if start <= 0:
        return None, start or None, stride
    floor = start if start < _HIGHEST_FLOOR else _HIGHEST_FLOOR
    return _FLOORS[floor], start - floor, stride


def axis_of(segment: Any, policy: Policy, body: object) -> tuple[Any, int]:
    """Any segment as `schedules.index_at` takes it, and its length."""
    segment = checked(segment)
    if not isinstance(segment, range):
        array = segment._beside(policy, body) if isinstance(segment, ListSegment) else segment
        return array, array.shape[0]
    axis = axis_from(segment.start, segment.step)
    if is_marked(segment):
        return pj.jit_variable(axis), pj.jit_variable(len(segment))
    return axis, len(segment)
