"""For a layer that queues launches and runs them later, perhaps several as one."""

from .._runtime import Queue, Snapshot, pooled
from .effects import Effects
from .footprints import Dependence, Footprint
from .stopwatch import Stopwatch

__all__ = ["Dependence", "Effects", "Footprint", "Queue", "Snapshot", "Stopwatch", "pooled"]
