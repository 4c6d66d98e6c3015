"""Keeps the launches that run each sequence of loops, so that a repeated block is one lookup."""

from collections.abc import Hashable, Sequence

from ..loops import keep
from . import records
from .bodies import Loop
from .launches import Merged, Separate, Snapshots, launches_for, run_alone

# Each new sequence costs an analysis and perhaps a compile. Once a loop has been in this many, a
# further one has to come back often before it is merged.
_FREE_PLANS, _OFTEN = 32, 64

plans: dict[Hashable, list[Merged | Separate]] = {}
_seen: dict[Hashable, int] = {}


def run_unplanned(loops: Sequence[Loop], snapshots: Snapshots, why: str) -> None:
    for loop, snapshot in zip(loops, snapshots, strict=True):
        records.record((loop.kind.name,), "alone", why).runs += 1
        run_alone(loop, snapshot)


def plan_or_run(
    key: Hashable, loops: Sequence[Loop], snapshots: Snapshots
) -> list[Merged | Separate]:
    """The launches that remain to be run."""
    kinds = {loop.kind for loop in loops}
    if any(kind.plans >= _FREE_PLANS for kind in kinds):
        if keep(_seen, key, _seen.get(key, 0) + 1) < _OFTEN:
            run_unplanned(loops, snapshots, "its block differs from run to run")
            return []
        _seen.pop(key, None)
    for kind in kinds:
        kind.plans += 1
    try:
        return keep(plans, key, launches_for(loops, snapshots))
    except BaseException:  # such as an interrupt, which must lose no loop
        run_unplanned(loops, snapshots, "planning was interrupted")
        raise
