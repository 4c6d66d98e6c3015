"""Runs a group of queued loops, as one launch or as one each."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import proteus_py as pj
from proteus_py import deferred

from ..loops import bind_nest, lend
from ..policies import Policy
from ..segments import axis_from
from .bodies import Loop
from .choice import Choice
from .grouping import Group, Member, Stage, groups_of
from .kernels import Nests, merged_kernel

Snapshots = tuple[deferred.Snapshot, ...]


def _box(member: Member, stage: Stage) -> Any:
    if member.points == stage.widest.points:
        return None
    return tuple((axis_from(r.start, 1)[0], r.start, r.stop) for r in member.ranges)


def _hooks(policy: Policy, partials: Sequence[int]) -> tuple[Any, Any]:
    """What comes before and after a launch whose reducers get so many partial results."""
    device = policy.device

    def lend_all(snapshot: deferred.Snapshot) -> tuple[Any, ...]:
        return lend(policy, snapshot, snapshot.placeholders)

    def lend_one(snapshot: deferred.Snapshot) -> tuple[Any, ...]:
        return (snapshot.placeholders[0]._lend_on_cpu(),)

    def note_all(snapshot: deferred.Snapshot) -> None:
        for number, reducer in enumerate(snapshot.placeholders):
            reducer._note(device, partials[number])

    if not partials:
        return None, None
    if device == "gpu":
        return lend_all, note_all
    return lend_one if len(partials) == 1 else lend_all, note_all if max(partials) > 1 else None


def alone(number: int, loop: Loop, record: Any) -> deferred.Launch:
    """The launch that a loop has outside a block."""
    kind = loop.kind
    bound = bind_nest(kind.policy, kind.origin, loop.ranges, bool(kind.reducers), None)
    assert bound
    leading, roles = (bound.segments, bound.sizes), (kind.effects.roles,)
    hooks = _hooks(kind.policy, [bound.partials] * len(kind.reducers))
    return deferred.Launch(bound.launcher, leading, (number,), roles, *hooks, record)


class _Merged:
    """The queue runs `launch` by itself once that has proved to work, until a trial is due."""

    def __init__(self, group: Group, record: Any) -> None:
        members, how = group.members, group.how
        self._policy = policy = members[0].kind.policy
        self._numbers = tuple(member.number for member in members)
        self._roles = tuple(member.kind.effects.roles for member in members)
        self._record, self._choice = record, Choice(record)
        self._separate = [alone(member.number, member.loop, None) for member in members]
        stages, shapes, blocks = [], [], 0
        partials: list[int] = []  # for each reducer
        for stage in group.stages:
            plan = stage.plan(is_shared=how != "fused")
            lent = sum(len(member.reducers) for member in stage.members)
            axes = tuple(axis_from(each.start, each.step) for each in stage.widest.ranges)
            boxes = tuple(_box(member, stage) for member in stage.members)
            place = (None, None) if how == "fused" else (blocks, plan.partials)
            stages.append((plan.walk, len(stage.members), lent))
            shapes.append((axes, plan.sizes, boxes, *place))
            partials += [plan.partials] * lent
            blocks += plan.partials
        threads = {"fused": plan.threads, "in turn": plan.block}.get(how) or blocks * plan.block
        nests = Nests(tuple(stages), how, policy.block is not None, policy._is_ordered)
        kernel = merged_kernel(policy, record.kernel, nests)
        launcher = kernel.forall(threads, plan.block, policy.stream)
        leading, hooks = (deferred.Snapshot(tuple(shapes)),), _hooks(policy, partials)
        self.launch = deferred.Launch(launcher, leading, self._numbers, self._roles, *hooks, record)
        self.launch.divert = self._choose

    def _run(self, is_merged: bool, snapshots: Snapshots) -> None:
        if is_merged:
            try:
                return self.launch.run(snapshots)
            except pj.ProteusError as error:
                if snapshots[self._numbers[0]].has_run:
                    raise
                # If the fault is in one of the loops, its own launch reports it.
                self._choice.is_merged, self._choice.due = False, math.inf
                self._record.limit = f"their kernel was refused: {error}"
        self._record.runs += 1
        self._record.separate_runs += 1
        for launch in self._separate:
            launch.run(snapshots)
        return None

    def _trial(self, snapshots: Snapshots) -> bool:
        """Whether this run was one."""
        policy = self._policy
        pooled = deferred.pooled(tuple(snapshots[n] for n in self._numbers), self._roles)
        if policy.device == "gpu" and pj.is_capturing(pooled, policy.stream):
            return False
        if (is_merged := self._choice.begin()) is None:
            return False
        watch = deferred.Stopwatch(pooled, policy.stream)
        self._run(is_merged, snapshots)
        self._choice.end(is_merged, watch)
        return True

    def _choose(self, snapshots: Snapshots) -> None:
        choice = self._choice
        if not (choice.is_due() and self._trial(snapshots)):
            self._run(choice.is_merged, snapshots)
        self.launch.due = choice.due if choice.is_merged else 0.0


def _launches(group: Group, snapshots: Snapshots) -> Iterator[deferred.Launch]:
    members = group.members
    if len(members) > 1:
        own = tuple(snapshots[member.number] for member in members)
        try:
            deferred.pooled(own, tuple(member.kind.effects.roles for member in members))
        except pj.LaunchError:
            for piece in group.pieces():
                yield from _launches(piece, snapshots)
            return
    record = deferred.record_merge([m.name for m in members], group.how, group.stages[0].limit)
    if len(members) > 1:
        yield _Merged(group, record).launch
    else:
        yield alone(members[0].number, members[0].loop, record)


def launches_for(loops: Sequence[Loop], snapshots: Snapshots) -> tuple[deferred.Launch, ...]:
    """They hold no array, and serve any loops of the same kinds, ranges and layout."""
    groups = groups_of(loops, snapshots)
    return tuple(each for group in groups for each in _launches(group, snapshots))
