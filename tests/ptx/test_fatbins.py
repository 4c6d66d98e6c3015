"""Taking a kernel out of a finished fatbin."""

import random
import struct
from pathlib import Path

import pytest
from native_jobs import Worker
from toolchains import ROOT, run

from proteus_py.core.fatbin_kernel import FatbinKernel
from proteus_py.core.job import Fact, Job, Shape
from proteus_py.core.native import Declined
from proteus_py.ptx.extraction import extracted

TEXT = """struct Grid { float *values; int width, height; };
__device__ int offset;
__constant__ float weights[4];
__device__ float outside(float x, int n);
extern "C" __global__ void k(Grid grid, int n, float a) {
    static const int table[] = {3, 1, 4, 1, 5};
    float *at = grid.values + threadIdx.x * grid.width + offset + table[threadIdx.x % n];
    *at = at[1] - weights[threadIdx.x] * a CALL;
}"""
CALLEE = "__device__ float outside(float x, int n) { return x / n; }"


@pytest.fixture
def fatbin(nvcc, tmp_path):
    def build(*flags, text=TEXT):
        (tmp_path / "a.cu").write_text(text)
        run(nvcc, "-fatbin", "-w", "-DCALL=", *flags, "a.cu", "-o", "a.fatbin", cwd=tmp_path)
        return (tmp_path / "a.fatbin").read_bytes()

    return build


def entries_in(data):
    at, found = 16, []
    while at < len(data):
        size = sum(struct.unpack_from("<IQ", data, at + 4))
        found.append(data[at : (at := at + size)])
    return tuple(found)


def kernel_in(*fatbins):
    return extracted(FatbinKernel(b"k", "sm_90", tuple(map(entries_in, fatbins))))


@pytest.mark.parametrize("mode", ["none", "speed", "size"])
def test_each_compression_gives_the_same_code(fatbin, mode):
    code = kernel_in(fatbin("-arch=sm_90", f"--compress-mode={mode}", "-Xfatbin=-compress-all"))
    assert code == kernel_in(fatbin("-arch=sm_90"))
    assert [fold.name for fold in code.folds] == ["arg1+8", "arg2"]
    assert sorted(code.imports) == ["offset", "weights"] and code.reference.machine_code


def test_the_assemblers_options_are_kept(fatbin):
    code = kernel_in(fatbin("-arch=sm_90", "-maxrregcount=40", "-Xptxas=-dlcm=cg,--fmad=false"))
    assert (code.max_registers, code.cache_options) == (40, ("-dlcm=cg",))
    assert not code.reference.may_fuse


def test_only_the_ptx_that_the_cubin_was_made_of_will_do(fatbin):
    assert kernel_in(fatbin("-arch=sm_90a")).architecture == "sm_90a"
    codes = ["-gencode=arch=compute_90a,code=sm_90a", "-gencode=arch=compute_90,code=compute_90"]
    assert "no PTX" in kernel_in(fatbin(*codes)).reason


def test_relocatable_files_are_joined(fatbin):
    caller = fatbin("-arch=sm_90", "-rdc=true", text=TEXT.replace("CALL", "+ outside(a, n)"))
    assert "no file with PTX defines" in kernel_in(caller).reason
    code = kernel_in(fatbin("-arch=sm_90", "-rdc=true", text=CALLEE), caller)
    facts = tuple(Fact((5).to_bytes(fold.type.size, "little")) for fold in code.folds)
    with Worker("sm_90") as worker:
        assert "div.rn.f32" in worker.compile(Job(code, facts, Shape((32, 1, 1)), "sm_90")).ptx


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["-gencode=arch=compute_90,code=[lto_90,compute_90]", "-rdc=true"], "-dlto"),
        (["-arch=sm_90", "-G"], "-G"),
    ],
)
def test_what_cannot_be_taken_says_why(fatbin, flags, reason):
    assert reason in kernel_in(fatbin(*flags)).reason


def damaged(data, rng):
    """Most of the harm is done to the headers."""
    made = bytearray(data)
    for _ in range(rng.randrange(1, 4)):
        at = rng.randrange(min(len(made), rng.choice([96, len(made)])))
        made[at] = rng.choice([0, 255, made[at] ^ 1 << rng.randrange(8)])
    return bytes(made[: rng.choice([len(made)] * 4 + [rng.randrange(len(made))])])


def test_a_damaged_entry_is_declined_or_still_read(fatbin):
    rng, outcomes = random.Random(0), set()
    for mode in ("speed", "size"):
        entries = entries_in(fatbin("-arch=sm_90", f"--compress-mode={mode}"))
        for _ in range(300):
            broken = rng.randrange(len(entries))
            given = tuple(damaged(e, rng) if n == broken else e for n, e in enumerate(entries))
            outcomes.add(type(extracted(FatbinKernel(b"k", "sm_90", (given,)))) is Declined)
    assert outcomes == {True, False}


def test_the_runtimes_reader_stays_within_a_damaged_fatbin(fatbin, tmp_path):
    (tmp_path / "whole").write_bytes(fatbin("-arch=sm_90"))
    sources = [Path(__file__).with_name("fatbin_fuzzer.c"), ROOT / "runtime/run/fatbin.c"]
    checks = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", f"-I{ROOT}/runtime"]
    run("cc", "-O1", *checks, *sources, "-o", tmp_path / "fuzzer")
    whole, cut_short = map(int, run(tmp_path / "fuzzer", tmp_path / "whole").stdout.split())
    assert whole > 1000 and cut_short > 1000
