"""For a layer that queues launches and runs them later, perhaps several as one."""

import typing as _typing
from importlib import import_module as _import_module

from .._runtime import Launch, Queue, Snapshot, open_queue, pooled, run_queued

if _typing.TYPE_CHECKING:
    from ..inspection.merges import record_merge
    from .effects import Effects
    from .footprints import Dependence, Footprint
    from .stopwatch import Stopwatch
else:
    _HOMES = {
        "Dependence": ".footprints",
        "Effects": ".effects",
        "Footprint": ".footprints",
        "Stopwatch": ".stopwatch",
        "record_merge": "..inspection.merges",
    }

    # The analyses bring the IR model, which a program that queues nothing need not wait for.
    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals().setdefault(name, getattr(_import_module(_HOMES[name], __name__), name))


__all__ = [
    "Dependence",
    "Effects",
    "Footprint",
    "Launch",
    "Queue",
    "Snapshot",
    "Stopwatch",
    "open_queue",
    "pooled",
    "record_merge",
    "run_queued",
]
