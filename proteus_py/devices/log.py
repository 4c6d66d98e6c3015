"""Where a kernel on a GPU records what it prints, and why it fails."""

from collections.abc import Callable

import numpy as np

from ..core import abi
from ..core.errors import LaunchError
from . import driver

_spare: dict[int, list[driver.Allocation]] = {}


class Log:
    """Serves one launch. `report` gets the records, and whether some did not fit."""

    def __init__(self, device: int, report: Callable[[bytes, bool], None], stream: int) -> None:
        self._report, self._stream = report, stream
        with driver.on_device(device):
            if driver.is_capturing(stream):
                raise LaunchError(
                    "a kernel that prints or has debug=True waits for its own end, "
                    "so it cannot be captured in a graph"
                )
            size = abi.LOG_PRINTED + abi.LOG_CAPACITY
            try:
                self._memory = _spare.setdefault(device, []).pop()
            except IndexError:
                self._memory = driver.Allocation(device, 8 * size)
            self.address = self._memory.address
            driver.call("cuMemsetD32Async", self.address, 0xFFFFFFFF, 2 * size, stream)
            driver.call("cuMemsetD32Async", self.address, 0, 2 * abi.LOG_FAILURE, stream)

    def _read(self, count: int) -> list[int]:
        words = np.empty(count, np.uint64)
        self._memory.read(words, self._stream)
        return list(words.tolist())

    def close(self) -> None:
        head = self._read(abi.LOG_PRINTED)
        used = min(head[0], abi.LOG_CAPACITY)
        printed = self._read(abi.LOG_PRINTED + used)[abi.LOG_PRINTED :] if used else []
        _spare[self._memory.device].append(self._memory)
        end = 0  # the first record that did not fit was never written, and reads as all ones
        while end < used and end + 1 + (printed[end] >> 32) <= used:
            end += 1 + (printed[end] >> 32)
        failure = head[abi.LOG_FAILURE :]
        records = printed[:end] + (
            failure[: 1 + (failure[0] >> 32)] if head[abi.LOG_FAILED] else []
        )
        self._report(np.array(records, np.uint64).tobytes(), end < head[0])
