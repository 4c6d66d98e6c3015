"""Keeps the launches that run each sequence of loops, so that a repeated block is one lookup."""

from collections.abc import Hashable, Sequence

from ..loops import keep
from . import records
from .bodies import Loop
from .launches import Merged, Separate, launches_for, run_alone

# Each new sequence costs an analysis and perhaps a compile. Once a loop has been in this many, a
# further one has to come back often before it is merged.
_FREE_PLANS, _OFTEN = 32, 64

plans: dict[Hashable, list[Merged | Separate]] = {}
_seen: dict[Hashable, int] = {}


def run_unplanned(loops: Sequence[Loop], why: str) -> None:
    for loop in loops:
        records.record((loop.kind.name,), "alone", why).runs += 1
        run_alone(loop)


def make_plan(key: Hashable, loops: Sequence[Loop]) -> list[Merged | Separate] | None:
    kinds = {loop.kind for loop in loops}
    if any(kind.plans >= _FREE_PLANS for kind in kinds):
        if keep(_seen, key, _seen.get(key, 0) + 1) < _OFTEN:
            return None
        _seen.pop(key, None)
    for kind in kinds:
        kind.plans += 1
    return keep(plans, key, launches_for(loops))
