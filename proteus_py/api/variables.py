"""A `__device__` or `__constant__` variable of loaded CUDA."""

from typing import Any

import numpy as np

from ..core.cuda_kernel import DeviceVariable
from ..core.errors import LaunchError
from ..core.native import CType
from ..devices import driver, variables
from ..devices.arrays import stream_handle
from ..devices.device_array import device_or_current
from ..loading.c_types import scalar_for, spelled


def _dtype_of(type_: CType) -> np.dtype[Any]:
    if scalar := scalar_for(type_):
        return scalar.dtype
    if type_.kind == "array" and type_.element and type_.element.size:
        inner = _dtype_of(type_.element)
        return np.dtype((inner.base, (type_.size // inner.itemsize, *inner.shape)))
    if type_.kind == "pointer":
        return np.dtype(np.uint64)
    names = [name for name, _, _ in type_.fields]
    if not names or len({*names}) < len(names):
        return np.dtype((np.uint8, (type_.size,)))
    layout: Any = {"names": names, "itemsize": type_.size}
    layout["formats"] = [_dtype_of(inner) for _, _, inner in type_.fields]
    layout["offsets"] = [offset for _, offset, _ in type_.fields]
    dtype: np.dtype[Any] = np.dtype(layout)
    return dtype


class Variable:
    """Each GPU has its own. It is shared by all loads of the same source with the same flags."""

    def __init__(self, unit: str, variable: DeviceVariable, is_typed: bool) -> None:
        self._unit, self._variable, self._is_typed = unit, variable, is_typed
        whole = _dtype_of(variable.type)
        self.name, self.dtype, self.shape = variable.name, whole.base, whole.shape

    def _place(self, device: int | None, stream: Any) -> tuple[str, DeviceVariable, int, int]:
        number = device_or_current(device)
        handle = driver.LEGACY_STREAM if stream is None else stream_handle(stream)
        with driver.on_device(number):
            if driver.is_capturing(handle):
                raise LaunchError(f"`{self.name}` cannot be set or read while a graph is captured")
        return self._unit, self._variable, number, handle

    def get(self, *, device: int | None = None, stream: Any = None) -> Any:
        """A copy on the host, as the work that is queued on the stream leaves it."""
        data = variables.read(*self._place(device, stream))
        return np.frombuffer(data, self.dtype).reshape(self.shape).copy()[()]

    def _array_of(self, value: Any) -> np.ndarray[Any, Any]:
        if not self._is_typed:
            if not isinstance(value, np.ndarray | np.generic) or value.dtype.hasobject:
                raise TypeError("LTO IR gives it no type, so it takes a NumPy number or array")
            return np.frombuffer(value.tobytes(), np.uint8)
        if self.dtype.names:
            return np.asarray(value, self.dtype)
        given = np.asarray(value)
        is_whole = given.dtype.kind in "biu" and self.dtype.kind in "biu"
        converted = given.astype(self.dtype, casting="unsafe" if is_whole else "same_kind")
        if is_whole and (converted != given).any():
            raise ValueError(f"the value does not fit {self.dtype}")
        return converted

    def set(self, value: Any, *, device: int | None = None, stream: Any = None) -> None:
        """After the work that is queued on the stream, for which it waits. An array with fewer
        items along its first axis sets those, and a single item sets all."""
        try:
            array = self._array_of(value)
            is_start = self.shape and array.ndim == len(self.shape) and len(array) < self.shape[0]
            shape = (len(array), *self.shape[1:]) if is_start else self.shape
            data = np.broadcast_to(array, shape).tobytes()
        except (TypeError, ValueError, OverflowError) as error:
            raise LaunchError(f"cannot set {self._declaration}: {error}") from None
        variables.write(*self._place(device, stream), data)

    @property
    def _declaration(self) -> str:
        return f"`{self.name}`, which is {spelled(self._variable.type)}"

    def __repr__(self) -> str:
        return f"<variable {self._declaration}>"
