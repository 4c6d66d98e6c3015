"""Sorts, in place. NaNs count as the greatest keys."""

from typing import Any

import proteus_py as pj

from . import cpu_sort, libraries
from .loops import forall
from .policies import Policy, check_policy, finish


def plain(policy: Policy) -> Policy:
    """For the layer's own loops on the user's stream."""
    return policy(order=None, tile=None, collapse=None, wait=False, fastmath=False)


def copy(policy: Policy, source: Any, target: Any, reverses: bool = False) -> None:
    """Being a launch, it also orders the streams of both arrays with the policy's."""
    last = source.shape[0] - 1

    def copy(i: int) -> None:
        target[i] = target.dtype.type(source[last - i if reverses else i])

    forall(plain(policy), range(last + 1), copy)


def _permute(policy: Policy, source: Any, order: Any, target: Any, reverses: bool) -> None:
    last = source.shape[0] - 1

    def permute(i: int) -> None:
        target[last - i if reverses else i] = source[order[i]]

    forall(plain(policy), range(last + 1), permute)


def _on_host(what: str, policy: Policy, descending: bool, **arrays: Any) -> None:
    hosts = [libraries.on_host(what, name, array, writes=True) for name, array in arrays.items()]
    # Sorting a reversed view keeps equal keys in their order.
    cpu_sort.sort(
        policy, what.startswith("stable"), *(host[::-1] if descending else host for host in hosts)
    )


def _with_library(what: str, policy: Policy, descending: bool, keys: Any, values: Any) -> None:
    library = libraries.gpu_library(keys)
    if library is None:
        raise pj.LaunchError(
            f"{what}: a GPU sorts with NVIDIA's CCCL, through CuPy or PyTorch, and neither is "
            f"installed that takes {libraries.dtype_of(keys)}; run `pip install cupy-cuda13x`"
        )
    with library.beside(keys):
        if values is None and not descending and policy.stream is None and library.owns(keys):
            library.sort(keys)
            return
        own_keys = library.empty_like(keys)
        copy(policy, keys, own_keys, descending)
        if values is None:
            library.sort(own_keys)
            copy(policy, own_keys, keys, descending)
            return
        own_values, order = library.empty_like(values), library.stable_order(own_keys)
        copy(policy, values, own_values, descending)
        _permute(policy, own_keys, order, keys, descending)
        _permute(policy, own_values, order, values, descending)


def _sort(what: str, policy: Policy, descending: bool, keys: Any, *values: Any) -> None:
    check_policy(what, policy)
    arrays = dict(zip(("keys", "values"), (keys, *values), strict=False))
    libraries.check_arrays(what, policy, **arrays)
    if libraries.dtype_of(keys).kind == "c":
        raise pj.LaunchError(f"{what}: `keys` holds complex numbers, which have no order")
    if keys.shape[0] < 2:
        return
    if not policy.block:
        _on_host(what, policy, descending, **arrays)
        return
    _with_library(what, policy, bool(descending), keys, arrays.get("values"))
    if policy.wait:
        finish(policy, keys)


def sort(policy: Policy, keys: Any, *, descending: bool = False) -> None:
    _sort("sort", policy, descending, keys)


def stable_sort(policy: Policy, keys: Any, *, descending: bool = False) -> None:
    """Keys that are equal, as 0.0 and -0.0 are, keep their order."""
    _sort("stable_sort", policy, descending, keys)


def sort_pairs(policy: Policy, keys: Any, values: Any, *, descending: bool = False) -> None:
    """Each value moves with its key."""
    _sort("sort_pairs", policy, descending, keys, values)


def stable_sort_pairs(policy: Policy, keys: Any, values: Any, *, descending: bool = False) -> None:
    """Each value moves with its key, and pairs with equal keys keep their order."""
    _sort("stable_sort_pairs", policy, descending, keys, values)
