"""Every candidate of a kernel gives the bits of the machine code that its user's build made.

TEST_FLOAT_BATCHES=500 makes the generated kernels 10,000 for each kind of machine.
"""

import os
from dataclasses import replace

import numpy as np
import pytest
from float_kernels import ROW, THREADS, generated_body, rows, scalars, source
from ptx_builds import CANDIDATES, OnGpu, build, parameters
from sass_machine import programs_in
from toolchains import INCLUDE

from kernels.baselines import cuda_c
from kernels.suite.catalog import CASES
from proteus_py.core.native import ENTRY, Reference
from proteus_py.devices import driver

FLAGS = [(), ("--use_fast_math",), (), ("--use_fast_math",), ("--fmad=false",), ("-ftz=true",)]
BATCHES, BATCH = int(os.environ.get("TEST_FLOAT_BATCHES", "2")), 20
UNSURE = "its rounding cannot be made sure"

# With each, the assembler decides otherwise once these numbers are constants.
NUMBERS = [*np.float32([0.3, 1.7, 2]), *np.float64([0.3, 1.7]), *np.int32([3, 1])]
DIVERGING = [
    "out->f[0] = in->f[0] - a * b;",
    "out->d[0] = in->d[0] - p * q;",
    "out->f[0] = a * b - in->f[0] * in->f[1];",
    "float x = in->f[0] * in->f[1]; out->f[0] = x - in->f[2]; if (m > 1) out->f[1] = x;",
    "float x = in->f[0] * in->f[1]; out->f[0] = (m > 1 ? in->f[3] : x) - in->f[2];",
    "out->f[0] = __expf(a) * in->f[0], out->f[1] = __logf(b) * in->f[1];",
    "out->f[0] = __fdividef(in->f[0], b) - in->f[1];",
    "float x = 1; for (int i = 0; i < n; i++) x = in->f[i & 1] - x * a; out->f[0] = x;",
]


def bits(output):
    """Which NaN an operation gives is not fixed."""
    made = output.view(ROW).copy()
    for name in ROW.names:
        made[name][np.isnan(made[name])] = np.nan
    return made.tobytes()


def simulated(program, numbers):
    memory = np.concatenate([np.zeros(THREADS, ROW), rows()]).view(np.uint8)
    program.run(THREADS, parameters(0, len(memory) // 2, numbers), memory)
    return bits(memory[: len(memory) // 2])


def simulate(built, compiled):
    """`compiled` are triples of a kernel's name, its numbers and a candidate's cubin. It gives
    for each whether the two agree."""
    pairs = ([(built.cubin, name), (cubin, ENTRY)] for name, _, cubin in compiled)
    programs = iter(programs_in([each for pair in pairs for each in pair]))
    return [len({simulated(next(programs), n) for _ in range(2)}) == 1 for _, n, _ in compiled]


def run_on_gpu(built, compiled):
    agreements, arrays = [], (np.zeros(THREADS, ROW), rows())
    with OnGpu(built.cubin) as theirs:
        for name, numbers, cubin in compiled:
            with OnGpu(cubin) as ours:
                output = ours.run(ENTRY, *arrays, numbers, THREADS)
            agreements.append(bits(output) == bits(theirs.run(name, *arrays, numbers, THREADS)))
    return agreements


@pytest.fixture(params=["simulated", pytest.param("gpu", marks=pytest.mark.gpu)])
def machine(request):
    """An architecture, and what compares code for it."""
    return (driver.target_of(0), run_on_gpu) if request.param == "gpu" else ("sm_90", simulate)


@pytest.mark.parametrize("flags", FLAGS[:2], ids=["precise", "fast"])
def test_folding_changes_no_fusion_and_no_approximation(nvcc, worker, machine, flags, tmp_path):
    target, compare = machine
    built = build(nvcc, tmp_path, source(DIVERGING), *flags, target=target)
    compiled = []
    for number in range(len(DIVERGING)):
        job = built.job(f"k{number}", NUMBERS, THREADS)
        made = worker.compile(job)
        assert made.ptx.count("ld.param") == 2  # the two pointers
        compiled.append((f"k{number}", NUMBERS, made.binary))
    assert all(compare(built, compiled))


@pytest.mark.parametrize("effort", ["low", "medium", "high"])
def test_an_approximation_of_a_literal_is_the_users_at_any_effort(
    nvcc, worker, machine, effort, tmp_path
):
    """The user's assembler computed these, and more exactly than a GPU does."""
    target, compare = machine
    body = "out->f[0] = __sinf(1.7f), out->f[1] = __logf(0.1f) * a, out->f[2] = __expf(1.7f);"
    built = build(nvcc, tmp_path, source([body]), "-ftz=true", target=target)
    made = worker.compile(built.job("k0", NUMBERS, THREADS, f"effort={effort}"))
    assert all(compare(built, [("k0", NUMBERS, made.binary)]))


@pytest.mark.parametrize("effort", ["low", "high"])
def test_a_scaled_product_stays_one_instruction(nvcc, worker, machine, effort, tmp_path):
    """As two, it would round a denormal product twice."""
    target, compare = machine
    body = "out->f[0] = __fadd_rz(in->f[0] * 1e-38f * a * 4.0f, in->f[1] * 0);"
    built = build(nvcc, tmp_path, source([body]), target=target)
    made = worker.compile(built.job("k0", NUMBERS, THREADS, f"effort={effort}"))
    assert all(compare(built, [("k0", NUMBERS, made.binary)]))


def test_the_reciprocal_of_a_power_is_the_users(nvcc, worker, machine, tmp_path):
    """The assembler negates the exponent instead, but only where it sees both."""
    target, compare = machine
    bodies = [
        "out->f[0] = in->f[0] / expf(in->f[1]);",
        "out->f[0] = in->f[0] / (m > 1 ? in->f[2] : expf(in->f[1]));",
        "float x = expf(in->f[1]); out->f[0] = in->f[0] / x; if (m > 1) out->f[1] = x;",
        "float x = in->f[2]; for (int i = 0; i < n; i++) x = expf(in->f[i & 1] / x); *out->f = x;",
    ]
    built = build(nvcc, tmp_path, source(bodies), "--use_fast_math", target=target)
    replies = [worker.ask(built.job(f"k{n}", NUMBERS, THREADS)) for n in range(len(bodies))]
    assert all(each.compiled for each in replies[:3])
    assert replies[3].compiled or UNSURE in str(replies[3].error)
    made = [(f"k{n}", NUMBERS, r.compiled.binary) for n, r in enumerate(replies) if r.compiled]
    assert all(compare(built, made))


def test_a_sign_is_changed_by_the_users_instruction(nvcc, worker, machine, tmp_path):
    """One on floats and one on bits give a NaN different signs, which copysign shows."""
    target, compare = machine
    bodies = [
        "out->f[0] = copysignf(a, -(in->f[0] * in->f[1]));",
        "out->f[0] = __float_as_int(fabsf(in->f[0] * a)) & 0xFFFFF;",
        "out->d[0] = copysign(p, q - rsqrt(in->d[0]));",
    ]
    built = build(nvcc, tmp_path, source(bodies), target=target)
    made = [worker.compile(built.job(f"k{n}", NUMBERS, THREADS)) for n in range(len(bodies))]
    for each, instruction in zip(made, ("neg.f32", "abs.f32", "neg.f64"), strict=True):
        assert instruction in each.ptx
    assert all(compare(built, [(f"k{n}", NUMBERS, each.binary) for n, each in enumerate(made)]))


def test_one_formula_may_be_fused_in_one_branch_and_not_in_another(nvcc, worker, machine, tmp_path):
    target, compare = machine
    body = """double x = in->d[0], y = in->d[1], xx = x * x, yy = y * y, again;
        if (sqrt(xx + yy) < p) { out->d[0] = sqrt(xx - yy); return; }
        asm volatile("mul.f64 %0, %1, %1;" : "=d"(again) : "d"(y));
        out->d[1] = 1 / (xx - again);"""
    built = build(nvcc, tmp_path, source([body]), target=target)
    made = worker.compile(built.job("k0", NUMBERS, THREADS))
    assert all(compare(built, [("k0", NUMBERS, made.binary)]))


def test_a_loop_that_the_assembler_unrolls_further_once_it_is_pinned(nvcc, worker, tmp_path):
    text = cuda_c.for_proteus(CASES["tracking"](small=True).source.read_text())
    built = build(nvcc, tmp_path, text, f"-I{INCLUDE}")
    assert "fma.rn.f64" in worker.compile(built.job("track", [], THREADS)).ptx


def test_the_comparison_sees_a_wrong_fusion(nvcc, worker, machine, tmp_path):
    target, compare = machine
    built = build(nvcc, tmp_path, source(DIVERGING[:1]), target=target)
    job = replace(built, flags=("--fmad=false",)).job("k0", NUMBERS, THREADS)
    assert compare(built, [("k0", NUMBERS, worker.compile(job).binary)]) == [False]


def test_the_users_assembler_decides(nvcc, worker, machine, tmp_path):
    """Its PTX leaves the choice open, and nothing but its machine code says how it chose."""
    target, compare = machine
    built = build(nvcc, tmp_path, source(DIVERGING[:1]), "-Xptxas=--fmad=false", target=target)
    made = worker.compile(replace(built, flags=()).job("k0", NUMBERS, THREADS))
    assert "fma" not in made.ptx
    assert all(compare(built, [("k0", NUMBERS, made.binary)]))


def test_with_no_machine_code_only_a_kernel_that_leaves_no_choice_is_built(nvcc, worker, tmp_path):
    built = build(nvcc, tmp_path, source([DIVERGING[0], "out->f[0] = in->f[0] * a + b;"]))
    jobs = (built.job(name, NUMBERS, THREADS) for name in ("k0", "k1"))
    open_, closed = (replace(j, code=replace(j.code, reference=Reference(True))) for j in jobs)
    assert "build it with -arch=sm_90" in str(worker.ask(open_).error)
    assert "fma.rn" in worker.compile(closed).ptx


@pytest.mark.parametrize("batch", range(BATCHES))
def test_generated_kernels_keep_their_bits(nvcc, worker, machine, batch, tmp_path):
    target, compare = machine
    seeds = range(batch * BATCH, (batch + 1) * BATCH)
    bodies, flags = [*map(generated_body, seeds)], FLAGS[batch % len(FLAGS)]
    built = build(nvcc, tmp_path, source(bodies), *flags, target=target)
    # At a lower effort a division calls code that the driver links, which the simulator cannot do.
    candidates = [each for each in CANDIDATES if compare is run_on_gpu or "effort" not in each]
    compiled, titles = [], []
    for number, seed in enumerate(seeds):
        for candidate, share_special in (("", 0), (candidates[seed % len(candidates)], 0.4)):
            numbers = scalars(seed, share_special)
            reply = worker.ask(built.job(f"k{number}", numbers, THREADS, candidate))
            assert reply.compiled or UNSURE in str(reply.error), f"{seed}: {reply.error}"
            if reply.compiled:
                compiled.append((f"k{number}", numbers, reply.compiled.binary))
                titles.append(f"seed {seed} {flags} {candidate} {numbers}\n{bodies[number]}")
    print(f"{len(compiled) // 2} of {BATCH} kernels are built")
    agreements = compare(built, compiled)
    assert not [title for title, agrees in zip(titles, agreements, strict=True) if not agrees]
    assert len(compiled) >= 2 * (BATCH - 3)
