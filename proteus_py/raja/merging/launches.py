"""Runs a group of queued loops, as one launch or as one each."""

import math
import operator
from collections.abc import Iterator, Sequence
from time import monotonic
from typing import Any

import proteus_py as pj
from proteus_py import deferred

from ..loops import bind_nest, lend, run_bound
from ..policies import Policy
from ..segments import axis_from
from . import records
from .bodies import Loop
from .choice import Choice
from .grouping import Group, Member, Stage, groups_of
from .kernels import Nests, merged_kernel

Snapshots = tuple[deferred.Snapshot, ...]


def _box(member: Member, stage: Stage) -> Any:
    if member.points == stage.widest.points:
        return None
    return tuple((axis_from(r.start, 1)[0], r.start, r.stop) for r in member.ranges)


def run_alone(loop: Loop, snapshot: deferred.Snapshot) -> None:
    policy, reducers = loop.kind.policy, snapshot.placeholders
    bound = bind_nest(policy, loop.kind.origin, loop.ranges, bool(reducers), snapshot)
    assert bound
    run_bound(policy, bound, snapshot, reducers)


class Separate:
    """Gives each loop the launch that it has outside a block."""

    def __init__(self, members: Sequence[Member], record: records.Merge) -> None:
        self._record = record
        self._loops: list[tuple[int, Policy, Any]] = []
        for member in members:
            kind = member.kind
            bound = bind_nest(kind.policy, kind.origin, member.ranges, bool(kind.reducers), None)
            self._loops.append((member.number, kind.policy, bound))

    def run(self, snapshots: Snapshots) -> None:
        self._record.runs += 1
        for number, policy, bound in self._loops:
            run_bound(policy, bound, snapshots[number], snapshots[number].placeholders)


class Merged:
    def __init__(self, group: Group, record: records.Merge) -> None:
        members, how = group.members, group.how
        self._policy = policy = members[0].kind.policy
        self._pick = operator.itemgetter(*(member.number for member in members))
        self._roles = tuple(member.kind.effects.roles for member in members)
        self._record, self._choice = record, Choice(record)
        self._separate = Separate(members, record)
        stages, shapes, blocks = [], [], 0
        self._partials: list[int] = []  # for each reducer
        for stage in group.stages:
            plan = stage.plan(is_shared=how != "fused")
            lent = sum(len(member.reducers) for member in stage.members)
            axes = tuple(axis_from(each.start, each.step) for each in stage.widest.ranges)
            boxes = tuple(_box(member, stage) for member in stage.members)
            place = (None, None) if how == "fused" else (blocks, plan.partials)
            stages.append((plan.walk, len(stage.members), lent))
            shapes.append((axes, plan.sizes, boxes, *place))
            self._partials += [plan.partials] * lent
            blocks += plan.partials
        threads = {"fused": plan.threads, "in turn": plan.block}.get(how) or blocks * plan.block
        nests = Nests(tuple(stages), how, policy.block is not None, policy._is_ordered)
        kernel = merged_kernel(policy, record.loops, nests)
        self._launcher = kernel.forall(threads, plan.block, policy.stream)
        self._shapes = deferred.Snapshot(tuple(shapes))

    def _run(self, is_merged: bool, snapshots: Snapshots) -> None:
        if is_merged:
            pooled = deferred.pooled(self._pick(snapshots), self._roles)
            reducers = pooled.placeholders
            try:
                lent = lend(self._policy, pooled, reducers) if reducers else ()
                self._launcher(self._shapes, pooled, lent)
            except pj.ProteusError as error:
                # No queued loop can fail as it runs, so none has run. If the fault is in one of
                # them, its own launch reports it.
                self._choice.is_merged, self._choice.due = False, math.inf
                self._record.limit = f"their kernel was refused: {error}"
            else:
                self._record.runs += 1
                for reducer, partials in zip(reducers, self._partials) if reducers else ():  # noqa: B905
                    reducer._note(self._policy.device, partials)
                return
        self._record.separate_runs += 1
        self._separate.run(snapshots)

    def run(self, snapshots: Snapshots) -> None:
        choice = self._choice
        if monotonic() >= choice.due:
            pooled, stream = (
                deferred.pooled(self._pick(snapshots), self._roles),
                self._policy.stream,
            )
            is_captured = self._policy.device == "gpu" and pj.is_capturing(pooled, stream)
            if not is_captured and (is_merged := choice.begin()) is not None:
                watch = deferred.Stopwatch(pooled, stream)
                self._run(is_merged, snapshots)
                choice.end(is_merged, watch)
                return
        self._run(choice.is_merged, snapshots)


def _launches(group: Group, snapshots: Snapshots) -> Iterator[Merged | Separate]:
    members = group.members
    if len(members) > 1:
        own = tuple(snapshots[member.number] for member in members)
        try:
            deferred.pooled(own, tuple(member.kind.effects.roles for member in members))
        except pj.LaunchError:
            for piece in group.pieces():
                yield from _launches(piece, snapshots)
            return
    record = records.record(tuple(m.name for m in members), group.how, group.stages[0].limit)
    yield Merged(group, record) if len(members) > 1 else Separate(members, record)


def launches_for(loops: Sequence[Loop], snapshots: Snapshots) -> list[Merged | Separate]:
    """They hold no array, and serve any loops of the same kinds, ranges and layout."""
    return [each for group in groups_of(loops, snapshots) for each in _launches(group, snapshots)]
