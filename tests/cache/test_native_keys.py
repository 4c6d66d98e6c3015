"""A native program's keys cover the toolchain, though a warm one starts no Python."""

import os
import sys
from pathlib import Path

import llvmlite
import pytest
from cache_users import Run, code_files, key_of
from toolchains import ROOT, proteus_cc, run, script

import proteus_py as pj
from proteus_py.cache.disk import DiskCache
from proteus_py.cache.native_keys import stored_key
from proteus_py.compiler import toolchain


class Installation:
    """A Python that counts its starts, with an llvmlite whose version can be changed."""

    def __init__(self, folder):
        (package := folder / "llvmlite").mkdir(parents=True)
        for path in Path(llvmlite.__file__).parent.iterdir():
            if path.name == "_version.py":
                (package / path.name).write_text(path.read_text())
            elif path.name != "__pycache__":
                (package / path.name).symlink_to(path)
        self._version, self._log = package / "_version.py", folder / "starts"
        self._log.touch()
        self.python = script(
            folder / "python",
            f'echo >> {self._log}\nPYTHONPATH={folder}:$PYTHONPATH exec {sys.executable} "$@"',
        )

    def upgrade(self):
        self._version.write_text(f"{self._version.read_text()}# a later build\n")

    @property
    def starts(self):
        return self._log.read_text().count("\n")


def test_an_upgrade_compiles_again_and_a_warm_start_runs_no_python(native, tmp_path, cache_dir):
    one = Installation(tmp_path / "one")
    for starts in (1, 2):
        assert native(1, python=one.python) == Run(compiles=1)
        assert native(1, python=one.python) == Run(disk_hits=1)
        assert one.starts == len(code_files(cache_dir)) == starts
        one.upgrade()


def test_pythons_share_entries_only_if_their_toolchains_are_the_same(native, tmp_path):
    same, other = Installation(tmp_path / "same"), Installation(tmp_path / "other")
    other.upgrade()
    assert native(1) == Run(compiles=1)
    assert native(1, python=other.python) == Run(compiles=1)
    assert native(1, python=same.python, forbid_compile=True) == Run(disk_hits=1)
    for each in (same, other):
        assert native(1, python=each.python) == Run(disk_hits=1)
        assert each.starts == 1


def test_a_cache_serves_where_no_worker_runs(native, cache_dir, tmp_path):
    native(1)
    for note in cache_dir.glob("*/*.pjt"):
        os.utime(note, (0, 0))
    pj.cache.prune(unused_days=1)
    for python in ("/nonexistent/python", "false"):
        assert native(1, python=python) == Run(disk_hits=1)
    layer = cache_dir.rename(tmp_path / "layer")
    assert native(1, python="/nonexistent/python", cache_layers=layer) == Run(disk_hits=1)


@pytest.mark.parametrize("tool", [0, 1], ids=["nvJitLink", "libdevice"])
def test_the_key_for_a_gpu_changes_with_each_of_its_tools(tmp_path, monkeypatch, tool):
    paths = tmp_path / "linker", tmp_path / "libdevice"
    for path in paths:
        path.write_text("version 1")
    monkeypatch.setattr(toolchain, "cuda_tools", lambda: tuple(map(str, paths)))
    for name in ("fingerprints", "tools"):
        monkeypatch.setattr(toolchain, name, getattr(toolchain, name).__wrapped__)
    before = toolchain.tools("sm_90"), toolchain.tools("cpu")
    paths[tool].write_text("version 2")
    assert toolchain.tools("sm_90") != before[0] and toolchain.tools("cpu") == before[1]
    assert os.fsencode(paths[tool]) in [path for path, *_ in toolchain.fingerprints("sm_90")]


@pytest.mark.parametrize("folder", ["compiler", "ir", "ptx"])
def test_the_key_changes_with_the_source_of_the_compiler(monkeypatch, folder):
    before, read = toolchain.tools.__wrapped__("cpu"), Path.read_bytes
    edited = Path(pj.__file__).with_name(folder) / "__init__.py"
    monkeypatch.setattr(Path, "read_bytes", lambda path: read(path) + b"#" * (path == edited))
    assert toolchain.tools.__wrapped__("cpu") != before


def test_native_tuning_results_are_entries_like_any_other(clang, sources, tmp_path, cache_dir):
    flags = ("-D_GNU_SOURCE", "-I", ROOT / "runtime" / "program")
    proteus_cc(clang, *flags, sources / "verdicts.c", "-o", tmp_path / "verdicts")
    disk, digest = DiskCache(cache_dir, 1 << 20), key_of(1)
    key = stored_key(disk, digest, "cpu")

    def verdict(*new, **variables):
        result = run(tmp_path / "verdicts", sys.executable, digest, *new, **variables)
        return result.stdout + result.stderr

    assert (verdict(), verdict("folded"), disk.load_result(key)) == ("", "folded", b"folded")
    disk.store_result(key, b"generic")
    (path,) = cache_dir.glob("*/*.pjv")
    assert (verdict(), pj.cache.info().verdicts) == ("generic", 1)
    path.write_bytes(path.read_bytes()[:-1] + b"x")
    assert verdict() == ""
    path.unlink()
    if not os.listdir(path.parent):
        path.parent.rmdir()
    assert verdict("ours", PROTEUS_CACHE_SHARED=1) == "ours"
    assert path.stat().st_mode & 0o777 == 0o660
    path.chmod(0o666)
    assert verdict() == ""
    pj.cache.clear()
    assert not os.listdir(cache_dir)
