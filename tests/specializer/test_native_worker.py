"""The worker that native programs start."""

import sys
from dataclasses import replace

import llvmlite.binding as llvm
import numpy as np
import pytest
from native_jobs import Worker, job_for, value
from toolchains import ROOT, run

from proteus_py.cache.disk import DiskCache

KEY = "ab" * 32


def job_of(body, *values, triple=None):
    text = f'target triple = "{triple or llvm.get_process_triple()}"\n{body}'
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        return job_for(module.as_bitcode(), "f", *values)


@pytest.fixture
def job():
    return job_of("define i32 @f(i32 %n) { ret i32 %n }", value(0, np.int32(1234)))


def test_it_stores_what_it_compiles(worker, job, tmp_path):
    reply = worker.ask(job, key=KEY, cache_dir=bytes(tmp_path), cache_max_bytes=1 << 20)
    assert "ret i32 1234" in reply.compiled.ir
    assert DiskCache(tmp_path, 1 << 20).load(KEY) == reply.compiled


def test_it_keeps_the_cache_within_its_limit(worker, job, tmp_path):
    for digit in "0123456789":
        worker.ask(job, key=digit * 64, cache_dir=str(tmp_path), cache_max_bytes=5000)
    assert 0 < sum(path.stat().st_size for path in tmp_path.rglob("*.pjc")) <= 5000


def test_a_cache_that_cannot_be_written_costs_only_a_warning(worker, job, tmp_path):
    (tmp_path / "file").touch()
    folder = tmp_path / "file" / "below"
    reply = worker.ask(job, cache_dir=str(folder), cache_max_bytes=1 << 20)
    assert reply.compiled and str(folder) in reply.warning


def test_bad_requests_are_answered_and_it_goes_on(worker, job):
    thread_local = "@t = thread_local global i32 0\ndefine ptr @f() { ret ptr @t }"
    replies = {
        "build the program again": worker.ask(job, version=1),
        "cannot read": worker.send(b"\x01"),
        "no key": worker.ask(job, key="short"),
        "is a host function": worker.ask(replace(job, target="sm_90")),
        "unknown target": worker.ask(replace(job, target="sm_12")),
        "folds 1 values": worker.ask(replace(job, facts=())),
        "LLVM refuses": worker.ask(job_for(b"not bitcode", "f")),
        "does not define": worker.ask(job_of("define void @g() { ret void }")),
        "built for riscv64": worker.ask(job_of("", triple="riscv64-linux-gnu")),
        "thread-local": worker.ask(job_of(thread_local)),
    }
    for words, reply in replies.items():
        assert reply.compiled is reply.over_budget is None and words in reply.error
    assert worker.compile(job).binary.startswith(b"\x7fELF")


@pytest.mark.parametrize(
    ("limit", "tuning", "setting", "lower"),
    [
        ({"seconds": 1e-9}, "", "compile_timeout", "medium"),
        ({"memory_bytes": 1}, "registers=64+effort=medium", "compile_memory_bytes", "low"),
        ({"memory_bytes": 1}, "effort=low", "compile_memory_bytes", ""),
    ],
)
def test_past_its_budget_it_says_what_to_ask_for_instead_and_ends(
    job, limit, tuning, setting, lower
):
    with Worker() as own:
        reply = own.ask(replace(job, tuning=tuning), **limit)
        own.process.wait(60)
    assert (reply.compiled, reply.over_budget.lower_effort) == (None, lower)
    assert setting in reply.error


def test_a_program_of_release_0_1_is_told_to_build_again():
    result = run(sys.executable, ROOT / "proteus_py" / "serve.py", "cpu", check=False)
    assert (result.returncode, result.stdout) == (1, "") and "build it again" in result.stderr


def test_it_starts_without_numpy_and_ends_with_its_input(job):
    with Worker() as own:
        own.compile(job)
        with open(f"/proc/{own.process.pid}/maps") as maps:
            assert "numpy" not in maps.read()
    assert own.process.returncode == 0


def test_odd_names_and_constant_expressions_survive(worker):
    table = 'ptr addrspacecast (ptr addrspace(4) @"größe (1), x" to ptr)'
    text = f"""
    target triple = "nvptx64-nvidia-cuda"
    %"struct.a<b, c>" = type {{ i32, i32 }}
    @"größe (1), x" = external addrspace(4) global [4 x %"struct.a<b, c>"]
    define ptx_kernel void @f(ptr byval(%"struct.a<b, c>") %"a, b", ptr %out, i1 %which) {{
      %n = load i32, ptr %"a, b"
      %at = select i1 %which, ptr getelementptr (i8, {table}, i64 20), ptr %out
      %m = load i32, ptr %at
      %sum = add i32 %n, %m
      store i32 %sum, ptr %out
      store volatile i64 add (i64 ptrtoint ({table} to i64), i64 3), ptr %out
      store volatile i32 %sum, ptr %out
      ret void
    }}"""
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        code = module.as_bitcode()
    job = job_for(code, "f", value(0, np.int32(4321)), target="sm_90", imports=("größe (1), x",))
    ptx = worker.compile(job).ptx
    assert "4321" in ptx and "[pj_imports]" in ptx
