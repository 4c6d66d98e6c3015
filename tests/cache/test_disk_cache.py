"""What survives a process, and what makes it compile again."""

import os
import types

import numpy as np
import pytest
from programs import output_of, run_program, start_program, write_program

import proteus_py as pj
from proteus_py.cache.disk import DiskCache

PROGRAM = """
OFFSET = 1

@pj.function
def callee(v):
    return 2 * v

@pj.kernel(specialize="n")
def kernel(n, out):
    out[pj.grid(1)] = callee(n) + OFFSET

out = np.zeros(1, int)
kernel[1, 1](10, out)
if "gpu" in sys.argv:
    kernel.compile(10, out, target="sm_90")
try:
    os.waitpid(-1, os.WNOHANG)
    worker = "worker"
except ChildProcessError:
    worker = "alone"
with open("/proc/self/maps") as maps:
    loaded = maps.read()
assert not any(name in loaded for name in ("libllvmlite", "libnvJitLink", "libcuda."))
print(out[0], pj.stats().compiles, pj.stats().disk_hits, worker)
"""


def double(n):
    return 2 * n


def entries(folder):
    """All but histories and lowerings."""
    return sorted(path for path in folder.glob("*/*") if path.suffix not in (".pjh", ".pjl"))


def restart():
    """Empties the memory cache and the stats, as a new process would."""
    pj.configure(disk_cache=False)
    pj.configure(disk_cache=True)
    pj.reset_stats()


def test_a_second_process_compiles_nothing_even_if_the_file_has_moved(tmp_path):
    first = write_program(tmp_path / "first.py", PROGRAM)
    assert run_program(first, "gpu", PYTHONHASHSEED=1) == ["21", "2", "0", "worker"]
    first.touch()
    assert run_program(first, "gpu", PYTHONHASHSEED=2) == ["21", "0", "2", "alone"]
    moved = write_program(tmp_path / "other" / "moved.py", "# New lines.\nUNUSED = 3\n" + PROGRAM)
    assert run_program(moved, "gpu") == ["21", "0", "2", "alone"]


def test_editing_a_callee_or_a_global_recompiles(tmp_path):
    for old, new, result in [("", "", "21"), ("2 * v", "3 * v", "31"), ("T = 1", "T = 2", "22")]:
        program = write_program(tmp_path / "edited.py", PROGRAM.replace(old, new))
        assert run_program(program) == [result, "1", "0", "worker"]


def test_processes_that_race_for_an_entry_leave_one_whole_file(tmp_path, cache_dir):
    program = write_program(tmp_path / "race.py", PROGRAM)
    for process in [start_program(program) for _ in range(3)]:
        assert output_of(process)[0] == "21"
    assert len(entries(cache_dir)) == 1
    assert run_program(program) == ["21", "0", "1", "alone"]


FACTOR = 2
TABLE = np.array([1, 2])
SETTINGS = types.SimpleNamespace(offset=0)


def test_a_change_to_what_was_captured_is_seen_by_the_next_call(monkeypatch):
    callee = pj.function(double)

    @pj.function
    def reads(n):
        return callee(n) * FACTOR + TABLE[1] + SETTINGS.offset

    assert reads(1) == 6
    monkeypatch.setitem(globals(), "FACTOR", 10)
    assert reads(1) == 22
    monkeypatch.setitem(globals(), "TABLE", TABLE.copy())
    assert (reads(1), pj.stats().compiles) == (22, 2)
    TABLE[1] = 3
    assert reads(1) == 23
    monkeypatch.setattr(SETTINGS, "offset", 100)
    assert reads(1) == 123
    callee = pj.function(lambda n: 5 * n)
    assert reads(1) == 153


def test_a_damaged_entry_is_compiled_again_and_replaced(cache_dir):
    function = pj.function(double, specialize="n")
    function(1)
    (other,) = entries(cache_dir)
    function(2)
    (entry,) = set(entries(cache_dir)) - {other}
    good = entry.read_bytes()
    middle = len(good) // 2
    flipped = good[:middle] + bytes([good[middle] ^ 1]) + good[middle + 1 :]
    for damaged in (b"", good[:middle], flipped, good + b"\0", other.read_bytes()):
        entry.write_bytes(damaged)
        restart()
        assert (function(2), pj.stats().compiles, pj.stats().disk_hits) == (4, 1, 0)
        restart()
        assert (function(2), pj.stats().compiles, pj.stats().disk_hits) == (4, 0, 1)
        assert function.specializations[-1].load_seconds > 0


def test_an_entry_appears_whole_or_not_at_all(cache_dir):
    disk, key = DiskCache(cache_dir, 1 << 20), "0" * 64
    disk.store_result(key, b"old")
    (path,) = cache_dir.glob("*/*")
    with path.open("rb") as reader:
        old = path.read_bytes()
        disk.store_result(key, b"newer")
        assert reader.read() == old != path.read_bytes()
    path.unlink()
    (path / "obstacle").mkdir(parents=True)
    with pytest.warns(pj.ProteusWarning, match="Directory not empty"):
        disk.store_result(key, b"newest")
    assert list(cache_dir.glob("*/*")) == [path]


def test_a_folder_that_cannot_be_written_costs_one_warning(tmp_path):
    (tmp_path / "file").touch()
    pj.configure(cache_dir=tmp_path / "file" / "cache")
    function = pj.function(double, specialize="n")
    with pytest.warns(pj.ProteusWarning, match="cannot write to the cache") as warned:
        assert [function(1), function(2), function(2)] == [2, 4, 4]
    assert (len(warned), pj.stats().memory_hits) == (1, 1)
    pj.configure(cache_dir=tmp_path / "file")
    with pytest.raises(pj.CacheError, match="is a file"):
        function(1)


def test_with_the_disk_cache_off_nothing_is_read_or_written(cache_dir):
    function = pj.function(double, specialize="n")
    function(1)
    pj.configure(disk_cache=False)
    assert [function(1), function(2)] == [2, 4]
    assert (pj.stats().compiles, pj.stats().disk_hits, len(entries(cache_dir))) == (3, 0, 1)


def test_a_full_cache_drops_the_entries_used_longest_ago(cache_dir):
    function = pj.function(double, specialize="n")
    for n in range(1, 5):
        function(n)
    cap = sum(path.stat().st_size for path in entries(cache_dir))
    for path in entries(cache_dir):
        os.utime(path, (0, 0))
    (foreign := entries(cache_dir)[0].with_name("notes.txt")).touch()
    pj.configure(cache_max_bytes=cap)
    restart()
    function(1)
    function(5)
    assert sum(path.stat().st_size for path in entries(cache_dir)) <= cap
    assert foreign.exists()
    restart()
    assert (function(1), function(5), pj.stats().disk_hits) == (2, 10, 2)
