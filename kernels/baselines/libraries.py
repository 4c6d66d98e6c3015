"""Launches the kernels of a CUDA library that proteus-cc has built, as a native program would."""

import ctypes
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .cubins import Call

_LAUNCHER = """
extern "C" int launch_{0}(const dim3 *sizes, void **arguments) {{
    return cudaLaunchKernel((void *){0}, sizes[0], sizes[1], arguments, 0, 0);
}}
"""


@dataclass(frozen=True)
class Library:
    loaded: ctypes.CDLL
    calls: tuple[Call, ...]

    @classmethod
    def build(
        cls, source: str, calls: tuple[Call, ...], own_flags: Sequence[str], flags: Sequence[str]
    ) -> "Library":
        nvcc = ["nvcc", "-O3", "-shared", "-Xcompiler=-fPIC", *flags]
        with tempfile.TemporaryDirectory() as folder:
            text, built = Path(folder, "kernels.cu"), Path(folder, "kernels.so")
            text.write_text("".join([source, *(_LAUNCHER.format(call.name) for call in calls)]))
            wrapper = [sys.executable, "-m", "aot_plugin", *own_flags]
            subprocess.run([*wrapper, *nvcc, "-o", built, text], check=True)
            return cls(ctypes.CDLL(str(built)), calls)

    def _bind(self, call: Call, arrays: Mapping[str, Any]) -> Callable[[], None]:
        words = [np.array(arrays[a].data.ptr if isinstance(a, str) else a) for a in call.arguments]
        addresses = np.array([word.ctypes.data for word in words]).ctypes
        sizes = np.array([(*each, 1, 1)[:3] for each in (call.grid, call.block)], np.uint32).ctypes
        launcher = self.loaded[f"launch_{call.name}"]

        def launch(kept_alive: object = words) -> None:
            if error := launcher(sizes, addresses):
                raise SystemExit(f"{call.name} failed with CUDA's error {error}")

        return launch

    def bind(self, arrays: Mapping[str, Any]) -> Callable[[], None]:
        launches = [self._bind(call, arrays) for call in self.calls]

        def run() -> None:
            for launch in launches:
                launch()

        return run
