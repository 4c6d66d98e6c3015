"""An array in GPU memory, for programs that have no GPU library."""

import math
from typing import Any

import numpy as np

from .. import _runtime
from ..core.errors import LaunchError
from ..core.layout import dense_strides
from . import driver


class DeviceArray:
    """A contiguous array on one GPU. Make one with `to_device` or `device_array`.

    It belongs to the legacy default stream: a launch on another stream is ordered with that one.
    """

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any], device: int) -> None:
        if dtype.hasobject:
            raise LaunchError("an array of Python objects cannot go to a GPU")
        self.shape, self.dtype, self.device = shape, dtype, device
        self.ndim, self.size = len(shape), math.prod(shape)
        self.nbytes = self.size * dtype.itemsize
        self.strides = dense_strides(shape, dtype.itemsize)
        self._memory = driver.Allocation(device, self.nbytes)
        self._export = (
            *(self._memory.address, dtype, dtype.itemsize, shape, self.strides, device),
            *(False, driver.LEGACY_STREAM, None),
        )

    def to_host(self, count: int | None = None) -> np.ndarray[Any, Any]:
        """Waits for the launches that use this array, and returns a copy: of it all, or of the
        first `count` items along its first axis."""
        shape = self.shape
        if count is not None:
            if not (shape and isinstance(count, (int, np.integer)) and 0 <= count <= shape[0]):
                raise LaunchError(f"to_host cannot take the first {count!r} items of {self!r}")
            shape = (int(count), *shape[1:])
        _runtime.run_queued()
        host = np.empty(shape, self.dtype)
        self._memory.read(host)
        return host

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": self.dtype.str,
            "descr": self.dtype.descr,
            "data": (self._memory.address, False),
            "strides": None,
            "stream": driver.LEGACY_STREAM,
        }

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d array has no len()")
        return self.shape[0]

    def __array__(self, *arguments: object, **keywords: object) -> np.ndarray[Any, Any]:
        raise TypeError("this array is on a GPU; call to_host() for a copy")

    def __reduce__(self) -> tuple[Any, ...]:
        return to_device, (self.to_host(), self.device)

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, device={self.device})"


def device_or_current(device: int | None) -> int:
    if device is not None and (not isinstance(device, int) or not 0 <= device < 1 << 16):
        raise LaunchError(f"a device is the number of a GPU, not {device!r}")
    return _runtime.current_device() if device is None else device


def device_array(shape: Any, dtype: Any = np.float64, device: int | None = None) -> DeviceArray:
    """An uninitialized array on a GPU: by default the current one."""
    try:
        extents, element = np.broadcast_shapes(shape), np.dtype(dtype)
    except (TypeError, ValueError) as error:
        raise LaunchError(f"cannot make an array of {shape!r} and {dtype!r}: {error}") from None
    return DeviceArray(extents + element.shape, element.base, device_or_current(device))


def to_device(array: Any, device: int | None = None) -> DeviceArray:
    """Copies a host array to a GPU: by default the current one."""
    _runtime.run_queued()
    try:
        host = np.asarray(array, order="C")
    except (TypeError, ValueError) as error:
        raise LaunchError(f"to_device takes a host array: {error}") from None
    copy = DeviceArray(host.shape, host.dtype, device_or_current(device))
    copy._memory.write(host.ctypes.data, host.nbytes)
    return copy


def synchronize(device: int | None = None) -> None:
    """Waits for all work on a GPU: by default the current one. Without a GPU there is none."""
    _runtime.run_queued()
    if device is not None or driver.is_available():
        driver.synchronize(device_or_current(device))
