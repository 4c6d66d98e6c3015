"""The block itself: it takes loops as they are called, and runs them when it has to."""

import sys
from collections.abc import Hashable
from contextlib import AbstractContextManager
from typing import Any

import proteus_py as pj
from proteus_py.deferred import Queue, Snapshot

from ..loops import forall, keep, origin_of
from ..planning import plan_nest
from ..policies import Policy
from ..segments import IndexSet, axis_of, checked
from .bodies import Indirect, Kind, Loop
from .plans import plan_for, plans, run_rest
from .tampering import Seal

# The function's name, the policy, the segments, the body's signature and its reducers' forms.
Key = tuple[Any, ...]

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


def _current_stream(snapshot: Snapshot) -> object:
    """CuPy destroys a stream with its object, which a queued loop must therefore hold."""
    cupy = sys.modules.get("cupy")
    for array in snapshot.arrays if cupy else ():
        if cupy and isinstance(array, cupy.ndarray):
            return cupy.cuda.get_current_stream(array.device.id)
    return None


class _Block(Queue):
    """`held` has the seals of the queued loops, and their streams."""

    __slots__ = ()
    _checks_always = False

    plan = staticmethod(plan_for)
    recover = staticmethod(run_rest)

    def _meet(self, key: Key, body: Any, snapshot: Snapshot) -> tuple[Any, ...] | None:
        """A loop that is not in the table, or is over lists: the loop, and the value to queue."""
        (what, policy, given), forms = key[:3], key[4:]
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
            keep(_loops, key, loop)
            if kind.is_plain:
                keep(_plain, key, loop.entry)
        return loop, snapshot

    def miss(self, key: Key, body: Any, snapshot: Snapshot) -> bool:
        """If it does not queue the loop, the caller runs what is queued and then the loop."""
        what, policy, given = key[:3]
        if type(given) is IndexSet and what == "forall" and type(policy) is Policy:
            for segment in given.segments:
                forall(policy, segment, body)
            return True
        try:
            loop = _loops.get(key)
        except TypeError:  # an array of indices has no hash
            loop = None
        if loop is None or not loop.kind.effects.is_current():
            try:
                if not (met := self._meet(key, body, snapshot)):
                    return False
            except pj.ProteusError:  # its own launch reports that
                return False
            loop, snapshot = met
        kind = loop.kind
        if kind.obstacle:
            kind.record.runs += 1
            return False
        seal = kind.seal
        if kind.is_new or self._checks_always:
            seal = Seal(kind.name, kind.effects, snapshot.arrays)
        elif tables := kind.effects.tables:
            seal = Seal(kind.name, kind.effects, [snapshot.arrays[n] for n in tables])
        if policy.device == "gpu":
            if kind.reducers and pj.is_capturing(snapshot, policy.stream):
                return False
            self._hold(_current_stream(snapshot))
        self._hold(seal)
        kind.is_new = False
        return self.put(loop.entry, snapshot)

    def _hold(self, item: object) -> None:
        if item is not None:
            self.held = self.held or {}
            self.held[id(item)] = item

    def check(self, held: dict[int, object]) -> None:
        for item in held.values():
            if type(item) is Seal and (problem := item.problem()):
                raise pj.LaunchError(f"merge_loops: {problem}")


class _CheckingBlock(_Block):
    __slots__ = ()
    _checks_always = True


def merge_loops(*, check: bool = False) -> AbstractContextManager[None]:
    """Queues the loops inside its `with` block, and runs them in as few launches as it can.

    check: look for the host's writes to queued arrays in every run, and not only in the first.
    """
    if check:
        return _CheckingBlock("raja", {}, plans, "_form")
    return _Block("raja", _plain, plans, "_form")
