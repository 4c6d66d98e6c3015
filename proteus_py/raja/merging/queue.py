"""The block itself: it takes loops as they are called, and runs them when it has to."""

from collections.abc import Hashable, Sequence
from threading import get_ident
from typing import Any

import proteus_py as pj
from proteus_py.deferred import Snapshot, generation, layout, run_first

from ..loops import forall, keep, origin_of
from ..open_block import open_block, variable
from ..planning import plan_nest
from ..policies import Policy
from ..schedules import FAR
from ..segments import IndexSet, axis_of, checked
from .bodies import Indirect, Kind, Loop
from .plans import make_plan, plans, run_unplanned
from .tampering import Seal

_LONGEST = 256  # loops in the queue, which keeps their arrays alive
_CLOSED, _NO_THREAD = 0, -1

_kinds: dict[Hashable, Kind] = {}
_generation, _is_off = -1, False

run_first(variable)


def _follow_settings() -> None:
    global _generation, _is_off
    _kinds.clear()
    plans.clear()
    _is_off = pj.config.interpret or pj.config.jit == "off"
    _generation = generation()


class merge_loops(list[Any]):
    """Queues the loops inside its `with` block, and runs them in as few launches as it can.

    check: look for the host's writes to queued arrays in every run, and not only in the first.
    """

    # It is the list of its loops, so that a launch sees without Python whether any are pending.
    __slots__ = ("_checks", "_seals", "_streams", "_thread", "_token")

    def __init__(self, *, check: bool = False) -> None:
        self._checks, self._thread = check, _CLOSED
        self._seals: tuple[Seal, ...] = ()
        self._streams: tuple[object, ...] = ()

    def __enter__(self) -> None:
        if self._thread:
            raise pj.LaunchError("this block is already open; call raja.merge_loops() again")
        if outer := open_block():
            outer.run()
        if _generation != generation():
            _follow_settings()
        self._thread = _NO_THREAD if _is_off else get_ident()
        self._token = variable.set(self)

    def __exit__(self, class_: object, error: object, traceback: object) -> None:
        try:
            self.run()
        finally:
            self._thread = _CLOSED
            variable.reset(self._token)

    def add_loop(self, policy: Policy, segment: Any, body: Any) -> bool:
        """Queues a `forall`. If it cannot, the caller runs what is queued and then the loop."""
        if self._thread != get_ident():  # a thread or a task may have a copy of the context
            return False
        if type(segment) is range and 0 <= segment.start < segment.stop < FAR and segment.step == 1:
            # The commonest call, with as little Python as will do.
            try:
                snapshot = Snapshot(body)
                kind = _kinds.get((policy, snapshot.signature, 1))
            except (TypeError, pj.LaunchError):
                return False
            if kind and kind.is_plain and not self._checks and len(self) < _LONGEST:
                self.append((kind, segment, snapshot, kind.roles))
                return True
            return self._add(policy, (segment,), body, snapshot)
        if type(segment) is not IndexSet or type(policy) is not Policy:
            return self.add_nest(policy, (segment,), body)
        for part in segment.segments:
            forall(policy, part, body)
        return True

    def add_nest(self, policy: Policy, segments: Sequence[Any], body: Any) -> bool:
        """The same for a `kernel`."""
        if self._thread != get_ident() or type(policy) is not Policy:
            return False
        if not isinstance(segments, tuple | list) or not segments:
            return False
        passed, ranges = body, tuple(segments)
        try:
            for segment in ranges:
                if isinstance(segment, list | tuple) or not len(checked(segment)):
                    return False
            if any(type(segment) is not range for segment in ranges):
                axes, counts = zip(*[axis_of(each, policy, body) for each in ranges], strict=True)
                passed, ranges = Indirect(axes, body), tuple(map(range, counts))
            snapshot = Snapshot(passed)
        except (TypeError, pj.LaunchError):
            return False
        return self._add(policy, ranges, body, snapshot)

    def _add(
        self, policy: Policy, ranges: tuple[range, ...], body: Any, snapshot: Snapshot
    ) -> bool:
        reducers, key = snapshot.placeholders, (policy, snapshot.signature, len(ranges))
        if reducers:
            key += tuple([getattr(reducer, "_form", None) for reducer in reducers])
        kind, is_sealed = _kinds.get(key), self._checks
        if kind is None or not kind.effects.is_current():
            if type(policy) is not Policy or None in key:
                return False
            try:
                plan_nest(policy, tuple(map(len, ranges)), bool(reducers))
                kind = Kind(policy, origin_of("forall", body), len(ranges), body, snapshot)
            except pj.ProteusError:  # its own launch reports that
                return False
            is_sealed = bool(keep(_kinds, key, kind))
        if kind.obstacle:
            kind.record.runs += 1
            return False
        if reducers and policy.device == "gpu" and pj.is_capturing(snapshot, policy.stream):
            return False
        if len(self) >= _LONGEST:
            self.run()
        for reducer in reducers:
            reducer._queue = self
        if is_sealed or kind.effects.has_guards:
            self._seals += (Seal(kind, snapshot.arrays if is_sealed else ()),)
        if kind.stream_reader and (stream := kind.stream_reader()) not in self._streams:
            self._streams += (stream,)
        self.append((kind, ranges if len(ranges) > 1 else ranges[0], snapshot, kind.roles))
        return True

    def run(self) -> None:
        """Runs what is queued."""
        if not self or self._thread != get_ident():
            return
        fields = kinds, ranges, snapshots, roles = tuple(zip(*self))  # noqa: B905
        seals, _streams = self._seals, self._streams
        self._seals = self._streams = ()
        self.clear()
        for seal in seals:
            if problem := seal.problem():
                run_unplanned(list(map(Loop, *fields)), "something changed while it was queued")
                raise pj.LaunchError(f"merge_loops: {problem}")
        key = (kinds, ranges, layout(snapshots, roles))
        if not (plan := plans.get(key) or make_plan(key, list(map(Loop, *fields)))):
            run_unplanned(list(map(Loop, *fields)), "its block differs from run to run")
            return
        for launch in plan:
            launch.run(snapshots)
