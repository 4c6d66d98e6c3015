"""Keeps the `__device__` and `__constant__` variables of loaded CUDA, for all its specializations.

A `__device__` variable has one allocation on each GPU, whose address every module is told. Kernels
cannot write a `__constant__` one, so each module has it in its own constant memory, and setting it
writes to all of them.
"""

import threading
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from ..core.cuda_kernel import CudaKernel, DeviceVariable, variable_symbol
from ..core.native import IMPORT_TABLE
from . import driver


@dataclass
class _Storage:
    """Of one variable on one GPU."""

    value: bytes | None = None  # of a constant, once it is set
    copies: list[int] = field(default_factory=list)  # the addresses of a constant
    memory: driver.Allocation | None = None


_lock = threading.RLock()
_storage: defaultdict[tuple[str, str, int], _Storage] = defaultdict(_Storage)


def _address_in(data: bytes) -> int:
    return int(np.frombuffer(data, np.uint8).ctypes.data)


def _first_value(variable: DeviceVariable) -> bytes:
    return variable.first_value.ljust(variable.type.size, b"\0")


def _memory(unit: str, variable: DeviceVariable, device: int) -> driver.Allocation:
    with _lock:
        own = _storage[unit, variable.name, device]
        if not own.memory:
            memory, data = driver.Allocation(device, variable.type.size), _first_value(variable)
            memory.write(_address_in(data), len(data))
            own.memory = memory
        return own.memory


def bind(kernel: CudaKernel, module: int, device: int) -> None:
    """Connects a module that was just loaded. The runtime never unloads one."""
    addresses = np.zeros(len(kernel.variables), np.uint64)
    with _lock, driver.on_device(device):
        for number, variable in enumerate(kernel.variables):
            own, symbol = _storage[kernel.unit, variable.name, device], variable_symbol(number)
            if not variable.is_constant:
                addresses[number] = _memory(kernel.unit, variable, device).address
            elif copy := driver.address_of(module, symbol):
                own.copies.append(copy)
                if own.value is not None:
                    driver.write(copy, _address_in(own.value), len(own.value))
        if table := driver.address_of(module, IMPORT_TABLE):
            driver.write(table, addresses.ctypes.data, addresses.nbytes)


def read(unit: str, variable: DeviceVariable, device: int, stream: int) -> bytes:
    if variable.is_constant:
        return _storage[unit, variable.name, device].value or _first_value(variable)
    data = np.empty(variable.type.size, np.uint8)
    _memory(unit, variable, device).read(data, stream)
    return data.tobytes()


def write(unit: str, variable: DeviceVariable, device: int, stream: int, data: bytes) -> None:
    """To its start, after the work that is queued on `stream`, for which it waits."""
    with _lock, driver.on_device(device):
        if variable.is_constant:
            own = _storage[unit, variable.name, device]
            own.value = data = data + read(unit, variable, device, stream)[len(data) :]
            addresses = list(own.copies)
        else:
            addresses = [_memory(unit, variable, device).address]
    with driver.on_device(device):
        for address in addresses if data else ():
            driver.call("cuMemcpyHtoDAsync", address, _address_in(data), len(data), stream)
        driver.call("cuStreamSynchronize", stream)
