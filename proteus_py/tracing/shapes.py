"""A launch's shape, whose sizes may be symbols of the library that traces it."""

from typing import Any, NamedTuple

from .. import _runtime
from ..api.decorators import Kernel


class Shape(NamedTuple):
    counted: bool  # by forall
    size: Any  # the count, or the grid
    block: Any = None
    stream: Any = None
    shared_bytes: Any = None

    def launcher(self, kernel: Kernel) -> _runtime.Launcher:
        shared_bytes = 0 if self.shared_bytes is None else self.shared_bytes
        if self.counted:
            return kernel.forall(self.size, self.block, self.stream, shared_bytes)
        return kernel[self.size, self.block, self.stream, shared_bytes]

    @property
    def has_stream(self) -> bool:
        return self.stream is not None and not (type(self.stream) is int and self.stream == 0)
