"""Builds a baseline that has host code, with the nvcc on the path."""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import cupy


def library(source: str) -> ctypes.CDLL:
    architecture = f"-arch=sm_{cupy.cuda.Device().compute_capability}"
    command = ["nvcc", "-O3", architecture, "-Werror=all-warnings", "-shared", "-Xcompiler=-fPIC"]
    with tempfile.TemporaryDirectory() as folder:
        built = Path(folder, "library.so")
        subprocess.run([*command, "-o", built, Path(__file__).with_name(source)], check=True)
        return ctypes.CDLL(str(built))
