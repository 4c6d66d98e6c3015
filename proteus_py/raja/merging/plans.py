"""Keeps the launches that run each sequence of loops, so that a repeated block is one lookup."""

from collections.abc import Hashable, Sequence

from proteus_py import deferred

from ..loops import keep
from .bodies import Loop
from .launches import Snapshots, alone, launches_for

Plan = tuple[Sequence[Loop], tuple[deferred.Launch, ...]]

# Each new sequence costs an analysis and perhaps a compile. Once a loop has been in this many, a
# further one has to come back often before it is merged.
_FREE_PLANS, _OFTEN = 32, 64

plans: dict[Hashable, Plan] = {}
_seen: dict[Hashable, int] = {}


def _unplanned(number: int, loop: Loop, why: str) -> deferred.Launch:
    return alone(number, loop, deferred.record_merge([loop.kind.name], "alone", why))


def plan_for(key: bytes, loops: Sequence[Loop], snapshots: Snapshots) -> Plan:
    kinds = {loop.kind for loop in loops}
    if any(kind.plans >= _FREE_PLANS for kind in kinds):
        # A key may take many kilobytes, and to mistake one for another costs only a plan.
        if keep(_seen, hash(key), _seen.get(hash(key), 0) + 1) < _OFTEN:
            why = "its block differs from run to run"
            return loops, tuple(_unplanned(*each, why) for each in enumerate(loops))
        _seen.pop(hash(key), None)
    for kind in kinds:
        kind.plans += 1
    return keep(plans, key, (loops, launches_for(loops, snapshots)))


def run_rest(error: BaseException, loops: Sequence[Loop], snapshots: Snapshots) -> None:
    """Runs the loops that an exception has left. A loop has a second try, since the first may meet
    another interrupt. If that fails too, the fault is the loop's own."""
    why = f"its block met a {type(error).__name__}"
    for number, loop in enumerate(loops):
        for is_last in (False, True):
            try:
                if not snapshots[number].has_run:
                    _unplanned(number, loop, why).run(snapshots)
            except BaseException as own:
                if is_last and not snapshots[number].has_run:
                    reason = "" if repr(own) == repr(error) else f": {own!r}"
                    error.add_note(f"The queued loop `{loop.kind.name}` could not run{reason}")
