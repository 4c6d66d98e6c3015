"""Eviction, and `proteus-py cache` with its Python twin."""

import json
import os
import time

import pytest
from cache_users import code_files, code_of, in_python, key_of, snapshot

import proteus_py as pj
from proteus_py.cache import eviction
from proteus_py.cache.disk import DiskCache
from proteus_py.cli import main, progress

DAY = 86400


def path_of(folder, number, suffix="pjc"):
    return folder / key_of(number)[:2] / f"{key_of(number)}.{suffix}"


def age(path, seconds):
    os.utime(path, (time.time() - seconds,) * 2)


def numbers_in(folder):
    return [n for n in range(300) if path_of(folder, n).exists()]


@pytest.fixture
def filled(cache_dir):
    """Entry n was used n days ago."""
    disk = DiskCache(cache_dir, 1 << 30)
    for n in range(10):
        disk.store(key_of(n), code_of(n, 5000), f"kernel{n}", "sm_90")
        age(path_of(cache_dir, n), n * DAY + 60)
    return cache_dir


@pytest.fixture
def command(capsys):
    def run(*words, status=0):
        assert main(["cache", *map(str, words)]) == status
        return "".join(capsys.readouterr())

    return run


def test_the_cap_holds_after_every_store_with_few_walks(cache_dir, monkeypatch):
    walks, walk, cap = [], eviction.own_files, 300_000
    monkeypatch.setattr(eviction, "own_files", lambda *given: walks.append(0) or walk(*given))
    for n in range(250):
        DiskCache(cache_dir, cap).store(key_of(n), code_of(n, 2800))
        assert sum(file.size for file in walk(str(cache_dir))) <= cap
    assert len(numbers_in(cache_dir)) > 70 and 249 in numbers_in(cache_dir) and len(walks) < 50


def test_a_use_saves_an_entry_and_a_wrong_clock_does_not(filled):
    disk = DiskCache(filled, 32_000)
    disk.load(key_of(9))
    age(path_of(filled, 0), -100 * DAY)
    disk.store(key_of(10), code_of(10, 5000))
    assert numbers_in(filled) == [1, 2, 3, 9, 10]


def test_tuning_results_are_evicted_like_code(filled):
    DiskCache(filled, 1 << 30).store_result(key_of(0), b"generic")
    age(path_of(filled, 0, "pjv"), 99 * DAY)
    DiskCache(filled, 30_000).store(key_of(10), code_of(10))
    assert pj.cache.info().verdicts == 0


def test_a_lost_tally_is_measured_again(filled):
    (filled / "proteus-py.tally").unlink()
    DiskCache(filled, 30_000).store(key_of(10), code_of(10))
    assert pj.cache.info().bytes <= 30_000


def test_a_hit_lists_no_folder(filled, monkeypatch):
    for name in ("scandir", "listdir"):
        monkeypatch.delattr(os, name)
    found = DiskCache(filled, 1 << 30).load(key_of(3))
    monkeypatch.undo()
    assert found == code_of(3, 5000)


def test_info_and_list_tell_what_is_there_and_change_nothing(filled, command):
    before, size = snapshot(filled), sum(path.stat().st_size for path in code_files(filled))
    assert pj.cache.info() == pj.cache.Info(str(filled), 10, 0, size, 2 << 30, ())
    assert [entry.name for entry in pj.cache.list()] == [f"kernel{n}" for n in range(10)]
    assert json.loads(command("info", "--json"))["bytes"] == size
    assert "entries   10" in command("info", filled)
    assert command("list").splitlines()[1].split()[-3:] == ["code", "sm_90", "kernel0"]
    assert json.loads(command("list", "--json"))[9]["key"] == key_of(9)
    assert "10 checked, 0 bad" in command("verify")
    assert snapshot(filled) == before


def test_an_entry_names_its_kernel(program, warm):
    (entry,) = [entry for entry in pj.cache.list() if entry.kind == "code"]
    assert (entry.name, entry.target, entry.problem) == ("scale", "cpu", None)


def test_verify_finds_what_a_launch_would_not_use(filled, command):
    path_of(filled, 1).write_bytes(b"")
    path_of(filled, 2).write_bytes(path_of(filled, 3).read_bytes())
    path_of(filled, 4).chmod(0o666)
    assert {entry.key for entry in pj.cache.verify().problems} == set(map(key_of, (1, 2, 4)))
    assert "writable by other users" in command("verify", status=1)
    assert "3 bad, 3 removed" in command("verify", "--remove")
    assert numbers_in(filled) == [0, 3, 5, 6, 7, 8, 9]


def test_prune_goes_by_age_and_size_and_sweeps_up_after_the_dead(filled, command):
    abandoned, busy = (path_of(filled, 0, f"{digit * 16}.tmp") for digit in "01")
    abandoned.touch(), busy.touch(), age(abandoned, DAY)
    assert pj.cache.prune().files == 1 and busy.exists()
    assert "removed 3 files" in command("prune", "--unused-days", 7)
    command("prune", "--max-bytes", "17K")
    assert numbers_in(filled) == [0, 1, 2]


@pytest.mark.parametrize("words", [["clear"], ["prune", "--max-bytes", 0]])
def test_only_our_own_files_are_removed(filled, tmp_path, command, words):
    ours = path_of(filled, 0)
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (filled / "ff").symlink_to(elsewhere)
    (filled / "notes").mkdir()
    others = [filled / "thesis.tex", ours.with_name("a.pjc"), ours.with_suffix(".pjc.bak")]
    others += [filled / ours.name, filled / "notes" / ours.name, elsewhere / f"{'f' * 64}.pjc"]
    others += [ours.with_name(f"{'0' * 64}.pjc")]
    for path in others:
        path.write_text("mine")
    assert "removed 10 files" in command(*words)
    assert not numbers_in(filled) and all(path.read_text() == "mine" for path in others)


@pytest.mark.parametrize("action", ["prune", "clear"])
def test_a_folder_that_is_no_cache_is_left_as_it_is(tmp_path, command, action):
    (month := tmp_path / "results" / "12").mkdir(parents=True)
    assert "removed 0 files" in command(action, month.parent)
    assert list(month.parent.iterdir()) == [month]


def test_a_folder_after_two_dashes_is_the_one_that_is_cleared(filled, tmp_path, command):
    DiskCache(other := tmp_path / "other", 1 << 30).store(key_of(0), code_of(0, 5000))
    assert "removed 1 file" in command("clear", "--", other)
    assert len(code_files(filled)) == 10 and not code_files(other)


def test_no_name_steers_the_terminal(tmp_path, command):
    folder = tmp_path / os.fsdecode(b"\xfe")
    DiskCache(folder, 1 << 30).store(key_of(0), code_of(0, 5000), "a\x1b[2Jb")
    assert "a\\x1b[2Jb" in command("list", folder)
    assert "\\udcfe" in command("info", folder)


def test_a_cache_without_its_tally_is_cleared(filled):
    (filled / "proteus-py.tally").unlink()
    assert pj.cache.clear().files == 10 and not os.listdir(filled)


@pytest.mark.parametrize("size", ["much", "9" * 400], ids=["word", "huge"])
def test_a_wrong_size_is_refused(capsys, size):
    with pytest.raises(SystemExit):
        main(["cache", "prune", "--max-bytes", size])
    assert "is not a size" in capsys.readouterr().err


def test_after_clear_a_kernel_compiles_again(cache_dir):
    in_python(1)
    files = 2 + len(list(cache_dir.glob("*/*.pjl")))  # the code, its history and its lowering
    assert pj.cache.clear().files == files and not os.listdir(cache_dir)
    assert in_python(1).compiles == 1


@pytest.mark.parametrize("action", ["info", "list", "verify", "prune", "clear"])
def test_a_missing_cache_is_empty_and_a_wrong_folder_is_an_error(
    cache_dir, tmp_path, command, action
):
    command(action)
    assert not cache_dir.exists()
    assert "No such file" in command(action, tmp_path / "mistyped", status=1)
    cache_dir.symlink_to(tmp_path)
    assert "symbolic link" in command(action, status=1)


@pytest.mark.parametrize("wrong", [{"max_bytes": -1}, {"unused_days": "1"}, {"folder": 3}])
def test_wrong_arguments_remove_nothing(filled, wrong):
    with pytest.raises(pj.ConfigError, match="must be"):
        pj.cache.prune(**wrong)
    assert len(code_files(filled)) == 10


def test_only_long_work_shows_progress(filled, command, monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 1e9)
    assert "verifying" not in command("verify")
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    assert "verifying: 1 of" in command("verify")
    reports = []
    pj.cache.clear(progress=lambda *report: reports.append(report))
    assert reports[-1] == (10, 10)
