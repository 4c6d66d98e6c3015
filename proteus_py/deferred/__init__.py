"""For a layer that queues launches and runs them later, perhaps several as one."""

from .._runtime import Snapshot, layout, pooled, run_first
from .._runtime import current_epoch as generation
from .effects import Effects
from .footprints import Dependence, Footprint
from .stopwatch import Stopwatch

__all__ = [
    "Dependence",
    "Effects",
    "Footprint",
    "Snapshot",
    "Stopwatch",
    "generation",
    "layout",
    "pooled",
    "run_first",
]
