"""The state spaces, and the generic addresses that cover them."""

import bisect
import ctypes
import itertools

import numpy as np

_WINDOW = 1 << 56  # a generic address has the number of its space above this
_SPACES = ["global", "shared", "local", "const", "param"]
KERNEL_PARAMETERS = 1 << 28  # a device function's lie in local memory, below these
JUNK = 0xA5


def to_generic(space, address):
    return address + _WINDOW * _SPACES.index(space)


def from_generic(address):
    return _SPACES[address // _WINDOW], address % _WINDOW


def _host_bytes(address, size):
    return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))


class Space:
    def __init__(self, start=0):
        self._starts, self._arrays, self._end = [], [], start

    def add(self, start, array):
        at = bisect.bisect(self._starts, start)
        self._starts.insert(at, start)
        self._arrays.insert(at, array)
        return start

    def place(self, size, alignment):
        """A variable is no more aligned than it asks to be."""
        start = next(n for n in itertools.count(self._end + 1) if n % (2 * alignment) == alignment)
        self._end = start + size
        return self.add(start, np.full(size, JUNK, np.uint8))

    def bytes_at(self, address, size):
        at = bisect.bisect(self._starts, address) - 1
        offset = address - self._starts[at] if at >= 0 else -1
        assert 0 <= offset <= len(self._arrays[at]) - size, f"{address:#x} is in no variable"
        return self._arrays[at][offset : offset + size]


class GlobalSpace(Space):
    def __init__(self, arrays):
        """With None for `arrays`, any address is trusted."""
        super().__init__()
        self._is_checked = arrays is not None
        for each in arrays or ():
            self.add(each.ctypes.data, each.reshape(-1).view(np.uint8))

    def place(self, size, alignment):
        room = np.zeros(size + alignment, np.uint8)
        array = room[-room.ctypes.data % alignment :][:size]
        return self.add(array.ctypes.data, array)

    def bytes_at(self, address, size):
        return super().bytes_at(address, size) if self._is_checked else _host_bytes(address, size)
