"""Launches the kernels of a cubin through CuPy. It does not import proteus_py."""

import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Call:
    name: str
    grid: tuple[int, ...]
    block: tuple[int, ...]
    arguments: tuple[Any, ...]  # NumPy scalars, and the names of arrays


@dataclass(frozen=True)
class Cubin:
    binary: bytes
    calls: tuple[Call, ...]

    def bind(self, arrays: Mapping[str, Any]) -> Callable[[], None]:
        import cupy

        with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
            file.write(self.binary)
            file.flush()
            module = cupy.RawModule(path=file.name)
            kernels = [module.get_function(call.name) for call in self.calls]
        launches = [
            (c.grid, c.block, tuple(arrays[a] if isinstance(a, str) else a for a in c.arguments))
            for c in self.calls
        ]

        def run() -> None:
            for kernel, launch in zip(kernels, launches, strict=True):
                kernel(*launch)

        return run
