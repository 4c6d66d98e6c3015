"""Arrays and streams of other libraries, where runtime/python/arrays.c has no quicker way."""

import ctypes
from typing import Any

import numpy as np

from .. import _runtime
from ..core.errors import LaunchError
from ..core.layout import dense_strides
from . import driver
from .device_array import DeviceArray

# Pointer, dtype or type number, item size, shape, strides in bytes, device (-1 for the host),
# whether it is read-only, the stream that it belongs to, and what must outlive the kernel.
Export = tuple[Any, ...]

_DLPACK_CUDA, _DLPACK_ROCM = (2, 13), 10


def from_device_array(array: DeviceArray, stream: int) -> Export:
    return array._export


def from_interface(array: Any, stream: int) -> Export:
    """By the CUDA array interface."""
    interface = array.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise LaunchError("it has a mask, which a kernel would not see")
    own_stream = interface.get("stream")
    if own_stream is not None and (own_stream == 0 or not _is_handle(own_stream)):
        raise LaunchError(f"its array interface names stream {own_stream!r}, which is not allowed")
    dtype = np.dtype(interface["typestr"])
    if dtype.kind == "V":
        own = getattr(array, "dtype", None)
        fields = interface.get("descr") or dtype.str
        dtype = own if isinstance(own, np.dtype) else np.lib.format.descr_to_dtype(fields)
    shape, (pointer, read_only) = tuple(interface["shape"]), interface["data"]
    strides = interface.get("strides") or dense_strides(shape, dtype.itemsize)
    if 0 in shape:
        pointer = 0  # before version 2 it could be anything
    device = _runtime.device_of(pointer) if pointer else _runtime.current_device()
    layout = (dtype, dtype.itemsize, shape, tuple(strides))
    # With no stream to order it by, the producer could free the memory under the kernel.
    return pointer, *layout, device, read_only, own_stream, None if own_stream else array


def from_dlpack(array: Any, stream: int) -> Export:
    """The producer makes the launch's stream wait for its own work."""
    kind = array.__dlpack_device__()[0]
    consumer = (stream or driver.LEGACY_STREAM) if kind in (*_DLPACK_CUDA, _DLPACK_ROCM) else None
    if kind == _DLPACK_ROCM and stream in (0, 1, 2):
        consumer = 0  # ROCm's name for the default stream; it has none for a thread's own
    try:
        capsule = array.__dlpack__(stream=consumer, max_version=(1, 1))
    except TypeError:  # from before DLPack 1.0
        capsule = array.__dlpack__(stream=consumer)
    return *_runtime.open_dlpack(capsule), consumer, capsule


def from_immutable(array: Any, stream: int) -> Export:
    """JAX's arrays must not change, though its DLPack capsules do not say so. The outputs of a
    `buffer_callback` are there to be written."""
    if not hasattr(array, "__dlpack_device__"):
        raise TypeError("JAX is tracing it, so it has no memory yet; launch with pj.jax.call")
    *layout, _, consumer, capsule = from_dlpack(array, stream)
    return *layout, not getattr(array, "writeable", False), consumer, capsule


def from_instance(value: Any, stream: int) -> Export | None:
    """For a class that offers no protocol. None if the object does not either."""
    if hasattr(value, "__cuda_array_interface__"):
        return from_interface(value, stream)
    return from_dlpack(value, stream) if hasattr(value, "__dlpack__") else None


def _is_handle(handle: object) -> bool:
    """The driver would crash on a wrong handle. No stream lies in the first 4 MiB of memory, so
    this catches a size of shared memory, which CUDA C puts in the stream's place."""
    return type(handle) is int and (0 <= handle <= 2 or 1 << 22 <= handle < 1 << 57)


def stream_handle(stream: Any) -> int:
    """Of a stream of CuPy, PyTorch, Numba or cuda-python, or of a handle."""
    handle = stream
    if hasattr(stream, "__cuda_stream__"):
        protocol = stream.__cuda_stream__
        version, handle, *_ = protocol() if callable(protocol) else protocol
        if version != 0:
            raise LaunchError(
                f"{stream!r} has version {version!r} of __cuda_stream__, and only 0 is known; "
                "name the stream by its handle"
            )
    elif hasattr(stream, "cuda_stream") or hasattr(stream, "ptr"):
        handle = stream.cuda_stream if hasattr(stream, "cuda_stream") else stream.ptr
    elif hasattr(stream, "handle"):
        handle = stream.handle
    if isinstance(handle, ctypes.c_void_p):
        handle = handle.value or 0
    elif type(handle).__name__ in ("CUstream", "cudaStream_t"):
        handle = int(handle)
    if not _is_handle(handle):
        raise LaunchError(
            f"{stream!r} is not a CUDA stream; a launch is [grid, block, stream, shared_bytes]"
        )
    return handle or driver.LEGACY_STREAM
