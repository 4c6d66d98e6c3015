"""Teams of threads. On a GPU a team is a block. On a CPU it is one thread, which runs each of the
team's loops to its end, and so needs no barrier. All but `plan_teams` is kernel code."""

import math
from dataclasses import dataclass
from typing import Any

import proteus_py as pj

from .planning import (
    MOST_ALONG_Y_AND_Z,
    MOST_BLOCKS,
    MOST_PARTIALS,
    Plan,
    Sizes,
    divide_up,
    shares_of,
)
from .policies import Policy
from .schedules import unravel


def _part(indices: Any, position: Any, counts: Any, axis: int | None) -> range:
    whole = indices if isinstance(indices, range) else range(indices)
    if axis is None:
        rank = position[0] + counts[0] * (position[1] + counts[1] * position[2])
        count = counts[0] * counts[1] * counts[2]
    else:
        rank, count = position[axis], counts[axis]
    return range(whole.start + rank * whole.step, whole.stop, count * whole.step)


@dataclass(frozen=True)
class Team:
    """What the body of a `launch` is given."""

    index: tuple[int, int, int]
    count: tuple[int, int, int]
    _threads: tuple[int, int, int] | None

    shared_array = pj.shared_array

    def team_loop(self, indices: range | int, axis: int | None = None) -> range:
        """This team's part of a range that the teams along `axis`, or all, divide among them."""
        return _part(indices, self.index, self.count, axis)

    def thread_loop(self, indices: range | int, axis: int | None = None) -> range:
        """This thread's part of a range that the threads along `axis`, or all, divide."""
        if self._threads is None:
            return indices if isinstance(indices, range) else range(indices)
        position = (pj.thread_idx.x, pj.thread_idx.y, pj.thread_idx.z)
        return _part(indices, position, self._threads, axis)

    def sync(self) -> None:
        """Waits for the team's threads, and sees what they wrote."""
        if self._threads is not None:
            pj.sync_threads()


@dataclass(frozen=True)
class _Teams:
    threads: tuple[int, int, int] | None
    has_own_block: bool

    def run(self, segments: Any, sizes: Any, body: Any, lanes: int, lane: Any, block: None) -> None:
        count, total, share = sizes
        if self.has_own_block:
            body(Team((pj.block_idx.x, pj.block_idx.y, pj.block_idx.z), count, self.threads))
            return
        first = pj.block_idx.x * share
        for number in range(first, min(first + share, total)):
            team = Team(unravel(number, count[::-1])[::-1], count, self.threads)
            body(team)
            team.sync()  # the next team has the same shared memory


def plan_teams(policy: Policy, teams: Sizes, threads: Sizes, reduces: bool) -> Plan:
    x, y, z = (*teams, 1, 1)[:3]
    across, down, deep = block = (*threads, 1, 1)[:3]
    total = x * y * z
    if not policy.block:
        share = divide_up(total, shares_of(total * math.prod(block)) if policy._is_parallel else 1)
        workers = divide_up(total, share)
        return Plan(_Teams(None, False), ((x, y, z), total, share), workers, 1, workers)
    if not reduces and x <= MOST_BLOCKS and max(y, z) <= MOST_ALONG_Y_AND_Z:
        count = (x * across, y * down, z * deep)
        return Plan(_Teams((across, down, deep), True), ((x, y, z), 0, 0), count, block, 0)
    share = divide_up(total, MOST_PARTIALS if reduces else MOST_BLOCKS)
    blocks = divide_up(total, share)
    walk = _Teams((across, down, deep), False)
    return Plan(walk, ((x, y, z), total, share), (blocks * across, down, deep), block, blocks)
