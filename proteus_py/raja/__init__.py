"""Loops that run on one core, on all cores or on a GPU, by a change of policy alone.

The concepts are those of LLNL's RAJA. This package uses only the public names of `proteus_py`.
"""

import typing as _typing

from . import atomic
from .loops import forall, kernel, launch
from .policies import Policy, cuda_exec, parallel_exec, seq_exec, simd_exec
from .reducers import (
    ReduceBitAnd,
    ReduceBitOr,
    ReduceBitXor,
    ReduceMax,
    ReduceMaxLoc,
    ReduceMin,
    ReduceMinLoc,
    ReduceSum,
)
from .scans import exclusive_scan, inclusive_scan
from .segments import IndexSet, ListSegment
from .sorts import sort, sort_pairs, stable_sort, stable_sort_pairs
from .teams import Team
from .views import Layout, View

if _typing.TYPE_CHECKING:
    from .merging import merge_loops
else:
    # Merging brings the IR model and its analyses, which other programs need not wait for.
    def __getattr__(name):
        if name != "merge_loops":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from . import merging

        globals()[name] = merging.merge_loops
        globals().pop("__getattr__", None)  # Python finds `raja.forall` sooner without this
        return merging.merge_loops


__all__ = [
    "IndexSet",
    "Layout",
    "ListSegment",
    "Policy",
    "ReduceBitAnd",
    "ReduceBitOr",
    "ReduceBitXor",
    "ReduceMax",
    "ReduceMaxLoc",
    "ReduceMin",
    "ReduceMinLoc",
    "ReduceSum",
    "Team",
    "View",
    "atomic",
    "cuda_exec",
    "exclusive_scan",
    "forall",
    "inclusive_scan",
    "kernel",
    "launch",
    "merge_loops",
    "parallel_exec",
    "seq_exec",
    "simd_exec",
    "sort",
    "sort_pairs",
    "stable_sort",
    "stable_sort_pairs",
]
