"""`merge_loops`. A new sequence of loops goes from `queue` through `plans`, `grouping` and
`launches` to `kernels`."""

from .queue import merge_loops
from .records import Merge, merge_stats

__all__ = ["Merge", "merge_loops", "merge_stats"]
