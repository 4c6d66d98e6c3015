"""The block itself: it takes loops as they are called, and runs them when it has to."""

from collections.abc import Hashable
from contextlib import AbstractContextManager
from typing import Any

import proteus_py as pj
from proteus_py.deferred import Queue, Snapshot

from ..loops import forall, keep, origin_of
from ..open_block import variable
from ..planning import plan_nest
from ..policies import Policy
from ..segments import IndexSet, axis_of, checked
from .bodies import Indirect, Kind, Loop
from .plans import plan_or_run, plans, run_unplanned
from .tampering import Seal

Key = tuple[Any, ...]  # the function's name, the policy, the segments, and the body's signature

_kinds: dict[Hashable, Kind] = {}
_loops: dict[Hashable, Loop] = {}
_plain: dict[Hashable, tuple[Loop, bytes]] = {}  # those that are queued without Python


def _nest_in(what: str, policy: Policy, given: Any, body: Any) -> tuple[Any, Any] | None:
    """The ranges of a loop that may be queued, and its axes unless those are all of it."""
    segments = (given,) if what == "forall" else given
    if type(policy) is not Policy or not (isinstance(segments, tuple | list) and segments):
        return None
    if any(isinstance(each, list | tuple) or not len(checked(each)) for each in segments):
        return None
    if all(type(each) is range for each in segments):
        return tuple(segments), None
    axes, counts = zip(*[axis_of(each, policy, body) for each in segments], strict=True)
    return tuple(map(range, counts)), axes


class _Block(Queue):
    _checks_always = False
    _seals: tuple[Seal, ...] = ()
    _streams: tuple[object, ...] = ()

    def _meet(self, key: Key, forms: Key, body: Any, snapshot: Snapshot) -> tuple[Any, ...] | None:
        """A loop that is not in the table, or is over lists: the loop, and the value to queue."""
        what, policy, given, _ = key
        if not (nest := _nest_in(what, policy, given, body)) or None in forms:
            return None
        ranges, axes = nest
        if axes:
            snapshot = Snapshot(Indirect(axes, snapshot))
        own = (policy, len(ranges), snapshot.signature, forms)
        if (kind := _kinds.get(own)) is None or not kind.effects.is_current():
            plan_nest(policy, tuple(map(len, ranges)), bool(forms))
            made = Kind(policy, origin_of(what, body), len(ranges), body, snapshot)
            kind = keep(_kinds, own, made)
        if not (loop := kind.loops.get(ranges)):
            loop = keep(kind.loops, ranges, Loop(kind, ranges))
        if not axes and type(given) is not list:
            keep(_loops, (key, forms), loop)
            if kind.is_plain:
                keep(_plain, key, loop.entry)
        return loop, snapshot

    def miss(self, key: Key, body: Any, snapshot: Snapshot) -> bool:
        """If it does not queue the loop, the caller runs what is queued and then the loop."""
        what, policy, given, _ = key
        if type(given) is IndexSet and what == "forall" and type(policy) is Policy:
            for segment in given.segments:
                forall(policy, segment, body)
            return True
        reducers = snapshot.placeholders
        forms = tuple([getattr(each, "_form", None) for each in reducers]) if reducers else ()
        try:
            loop = _loops.get((key, forms))
        except TypeError:  # an array of indices has no hash
            loop = None
        if loop is None or not loop.kind.effects.is_current():
            try:
                if not (met := self._meet(key, forms, body, snapshot)):
                    return False
            except pj.ProteusError:  # its own launch reports that
                return False
            loop, snapshot = met
        kind = loop.kind
        if kind.obstacle:
            kind.record.runs += 1
            return False
        if reducers and policy.device == "gpu" and pj.is_capturing(snapshot, policy.stream):
            return False
        for reducer in reducers:
            reducer._queue = self
        if kind.is_new or self._checks_always:
            self._seals += (Seal(kind.name, kind.effects, snapshot.arrays),)
            kind.is_new = False
        elif tables := kind.effects.tables:
            self._seals += (Seal(kind.name, kind.effects, [snapshot.arrays[n] for n in tables]),)
        elif kind.seal and kind.seal not in self._seals:
            self._seals += (kind.seal,)
        if kind.stream_reader and (stream := kind.stream_reader()) not in self._streams:
            self._streams += (stream,)
        return self.put(loop.entry, snapshot)

    def run(self) -> None:
        """Runs what is queued, if this is the thread that opened the block."""
        loops, layout, snapshots = self.take()
        if not loops:
            return
        if self._seals or self._streams:
            seals, _alive, self._seals, self._streams = self._seals, self._streams, (), ()
            if problem := next(filter(None, map(Seal.problem, seals)), ""):
                run_unplanned(loops, snapshots, "something changed while it was queued")
                raise pj.LaunchError(f"merge_loops: {problem}")
        key = loops, layout
        for launch in plans.get(key) or plan_or_run(key, loops, snapshots):
            launch.run(snapshots)


def merge_loops(*, check: bool = False) -> AbstractContextManager[None]:
    """Queues the loops inside its `with` block, and runs them in as few launches as it can.

    check: look for the host's writes to queued arrays in every run, and not only in the first.
    """
    if not check:
        return _Block(variable, _plain)
    block = _Block(variable, {})
    block._checks_always = True
    return block
