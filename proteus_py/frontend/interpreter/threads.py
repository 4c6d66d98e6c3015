"""The threads of a launch. One runs at a time, in order, until it ends or waits for others."""

import ctypes
import itertools
import sys
import threading
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ... import _runtime
from . import memory
from .debugger import pdb_trace

Triple = tuple[int, ...]

_WARP = 32
_BARRIER = -1  # in place of a mask


@dataclass(frozen=True)
class Launch:
    grid: Triple
    block: Triple
    extent: Triple  # less than grid times block under `forall`
    shared_bytes: int


class _Cancelled(BaseException):
    """Unwinds a thread because another has failed."""


class Deadlock(Exception):
    pass


def _positions(sizes: Triple) -> Iterator[Triple]:
    """With x changing fastest."""
    return ((x, y, z) for z in range(sizes[2]) for y in range(sizes[1]) for x in range(sizes[0]))


@dataclass(eq=False)
class Thread:
    block: "Block"
    number: int
    position: Triple  # in the block
    index: Triple  # in the launch
    awaits: int | None = None  # a mask of lanes, or _BARRIER
    message: Any = None
    turn: Any = field(default_factory=lambda: threading.Semaphore(0))
    worker: threading.Thread | None = None

    @property
    def lane(self) -> int:
        return self.number % _WARP

    def _exchange(self, awaits: int, value: Any) -> dict[int, Any]:
        """Waits for the others, and returns their values: by lane, or by number at a barrier."""
        self.awaits, self.message = awaits, value
        self.block.pause(self)
        values: dict[int, Any] = self.message
        return values

    def in_block(self, predicate: Any = False) -> list[bool]:
        return list(self._exchange(_BARRIER, bool(predicate)).values())

    def in_warp(self, value: Any, mask: Any) -> dict[int, Any]:
        return self._exchange(int(mask) % (1 << _WARP) | 1 << self.lane, value)

    def shuffle(self, value: Any, source: int, mask: Any) -> Any:
        return self.in_warp(value, mask).get(source, value)

    def lanes_with(self, wanted: Any, value: Any, mask: Any) -> Any:
        values = self.in_warp(value, mask)
        return np.uint32(sum(1 << lane for lane in values if values[lane] == wanted))

    def __str__(self) -> str:
        return f"thread {self.position} of block {self.block.position}"


class Block:
    def __init__(self, launch: Launch, position: Triple) -> None:
        self.launch, self.position = launch, position
        self._shared: dict[Hashable, Any] = {}
        self._paused = threading.Semaphore(0)
        self._failure: BaseException | None = None
        self._trace: Any = None
        self._live: list[Thread] = []
        for number, own in enumerate(_positions(launch.block)):
            index = tuple(b * n + t for b, n, t in zip(position, launch.block, own, strict=True))
            if all(at < extent for at, extent in zip(index, launch.extent, strict=True)):
                self._live.append(Thread(self, number, own, index))

    def shared_array(self, site: Hashable, shape: Any, dtype: Any) -> Any:
        size = np.dtype(dtype).itemsize
        if shape is None or (type(shape) is int and shape == 0):
            site, shape = None, self.launch.shared_bytes // size
        count = int(np.prod(shape)) * size
        key = None if site is None else (site, count, np.dtype(dtype))
        if key not in self._shared:
            total = self.launch.shared_bytes if site is None else count
            self._shared[key] = memory.uninitialized(total, np.uint8)
        return self._shared[key][:count].view(dtype).reshape(shape)

    def run_in_turn(self, body: Callable[[Thread], None]) -> None:
        """For a kernel whose threads never wait."""
        for thread in self._live:
            body(thread)

    def _hand_over(self) -> None:
        """A debugger follows from thread to thread, so that its breakpoints hold for all."""
        self._trace = pdb_trace()

    def _take_over(self) -> None:
        if self._trace:
            sys.settrace(self._trace)

    def pause(self, thread: Thread) -> None:
        self._hand_over()
        self._paused.release()
        thread.turn.acquire()
        if self._failure:
            raise _Cancelled
        self._take_over()

    def _work(self, body: Callable[[Thread], None], thread: Thread) -> None:
        try:
            self._take_over()
            body(thread)
        except BaseException as failure:
            self._failure = self._failure or failure
        finally:
            self._hand_over()
            if self._trace:
                sys.settrace(None)
            self._live.remove(thread)
            self._paused.release()

    def _resume(self, body: Callable[[Thread], None], thread: Thread) -> None:
        if thread.worker:
            thread.turn.release()
        else:
            name = str(thread)
            work = self._work, body, thread
            worker = threading.Thread(None, _runtime.with_stack, name, work, daemon=True)
            worker.start()
            thread.worker = worker
        self._paused.acquire()
        if self._failure:
            raise self._failure

    def _release(self) -> list[Thread]:
        """Completes what all the live threads concerned have reached."""
        groups: list[dict[int, Thread]] = []
        for _, members in itertools.groupby(self._live, lambda thread: thread.number // _WARP):
            warp = list(members)
            for mask in {thread.awaits for thread in warp} - {_BARRIER}:
                group = {thread.lane: thread for thread in warp if (mask or 0) >> thread.lane & 1}
                if all(thread.awaits == mask for thread in group.values()):
                    groups.append(group)
        if all(thread.awaits == _BARRIER for thread in self._live):
            groups = [{thread.number: thread for thread in self._live}]
        if not groups:
            raise Deadlock(
                "a warp operation waits for lanes that never reach it; "
                "pass the lanes that do as its `mask`"
            )
        for group in groups:
            values = {key: thread.message for key, thread in group.items()}
            for thread in group.values():
                thread.awaits, thread.message = None, values
        return [thread for thread in self._live if thread.awaits is None]

    def _cancel(self) -> None:
        self._failure = self._failure or _Cancelled()
        for thread in list(self._live):
            if thread.worker and thread.worker.is_alive():
                if thread.awaits is None:  # it may be running still, after a Ctrl-C
                    ident, error = ctypes.c_ulong(thread.worker.ident or 0), _Cancelled
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, ctypes.py_object(error))
                thread.turn.release()
                thread.worker.join(1)  # it may be at a debugger's prompt

    def run_together(self, body: Callable[[Thread], None]) -> None:
        """Each thread gets one of Python's, which keeps its frames while it waits."""
        self._hand_over()
        if self._trace:  # or a `step` would stop here too, if this thread is late to its wait
            sys.settrace(None)
        try:
            ready = list(self._live)
            while ready:
                for thread in ready:
                    self._resume(body, thread)
                ready = self._release()
        finally:
            self._cancel()
            self._take_over()


def blocks_of(launch: Launch) -> Iterator[Block]:
    return (Block(launch, position) for position in _positions(launch.grid))


def _along(sizes: Triple, ndim: int) -> Any:
    return sizes[0] if ndim == 1 else sizes[:ndim]


def _bits(number: Any) -> bytes:
    return np.asarray(number).tobytes()


def _wait(*values: object) -> None:
    """For the operations that return nothing."""


def _lane(number: Any) -> int:
    return int(number) % _WARP


def _delta(number: Any) -> int:
    return int(number) if 0 <= number < _WARP else 0


# Each takes the thread, and the arguments of the stub of that name.
OPERATIONS: dict[str, Callable[..., Any]] = {
    "thread_idx": lambda t: t.position,
    "block_idx": lambda t: t.block.position,
    "block_dim": lambda t: t.block.launch.block,
    "grid_dim": lambda t: t.block.launch.grid,
    "grid": lambda t, ndim: _along(t.index, ndim),
    "grid_size": lambda t, ndim: _along(t.block.launch.extent, ndim),
    "sync_threads": lambda t: _wait(t.in_block()),
    "sync_threads_count": lambda t, predicate: sum(t.in_block(predicate)),
    "sync_threads_and": lambda t, predicate: all(t.in_block(predicate)),
    "sync_threads_or": lambda t, predicate: any(t.in_block(predicate)),
    "warp.lane": lambda t: t.lane,
    "warp.active_mask": lambda t: np.uint32(1 << t.lane),
    "warp.sync": lambda t, mask: _wait(t.in_warp(None, mask)),
    "warp.shuffle": lambda t, value, lane, mask: t.shuffle(value, _lane(lane), mask),
    "warp.shuffle_up": lambda t, value, by, mask: t.shuffle(value, t.lane - _delta(by), mask),
    "warp.shuffle_down": lambda t, value, by, mask: t.shuffle(value, t.lane + _delta(by), mask),
    "warp.shuffle_xor": lambda t, value, bits, mask: t.shuffle(value, t.lane ^ _lane(bits), mask),
    "warp.ballot": lambda t, predicate, mask: t.lanes_with(True, bool(predicate), mask),
    "warp.any": lambda t, predicate, mask: any(t.in_warp(bool(predicate), mask).values()),
    "warp.all": lambda t, predicate, mask: all(t.in_warp(bool(predicate), mask).values()),
    "warp.match_any": lambda t, value, mask: t.lanes_with(_bits(value), _bits(value), mask),
    "warp.match_all": lambda t, value, mask: len({*t.in_warp(_bits(value), mask).values()}) == 1,
}
