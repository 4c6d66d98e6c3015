"""Arrays and streams of other libraries, where runtime/python/arrays.c has no quicker way."""

import math
from typing import Any

import numpy as np

from .. import _runtime
from ..core.errors import LaunchError
from . import driver
from .device_array import DeviceArray

# Pointer, dtype or type number, item size, shape, strides in bytes, device (-1 for the host),
# whether it is read-only, the stream that it belongs to, and what must outlive the kernel.
Export = tuple[Any, ...]

_DLPACK_ON_GPU = (2, 13)


def from_device_array(array: DeviceArray, stream: int) -> Export:
    return array._export


def from_interface(array: Any, stream: int) -> Export:
    """By the CUDA array interface."""
    interface = array.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise LaunchError("it has a mask, which a kernel would not see")
    if interface.get("stream") == 0:
        raise LaunchError("its array interface names stream 0, which the standard forbids")
    dtype = np.dtype(interface["typestr"])
    if dtype.kind == "V":
        own = getattr(array, "dtype", None)
        dtype = (
            own if isinstance(own, np.dtype) else np.lib.format.descr_to_dtype(interface["descr"])
        )
    shape, (pointer, read_only) = tuple(interface["shape"]), interface["data"]
    strides = interface.get("strides") or [
        dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))
    ]
    device = driver.device_of(pointer) if pointer else _runtime.current_device()
    layout = (dtype, dtype.itemsize, shape, tuple(strides))
    return pointer, *layout, device, read_only, interface.get("stream"), None


def from_dlpack(array: Any, stream: int) -> Export:
    """The producer makes the launch's stream wait for its own work."""
    on_gpu = array.__dlpack_device__()[0] in _DLPACK_ON_GPU
    consumer = (stream or driver.LEGACY_STREAM) if on_gpu else None
    try:
        capsule = array.__dlpack__(stream=consumer, max_version=(1, 1))
    except TypeError:  # from before DLPack 1.0
        capsule = array.__dlpack__(stream=consumer)
    return *_runtime.open_dlpack(capsule), consumer, capsule


def from_tensor(tensor: Any, stream: int) -> Export:
    """For a PyTorch without DLPack's C interface. Its tensors name no stream."""
    import torch

    if tensor.is_conj() or tensor.is_neg():
        raise LaunchError("the tensor is a lazy view; call resolve_conj() and resolve_neg() on it")
    own = torch.cuda.current_stream(tensor.device).cuda_stream if tensor.is_cuda else None
    return *_runtime.open_dlpack(torch.utils.dlpack.to_dlpack(tensor.detach())), own, None


def stream_handle(stream: Any) -> int:
    """Of a stream of CuPy, PyTorch, Numba or cuda-python, or of a handle."""
    handle = stream
    if hasattr(stream, "__cuda_stream__"):
        protocol = stream.__cuda_stream__
        handle = (protocol() if callable(protocol) else protocol)[1]
    elif hasattr(stream, "cuda_stream") or hasattr(stream, "ptr"):
        handle = stream.cuda_stream if hasattr(stream, "cuda_stream") else stream.ptr
    elif type(stream).__name__ == "CUstream":
        handle = int(stream)
    # No stream lies in the first pages of memory, and the driver would crash on such a handle.
    if type(handle) is not int or not (0 <= handle <= 2 or 1 << 16 <= handle < 1 << 64):
        raise LaunchError(
            f"{stream!r} is not a CUDA stream; a launch is [grid, block, stream, shared_bytes]"
        )
    return handle or driver.LEGACY_STREAM
