"""The CPU splits a row of threads into edges and an interior, and runs loops in step."""

import itertools
import random
import re
import runpy

import numpy as np
import pytest
from ir_passes import function_in

import proteus_py as pj
from kernels import classics, filter2d
from proteus_py.compiler.backends.cpu.lockstep import run_in_lockstep

SIZES = [1, 2, 3, 7, 8, 9, 17, 33, 64, 131]
LIMITS = [0, 1, -1, 3, 20, 69, 70, 71, -40, 2**31, 2**63 - 1, 2**63 - 30, -(2**63), 25 - 2**63]
FLOATS = np.random.default_rng(0).random(1 << 16, np.float32)


def floats(*shape):
    return FLOATS[: np.prod(shape)].reshape(shape)


def cpu_ir(kernel, *arguments, **launch):
    return kernel.compile(*arguments, **launch, target="cpu").ir


def unmasked_vector_loops(ir):
    """Loops of one block that load and store whole vectors, and nothing else."""
    return [
        block
        for block in ir.split("\n\n")
        if re.match(r"([\w.]+):.*label %\1\b", block, re.DOTALL)
        and re.search(r"load <\d+ x (float|double)>.*store <", block, re.DOTALL)
        and not re.search(r"masked|(load|store) (float|double)", block)
    ]


def load(folder, lines, **options):
    path = folder / f"written{len(list(folder.glob('*.py')))}.py"
    path.write_text("\n".join(["import proteus_py as pj", *lines, ""]))
    return pj.kernel(runpy.run_path(str(path))["written"], **options)


@pj.kernel
def guarded(n, x, y):
    i = pj.grid(1)
    if i < n:
        y[i] += x[i]


@pj.kernel
def returning(n, x, y):
    i = pj.block_idx.x * pj.block_dim.x + pj.thread_idx.x
    if i >= n:
        return
    y[i] += x[i]


@pj.kernel
def row_sums(a, out):
    i = pj.grid(1)
    if i < len(a):
        total = 0.0
        for j in range(a.shape[1]):
            total += a[i, j]
        out[i] = total


@pytest.mark.parametrize("kernel", [guarded, returning])
def test_a_guard_leaves_no_masks_and_stops_at_its_limit(kernel):
    ir = cpu_ir(kernel, 100, floats(200), np.zeros(200, np.float32), grid=2, block=96)
    assert unmasked_vector_loops(ir)
    assert "masked" not in ir
    for n in [-5, 0, *SIZES, 192, 2**62]:
        y = np.zeros(200, np.float32)
        kernel[2, 96](n, floats(200), y)
        assert np.array_equal(y, np.where(np.arange(200) < min(n, 192), floats(200), 0)), n


def test_the_stencil_has_no_masks():
    u = floats(20, 20, 20)
    ir = cpu_ir(classics.stencil, np.float32(0.1), u, 0 * u, count=u.shape)
    assert unmasked_vector_loops(ir)
    assert "masked" not in ir


def test_rows_prefetch_each_stream_once_and_a_single_row_does_not():
    u, x = floats(20, 20, 20), floats(100)
    ir = cpu_ir(classics.stencil, np.float32(0.1), u, 0 * u, count=u.shape)
    # Five rows are read, three times in the case of the middle one, and one is written.
    assert {loop.count("@llvm.prefetch") for loop in unmasked_vector_loops(ir)} == {6}
    assert "prefetch" not in cpu_ir(guarded, 100, x, 0 * x, count=100)


def test_the_stencil_is_right_at_every_width():
    for width, extra in itertools.product(SIZES, (0, 5)):
        u, out = floats(4, 5, width), np.zeros((4, 5, width), np.float32)
        classics.stencil.forall((width + extra, 5 + extra, 4))(np.float32(0.1), u, out)
        np.testing.assert_allclose(out, classics.stencil_reference(0.1, u), atol=1e-6)


@pytest.mark.parametrize("shape", [(50, 200), (128, 128)])
def test_the_specialized_filter_loads_whole_vectors(shape):
    image, weights, out = floats(*shape), filter2d.star(2), np.zeros((210, 210), np.float32)
    arguments = (2, weights, image, out)
    assert unmasked_vector_loops(cpu_ir(filter2d.filter2d, *arguments, count=out.shape))
    filter2d.filter2d.forall(out.shape)(*arguments)
    expected = np.pad(filter2d.reference(weights, image), [(0, 210 - size) for size in shape])
    np.testing.assert_allclose(out, expected, rtol=1e-5)


@pytest.mark.parametrize("width", [1, 4, 5, 13, 131])
def test_the_filter_gives_the_same_bits_split_or_in_step(width):
    image, weights = floats(6, width), filter2d.star(2)
    special, general = np.zeros((2, 6, width), np.float32)
    filter2d.filter2d.forall((width, 6))(2, weights, image, special)
    kernel = pj.kernel(filter2d.filter2d.py_func, jit="off", fuse=True)
    kernel.forall((width + 3, 7))(2, weights, image, general)
    assert np.array_equal(special, general)
    np.testing.assert_allclose(special, filter2d.reference(weights, image), rtol=1e-5)


def test_each_thread_runs_once_however_the_launch_is_cut():
    @pj.kernel
    def visit(counts):
        x, y, z = pj.grid(3)
        counts[z, y, x] += 1 if 0 < x < counts.shape[2] - 1 else 100

    for shape in itertools.product((1, 3, 19), (1, 2, 37), (1, 3, 50, 301)):
        counts, expected = np.zeros(shape, np.int32), np.full(shape, 100)
        expected[..., 1:-1] = 1
        visit.forall(shape[::-1])(counts)
        assert np.array_equal(counts, expected), shape


def guard(generator):
    """Its text works on a kernel's ints and on NumPy's arrays alike."""
    choice = generator.choice
    moving = choice(
        [
            "x",
            "x",
            "x + 1",
            "x - 9",
            "max(x - 2, 0)",
            "x + a",
            "x - b",
            "x + a - b",
            "x + k",
            "a - x",
        ]
    )
    fixed = choice(["a", "b", "a + b", "b - 1", "a >> 1", "0", "2", "40", "-3"])
    if generator.random() < 0.25:
        moving = f"{choice(['min', 'max'])}({moving}, {choice(['a', 'b', '0', '50'])})"
    if generator.random() < 0.3:
        moving, fixed = (f"unsigned({side})" for side in (moving, fixed.replace("-3", "b - b - 3")))
    return f" {choice(['<', '<=', '>', '>=', '==', '!='])} ".join(
        generator.sample([moving, fixed], 2)
    )


@pytest.mark.parametrize("seed", range(40))
def test_generated_guards_hold_even_where_sums_wrap(seed, tmp_path):
    generator = random.Random(seed)
    guards = [guard(generator) for _ in range(1 + seed % 3)]
    lines = [
        "unsigned = lambda n: pj.u64(pj.i64(n))",
        "def written(a, b, out):",
        "    x = pj.grid(1)",
    ]
    lines.append("    for k in range(-1, 2):")
    for number, text in enumerate(guards):
        lines += [f"        if {text}:", f"            out[{number}, k + 1, x] = 1"]
    kernel, x = load(tmp_path, lines), np.arange(70)
    names = {"min": np.minimum, "max": np.maximum, "unsigned": np.uint64, "x": x}
    names["k"] = np.arange(-1, 2)[:, None]
    for a, b in itertools.product(LIMITS, LIMITS):
        out = np.zeros((len(guards), 3, 70), np.int8)
        kernel.forall(70)(a, b, out)
        for text, found in zip(guards, out, strict=True):
            expected = eval(text, {**names, "a": np.full(70, a), "b": np.full(70, b)})
            assert (found == expected).all(), (text, a, b)


def test_threads_in_step_keep_the_order_of_their_own_sums():
    ir = cpu_ir(row_sums, floats(64, 50), np.zeros(64, np.float32), count=64)
    assert re.search(r"fadd <\d+ x float>", ir)
    for rows in SIZES:
        a, out = floats(rows, 50), np.zeros(rows + 9, np.float32)
        row_sums.forall(rows + 9)(a, out)
        assert np.array_equal(out, [*np.cumsum(a, axis=1)[:, -1], *[0] * 9])


def test_threads_that_diverge_or_count_do_not_run_in_step():
    @pj.kernel
    def triangle(x, out):
        total = 0.0
        for j in range(pj.grid(1) + 1):
            total += x[j]
        out[pj.grid(1)] = total

    @pj.kernel
    def counting(x, out, count):
        total = 0.0
        for j in range(len(x)):
            total += x[j] * out[pj.grid(1)]
        out[pj.grid(1)] = total
        pj.atomic.add(count, 0, 1)

    x, out, count = floats(300), np.zeros(300, np.float32), np.zeros(1, np.int64)
    triangle.forall(300)(x, out)
    assert np.array_equal(out, np.cumsum(x))
    counting.forall(300)(x, out, count)
    assert count[0] == 300
    assert np.array_equal(out, np.cumsum(np.outer(np.cumsum(x), x), axis=1)[:, -1])


@pytest.mark.parametrize(("callee", "is_shared"), [("llvm.sqrt.f32", True), ("next_number", False)])
def test_threads_never_share_a_call_that_may_have_effects(callee, is_shared):
    text = f"""define void @f(i64 %x, i1 %more) {{
start:
  %own = sitofp i64 %x to float
  br label %loop
loop:
  %total = phi float [ %own, %start ], [ %sum, %loop ]
  %term = call float @{callee}(float 2.0)
  %sum = fadd float %total, %term
  br i1 %more, label %loop, label %end
end:
  ret void
}}
declare float @{callee}(float) willreturn memory(none)"""
    assert bool(run_in_lockstep(function_in(text))) == is_shared


def test_a_body_with_many_loops_stays_a_function_of_its_own(tmp_path):
    lines = [
        "def written(n, out):",
        "    i = pj.grid(1)",
        "    if i >= len(out):",
        "        return",
    ]
    for k in range(40):
        lines += ["    for j in range(n):", f"        out[i] = out[i] * 3 % 1009 + j + {k}"]
    kernel, out, expected = load(tmp_path, lines), np.arange(50), np.arange(50)
    kernel.forall(64)(2, out)
    for k, j in itertools.product(range(40), range(2)):
        expected = expected * 3 % 1009 + j + k
    assert np.array_equal(out, expected)
    assert re.search(r"call .*@cpu\.thread\(", cpu_ir(kernel, 2, out, count=64))


def test_a_very_long_body_stays_a_function_of_its_own(tmp_path):
    lines = ["def written(x, out):", "    i = pj.grid(1)", "    v = x[i]"]
    lines += [f"    v = (v * v + {k}) ^ (v >> 7)" for k in range(1600)]
    kernel, x, out = load(tmp_path, [*lines, "    out[i] = v"]), np.arange(50), np.zeros(50, int)
    kernel.forall(50)(x, out)
    expected = x
    for k in range(1600):
        expected = (expected * expected + k) ^ (expected >> 7)
    assert np.array_equal(out, expected)
    assert re.search(r"call .*@cpu\.thread\(", cpu_ir(kernel, x, out, count=50))
