"""Processes that miss together compile once, and wait for no dead one."""

import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from cache_users import code_of, key_of
from toolchains import ROOT, run

import proteus_py as pj
from proteus_py.cache import claims
from proteus_py.cache.disk import DiskCache

KEY = key_of(1)

HOLDER = """
import sys
from proteus_py.cache.disk import DiskCache
DiskCache(sys.argv[1], 1 << 20).obtain(sys.argv[2], lambda: input("compiling\\n"))
"""


@pytest.fixture
def disk(cache_dir):
    return DiskCache(cache_dir, 1 << 20)


@pytest.fixture
def short_lease(monkeypatch):
    monkeypatch.setattr(claims, "BEAT_SECONDS", 0.01)
    monkeypatch.setattr(claims, "LEASE_SECONDS", 0.4)


def origins(disk, count, seconds=0.05):
    """Claims know nothing of threads, so these contend as processes do."""

    def compile_slowly():
        time.sleep(seconds)
        return code_of(1)

    with ThreadPoolExecutor(count) as threads:
        found = list(threads.map(lambda _: disk.obtain(KEY, compile_slowly), range(count)))
    assert {code for code, _ in found} == {code_of(1)}
    return sorted(origin for _, origin in found)


def once(count):
    return ["compiled"] + ["disk"] * (count - 1)


def test_native_programs_that_start_together_compile_once(native):
    with ThreadPoolExecutor(3) as threads:
        runs = list(threads.map(lambda _: native(1, 2), range(3)))
    assert (sum(run.compiles for run in runs), sum(run.disk_hits for run in runs)) == (2, 4)


def test_a_compile_that_outlasts_the_lease_keeps_its_claim(disk, cache_dir, short_lease):
    assert origins(disk, 6, seconds=1.0) == once(6)
    assert [path.suffix for path in cache_dir.glob("*/*")] == [".pjc"]


def test_the_claim_of_a_killed_process_has_one_heir_at_once(disk, cache_dir, monkeypatch):
    monkeypatch.setattr(claims, "LEASE_SECONDS", 1e9)
    command = [sys.executable, "-c", HOLDER, cache_dir, KEY]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"compiling\n"
        assert len(list(cache_dir.glob("*/*.claim"))) == 1
        threading.Timer(0.1, holder.kill).start()
        assert origins(disk, 6) == once(6)


@pytest.mark.parametrize("claim", [b"", b"0123456789abcdef another-machine 1 ...", b"\xff" * 99])
def test_a_silent_claim_from_elsewhere_has_one_heir(disk, cache_dir, short_lease, claim):
    (cache_dir / KEY[:2]).mkdir(parents=True)
    (cache_dir / KEY[:2] / f"{KEY}.claim").write_bytes(claim)
    assert origins(disk, 6) == once(6)


def test_an_heir_that_died_at_once_stalls_nobody(disk, cache_dir, short_lease):
    (subfolder := cache_dir / KEY[:2]).mkdir(parents=True)
    (subfolder / f"{KEY}.claim").write_bytes(b"7")
    (subfolder / f"{KEY}.{key_of(7)[:16]}.claim").write_bytes(b"the heir")
    assert origins(disk, 1) == once(1)
    assert [path.suffix for path in subfolder.iterdir()] == [".pjc"]


def test_a_failed_compile_frees_its_claim(disk, cache_dir):
    def fail():
        raise pj.CompileError("as arranged")

    with pytest.raises(pj.CompileError, match="as arranged"):
        disk.obtain(KEY, fail)
    assert not list(cache_dir.glob("*/*"))


def test_where_no_entry_ever_appears_waiters_do_not_all_take_turns(cache_dir):
    too_small, running, most = DiskCache(cache_dir, 10), [], []

    def compile_slowly():
        running.append(None)
        time.sleep(0.1)
        most.append(len(running))
        running.pop()
        return code_of(1)

    with ThreadPoolExecutor(12) as threads:
        list(threads.map(lambda _: too_small.obtain(KEY, compile_slowly), range(12)))
    assert max(most) > 1


def test_deleting_the_cache_during_a_compile_harms_nothing(disk, cache_dir):
    assert disk.obtain(KEY, lambda: shutil.rmtree(cache_dir) or code_of(1))[1] == "compiled"
    assert disk.load(KEY) == code_of(1)


def test_processes_survive_kills_damage_and_deletion_and_else_compile_each_key_once():
    sizes = ("--processes", 3, "--keys", 6)
    result = run(sys.executable, "-m", "kernels.benchmarks.cache_stress", *sizes, cwd=ROOT)
    assert "6 compiles for 6 keys" in result.stdout and "no wrong result" in result.stdout
