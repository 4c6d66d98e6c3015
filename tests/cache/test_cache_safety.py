"""Which folders and files are refused, and which troubles cost only a warning."""

import contextlib
import os
import shutil
import stat

import pytest
from cache_users import (
    FRIEND,
    STRANGER,
    TEAM,
    Run,
    acting_as,
    code_files,
    code_of,
    in_python,
    key_of,
    needs_root,
    snapshot,
)
from programs import run_program, write_program

import proteus_py as pj
from proteus_py.cache.disk import DiskCache
from proteus_py.cache.folder import Trust

HIT = Run(disk_hits=1)


def part_of(folder, depth):
    (entry,) = code_files(folder)
    return {"folder": folder, "subfolder": entry.parent, "entry": entry}[depth]


def test_a_new_cache_is_private(cache_for_1):
    for path in snapshot(cache_for_1):
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600)


@pytest.mark.parametrize("depth", ["folder", "subfolder"])
def test_a_link_is_refused(program, warm, tmp_path, depth):
    path = part_of(warm, depth)
    path.symlink_to(path.rename(tmp_path / "elsewhere"))
    for ending in ("", "/", "/."):
        assert f"{path} is a symbolic link" in program(1, cache_dir=f"{warm}{ending}").error


def test_a_link_above_the_folder_is_fine(program, warm, tmp_path):
    (tmp_path / "link").symlink_to(warm.parent)
    assert program(1, cache_dir=tmp_path / "link" / warm.name) == HIT


@pytest.mark.parametrize("depth", ["folder", "subfolder"])
def test_a_world_writable_folder_needs_the_sticky_bit(program, warm, depth):
    part_of(warm, depth).chmod(0o777)
    assert f"{part_of(warm, depth)} is world-writable" in program(1).error
    part_of(warm, depth).chmod(0o1777)
    assert program(1) == HIT


def test_an_entry_that_anyone_can_write_is_refused(program, warm):
    part_of(warm, "entry").chmod(0o666)
    assert "writable by other users" in program(1).error


def test_a_file_is_no_cache_folder(program, cache_dir):
    cache_dir.touch()
    assert "is a file" in program(1).error


@needs_root
@pytest.mark.parametrize("depth", ["folder", "subfolder", "entry"])
def test_what_a_stranger_owns_is_refused_unless_it_is_trusted(program, warm, depth):
    os.chown(path := part_of(warm, depth), STRANGER, os.getegid())
    assert f"{path} in the cache is owned by user {STRANGER}" in program(1).error
    assert program(1, cache_trusted_uids=f"{FRIEND},{STRANGER}0").error
    assert program(1, cache_trusted_uids=f"{FRIEND},{STRANGER}") == HIT
    assert program(1, cache_shared=True) == HIT
    warm.chmod(0o3777)  # where anyone can make a file of the folder's group
    assert program(1, cache_shared=True).error
    warm.chmod(0o770)
    for each in (warm, path):
        os.chown(each, -1, TEAM)  # which we are not in
    assert program(1, cache_shared=True).error


@pytest.mark.parametrize("mode", ["auto", "off"])
def test_python_refuses_an_unsafe_folder_in_every_mode(cache_dir, mode):
    cache_dir.mkdir()
    cache_dir.chmod(0o777)
    assert "world-writable" in in_python(1, jit=mode).error


def test_under_auto_a_native_program_warns_of_an_unsafe_folder_and_stores_nothing(
    native, cache_dir
):
    cache_dir.mkdir()
    cache_dir.chmod(0o777)
    outcome = native(1, 2, jit="auto")
    (warning,) = outcome.warnings
    assert "world-writable" in warning and not outcome.compiles and not os.listdir(cache_dir)


@needs_root
def test_members_of_a_group_read_replace_and_evict_each_others_entries(public_path):
    (folder := public_path / "team").mkdir()
    os.chown(folder, 0, TEAM)
    folder.chmod(0o770)
    shared, key = DiskCache(folder, 1 << 20, trust=Trust(shared=True)), key_of(1)
    with acting_as(FRIEND, TEAM):
        shared.store(key, code_of(1))
    with acting_as(STRANGER, TEAM):
        assert shared.load(key) == code_of(1)
        with pytest.raises(pj.CacheError, match=f"owned by user {FRIEND}"):
            DiskCache(folder, 1 << 20).load(key)
        shared.store(key, code_of(2))
    with acting_as(FRIEND, TEAM):
        assert shared.load(key) == code_of(2)
        one_and_a_half = 3 * code_files(folder)[0].stat().st_size // 2
        DiskCache(folder, one_and_a_half, trust=Trust(shared=True)).store(key_of(3), code_of(3))
    assert [path.stem for path in code_files(folder)] == [key_of(3)]
    assert not any(path.stat().st_mode & 0o007 for path in snapshot(folder))


def test_what_is_no_entry_is_a_miss_and_is_replaced(program, warm, tmp_path):
    entry = part_of(warm, "entry")
    original = shutil.copy(entry, tmp_path / "original")

    def huge():
        shutil.copy(original, entry)
        os.truncate(entry, 1 << 34)

    for make in (lambda: os.mkfifo(entry), entry.mkdir, lambda: entry.symlink_to(original), huge):
        entry.unlink()
        make()
        assert (program(1), program(1)) == (Run(compiles=1), HIT)


def test_a_deleted_cache_is_made_again(cache_dir):
    function = pj.function(lambda n: 2 * n, specialize="n")
    function(1)
    shutil.rmtree(cache_dir)
    assert (function(1), function(2), len(code_files(cache_dir))) == (2, 4, 1)


def test_without_a_home_there_is_one_warning(program, monkeypatch):
    for name in ("HOME", "XDG_CACHE_HOME", "PROTEUS_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    pj.configure(cache_dir=None)
    outcome = program(1, 2, 1)
    (warning,) = outcome.warnings
    assert "HOME is not set" in warning and outcome.compiles == 2


def test_a_read_only_folder_still_serves_and_costs_one_warning(public_path):
    disk = DiskCache(folder := public_path / "cache", 1 << 20)
    disk.store(key_of(1), code_of(1))
    for path in snapshot(folder):
        path.chmod(0o555)
    with (
        acting_as(STRANGER, TEAM) if os.geteuid() == 0 else contextlib.nullcontext(),
        pytest.warns(pj.ProteusWarning, match="Permission denied") as warned,
    ):
        found = [disk.obtain(key_of(n), lambda n=n: code_of(n)) for n in (1, 2, 3)]
    assert found == [(code_of(1), "disk"), (code_of(2), "compiled"), (code_of(3), "compiled")]
    assert len(warned) == 1


def test_a_disk_that_fills_in_mid_write_costs_one_warning_and_leaves_no_file(tmp_path, cache_dir):
    source = """
        import resource, warnings
        resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300))
        double = pj.function(lambda n: 2 * n, specialize="n")
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            print(double(1), double(2), double(1), len(caught), pj.stats().memory_hits)
    """
    assert run_program(write_program(tmp_path / "full.py", source)) == ["2", "4", "2", "1", "1"]
    assert {path.suffix for path in cache_dir.glob("*/*")} <= {".pjl"}  # a small one may fit
