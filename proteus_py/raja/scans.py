"""Prefix sums and their kin."""

import operator
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

import proteus_py as pj

from . import block_scan, cpu_scan, libraries
from .loops import forall
from .policies import Policy, check_policy, finish
from .reducers import extreme
from .sorts import copy, plain


class _Operation(NamedTuple):
    ufunc: np.ufunc
    takes: str  # kinds of dtype
    neutral: Callable[[np.dtype[Any]], Any]
    in_libraries: str | None = None


_OPERATIONS = {
    "add": _Operation(np.add, "iufc", lambda dtype: dtype.type(0), "cumsum"),
    "multiply": _Operation(np.multiply, "iufc", lambda dtype: dtype.type(1), "cumprod"),
    "min": _Operation(np.fmin, "biuf", lambda dtype: extreme(dtype, True)),
    "max": _Operation(np.fmax, "biuf", lambda dtype: extreme(dtype, False)),
    "and": _Operation(np.bitwise_and, "biu", lambda dtype: ~dtype.type(0)),
    "or": _Operation(np.bitwise_or, "biu", lambda dtype: dtype.type(0)),
    "xor": _Operation(np.bitwise_xor, "biu", lambda dtype: dtype.type(0)),
}


def _shift(policy: Policy, ufunc: np.ufunc, initial: Any, scanned: Any, out: Any) -> None:
    def shift(i: int) -> None:
        out[i] = ufunc(initial, scanned[i - 1]) if i else initial

    forall(plain(policy), range(out.shape[0]), shift)


def _in_blocks(policy: Policy, operation: _Operation, source: Any, out: Any, initial: Any) -> None:
    library = libraries.gpu_library(out) if operation.in_libraries else None
    if library is None or operation.in_libraries is None:
        dtype = libraries.dtype_of(out)
        ignores_nans = operation.ufunc in (np.fmin, np.fmax) and dtype.kind == "f"
        neutral = dtype.type(np.nan) if ignores_nans else operation.neutral(dtype)
        block_scan.scan(policy, operation.ufunc, neutral, source, out, initial)
        return
    with library.beside(out):
        is_own = policy.stream is None and library.owns(source) and source.dtype == out.dtype
        is_direct = is_own and initial is None and library.owns(out)
        scanned = out if is_direct else library.empty_like(out)
        if not is_own:
            copy(policy, source, scanned)
        library.accumulate(operation.in_libraries, source if is_own else scanned, scanned)
        if initial is not None:
            _shift(policy, operation.ufunc, initial, scanned, out)
        elif not is_direct:
            copy(policy, scanned, out)


def overlap_on_gpu(a: Any, b: Any) -> bool:
    """Whether two arrays share memory, other than as the very same elements."""
    if a is b:
        return False
    try:
        faces = [{**array.__cuda_array_interface__, "version": 3} for array in (a, b)]
    except (AttributeError, RuntimeError):  # its library does not tell where it is
        return False
    # NumPy only looks at the addresses.
    x, y = (np.asarray(SimpleNamespace(__array_interface__=face)) for face in faces)
    is_same = (x.ctypes.data, x.strides, x.itemsize) == (y.ctypes.data, y.strides, y.itemsize)
    return not is_same and np.shares_memory(x, y)


def _scan(what: str, policy: Policy, source: Any, out: Any, op: str, initial: Any) -> None:
    check_policy(what, policy)
    out = source if out is None else out
    libraries.check_arrays(what, policy, source=source, out=out)
    given, dtype = libraries.dtype_of(source), libraries.dtype_of(out)
    operation = _OPERATIONS.get(op) if isinstance(op, str) else None
    if operation is None:
        raise pj.LaunchError(f"{what}: `op` is {op!r}, not one of {', '.join(_OPERATIONS)}")
    if dtype.kind not in operation.takes or not np.can_cast(given, dtype, "same_kind"):
        raise pj.LaunchError(
            f"{what}: cannot {op} {given} into {dtype}; give an `out` of a type that suits"
        )
    if what == "exclusive_scan":
        initial = operation.neutral(dtype) if initial is None else _initial(what, initial, dtype)
    if not out.shape[0]:
        return
    if not policy.block:
        source = libraries.on_host(what, "source", source, writes=False)
        out = libraries.on_host(what, "out", out, writes=True)
        cpu_scan.scan(policy, operation.ufunc, source, out, initial)
        return
    if overlap_on_gpu(source, out):
        raise pj.LaunchError(f"{what}: `source` and `out` overlap; scan in place, or into a copy")
    _in_blocks(policy, operation, source, out, initial)
    if policy.wait:
        finish(policy, out)


def _initial(what: str, given: Any, dtype: np.dtype[Any]) -> Any:
    try:
        return dtype.type(operator.index(given) if dtype.kind in "iu" else given + 0)
    except (TypeError, OverflowError):
        raise pj.LaunchError(f"{what}: `initial` is {given!r}, which is no {dtype}") from None


def inclusive_scan(policy: Policy, source: Any, out: Any = None, op: str = "add") -> None:
    """`out[i]` combines `source[0]` to `source[i]`. With no `out` it works in place."""
    _scan("inclusive_scan", policy, source, out, op, None)


def exclusive_scan(
    policy: Policy, source: Any, out: Any = None, op: str = "add", initial: Any = None
) -> None:
    """`out[i]` combines `initial`, by default the neutral value, with all before `source[i]`."""
    _scan("exclusive_scan", policy, source, out, op, initial)
