"""Device memory, copies and events. Loading and launching are in runtime/cuda.c."""

import contextlib
import functools
import os
import weakref
from collections import deque
from collections.abc import Iterator
from typing import Any

from .. import _runtime
from ..core.errors import LaunchError

LEGACY_STREAM = 1


@functools.cache
def _bindings() -> Any:
    from cuda.bindings import driver

    return driver


def call(name: str, *arguments: object) -> Any:
    status, *results = getattr(_bindings(), name)(*arguments)
    if status:
        raise LaunchError(f"{name} failed with {status.name}")
    return results[0] if results else None


@contextlib.contextmanager
def on_device(device: int) -> Iterator[None]:
    """Makes the device current, and lets calls be made while another stream is being captured."""
    call("cuCtxPushCurrent", _runtime.context(device))
    relaxed = _bindings().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    mode = call("cuThreadExchangeStreamCaptureMode", relaxed)
    try:
        yield
    finally:
        call("cuThreadExchangeStreamCaptureMode", mode)
        call("cuCtxPopCurrent")


def is_available() -> bool:
    """Whether this process can use an NVIDIA GPU. Asking initializes the driver."""
    try:
        return _runtime.device_count() > 0
    except LaunchError:
        return False


def target_of(device: int) -> str:
    return f"sm_{_runtime.architecture(device)}"


def is_capturing(stream: int) -> bool:
    return bool(call("cuStreamIsCapturing", stream))


def _free(device: int, address: int, owner: int) -> None:
    if os.getpid() == owner:
        with contextlib.suppress(LaunchError), on_device(device):
            call("cuMemFree", address)  # waits for the kernels that may use it


class Allocation:
    def __init__(self, device: int, size: int) -> None:
        self.device, self.address = device, 0
        with on_device(device):
            if size:
                self.address = int(call("cuMemAlloc", size))
                weakref.finalize(self, _free, device, self.address, os.getpid()).atexit = False

    def write(self, host_address: int, size: int) -> None:
        """The data is there, for every stream, when this returns. Nothing else is waited for."""
        if not size:
            return
        with on_device(self.device):
            stream = call("cuStreamCreate", int(_bindings().CUstream_flags.CU_STREAM_NON_BLOCKING))
            try:
                call("cuMemcpyHtoDAsync", self.address, host_address, size, stream)
                call("cuStreamSynchronize", stream)
            finally:
                call("cuStreamDestroy", stream)

    def read(self, host_address: int, size: int, stream: int = LEGACY_STREAM) -> None:
        """After the work that is queued on `stream`."""
        with on_device(self.device):
            if size:
                call("cuMemcpyDtoHAsync", host_address, self.address, size, stream)
            call("cuStreamSynchronize", stream)


def synchronize(device: int) -> None:
    with on_device(device):
        call("cuCtxSynchronize")
        _release_finished()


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
        event = call("cuEventCreate", int(_bindings().CUevent_flags.CU_EVENT_DISABLE_TIMING))
        call("cuEventRecord", event, stream)
        _in_use.append((event, owners))


def _release_finished() -> None:
    with contextlib.suppress(IndexError):
        while True:
            oldest = _in_use.popleft()
            if _bindings().cuEventQuery(oldest[0])[0]:
                _in_use.appendleft(oldest)
                return
            call("cuEventDestroy", oldest[0])
