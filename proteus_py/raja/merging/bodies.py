"""What is known of all loops with one policy and one signature, and what is queued of each."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType
from typing import Any, NamedTuple

import proteus_py as pj
from proteus_py import deferred

from ..policies import Policy
from ..reducers import Reducer
from ..schedules import index_at
from ..wrappers import name_of
from . import records


@dataclass(frozen=True)
class Indirect:
    """Makes a loop over lists or marked ranges one over their positions."""

    axes: Any
    body: Any

    def __call__(self, *positions: Any) -> None:
        indices: Any = ()
        for axis, position in zip(self.axes, positions, strict=True):
            indices += (index_at(axis, position),)
        self.body(*indices)


def _one_point(policy: Policy, name: str) -> pj.Kernel:
    def point(indices: Any, body: Any, reducers: Any) -> None:
        accumulators: Any = ()
        for kind, identity in reducers:
            fields: Any = ()
            for item in identity:
                fields += (pj.local_array(1, item.dtype),)
            accumulators += (kind(fields, pj.local_array((), pj.i64)),)
        pj.substitute(body, accumulators)(*indices)

    point.__name__ = name
    return pj.kernel(point, device=policy.device, debug=policy.debug, fuse=policy.fuse, jit="off")  # type: ignore[arg-type]


def _obstacle_in(policy: Policy, body: Any) -> str:
    if str(body.__module__).startswith("proteus_py."):
        return "belongs to a scan or a sort"
    if policy.fastmath:
        return "has fastmath, whose roundings depend on the code around them"
    return "waits for its end" if policy.wait else ""


def _stream_reader(snapshot: deferred.Snapshot) -> Callable[[], object] | None:
    """CuPy destroys a stream with its object, which a queued loop must therefore hold."""
    cupy = sys.modules.get("cupy")
    if cupy and any(isinstance(array, cupy.ndarray) for array in snapshot.arrays):
        return cupy.cuda.get_current_stream  # type: ignore[no-any-return]
    return None


class Kind:
    """It raises what a launch of the body would."""

    def __init__(
        self,
        policy: Policy,
        origin: CodeType | type,
        rank: int,
        body: Any,
        snapshot: deferred.Snapshot,
    ) -> None:
        self.policy, self.origin, self.name = policy, origin, name_of(origin)
        reducers: tuple[Reducer, ...] = snapshot.placeholders
        self.reducers = tuple((reducer._kind, reducer._identity) for reducer in reducers)
        kernel = _one_point(policy, self.name)
        self.effects = deferred.Effects(kernel, (0,) * rank, snapshot, self.reducers)
        self.roles, self.stream_reader = self.effects.roles, _stream_reader(snapshot)
        self.obstacle = _obstacle_in(policy, body) or self.effects.obstacle
        self.is_plain = not (self.obstacle or self.effects.has_guards or self.stream_reader)
        self.plans = 0  # the sequences with it that have been planned
        self.record = records.record((self.name,), "at once", f"it {self.obstacle}")


class Loop(NamedTuple):
    """The queue has plain tuples of these fields, which are quicker to make."""

    kind: Kind
    ranges: Any  # one, or a tuple of them
    snapshot: deferred.Snapshot
    roles: bytes

    @property
    def nest(self) -> tuple[range, ...]:
        return self.ranges if isinstance(self.ranges, tuple) else (self.ranges,)
