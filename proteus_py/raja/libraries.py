"""The array libraries that scan and sort: NumPy, and on a GPU those that bring NVIDIA's CCCL."""

import abc
import contextlib
import functools
import importlib
import os
import sys
from typing import Any, ClassVar

import numpy as np

import proteus_py as pj

from .policies import Policy, refuse_capture


def is_array(value: object) -> bool:
    protocols = ("__array_interface__", "__dlpack__", "__cuda_array_interface__")
    return (
        not np.isscalar(value)
        and all(hasattr(value, n) for n in ("shape", "dtype"))
        and any(hasattr(value, name) for name in protocols)
    )


def dtype_of(array: Any) -> np.dtype[Any]:
    name = array.dtype if isinstance(array.dtype, np.dtype) else str(array.dtype).split(".")[-1]
    return np.dtype(pj.bf16 if isinstance(name, str) and name == "bfloat16" else name)


def check_arrays(what: str, policy: Policy, **arrays: Any) -> None:
    """All have one axis and one length, and are where the policy runs."""
    first = next(iter(arrays))
    for name, array in arrays.items():
        if not is_array(array) or len(array.shape) != 1:
            found = f"has the shape {tuple(array.shape)}" if is_array(array) else "is no array"
            raise pj.LaunchError(f"{what}: `{name}` {found}; it must be an array of one axis")
        if dtype_of(array).kind not in "biufc":
            raise pj.LaunchError(f"{what}: `{name}` holds {dtype_of(array)}, not NumPy's numbers")
        if array.shape[0] != arrays[first].shape[0]:
            raise pj.LaunchError(f"{what}: `{first}` and `{name}` differ in length")
        gpu = pj.device_in(array)
        if array.shape[0] and (gpu is None) != (policy.device == "cpu"):
            place = "the host" if gpu is None else f"GPU {gpu}"
            raise pj.LaunchError(
                f"{what}: `{name}` is on {place}, but {policy.name} runs on the "
                f"{policy.device.upper()}; copy it there, or change the policy"
            )
    refuse_capture(what, policy, tuple(arrays.values()), "run it outside the graph")


def on_host(what: str, name: str, array: Any, writes: bool) -> Any:
    """A NumPy array over the same memory."""
    try:
        host = array if isinstance(array, np.ndarray) else np.from_dlpack(array)
    except (AttributeError, BufferError, RuntimeError) as error:
        raise pj.LaunchError(f"{what}: NumPy cannot take `{name}`: {error}") from None
    if writes and not host.flags.writeable:
        raise pj.LaunchError(f"{what}: `{name}` is read-only")
    if writes and (torch := sys.modules.get("torch")) and isinstance(array, torch.Tensor):
        torch.autograd.graph.increment_version(array)  # autograd does not see NumPy's writes
    return host


def suits_kernels(*hosts: Any) -> bool:
    """Whether compiled code takes these NumPy arrays, and computes as NumPy does."""
    return not pj.config.interpret and all(
        type(host) is np.ndarray
        and host.dtype.char in "?bBhHiIlLqQfd"
        and host.dtype.isnative
        and host.flags.aligned
        for host in hosts
    )


def cores_for(policy: Policy, most: int) -> int:
    if most < 2 or not policy._is_parallel:
        return 1
    return min(most, pj.config.cpu_threads or most, len(os.sched_getaffinity(0)))


class Library(abc.ABC):
    """Its operations run on its current stream."""

    name: ClassVar[str]

    def __init__(self, module: Any) -> None:
        self._module = module

    def takes(self, dtype: np.dtype[Any]) -> bool:
        return True

    def beside(self, array: Any) -> Any:
        """A context in which it works on that array's GPU."""
        return contextlib.nullcontext()

    @abc.abstractmethod
    def owns(self, array: Any) -> bool:
        """Whether it can work on the array itself, with no copy."""

    @abc.abstractmethod
    def empty_like(self, array: Any) -> Any: ...

    @abc.abstractmethod
    def accumulate(self, name: str, array: Any, out: Any) -> None: ...

    @abc.abstractmethod
    def sort(self, keys: Any) -> None: ...

    @abc.abstractmethod
    def stable_order(self, keys: Any) -> Any: ...


class CuPy(Library):
    """Its scans are CUB's, and its sorts are Thrust's stable ones."""

    name = "cupy"

    def beside(self, array: Any) -> Any:
        return self._module.cuda.Device(pj.device_in(array))

    def owns(self, array: Any) -> bool:
        return isinstance(array, self._module.ndarray) and array.flags.c_contiguous

    def empty_like(self, array: Any) -> Any:
        return self._module.empty(array.shape, dtype_of(array))

    def accumulate(self, name: str, array: Any, out: Any) -> None:
        getattr(self._module, name)(array, dtype=array.dtype, out=out)

    def sort(self, keys: Any) -> None:
        keys.sort()

    def stable_order(self, keys: Any) -> Any:
        return keys.argsort()


class PyTorch(Library):
    """Its scans and sorts of one long axis are CUB's."""

    name = "torch"

    def takes(self, dtype: np.dtype[Any]) -> bool:
        return dtype.kind != "u" or dtype.itemsize == 1

    def owns(self, array: Any) -> bool:
        return isinstance(array, self._module.Tensor) and not array.requires_grad

    def empty_like(self, array: Any) -> Any:
        gpu, dtype = pj.device_in(array), getattr(self._module, dtype_of(array).name)
        return self._module.empty(array.shape, dtype=dtype, device="cpu" if gpu is None else gpu)

    def accumulate(self, name: str, array: Any, out: Any) -> None:
        getattr(self._module, name)(array, 0, dtype=array.dtype, out=out)

    def sort(self, keys: Any) -> None:
        keys.copy_(keys.sort(stable=True).values)

    def stable_order(self, keys: Any) -> Any:
        return keys.argsort(stable=True)


@functools.cache
def _load(kind: type[Library]) -> Library | None:
    try:
        module = importlib.import_module(kind.name)
    except ImportError:
        return None
    return kind(module) if module.cuda.is_available() else None


def gpu_library(array: Any) -> Library | None:
    """The array's own library if it is one of the two; else whichever is installed."""
    is_tensor = type(array).__module__.partition(".")[0] == "torch"
    for kind in (PyTorch, CuPy) if is_tensor else (CuPy, PyTorch):
        if (library := _load(kind)) and library.takes(dtype_of(array)):
            return library
    return None
