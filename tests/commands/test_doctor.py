"""The doctor answers, with the right status and a remedy, when pieces are missing or broken."""

import json
import os
import sys
import sysconfig
from pathlib import Path

import pytest
from toolchains import run

import proteus_py as pj

PACKAGES = Path(sysconfig.get_path("platlib"))
NVIDIA = "nvidia/cu13"


def doctor(*parts, first="", **variables):
    program = f"import ctypes, sys\n{first}\nfrom proteus_py.cli import main\nsys.exit(main())"
    result = run(
        sys.executable, "-c", program, "doctor", "--json", *parts, check=False, **variables
    )
    answer = json.loads(result.stdout)
    assert result.returncode == (0 if answer["ok"] else 1)
    assert "Traceback" not in result.stderr
    return answer["ok"], answer["parts"]


def statuses(parts, *names):
    return [parts[name]["status"] for name in names]


def mirror(source, copy, changes):
    copy.mkdir()
    for path in source.iterdir():
        inner = {
            name.partition("/")[2]: contents
            for name, contents in changes.items()
            if name.partition("/")[0] == path.name
        }
        if not inner:
            (copy / path.name).symlink_to(path)
        elif "" not in inner:
            mirror(path, copy / path.name, inner)
        elif inner[""] is not None:
            (copy / path.name).write_bytes(inner[""])


@pytest.fixture
def installed_with(tmp_path):
    """Code that swaps the installed packages for a copy with other contents, or None, for files."""

    def swap(changes):
        if not all((PACKAGES / name).exists() for name in changes):
            pytest.skip("the packages are installed elsewhere")
        mirror(PACKAGES, tmp_path / "packages", changes)
        return (
            f"sys.path[sys.path.index({str(PACKAGES)!r})] = {str(tmp_path / 'packages')!r}\n"
            "sys.modules['cuda.pathfinder'] = None"  # or it would find the machine's toolkit
        )

    return swap


def test_a_whole_installation_passes(clang, tmp_path):
    stats = tmp_path / "stats.json"
    stats.write_text("of an earlier run")
    ok, parts = doctor(PROTEUS_STATS=stats, PROTEUS_JIT="auto", PROTEUS_FORBID_COMPILE=1)
    working = "settings cache llvm cpu nvjitlink libdevice cubin nvrtc library clang proteus-cc"
    assert ok and set(statuses(parts, *working.split())) == {"ok"}, parts
    assert parts["gpu"]["status"] == ("ok" if pj.gpu_available() else "skipped")
    assert stats.read_text() == "of an earlier run"
    assert pj.cache.info().entries == 0


def test_no_check_imports_from_the_current_folder(clang, tmp_path):
    (tmp_path / "msgpack.py").write_text("raise SystemExit('a stray module')")
    result = run("proteus-py", "doctor", "--json", "proteus-cc", cwd=tmp_path, PYTHONPATH="")
    assert statuses(json.loads(result.stdout)["parts"], "proteus-cc") == ["ok"]


def test_absent_optional_parts_fail_it_only_when_they_are_named(tmp_path):
    bare = {"PATH": tmp_path, "ROCM_PATH": tmp_path}
    slow = "'cubin', 'gpu', 'nvrtc', 'nvdisasm', 'objdump'"
    fewer = f"from proteus_py.cli.checks import CHECKS\nfor slow in {slow}: del CHECKS[slow]"
    ok, parts = doctor(first=fewer, **bare)
    assert ok and statuses(parts, "clang", "flang", "rocm") == ["absent"] * 3
    assert parts["proteus-cc"] == {"status": "skipped", "detail": "it needs clang", "remedy": ""}
    assert "clang-22" in parts["clang"]["remedy"] and "ROCM_PATH" in parts["rocm"]["detail"]
    ok, parts = doctor("clang", **bare)
    assert not ok and list(parts) == ["clang"]


@pytest.mark.parametrize(
    ("name", "contents", "part", "remedy"),
    [
        ("llvmlite", None, "llvm", "llvmlite>="),
        ("llvmlite/binding/libllvmlite.so", b"junk", "llvm", "llvmlite>="),
        (f"{NVIDIA}/lib/libnvJitLink.so.13", None, "nvjitlink", "nvidia-nvjitlink"),
        (f"{NVIDIA}/nvvm/libdevice/libdevice.10.bc", b"junk", "libdevice", "nvidia-nvvm"),
    ],
)
def test_a_broken_dependency_alone_fails(installed_with, name, contents, part, remedy):
    three = ["llvm", "nvjitlink", "libdevice"]
    ok, parts = doctor(*three, first=installed_with({name: contents}))
    assert not ok
    assert statuses(parts, *three) == ["failed" if each == part else "ok" for each in three]
    assert remedy in parts[part]["detail"] + parts[part]["remedy"]


def test_a_wrong_setting_is_named_and_the_rest_is_still_checked():
    ok, parts = doctor("cpu", "cache", PROTEUS_JIT="sometimes")
    assert not ok and "PROTEUS_JIT" in parts["settings"]["detail"]
    assert statuses(parts, "settings", "llvm", "cpu") == ["failed", "ok", "skipped"]


def test_a_misspelled_variable_and_a_missing_layer_are_warnings(tmp_path):
    ok, parts = doctor("cache", PROTEUS_CACHEDIR="x", PROTEUS_CACHE_LAYERS=tmp_path / "layer")
    assert ok and statuses(parts, "settings", "cache") == ["warning"] * 2
    assert "PROTEUS_CACHE_DIR" in parts["settings"]["remedy"]


def test_an_unsafe_cache_fails_and_the_text_has_the_remedy(cache_dir):
    cache_dir.mkdir()
    cache_dir.chmod(0o777)
    result = run(sys.executable, "-m", "proteus_py", "doctor", "cache", check=False)
    assert (result.returncode, result.stderr) == (
        1,
        "proteus-py: these parts are not working: cache\n",
    )
    assert "failed   cache" in result.stdout and "chmod o-w" in result.stdout
    assert result.stdout.count("set PROTEUS_CACHE_DIR") == 1
    cache_dir.rmdir()
    cache_dir.touch()
    result = run(sys.executable, "-m", "proteus_py", "doctor", "cache", check=False)
    assert "remedy: set PROTEUS_CACHE_DIR" in result.stdout


def test_a_gpu_that_computes_nothing_is_caught(fake_library):
    ok, parts = doctor("gpu", first=f"ctypes.CDLL({str(fake_library)!r})")
    assert not ok and parts["driver"]["detail"] == "CUDA 13.0, with sm_90, sm_80"
    assert parts["gpu"]["status"] == "failed" and "wrong answer" in parts["gpu"]["detail"]


def test_an_old_driver_fails(fake_library):
    old = f"ctypes.c_int.in_dll(ctypes.CDLL({str(fake_library)!r}), 'fake_version').value = 12020"
    ok, parts = doctor("driver", first=old)
    assert not ok and parts["driver"]["status"] == "failed"
    assert "CUDA 12.2" in parts["driver"]["detail"] and "580" in parts["driver"]["detail"]


@pytest.mark.parametrize(
    ("body", "seconds", "detail"), [("_exit(3)", 120, "crashed"), ("pause()", 0.2, "no answer")]
)
def test_a_driver_that_crashes_or_hangs_stops_only_its_own_check(tmp_path, body, seconds, detail):
    source = f"#include <unistd.h>\n__attribute__((constructor)) void start(void) {{ {body}; }}"
    run("cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libcuda.so.1", input=source)
    patience = f"import proteus_py.cli.examining as e; e.MOST_SECONDS = {seconds}"
    paths = f"{tmp_path}:{os.environ.get('LD_LIBRARY_PATH', '')}"
    ok, parts = doctor("driver", "settings", first=patience, LD_LIBRARY_PATH=paths)
    assert not ok and detail in parts["driver"]["detail"] and "settings" in parts


def test_an_unknown_part_is_refused(command):
    result = command("doctor", "toaster")
    assert result.status == 1 and "no part `toaster`" in result.err


@pytest.mark.gpu
def test_a_real_gpu_passes():
    ok, parts = doctor("gpu")
    assert ok and "ran it" in parts["gpu"]["detail"]
