"""Record a run, compile the recording elsewhere, and run again with compiling forbidden."""

import hashlib
import json
import os
import platform
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from toolchains import INCLUDE, ROOT, proteus_cc, run, run_program

import proteus_py as pj
from aot_plugin.installation import link_flags
from proteus_py.cache.recording import read_recorded
from proteus_py.core.bundle import read_bundle, write_bundle

# What release 0.1 recorded. Every later one must compile it: never record it again.
VERSION_1 = Path(__file__).with_name("recording1")

NOWHERE = "/nonexistent/python"


@pj.kernel(specialize="a")
def scale(a, x):
    x[pj.grid(1)] *= a


@pytest.fixture
def recording(tmp_path):
    pj.configure(record_dir=tmp_path / "recording")
    return tmp_path / "recording"


@pytest.fixture
def layer(tmp_path):
    return tmp_path / "layer"


def ship(layer):
    """From here on there is only the layer."""
    empty = layer.with_name("empty")
    pj.configure(cache_dir=empty, cache_layers=[layer], forbid_compile=True, record_dir=None)
    pj.reset_stats()


def shipped(layer):
    return {
        "PROTEUS_CACHE_DIR": layer.with_name("empty"),
        "PROTEUS_CACHE_LAYERS": layer,
        "PROTEUS_FORBID_COMPILE": 1,
    }


@pytest.mark.parametrize("jit", ["always", "auto", "off"])
def test_a_python_run_is_warm_afterwards(recording, layer, jit):
    pj.configure(jit=jit)
    for a in (2, 3, 2):
        scale.forall(4)(a, np.ones(4))
    pj.wait()
    count, steps = len([*recording.iterdir()]), []
    done = pj.cache.warm(recording, layer, progress=lambda *step: steps.append(step))
    assert (done.compiled, done.present) == (count, 0) and steps[-1] == (count, count)
    assert pj.cache.warm(recording, layer).present == count
    assert all(
        path.stat().st_mode & 0o004 for path in [layer, *layer.glob("??"), *layer.glob("*/*")]
    )

    ship(layer)
    for a in (2, 3):
        scale.forall(4)(a, x := np.arange(4.0))
        assert x.tolist() == [0, a, 2 * a, 3 * a]
    assert pj.stats().compiles == 0 and pj.stats().disk_hits > 0
    with pytest.raises(pj.CacheError, match="forbid_compile"):
        scale.forall(4)(5, np.ones(4, np.int8))


def test_a_run_that_compiles_nothing_is_recorded_too(recording, cache_dir, tmp_path):
    scale.forall(4)(2, np.ones(4))
    shutil.copytree(cache_dir, tmp_path / "copy")
    pj.configure(cache_dir=tmp_path / "copy", record_dir=tmp_path / "again", forbid_compile=True)
    scale.forall(4)(2, np.ones(4))
    assert os.listdir(tmp_path / "again") == os.listdir(recording) != []


@pytest.mark.own_process
def test_a_python_run_on_one_gpu_warms_others(fake_driver, recording, layer, command):
    def launch(device):
        fake_driver.make_current(device)
        scale.forall(1000)(2.5, pj.device_array(1000, np.float32))
        return scale.specializations[-1]

    launch(0)
    printed = command("cache", "warm", recording, "-o", layer, "--arch", "sm_80,sm_100").stdout
    assert printed == "3 compiled, 0 there already\n"
    ship(layer)
    assert [(c.target, c.origin) for c in map(launch, (0, 1))] == [
        ("sm_90", "disk"),
        ("sm_80", "disk"),
    ]


@pytest.mark.gpu
def test_code_that_was_warmed_from_another_architecture_runs(recording, layer):
    scale.compile(2.5, np.ones(1000), count=1000, target="sm_75")
    pj.cache.warm(recording, layer, arch=pj._runtime.target(0))
    ship(layer)
    scale.forall(1000)(2.5, x := pj.to_device(np.arange(1000.0)))
    np.testing.assert_array_equal(x.to_host(), 2.5 * np.arange(1000.0))


@pytest.fixture(scope="session")
def powers(clang, sources, tmp_path_factory):
    program = tmp_path_factory.mktemp("powers") / "powers"
    proteus_cc(clang, "-O1", sources / "powers.c", "-o", program)
    return program


def test_a_brief_native_run_under_auto_records_each_of_its_values(powers, tmp_path):
    recorded = {}
    for jit in ("auto", "always"):
        run_program(powers, *range(2, 12), PROTEUS_JIT=jit, PROTEUS_RECORD_DIR=tmp_path / jit)
        recorded[jit] = set(os.listdir(tmp_path / jit))
    assert len(recorded["always"]) == 10 and recorded["auto"] >= recorded["always"]


def test_a_limit_on_file_sizes_does_not_end_a_native_run(powers, tmp_path):
    limited = ["sh", "-c", 'ulimit -f 0; exec "$@"', "sh", powers, 2, 3]
    result = run(*limited, PROTEUS_JIT="auto", PROTEUS_RECORD_DIR=tmp_path / "recording")
    assert result.stdout.split() == ["9", "27"] and "File too large" in result.stderr


def test_a_brief_native_run_tells_the_next_that_its_fold_was_cut_short(powers, cache_dir):
    run_program(powers, 2, 2, PROTEUS_JIT="auto")
    assert list(cache_dir.glob("*/*.pjv"))


def test_a_native_run_is_warm_afterwards_with_no_python(powers, tmp_path, layer, command):
    recording = tmp_path / "not" / "yet" / "there"
    run_program(powers, 2, 3, 2, PROTEUS_RECORD_DIR=recording)
    again = run_program(powers, 2, 3, PROTEUS_RECORD_DIR=tmp_path / "again")
    brief = {"PROTEUS_JIT": "auto", "PROTEUS_USE_STORED_CACHE": 0}
    run_program(powers, 2, 3, PROTEUS_RECORD_DIR=tmp_path / "brief", **brief)
    assert set(os.listdir(tmp_path / "brief")) >= set(os.listdir(recording))
    assert again.stats["disk_hits"] == 2
    assert sorted(os.listdir(tmp_path / "again")) == sorted(os.listdir(recording))
    printed = command("cache", "warm", recording, tmp_path / "again", "-o", layer, "--json").stdout
    assert json.loads(printed) == {"compiled": 2, "present": 0}
    for python in (sys.executable, NOWHERE):
        warm = run_program(powers, 3, 2, PROTEUS_PYTHON=python, **shipped(layer))
        assert (warm.stdout, warm.stderr, warm.stats["disk_hits"]) == ("27\n9\n", "", 2)
    assert "forbid_compile" in run_program(powers, 4, check=False, **shipped(layer)).stderr


@pytest.fixture(scope="session")
def one_launch(cuda_home, sources, version_1, tmp_path_factory):
    folder, fakes = tmp_path_factory.mktemp("launch"), ROOT / "tests/native_runtime/sources"
    (code,) = (c for c in read_bundle(version_1.read_bytes(), "") if c.name == "affine")
    data = write_bundle([replace(code, architecture=each) for each in ("sm_80", "sm_90")])
    (folder / "bundle.h").write_text(
        f"static const unsigned char BUNDLE[] = {{{', '.join(map(str, data))}}};\n"
        f'#define PYTHON "{sys.executable}"\n'
    )
    paths = [f"{cuda_home}/include", folder, fakes, INCLUDE, ROOT / "runtime" / "program"]
    cc, toolkit = ["cc", "-pthread", *(f"-I{path}" for path in paths)], folder / "libcuda.so.1"
    run(
        *cc, "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", fakes / "fake_toolkit.c", "-o", toolkit
    )
    inputs = [sources / "one_launch.c", toolkit, f"-Wl,-rpath,{folder}", *link_flags(False)]
    run(*cc, *inputs, "-o", folder / "one_launch")
    return folder / "one_launch"


def test_a_native_run_on_one_gpu_warms_others(one_launch, recording, layer):
    run_program(one_launch, 0, PROTEUS_RECORD_DIR=recording)
    with pytest.raises(pj.CacheError, match=r"(?s)warm for 2.*no build of affine that sm_75 can"):
        pj.cache.warm(recording, layer, arch=["sm_75", "sm_80"])
    assert {entry.target for entry in pj.cache.list(layer) if entry.name} == {"sm_80", "sm_90"}
    for device in (0, 1):
        warm = run_program(one_launch, device, **shipped(layer))
        assert (warm.stdout, warm.stats["disk_hits"]) == ("specialized\n", 1)


def test_a_folder_that_cannot_be_written_costs_one_warning(powers, tmp_path):
    (blocked := tmp_path / "file").touch()
    pj.configure(record_dir=blocked)
    with pytest.warns(pj.ProteusWarning, match="recording is incomplete") as caught:
        for a in (2, 3):
            scale.forall(4)(a, np.ones(4))
    native = run_program(powers, 2, 3, PROTEUS_RECORD_DIR=blocked)
    assert (len(caught), native.stdout, native.stderr.count("incomplete")) == (1, "9\n27\n", 1)


@pytest.mark.filterwarnings("ignore::proteus_py.ProteusWarning")
@pytest.mark.skipif(platform.machine() != "x86_64", reason="its host code is for x86-64")
def test_a_recording_of_the_first_format_still_compiles(layer):
    assert pj.cache.warm(VERSION_1, layer, arch="sm_80").compiled == 6
    assert sorted((entry.name, entry.target) for entry in pj.cache.list(layer) if entry.name) == [
        *(("affine", target) for target in ("sm_80", "sm_90")),
        ("power", "cpu"),
        *(("scale", target) for target in ("cpu", "sm_80", "sm_90")),
    ]


def test_the_native_jobs_of_release_0_1_are_read_whole():
    recorded = [each for each in map(read_recorded, VERSION_1.iterdir()) if each.builds]
    jobs = [(each.job, len(each.builds)) for each in recorded]
    assert {(j.code.name, j.target, j.facts[0].constant, j.shape.block, n) for j, n in jobs} == {
        ("power", "cpu", np.int32(2).tobytes(), None, 1),
        ("affine", "sm_90", np.float32(2.5).tobytes(), (64, 1, 1), 2),
    }


def test_code_from_another_processor_is_named(recording, layer, monkeypatch):
    scale.forall(4)(2, np.ones(4))
    monkeypatch.setattr(pj._runtime, "processor", lambda: b"another")
    with pytest.warns(pj.ProteusWarning, match="another kind of processor"):
        pj.cache.warm(recording, layer)


def test_a_bad_file_is_named_and_the_rest_is_compiled(recording, layer):
    scale.forall(4)(2, np.ones(4))
    (good,) = recording.iterdir()
    whole, header = good.read_bytes(), b"proteus-py recording 1\n"
    flipped = [whole[:n] + bytes([whole[n] ^ 1]) + whole[n + 1 :] for n in (0, 30, 100, -2)]
    foreign = header + hashlib.sha256(b"\x90").digest() + b"\x90"
    cases = dict.fromkeys([b"", header, whole[:-1], whole + b"\0", *flipped, foreign], "is damaged")
    for data, message in {**cases, whole.replace(b" 1\n", b" 2\n", 1): "upgrade"}.items():
        (recording / "bad.pjr").write_bytes(data)
        with pytest.raises(
            pj.CacheError, match=rf"(?s)warm for 1, but 1 failed.*bad.pjr.*{message}"
        ):
            pj.cache.warm(recording, layer)


def test_the_folders_made_for_a_layer_let_everyone_through(recording, tmp_path):
    scale.forall(4)(2, np.ones(4))
    (private := tmp_path / "private").mkdir(0o700)
    layer = private / "apps" / "solver" / "cache"
    pj.cache.warm(recording, layer)
    modes = [path.stat().st_mode & 0o005 for path in (layer, *layer.parents[:3])]
    assert modes == [0o005, 0o005, 0o005, 0]


def test_bad_arguments_are_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for error, message, arguments, keywords in [
        (pj.CacheError, "cannot read the recording", [tmp_path / "missing"], {}),
        (pj.CacheError, "nothing is recorded", [tmp_path], {}),
        (pj.ConfigError, "must be a path", [None], {}),
        (pj.ConfigError, "must be a path", [VERSION_1, 3], {}),
        (pj.ConfigError, "must be a path", [VERSION_1, ""], {}),
        (pj.CacheError, "cannot read the recording", ["~no-such-user/recording"], {}),
        (pj.CompileError, "unknown architecture 'cpu'", [VERSION_1], {"arch": "cpu"}),
        (pj.CompileError, "unknown architecture '90'", [VERSION_1], {"arch": 90}),
    ]:
        with pytest.raises(error, match=message):
            pj.cache.warm(*arguments, **keywords)
