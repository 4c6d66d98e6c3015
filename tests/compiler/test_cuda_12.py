"""CUDA 12's tools beside CUDA 13's. TEST_CUDA=12 runs any other test with them."""

import sys
from pathlib import Path

import pytest
from toolchains import run

from proteus_py.core import cuda_release

ABI_OF = {12: "7", 13: "8"}  # the version that a cubin for sm_90 gives in its header
PRELUDE = f"""
import sys
sys.path.append({str(Path(__file__).parents[1])!r})
import numpy as np, proteus_py as pj
from fake_cuda import FakeDriver

def scale(n, x):
    x[pj.grid(1)] = np.exp(x[pj.grid(1)]) / n

scale = pj.kernel(scale, specialize=["n"])
"""
WITHOUT_12 = """
from proteus_py.core import cuda_release
found = cuda_release._installed
cuda_release._installed = lambda name: name.startswith("cu13") and found(name) or None
"""


@pytest.fixture
def python(tmp_path):
    if not cuda_release._installed(cuda_release._FILES["libdevice"][1]):
        pytest.skip("needs the extra cu12")

    def python(text, *words, **variables):
        (tmp_path / "program.py").write_text(PRELUDE + text)
        variables = {"PROTEUS_CUDA": "", **variables}
        return run(sys.executable, tmp_path / "program.py", *words, **variables).stdout.split()

    return python


@pytest.mark.parametrize("release", [12, 13])
def test_each_builds_python_kernels_and_cuda_source(python, release):
    text = """
source = '''#include <cuda_fp16.h>
__global__ void k(int n, float *x) { *x = __half(*x) / __half(n); }'''
for kernel in (scale, pj.load(source=source)["k"]):
    built = kernel.compile(3, np.zeros(8, "f"), target="sm_90")
    print(built.binary[8], built.registers > 0)
"""
    assert python(text, PROTEUS_CUDA=release) == [ABI_OF[release], "True"] * 2


@pytest.mark.parametrize(("version", "release"), [(12040, 12), (12090, 12), (13000, 13)])
def test_the_driver_chooses(python, fake_library, version, release):
    text = f"""
FakeDriver(sys.argv[1]).set(version={version})
scale[1, 8](3, pj.device_array(8))
print(pj.gpu_available(), scale.specializations[0].binary[8], scale.specializations[0].launches)
"""
    assert python(text, fake_library) == ["True", ABI_OF[release], "1"]


def test_a_driver_of_cuda_12_with_no_such_tools_is_told_what_to_install(python, fake_library):
    text = f"""{WITHOUT_12}
FakeDriver(sys.argv[1]).set(version=12080)
print(pj.gpu_available())
try:
    scale[1, 8](3, pj.device_array(8))
except pj.ProteusError as error:
    print(error)
"""
    said = python(text, fake_library)
    assert said[0] == "False" and "'proteus-py[cu12]'" in said


@pytest.mark.parametrize(("chosen", "remedy"), [("12", "[cu12]"), ("11", "must be 12 or 13")])
def test_a_release_that_cannot_be_had_is_refused(python, chosen, remedy):
    text = f"""{WITHOUT_12}
try:
    scale.compile(3, np.zeros(8), target="sm_90")
except pj.CompileError as error:
    print(error)
"""
    assert remedy in " ".join(python(text, PROTEUS_CUDA=chosen))


@pytest.mark.gpu
def test_the_code_of_cuda_12_runs(python):
    text = """
scale[1, 8](3, x := pj.to_device(np.arange(8.0)))
print(np.allclose(x.to_host(), np.exp(np.arange(8.0)) / 3), scale.specializations[0].launches)
"""
    assert python(text, PROTEUS_CUDA=12) == ["True", "1"]
