"""The kernels that wrap a body. Each body has its own, which bears its name."""

import functools
import os
from types import CodeType
from typing import Any

import proteus_py as pj

from .accumulators import BitAnd, BitOr, BitXor, State, Sum
from .policies import Policy

_PACKAGE = os.path.dirname(__file__) + os.sep
_LANES = 32  # several vectors, so that one's additions overlap with the next one's


def _state_in(record: Any) -> State:
    (*state,) = record
    return state


def _combined_in_block(state: State, kind: Any, identity: State, dtype: Any, rank: int) -> State:
    """Right in the block's first thread."""
    by_warp = pj.shared_array(32, dtype)
    state = pj.warp.reduce(state, kind.combine)
    if rank % 32 == 0:
        by_warp[rank // 32] = state
    pj.sync_threads()
    if rank < 32:
        threads = pj.block_dim.x * pj.block_dim.y * pj.block_dim.z
        own = _state_in(by_warp[rank]) if 32 * rank < threads else identity
        state = pj.warp.reduce(own, kind.combine)
    pj.sync_threads()  # the next reducer may use the same array
    return state


def _combined_lanes(accumulator: Any, lanes: int) -> State:
    while lanes > 1:
        lanes //= 2
        for lane in range(lanes):
            pair = accumulator.read(lane), accumulator.read(lane + lanes)
            accumulator.write(lane, accumulator.combine(*pair))
    return accumulator.read(0)


def lanes_for(reducers: Any, is_ordered: bool) -> int:
    """On a CPU. LLVM spreads a plain reduction of integers over a vector register by itself."""
    lanes = 1
    for reducer in reducers:
        kind, identity = reducer[:2]
        if kind is Sum and identity[0].dtype.kind in ("f", "c"):
            if is_ordered:
                return 1
            lanes = _LANES
        elif not (kind is Sum or kind is BitOr or kind is BitAnd or kind is BitXor):
            lanes = _LANES
    return lanes


def run_reducing(
    walk: Any, shape: Any, body: Any, reducers: Any, other: Any, has_blocks: bool, is_ordered: bool
) -> None:
    """Does the work of this block, or of the `other` one. Each block carries on from its own
    partial result of earlier loops, if it has one."""
    block, rank = pj.block_idx.x if other is None else other, 0
    if has_blocks:
        row = pj.thread_idx.y + pj.block_dim.y * pj.thread_idx.z
        rank = pj.thread_idx.x + pj.block_dim.x * row
    lanes = 1 if has_blocks else lanes_for(reducers, is_ordered)
    lane = pj.local_array((), pj.i64)
    lane[()] = 0
    accumulators: Any = ()
    for kind, identity, partials, filled in reducers:
        fields: Any = ()
        for item in identity:
            fields += (pj.local_array(lanes, item.dtype),)
            fields[-1].fill(item)
        accumulators += (kind(fields, lane),)
        if rank == 0 and block < filled:
            accumulators[-1].write(0, _state_in(partials[block]))

    walk.run(shape[0], shape[1], pj.substitute(body, accumulators), lanes, lane, other)

    for accumulator, (kind, identity, partials, _) in zip(accumulators, reducers, strict=True):
        state = _combined_lanes(accumulator, lanes)
        if has_blocks:
            state = pj.through_shared(
                _combined_in_block, state, kind, identity, partials.dtype, rank
            )
        if rank == 0:
            partials[block] = state


def _plain(walk: Any) -> Any:
    def loop(segments: Any, sizes: Any, body: Any) -> None:
        walk.run(segments, sizes, body, 1, None, None)

    return loop


def _reducing(walk: Any, has_blocks: bool, is_ordered: bool) -> Any:
    def loop(segments: Any, sizes: Any, body: Any, reducers: Any) -> None:
        run_reducing(walk, (segments, sizes), body, reducers, None, has_blocks, is_ordered)

    return loop


@pj.function(jit="off")
def gather(kind: Any, partials: Any, count: int, earlier: Any) -> None:
    """Combines partial results in pairs, into the first; or onto the first of `earlier`."""
    while count > 1:
        kept = (count + 1) // 2
        for at in range(count - kept):
            partials[at] = kind.combine(_state_in(partials[at]), _state_in(partials[kept + at]))
        count = kept
    if earlier is not None:
        earlier[0] = kind.combine(_state_in(earlier[0]), _state_in(partials[0]))


def name_of(origin: CodeType | type) -> str:
    """The stats count the bodies of this package with its other kernels."""
    if isinstance(origin, CodeType) and origin.co_filename.startswith(_PACKAGE):
        return "<raja>"
    name = origin.co_qualname if isinstance(origin, CodeType) else origin.__qualname__
    return name.replace("<locals>.", "")


@functools.lru_cache(maxsize=4096)
def _kernel(origin: CodeType | type, walk: Any, reducing: Any, **options: Any) -> pj.Kernel:
    loop = _reducing(walk, *reducing) if reducing else _plain(walk)
    loop.__name__ = name_of(origin)
    return pj.kernel(loop, **options)


def options_of(policy: Policy) -> dict[str, Any]:
    return {name: getattr(policy, name) for name in ("device", "debug", "fastmath", "fuse")}


def wrapper(policy: Policy, origin: CodeType | type, walk: Any, reduces: bool) -> pj.Kernel:
    """`origin` is the body's code, or its class."""
    reducing = reduces and (policy.block is not None, policy._is_ordered)
    return _kernel(origin, walk, reducing, **options_of(policy))
