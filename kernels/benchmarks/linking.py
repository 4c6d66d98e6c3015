"""The registers of a kernel that calls a separately compiled `func(a, b) = pow(a, b)`, by each
route, beside those of the same code in one file. It needs nvcc, and no GPU."""

import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import proteus_py as pj

from ..measuring import print_table, temporary_cache

TARGETS = ("sm_80", "sm_90")

CALLEE = 'extern "C" __device__ double func(double a, double b) { return pow(a, b); }\n'
CALLER = """extern "C" __device__ double func(double a, double b);
extern "C" __global__ __attribute__((annotate("jit"))) void power(double a, double b, double *out) {
    *out = func(a, b);
}
"""
PORTABLE_IR = """define double @func(double %a, double %b) {
  %power = call double @llvm.pow.f64(double %a, double %b)
  ret double %power
}
"""
# By the name of the output. {} is the number of the architecture.
BUILDS = {
    "func.ptx": "-arch=sm_{} -rdc=true -ptx",
    "func.ltoir": "-arch=sm_{} -rdc=true -dlto -ltoir",
    "func-lto.fatbin": "-gencode=arch=compute_{0},code=lto_{0} -rdc=true -fatbin",
    "func.fatbin": "-arch=sm_{} -rdc=true -fatbin",
    "func.cubin": "-arch=sm_{} -rdc=true -cubin",
}


@pj.extern
def func(a: float, b: float) -> float:
    raise NotImplementedError


@pj.kernel
def power(a: float, b: float, out: pj.Array) -> None:
    out[0] = func(a, b)  # type: ignore[index]


def write_inputs(folder: Path, target: str, nvcc: str = "nvcc") -> list[Path]:
    """The callee in each form."""
    (folder / "func.ll").write_text(PORTABLE_IR)
    (folder / "func.cu").write_text(CALLEE)
    for name, flags in BUILDS.items():
        words = flags.format(target.removeprefix("sm_")).split()
        subprocess.run([nvcc, *words, "func.cu", "-o", name], cwd=folder, check=True)
    return [folder / name for name in ("func.ll", "func.cu", *BUILDS)]


def registers_in_one_file(folder: Path, target: str, nvcc: str = "nvcc") -> int:
    (folder / "whole.cu").write_text(CALLEE + CALLER)
    words = [nvcc, f"-arch={target}", "-cubin", "-Xptxas=-v", "whole.cu"]
    log = subprocess.run(words, cwd=folder, check=True, capture_output=True, text=True).stderr
    return int(re.findall(r"Used (\d+) registers", log)[0])


def _column(target: str) -> dict[str, object]:
    kernels = {"Python": power, "CUDA": pj.load(source=CALLER, compiler="nvrtc").power}
    with tempfile.TemporaryDirectory() as name:
        column: dict[str, object] = {"One file, nvcc": registers_in_one_file(Path(name), target)}
        inputs = write_inputs(Path(name), target)
        for language, kernel in kernels.items():
            for path in inputs:
                built = kernel.linked_with(path).compile(2.0, 3.0, np.zeros(1), target=target)
                column[f"{language} kernel and {path.name}"] = built.registers
    return column


@temporary_cache()
def main() -> None:
    columns = list(map(_column, TARGETS))
    rows = [[route, *(str(column[route]) for column in columns)] for route in columns[0]]
    print_table([["Registers", *TARGETS], *rows])


if __name__ == "__main__":
    main()
