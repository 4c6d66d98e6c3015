"""The kernel language: from a Python function and the types of its arguments to generic IR.

`entry.lower` is the way in. It walks `statements`, `loops` and `expressions`, which turn syntax
into operations on `values`; `calls` lowers other functions and hands the rest to `intrinsics`.
"""
