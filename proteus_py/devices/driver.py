"""Device memory, copies and events. Loading and launching are in runtime/devices/cuda.c."""

import contextlib
import functools
import os
import weakref
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any

from .. import _runtime
from ..core.errors import LaunchError

LEGACY_STREAM = 1
_NOT_FOUND = 500
_NON_BLOCKING, _UNTIMED, _RELAXED = 1, 2, 2  # a stream's flag, an event's, and a mode of capture


def is_hip() -> bool:
    """Whether the GPUs are AMD's. Asking initializes the driver."""
    return _runtime.is_hip()


@functools.cache
def _bindings() -> Any:
    from cuda.bindings import driver

    return driver


def _attempt_on_hip(name: str, *arguments: int) -> tuple[int, int]:
    from .hip import attempt

    return attempt(name, *arguments)


def call(name: str, *arguments: Any) -> Any:
    """By CUDA's name, whoever made the GPU."""
    if is_hip():
        code, result = _attempt_on_hip(name, *arguments)
        _runtime.check_result(code, name)
        return result
    status, *results = getattr(_bindings(), name)(*arguments)
    if status:
        raise LaunchError(f"{name} failed with {status.name}")
    return results[0] if results else None


@contextlib.contextmanager
def on_device(device: int) -> Iterator[None]:
    """Makes the device current, and lets calls be made while another stream is being captured."""
    call("cuCtxPushCurrent", _runtime.context(device))
    relaxed = _RELAXED if is_hip() else _bindings().CUstreamCaptureMode(_RELAXED)
    mode = call("cuThreadExchangeStreamCaptureMode", relaxed)
    try:
        yield
    finally:
        call("cuThreadExchangeStreamCaptureMode", mode)
        call("cuCtxPopCurrent")


def is_available() -> bool:
    """Whether this process can use a GPU. Asking initializes the driver."""
    try:
        return _runtime.device_count() > 0
    except LaunchError:
        return False


def target_of(device: int) -> str:
    return _runtime.target(device)


def address_of(module: int, variable: str) -> int:
    """Zero if the CUDA module has no such variable."""
    status, address, _ = _bindings().cuModuleGetGlobal(module, variable.encode())
    if status and status != _NOT_FOUND:
        raise LaunchError(f"cuModuleGetGlobal failed with {status.name}")
    return 0 if status else int(address)


def is_capturing(stream: int) -> bool:
    return bool(call("cuStreamIsCapturing", stream))


def _free(device: int, address: int, owner: int) -> None:
    if os.getpid() == owner:
        with contextlib.suppress(LaunchError), on_device(device):
            call("cuMemFree", address)  # waits for the kernels that may use it


class _Retired:
    """Memory that is no longer used. Freeing waits for the whole GPU, which the program has not
    asked for, so it is put off until the program waits anyway or much has gathered."""

    _MOST_BYTES, _LEAST_BYTES = 64 << 20, 512

    def __init__(self) -> None:
        self._blocks: deque[tuple[int, int, int]] = deque()
        self._bytes = 0

    def add(self, size: int, device: int, address: int, owner: int) -> None:
        self._blocks.append((device, address, owner))
        self._bytes += max(size, self._LEAST_BYTES)
        if self._bytes > self._MOST_BYTES:
            self.free()

    def free(self) -> None:
        self._bytes = 0
        with contextlib.suppress(IndexError):
            while True:
                _free(*self._blocks.popleft())


_retired: defaultdict[int, _Retired] = defaultdict(_Retired)


def write(address: int, host_address: int, size: int) -> None:
    """As `Allocation.write`, on the current device."""
    stream = call("cuStreamCreate", _NON_BLOCKING)
    try:
        call("cuMemcpyHtoDAsync", address, host_address, size, stream)
        call("cuStreamSynchronize", stream)
    finally:
        call("cuStreamDestroy", stream)


class Allocation:
    def __init__(self, device: int, size: int, frees_late: bool = False) -> None:
        self.device, self.address = device, 0
        with on_device(device):
            if size:
                self.address = int(call("cuMemAlloc", size))
                free = functools.partial(_retired[device].add, size) if frees_late else _free
                weakref.finalize(self, free, device, self.address, os.getpid()).atexit = False

    def write(self, host_address: int, size: int) -> None:
        """The data is there, for every stream, when this returns. Nothing else is waited for."""
        if not size:
            return
        with on_device(self.device):
            write(self.address, host_address, size)

    def read(self, host: Any, stream: int = LEGACY_STREAM) -> None:
        """Fills a contiguous NumPy array, after the work that is queued on `stream`."""
        _runtime.read_back(self.device, self.address, host, stream)


def synchronize(device: int) -> None:
    with on_device(device):
        call("cuCtxSynchronize")
        _release_finished()
    _retired[device].free()


_in_use: deque[tuple[Any, object]] = deque()
_in_graphs: list[object] = []


def retain(owners: object, device: int, stream: int) -> None:
    """Keeps `owners` until the work now queued on `stream` is done. A DLPack producer frees its
    memory in the order of its own streams, which know nothing of ours."""
    with on_device(device):
        if is_capturing(stream):
            _in_graphs.append(owners)
            return
        _release_finished()
        event = call("cuEventCreate", _UNTIMED)
        call("cuEventRecord", event, stream)
        _in_use.append((event, owners))


def is_pending(event: Any) -> bool:
    if is_hip():
        return bool(_attempt_on_hip("cuEventQuery", event)[0])
    return bool(_bindings().cuEventQuery(event)[0])


def _release_finished() -> None:
    with contextlib.suppress(IndexError):
        while True:
            oldest = _in_use.popleft()
            if is_pending(oldest[0]):
                _in_use.appendleft(oldest)
                return
            call("cuEventDestroy", oldest[0])
