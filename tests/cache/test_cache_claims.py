"""Processes that miss together compile once, and wait for no dead one."""

import contextlib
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


class Clock(threading.local):
    """A waiter's own time, which no load on the machine can move. A pause takes a quarter of a
    lease if `passes` says so, and otherwise no time at all."""

    def __init__(self, passes):
        self.passes, self.leases, self.seen = passes, 0, None

    def monotonic(self):
        return self.leases * claims.LEASE_SECONDS

    def sleep(self, _):
        time.sleep(0.005)
        self.leases += self.passes(self) / 4


@pytest.fixture
def time_passes(monkeypatch):
    return lambda passes: monkeypatch.setattr(claims, "time", Clock(passes))


@pytest.fixture
def claim_file(cache_dir):
    (cache_dir / KEY[:2]).mkdir(parents=True)
    return cache_dir / KEY[:2] / f"{KEY}.claim"


def contents(path):
    with contextlib.suppress(FileNotFoundError):
        return path.read_bytes()


def origins(disk, count, meanwhile=lambda: time.sleep(0.05)):
    """Claims know nothing of threads, so these contend as processes do."""

    def compile_slowly():
        meanwhile()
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


def test_a_compile_that_outlasts_the_lease_keeps_its_claim(
    disk, cache_dir, claim_file, time_passes, monkeypatch
):
    outlasted = threading.Event()

    def with_each_beat(clock):
        if clock.leases >= 3:
            outlasted.set()
        before, clock.seen = clock.seen, contents(claim_file)
        return clock.seen != before

    monkeypatch.setattr(claims, "BEAT_SECONDS", 0.02)
    time_passes(with_each_beat)
    assert origins(disk, 6, lambda: outlasted.wait(120)) == once(6)
    assert outlasted.is_set()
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
def test_a_silent_claim_from_elsewhere_has_one_heir(disk, claim_file, time_passes, claim):
    claim_file.write_bytes(claim)
    # After two leases a slow heir would be given up on too.
    time_passes(lambda clock: clock.leases < 1.5 and contents(claim_file) == claim)
    assert origins(disk, 6) == once(6)


def test_an_heir_that_died_at_once_stalls_nobody(disk, claim_file, time_passes):
    claim_file.write_bytes(b"7")
    claim_file.with_name(f"{KEY}.{key_of(7)[:16]}.claim").write_bytes(b"the heir")
    time_passes(lambda _: True)
    assert origins(disk, 1) == once(1)
    assert [path.suffix for path in claim_file.parent.iterdir()] == [".pjc"]


def test_a_failed_compile_frees_its_claim(disk, cache_dir):
    def fail():
        raise pj.CompileError("as arranged")

    with pytest.raises(pj.CompileError, match="as arranged"):
        disk.obtain(KEY, fail)
    assert not list(cache_dir.glob("*/*"))


def test_where_no_entry_ever_appears_waiters_do_not_all_take_turns(disk, claim_file, time_passes):
    in_line = [b"%016d another-machine 1 " % number for number in range(11)]

    def next_holder(_=None):
        claim_file.write_bytes(in_line.pop())
        return False

    next_holder()
    time_passes(next_holder)
    assert origins(disk, 1) == once(1)
    assert in_line and b"another-machine" in claim_file.read_bytes()


def test_deleting_the_cache_during_a_compile_harms_nothing(disk, cache_dir):
    assert disk.obtain(KEY, lambda: shutil.rmtree(cache_dir) or code_of(1))[1] == "compiled"
    assert disk.load(KEY) == code_of(1)


def test_processes_survive_kills_damage_and_deletion_and_else_compile_each_key_once():
    sizes = ("--processes", 3, "--keys", 6)
    result = run(sys.executable, "-m", "kernels.benchmarks.cache_stress", *sizes, cwd=ROOT)
    assert "6 compiles for 6 keys" in result.stdout and "no wrong result" in result.stdout
