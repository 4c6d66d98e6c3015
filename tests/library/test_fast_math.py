"""fastmath=True uses the instructions that nvcc's --use_fast_math does."""

import math
import re
import shutil
import struct
import subprocess

import numpy as np
import pytest

import proteus_py as pj

# Python, the same in CUDA C, and the instructions of float32.
CASES = [
    (lambda a, b: a / b, "a / b", "div.approx.ftz"),
    (lambda a, b: 1 / a, "1 / a", "rcp.approx.ftz"),
    (lambda a, b: math.sqrt(a), "sqrt(a)", "sqrt.approx.ftz"),
    (lambda a, b: pj.rsqrt(a), "rsqrt(a)", "rsqrt.approx.ftz"),
    (lambda a, b: 1 / np.sqrt(a), "1 / sqrt(a)", "rsqrt.approx.ftz"),
    (lambda a, b: a**b, "pow(a, b)", "lg2.approx.ftz mul.ftz ex2.approx.ftz"),
    (lambda a, b: math.pow(a, b), "pow(a, b)", "lg2.approx.ftz mul.ftz ex2.approx.ftz"),
    (lambda a, b: math.exp(a), "exp(a)", "mul.ftz ex2.approx.ftz"),
    (lambda a, b: np.exp2(a), "exp2(a)", "ex2.approx.ftz"),
    (lambda a, b: math.log(a), "log(a)", "lg2.approx.ftz mul.ftz"),
    (lambda a, b: np.log2(a), "log2(a)", "lg2.approx.ftz"),
    (lambda a, b: math.log10(a), "log10(a)", "lg2.approx.ftz mul.ftz"),
    (lambda a, b: math.sin(a), "sin(a)", "sin.approx.ftz"),
    (lambda a, b: np.cos(a), "cos(a)", "cos.approx.ftz"),
    (lambda a, b: math.tan(a), "tan(a)", "sin.approx.ftz cos.approx.ftz div.approx.ftz"),
    (lambda a, b: math.tanh(a), "tanh(a)", "tanh.approx"),
    (lambda a, b: a * b + a, "a * b + a", "fma.ftz"),
    (lambda a, b: a + b, "a + b", "add.ftz"),
]
FUNCTIONS = tuple(function for function, *_ in CASES)


def instructions(ptx, type_):
    """The arithmetic. Rounding to nearest is the default, so `.rn` is left out."""
    found = re.findall(rf"\s((?!ld|st|mov)[a-z][\w.]*)\.{type_}\s+%", ptx)
    return sorted(name.replace(".rn", "") for name in found)


def ptx_of(function, dtype, **options):
    @pj.kernel(**options)
    def apply(x):
        x[2] = function(x[0], x[1])

    return apply.compile(np.ones(3, dtype), target="sm_90").ptx


@pytest.mark.parametrize(("function", "text", "expected"), CASES, ids=[c[1] for c in CASES])
def test_float32_takes_the_approximate_instructions(function, text, expected):
    ptx = ptx_of(function, np.float32, fastmath=True)
    assert instructions(ptx, "f32") == sorted(expected.split())


def test_those_instructions_are_what_nvcc_takes(tmp_path):
    nvcc = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
    if not nvcc:
        pytest.skip("needs nvcc")
    source = "".join(
        f"__global__ void k{number}(float *x) {{ float a = x[0], b = x[1]; x[2] = {text}; }}\n"
        for number, (_, text, _) in enumerate(CASES)
    )
    (tmp_path / "fast.cu").write_text(source)
    command = [nvcc, "-w", "-arch=sm_90", "--use_fast_math", "-ptx", "fast.cu"]
    subprocess.run(command, cwd=tmp_path, check=True)
    entries = (tmp_path / "fast.ptx").read_text().split(".entry")[1:]
    found = [instructions(entry, "f32") for entry in entries]
    assert found == [sorted(expected.split()) for *_, expected in CASES]


def test_float64_and_code_without_the_option_stay_exact():
    def mixture(a, b):
        return math.sqrt(a) / b + a * b

    assert instructions(ptx_of(mixture, np.float32), "f32") == ["add", "div", "mul", "sqrt"]
    assert instructions(ptx_of(mixture, np.float64, fastmath=True), "f64") == ["div", "fma", "sqrt"]


def test_a_fast_logarithm_fuses_with_a_sum():
    ptx = ptx_of(lambda a, b: math.log(a) + b, np.float32, fastmath=True)
    assert instructions(ptx, "f32") == ["fma.ftz", "lg2.approx.ftz"]


def test_hypot_takes_an_exact_root_without_the_option():
    assert re.findall(r"\bsqrt\S+", ptx_of(math.hypot, np.float32)) == ["sqrt.rn.f32"]


def special_function_count(cubin):
    """Of MUFU instructions, which approximate. On sm_90 an instruction takes 16 bytes."""
    (table,), (count,) = struct.unpack_from("Q", cubin, 40), struct.unpack_from("H", cubin, 60)
    sections = (struct.unpack_from("8xQ8xQQ", cubin, table + 64 * n) for n in range(count))
    code = b"".join(cubin[start : start + size] for flags, start, size in sections if flags & 4)
    return sum(opcode & 0x1FF == 0x108 for (opcode,) in struct.iter_unpack("H14x", code))


@pytest.mark.parametrize(("fastmath", "expected"), [(False, 1), (True, 0)])
def test_only_fast_math_lets_the_assembler_compute_an_approximation(fastmath, expected):
    """It would round otherwise than the GPU, which runs the generic kernel."""

    @pj.kernel(specialize=["a"], fastmath=fastmath)
    def grow(a, out):
        out[0] = math.exp(a)

    folded = grow.compile(np.float32(1.37), np.ones(1, np.float32), target="sm_90")
    assert "a" in folded.constants
    assert special_function_count(folded.binary) == expected


def test_approximate_results_are_close(target):
    @pj.kernel(fastmath=True)
    def apply(a, b, out):
        i = pj.grid(1)
        for row, function in enumerate(FUNCTIONS):
            out[row, i] = function(a[i], b[i])

    a, b = np.random.default_rng(0).uniform(0.1, 1.4, (2, 100)).astype(np.float32)
    out = np.zeros((len(CASES), 100), np.float32)
    target.forall(apply, 100, a, b, out)
    for (function, text, _), found in zip(CASES, out, strict=True):
        exact = (lambda x, y: x**-0.5) if text == "rsqrt(a)" else function
        expected = list(map(exact, a.tolist(), b.tolist()))
        tolerance = 1e-3 if text == "tanh(a)" else 2e-5
        np.testing.assert_allclose(found, expected, rtol=tolerance, atol=2e-6, err_msg=text)


@pytest.mark.parametrize("fastmath", [False, True])
def test_only_fast_math_on_a_gpu_flushes_subnormals(target, fastmath):
    @pj.kernel(fastmath=fastmath)
    def scale(x, y):
        x[0] *= x[1]
        y[0] *= y[1]

    x, y = np.float32([2.0**-126, 0.25]), np.float64([2.0**-1022, 0.25])
    target.launch(scale, 1, 1, x, y)
    assert x[0] == (0 if fastmath and target.is_gpu else 2.0**-128)
    assert y[0] == 2.0**-1024
