"""`merge_loops`. A new sequence of loops goes from `queue` through `plans`, `grouping` and
`launches` to `kernels`."""

from .queue import merge_loops

__all__ = ["merge_loops"]
