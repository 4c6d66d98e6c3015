"""Chooses the schedule and the launch shape for a policy and the lengths of its loops.

With reducers, neither depends on the machine, so that a sum is the same on each.
"""

import dataclasses
import math
from typing import Any, NamedTuple

import proteus_py as pj

from .policies import Policy
from .schedules import Blocks, Nest, Points, Tiles

MOST_PARTIALS = 2048  # a reducer keeps a result for each block or share of the work
MOST_BLOCKS, MOST_ALONG_Y_AND_Z = (1 << 31) - 1, 65535

_CPU_BLOCK = (1, 32, 32)  # a CPU ignores it, but the grid has to be within CUDA's limits
# From this many points on, a GPU is kept full even if each thread takes several.
MANY_POINTS, _POINTS_PER_THREAD, _POINTS_PER_REDUCING_THREAD = 1 << 22, 4, 8

Sizes = tuple[int, ...]


class Plan(NamedTuple):
    walk: Any  # has `run`, and is a constant of the kernel
    sizes: Any  # what `run` takes
    threads: Any  # the count of a `forall`
    block: Any
    partials: int


def divide_up(a: int, b: int) -> int:
    return -(-a // b)


def _across(counts: Sizes, tile: Sizes) -> Sizes:
    return tuple(map(divide_up, counts, tile))


def _fits_grid(counts: Sizes, block: Sizes) -> bool:
    """Both are outermost first."""
    *outer, along_x = _across(counts, block)
    return (
        len(counts) <= 3
        and along_x <= MOST_BLOCKS
        and max(outer, default=0) <= MOST_ALONG_Y_AND_Z
        and (len(block) < 3 or block[0] <= 64)
    )


def shares_of(points: int) -> int:
    """Enough for many cores, yet few against the points in each."""
    return min(points, max(64, math.isqrt(points) // 2), 1024)


def _slabs(counts: Sizes, collapse: int, shares: int) -> Sizes:
    """A tile that cuts the outer loops into about so many pieces, the outermost first."""
    tile = []
    for count in counts[:collapse]:
        side = divide_up(count, shares)
        tile.append(side if side < 128 else divide_up(side, 64) * 64)  # whole vectors
        shares = divide_up(shares, count)
    return (*tile, *counts[collapse:])


def _on_cpu(
    policy: Policy, counts: Sizes, tile: Sizes | None, collapse: int, reduces: bool
) -> Plan:
    if not policy._is_parallel and not tile:
        return Plan(Points(0), counts, 1, 1, 1)
    outer, block = counts[:collapse], _CPU_BLOCK[:collapse]
    if not (tile or reduces) and collapse <= 3:
        block = (1024,) if collapse == 1 else block
        if _fits_grid(outer, block[::-1]):
            return Plan(Points(collapse), counts[collapse:], outer[::-1], block, 0)
    shares = shares_of(math.prod(counts)) if policy._is_parallel else 1
    tile = tile or _slabs(counts, collapse, shares)
    across = _across(counts, tile)
    total, together = math.prod(across), math.prod(across[collapse:])
    share = divide_up(total // together, shares) * together
    workers = divide_up(total, share)
    return Plan(Tiles(), (counts, tile, across, total, share), workers, 1, workers)


def _block_shape(counts: Sizes, threads: int) -> Sizes:
    """A warp along the innermost loop, if that is long enough; the rest outward."""
    if len(counts) == 1:
        return (threads,)
    sides: list[int] = []
    for count in reversed(counts):
        sides.append(min(1 << (count - 1).bit_length(), threads, threads if sides else 32))
        threads //= sides[-1]
    sides[0] *= threads
    return tuple(sides[::-1])


def _in_blocks(
    policy: Policy, counts: Sizes, tile: Sizes | None, collapse: int, reduces: bool
) -> Plan:
    assert policy.block
    outer = counts[:collapse]
    if tile:
        tile = tile[:collapse]
        threads = min(math.prod(tile), policy.block)
    else:
        tile = _block_shape(outer, policy.block)
        threads = math.prod(tile)
        if len(counts) == 1 and counts[0] >= MANY_POINTS:
            tile = (threads * (_POINTS_PER_REDUCING_THREAD if reduces else _POINTS_PER_THREAD),)
    points = math.prod(tile)
    if not reduces and points == threads and _fits_grid(outer, tile):
        return Plan(Points(collapse), counts[collapse:], outer[::-1], tile[::-1], 0)
    across = _across(outer, tile)
    total = math.prod(across)
    blocks = min(total, MOST_PARTIALS if reduces else MOST_BLOCKS)
    sizes = (counts, across, total, blocks)
    return Plan(Blocks(tile, points, threads), sizes, blocks * threads, threads, blocks)


def plan_nest(policy: Policy, counts: Sizes, reduces: bool) -> Plan:
    """`counts` are in the order of the segments, and none is 0."""
    rank, order, tile = len(counts), policy.order, policy.tile
    collapse = policy.collapse or rank
    if collapse > rank or len(order or counts) != rank or len(tile or counts) != rank:
        raise pj.LaunchError(
            f"{policy} does not suit a nest of {rank}: `order` and `tile` need one item for each "
            "segment, and `collapse` cannot exceed their number"
        )
    depths = tuple(range(rank))
    if order:
        depths = tuple(map(order.index, depths))
        counts = tuple(counts[axis] for axis in order)
        tile = tile and tuple(tile[axis] for axis in order)
    schedule, *shape = (_in_blocks if policy.block else _on_cpu)(
        policy, counts, tile, collapse, reduces
    )
    return Plan(Nest(schedule, depths), *shape)


def plan_stage(policy: Policy, counts: Sizes, reduces: bool) -> Plan:
    """For a nest that shares its launch, so that any block must be able to do any block's work.
    `partials` is the number of those. A sum has the order that it has under `plan_nest`."""
    if policy.block or reduces:
        return plan_nest(policy, counts, True)
    return plan_nest(dataclasses.replace(policy, _is_parallel=False), counts, False)
