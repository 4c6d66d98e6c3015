"""What compile effort does for a huge tracking kernel, with and without its element types folded.

It runs on the GPU if there is one, and otherwise on the CPU. With --target it only builds.
A full build for a GPU takes minutes, so each step is announced on standard error.
"""

import argparse
import contextlib
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import proteus_py as pj

from .. import lattice
from ..measuring import check, print_table, race, wall_clock

TURNS, ELEMENTS, USED, SAMPLE = 2, 200, 6, 32
FOLDS = {"Nothing": None, f"The {USED} types in use": "in_use"}


@contextlib.contextmanager
def _cold(step: str) -> Iterator[None]:
    print(step, file=sys.stderr, flush=True)
    with tempfile.TemporaryDirectory() as folder:
        pj.configure(cache_dir=folder, jit="auto", compile_timeout=3600)
        yield


def _builds(function: Any, types: int, target: str) -> Iterator[list[str]]:
    yield ["Folded", "Effort", "Build, s", "High ÷ this", "Registers", "Code, KB"]
    inputs = lattice.inputs(types, USED, ELEMENTS, 256)
    arguments = TURNS, *inputs, inputs[-1].copy()
    for title, names in FOLDS.items():
        seconds = {}
        for effort in ("high", "medium", "low"):
            kernel = pj.kernel(function, specialize=names, effort=effort)
            with _cold(f"{title} folded: building at {effort}"):
                build = partial(kernel.compile, *arguments, count=256, target=target)
                seconds[effort], code = wall_clock(build, 1), build()
            times = f"{seconds[effort]:.2f}", f"{seconds['high'] / seconds[effort]:.1f}"
            yield [title, effort, *times, str(code.registers or ""), str(len(code.binary) >> 10)]


class _Tracking:
    def __init__(self, types: int) -> None:
        self._on_gpu = pj.gpu_available()
        self._particles = 1 << 18 if self._on_gpu else 128
        self._inputs = lattice.inputs(types, USED, ELEMENTS, self._particles)
        _, kinds, values, before = self._inputs
        self._expected = lattice.reference(TURNS, kinds, values, before[:, :SAMPLE])

    def bind(self, kernel: pj.Kernel, folds: bool) -> tuple[Callable[[], None], Callable[[], None]]:
        """A launch that waits for its result, and a check of the latest."""
        place: Any = pj.to_device if self._on_gpu else lambda array: array
        in_use, *others = self._inputs
        arrays = in_use if folds else place(in_use), *map(place, others), place(0 * others[-1])

        def run() -> None:
            kernel.forall(self._particles)(TURNS, *arrays)
            if self._on_gpu:
                pj.synchronize()

        def verify() -> None:
            after = arrays[-1].to_host() if self._on_gpu else arrays[-1]
            check("tracking", after[:, :SAMPLE], self._expected, 1e-10)

        return run, verify


def _runs(function: Any, types: int) -> Iterator[list[str]]:
    yield [
        *("Folded", "First result: full, s", "default, s", "full ÷ default"),
        *("Launch: full, ms", "quick ÷ full", "upgraded ÷ full"),
    ]
    tracking = _Tracking(types)
    for title, names in FOLDS.items():
        options: dict[str, dict[str, str]] = {
            "full": {"effort": "high", "jit": "always" if names else "off"},
            "quick": {
                "effort": "medium" if pj.gpu_available() else "low",
                "jit": "always" if names else "off",
            },
            "default": {},
        }
        kernels = {name: pj.kernel(function, specialize=names, **options[name]) for name in options}
        bound = {name: tracking.bind(kernel, bool(names)) for name, kernel in kernels.items()}
        with _cold(f"{title} folded: the full build"):
            full = wall_clock(bound["full"][0], 1)
        with _cold(f"{title} folded: the quick build, and then its upgrade"):
            default = wall_clock(bound["default"][0], 1)
            bound["default"][1]()
            rivals = {name: run for name, (run, _) in bound.items()}
            for _ in range(2):  # launches in the first race start compiles, which take a core
                pj.wait()
                each = race(rivals, 1, rounds=41)
            if not any(
                s.launches and s.effort == "high" for s in kernels["default"].specializations
            ):
                raise SystemExit("the quick build was never upgraded")
        for _, verify in bound.values():
            verify()
        yield [
            *(title, f"{full:.2f}", f"{default:.2f}", f"{full / default:.1f}"),
            f"{1e3 * each['full']:.2f}",
            *(f"{each[name] / each['full']:.2f}" for name in ("quick", "default")),
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--types", type=int, help="of elements; by default 72, or 125 for the CPU")
    parser.add_argument("--target", help="such as sm_90")
    options = parser.parse_args()
    is_for_gpu = options.target != "cpu" if options.target else pj.gpu_available()
    types = max(options.types or (72 if is_for_gpu else 125), USED)
    with tempfile.TemporaryDirectory() as folder:
        function = lattice.tracker(types, Path(folder))
        rows = (
            _builds(function, types, options.target) if options.target else _runs(function, types)
        )
        print_table(list(rows))


if __name__ == "__main__":
    main()
