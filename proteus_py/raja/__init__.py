"""Loops that run on one core, on all cores or on a GPU, by a change of policy alone.

The concepts are those of LLNL's RAJA. This package uses only the public names of `proteus_py`.
"""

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
    "parallel_exec",
    "seq_exec",
    "simd_exec",
    "sort",
    "sort_pairs",
    "stable_sort",
    "stable_sort_pairs",
]
