"""What is known of all loops with one policy and one signature, and each such loop."""

from collections.abc import Hashable
from dataclasses import dataclass
from types import CodeType
from typing import Any

import proteus_py as pj
from proteus_py import deferred

from ..policies import Policy
from ..reducers import Reducer
from ..schedules import index_at
from ..wrappers import name_of, options_of
from .tampering import Seal


@dataclass(frozen=True)
class Indirect:
    """Makes a loop over lists or marked ranges one over their positions."""

    _axes: Any
    _body: Any

    def __call__(self, *positions: Any) -> None:
        indices: Any = ()
        for axis, position in zip(self._axes, positions, strict=True):
            indices += (index_at(axis, position),)
        self._body(*indices)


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
    return pj.kernel(point, jit="off", **options_of(policy))


def _obstacle_in(policy: Policy, body: Any) -> str:
    if str(body.__module__).startswith("proteus_py."):
        return "belongs to a scan or a sort"
    if pj.config.interpret or pj.config.jit == "off":
        return "is interpreted" if pj.config.interpret else 'runs under jit="off"'
    if policy.fastmath:
        return "has fastmath, whose roundings depend on the code around them"
    return "waits for its end" if policy.wait else ""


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
        self.reducers = tuple((reducer._kind, reducer._form.identity) for reducer in reducers)
        kernel = _one_point(policy, self.name)
        self.effects = deferred.Effects(kernel, (0,) * rank, snapshot, self.reducers)
        self.obstacle = _obstacle_in(policy, body) or self.effects.obstacle
        self.seal = Seal(self.name, self.effects, ()) if self.effects.has_guards else None
        may_be_captured = reducers and policy.stream is not None
        self.is_plain = not (self.obstacle or self.seal or self.effects.tables or may_be_captured)
        self.is_new = True
        self.loops: dict[Hashable, Loop] = {}  # by their ranges
        self.plans = 0  # the sequences with it that have been planned
        self.record = deferred.record_merge([self.name], "at once", f"it {self.obstacle}")


class Loop:
    """There is one for each kind and ranges, so a sequence of them is quick to look up."""

    def __init__(self, kind: Kind, ranges: tuple[range, ...]) -> None:
        self.kind, self.ranges, self.entry = kind, ranges, (self, kind.effects.roles)
