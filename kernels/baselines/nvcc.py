"""Builds the CUDA C baselines with the nvcc on the path."""

import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import cupy


def _build(source: str, output: Path, *flags: str) -> None:
    architecture = f"-arch=sm_{cupy.cuda.Device().compute_capability}"
    command = ["nvcc", "-O3", architecture, "-Werror=all-warnings", *flags, "-o", str(output)]
    subprocess.run([*command, str(Path(__file__).with_name(source))], check=True)


@functools.cache
def kernels(*flags: str) -> Any:
    """kernels.cu, as a CuPy module."""
    with tempfile.TemporaryDirectory() as folder:
        _build("kernels.cu", cubin := Path(folder, "kernels.cubin"), "-cubin", *flags)
        module = cupy.RawModule(path=str(cubin))
        module.compile()
    return module


def library(source: str) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        _build(source, built := Path(folder, "library.so"), "-shared", "-Xcompiler=-fPIC")
        return ctypes.CDLL(str(built))
