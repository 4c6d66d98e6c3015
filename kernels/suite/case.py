"""What a benchmark consists of."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import proteus_py as pj

from ..measuring import check

Arguments = Mapping[str, Any]


@dataclass(frozen=True)
class Launch:
    kernel: pj.Kernel
    grid: tuple[int, ...]
    block: tuple[int, ...]

    @classmethod
    def over(cls, kernel: pj.Kernel, counts: tuple[int, ...], block: tuple[int, ...]) -> "Launch":
        return cls(kernel, tuple(-(-n // b) for n, b in zip(counts, block, strict=True)), block)

    def select(self, arguments: Arguments) -> list[Any]:
        names = inspect.signature(self.kernel.py_func).parameters
        return [arguments[name] for name in names]

    def compile(self, arguments: Arguments, target: str) -> pj.Specialization:
        shape = {"grid": self.grid, "block": self.block, "target": target}
        return self.kernel.compile(*self.select(arguments), **shape)


@dataclass(frozen=True)
class Case:
    title: str
    source: Path  # CUDA C, with a kernel of the same name for each launch
    launches: tuple[Launch, ...]
    arguments: Arguments  # on the host. Python and C each take theirs by name
    reference: Callable[[], Arguments]  # the sample of each output, from the arguments as they are
    sample: Any = ...  # an index
    tolerance: float = 1e-11
    tables: tuple[str, ...] = ()  # the arrays whose contents are folded
    sizes: tuple[str, ...] = ()  # what an expert would make the parameters of a template
    fastmath: bool = False

    @property
    def arrays(self) -> dict[str, Any]:
        return {name: a for name, a in self.arguments.items() if isinstance(a, np.ndarray)}

    def verify(self, rival: str, results: Arguments, expected: Arguments) -> None:
        for name, wanted in expected.items():
            got = results[name][self.sample]
            got = got if isinstance(got, np.ndarray) else got.get()
            check(f"{self.title}: {name} by {rival}", got, wanted, self.tolerance)


def source_beside(module_file: str) -> Path:
    return Path(module_file).with_suffix(".cu")


def unwritten(*shape: int, dtype: Any = np.float64) -> Any:
    return np.full(shape, np.nan, dtype)


def spread(count: int, wanted: int) -> Any:
    """About `wanted` places along the last axis, the two ends among them."""
    return ..., np.unique(np.linspace(0, count - 1, wanted).astype(int))
