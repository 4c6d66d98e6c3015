"""Sorts queued loops into as few launches as their dependences allow.

Loops that share one nest are a stage. A launch is one stage, or several small ones.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import proteus_py as pj
from proteus_py import deferred

from ..planning import Plan, plan_nest, plan_stage
from ..wrappers import lanes_for
from .bodies import Loop

MOST_LOOPS = 64  # in one kernel

# The most points of a stage that shares a launch, and of all stages that one core runs in turn.
_SMALL = {"cpu": 1 << 14, "gpu": 1 << 16}
_IN_TURN = 1 << 16

# About 60 microseconds of one core. Less work than this does not repay waking the others.
_FEW_INSTRUCTIONS = 1 << 21

# Rough microseconds on a GPU: of a launch, of a block's wait for memory, and of an instruction.
_LAUNCH, _MEMORY, _INSTRUCTION = 4.0, 0.4, 0.002


class Member:
    def __init__(self, number: int, loop: Loop, snapshot: deferred.Snapshot) -> None:
        self.number, self.kind, self.name = number, loop.kind, loop.kind.name
        self.loop, self.ranges = loop, loop.ranges
        self.points = math.prod(map(len, self.ranges))
        self.reducers = set(map(id, snapshot.placeholders))
        self.place = loop.kind.policy, snapshot.streams, pj.device_in(snapshot)
        self._footprint = loop.kind.effects.footprint(self.ranges, snapshot, loop.kind.reducers)
        self._dependences: dict[Member, deferred.Dependence | None] = {}

    def dependence_on(self, other: "Member") -> deferred.Dependence | None:
        if other not in self._dependences:
            self._dependences[other] = self._footprint.dependence_on(other._footprint)
        return self._dependences[other]


def _covers(outer: Member, inner: Member) -> bool:
    """Whether `inner` can run in the nest of `outer`, behind a test of its indices. The order of a
    sum, and of tiles, depends on the nest."""
    if [(r.start, len(r), r.step) for r in outer.ranges] == [
        (r.start, len(r), r.step) for r in inner.ranges
    ]:
        return True
    return (
        len(outer.ranges) == len(inner.ranges)
        and not (inner.reducers or inner.kind.policy.tile or 2 * inner.points < outer.points)
        and all(
            a.step == b.step == 1 and a.start <= b.start and b.stop <= a.stop
            for a, b in zip(outer.ranges, inner.ranges, strict=True)
        )
    )


def _keeps_lanes(members: Sequence[Member]) -> bool:
    """Which of two zeros is the least depends on how many lanes look for it."""
    is_ordered = members[0].kind.policy._is_ordered
    each = [
        m.kind.reducers for m in members if any(s[0].dtype.kind in "fc" for _, s in m.kind.reducers)
    ]
    whole = lanes_for([reducer for m in members for reducer in m.kind.reducers], is_ordered)
    return all(lanes_for(reducers, is_ordered) == whole for reducers in each)


@dataclass(eq=False)
class Stage:
    members: list[Member]
    limit: str  # what kept its first loop out of the stage before

    @property
    def widest(self) -> Member:
        return max(self.members, key=lambda member: member.points)

    @property
    def reduces(self) -> bool:
        return any(member.reducers for member in self.members)

    def plan(self, is_shared: bool) -> Plan:
        policy, counts = self.widest.kind.policy, tuple(map(len, self.widest.ranges))
        return (plan_stage if is_shared else plan_nest)(policy, counts, self.reduces)

    def has_one_nest(self) -> bool:
        widest = self.widest
        return all(_covers(widest, member) for member in self.members)

    def parts(self) -> "list[Stage]":
        """Small loops that pass nothing on are better side by side, where they overlap."""
        parts: list[Stage] = []
        for new in self.members:
            linked = [part for part in parts if part.must_precede(new)]
            members = sorted((m for part in linked for m in part.members), key=self.members.index)
            parts = [part for part in parts if part not in linked]
            parts.append(Stage([*members, new], self.limit))
        return parts if all(part.has_one_nest() and part.is_small() for part in parts) else [self]

    @property
    def block_time(self) -> float:
        """Of one block of a GPU."""
        return _MEMORY + _INSTRUCTION * sum(member.kind.effects.size for member in self.members)

    def is_small(self) -> bool:
        policy = self.widest.kind.policy
        is_alike = self.plan(True).block == (policy.block or 1)
        return is_alike and self.widest.points <= _SMALL["gpu" if policy.block else "cpu"]

    def must_precede(self, new: Member) -> bool:
        return any(
            new.place != old.place or new.reducers & old.reducers or new.dependence_on(old)
            for old in self.members
        )

    def refusal(self, new: Member) -> str:
        """Why the loop cannot be fused with these; empty if it can."""
        for old in self.members:
            if new.place != old.place:
                return f"`{new.name}` has another policy or stream than `{old.name}`"
            if new.reducers & old.reducers:
                return f"`{new.name}` has a reducer of `{old.name}`"
        members = [*self.members, new]
        if not Stage(members, "").has_one_nest():
            return f"`{new.name}` has other indices than `{self.widest.name}`"
        for old in self.members:
            found = new.dependence_on(old)
            # A CPU cannot forward a masked store to the load that follows, and stalls.
            if found and old.points < new.points and not new.kind.policy.block:
                return f"`{new.name}` has more indices than `{old.name}`, on which it depends"
            if found and not found.is_pointwise:
                return f"`{new.name}` may meet other iterations of `{old.name}` in `{found.array}`"
        if not _keeps_lanes(members):
            return f"the reducers of `{new.name}` would take their values in another order"
        return f"a kernel takes {MOST_LOOPS} loops" if len(members) > MOST_LOOPS else ""


def _stages(members: Sequence[Member]) -> list[Stage]:
    """A loop joins the latest stage that takes it, if it can pass those in between."""
    stages: list[Stage] = []
    for new in members:
        home, limit = None, ""
        for stage in reversed(stages):
            if not (refusal := stage.refusal(new)):
                home = stage
                break
            limit = limit or refusal
            if stage.must_precede(new):
                limit = refusal
                break
        if home:
            home.members.append(new)
        else:
            stages.append(Stage([new], limit))
    return [part for stage in stages for part in stage.parts()]


@dataclass
class Group:
    stages: list[Stage] = field(default_factory=list)
    is_ordered: bool = False  # a stage depends on an earlier one

    @property
    def members(self) -> list[Member]:
        return [member for stage in self.stages for member in stage.members]

    @property
    def points(self) -> int:
        return sum(stage.widest.points for stage in self.stages)

    @property
    def how(self) -> str:
        if len(self.stages) == 1:
            return "fused" if len(self.members) > 1 else "alone"
        policy = self.members[0].kind.policy
        work = sum(member.points * member.kind.effects.size for member in self.members)
        is_spread = policy.block or (policy._is_parallel and work > _FEW_INSTRUCTIONS)
        return "side by side" if is_spread and not self.is_ordered else "in turn"

    @property
    def gpu_time(self) -> float:
        """Stages that depend on each other leave the work of all their blocks to one."""
        if self.is_ordered:
            return _LAUNCH + sum(s.block_time * s.plan(True).partials for s in self.stages)
        return _LAUNCH + max(stage.block_time for stage in self.stages)

    def joined_by(self, stage: Stage) -> "Group | None":
        old, first = self.members, stage.members[0]
        if (
            not (stage.is_small() and self.stages[0].is_small())
            or first.place != old[0].place
            or len(old) + len(stage.members) > MOST_LOOPS
            or any(a.reducers & b.reducers for a in old for b in stage.members)
        ):
            return None
        depends = any(each.must_precede(new) for each in self.stages for new in stage.members)
        joined = Group([*self.stages, stage], self.is_ordered or depends)
        policy = first.kind.policy
        if not (joined.is_ordered and policy._is_parallel):
            return joined
        if policy.block:
            return joined if joined.gpu_time <= self.gpu_time + Group([stage]).gpu_time else None
        return joined if joined.points <= _IN_TURN else None

    def pieces(self) -> "list[Group]":
        """For a group whose arguments are too many for one launch."""
        if (middle := len(self.stages) // 2) > 0:
            pieces = [self.stages[:middle], self.stages[middle:]]
        else:
            members, middle, limit = self.members, len(self.members) // 2, self.stages[0].limit
            pieces = [[Stage(half, limit)] for half in (members[:middle], members[middle:])]
            if not all(stage.has_one_nest() for (stage,) in pieces):  # the widest loop held them
                pieces = [[Stage([member], limit)] for member in members]
        for piece in pieces[1:]:
            piece[0].limit = "they capture more than one launch can take"
        return [Group(piece, self.is_ordered) for piece in pieces]


def groups_of(loops: Sequence[Loop], snapshots: Sequence[deferred.Snapshot]) -> list[Group]:
    groups: list[Group] = []
    for stage in _stages(list(map(Member, range(len(loops)), loops, snapshots))):
        if groups and (joined := groups[-1].joined_by(stage)):
            groups[-1] = joined
        else:
            groups.append(Group([stage]))
    return groups
