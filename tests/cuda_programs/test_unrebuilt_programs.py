"""`proteus-py run` on a GPU, with programs that plain nvcc has built."""

import json
import sys

import pytest
from cuda_builds import PROGRAMS, SOURCES
from toolchains import run

pytestmark = pytest.mark.gpu

RUN = [sys.executable, "-m", "proteus_py", "run"]
OPENER = """import ctypes, sys
sys.exit(ctypes.CDLL(sys.argv[1]).main(2, (ctypes.c_char_p * 2)(b"", b"once")))"""


@pytest.fixture
def under_run(tmp_path):
    def under_run(*words, **variables):
        stats = tmp_path / "stats.json"
        result = run(*RUN, *words, PROTEUS_STATS=stats, **{"PROTEUS_JIT": "auto", **variables})
        return result, json.loads(stats.read_text())

    return under_run


@pytest.fixture
def ordinary(nvcc, cuda_home, tmp_path):
    def build(*flags):
        own = run(f"{cuda_home}/bin/__nvcc_device_query").stdout.split(",")[0].strip()
        code = f"-gencode=arch=compute_{own},code=[sm_{own},compute_{own}]"
        linked = f"-Xlinker=-rpath={cuda_home}/lib64"
        run(nvcc, "-O3", code, *flags, linked, SOURCES / "ordinary.cu", "-o", tmp_path / "program")
        return tmp_path / "program"

    return build


@pytest.mark.parametrize("name", [each for each in PROGRAMS if each.endswith("nvcc")])
def test_a_program_prints_what_it_does_alone(for_this_gpu, under_run, name):
    built, plain = for_this_gpu(name)
    expected = run(plain).stdout
    result, stats = under_run("--", plain, PROTEUS_CANDIDATE="folded")
    assert result.stdout == expected and "warning" not in result.stderr
    assert stats["compiles"] > 0 and stats["launches"] > 2 * stats["fallbacks"]
    assert under_run("--", built, PROTEUS_JIT="always")[0].stdout == expected


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["-cudart=shared", "--default-stream=per-thread", "--compress-mode=speed"],
        ["-rdc=true", "-gencode=arch=compute_75,code=[sm_75,compute_75]"],
        ["-shared", "-Xcompiler=-fPIC"],
    ],
)
def test_one_run_tunes_it_and_the_next_compiles_nothing(ordinary, under_run, flags):
    command = [ordinary(*flags), "once"]
    if "-shared" in flags:
        command = [sys.executable, "-c", OPENER, command[0]]
    expected = run(*command).stdout
    tuned, _ = under_run("--tune", "--", *command)
    warm, stats = under_run("--", *command)
    assert tuned.stdout == warm.stdout == expected
    assert stats["kernels"]["filter"]["fallbacks"] == stats["compiles"] == 0, (tuned, warm, stats)
    assert "tables" in warm.stderr


def test_a_program_that_queues_all_its_launches_gains_in_its_first_run(ordinary, under_run):
    result, stats = under_run("--", program := ordinary(), "queued")
    assert result.stdout == run(program, "queued").stdout
    assert stats["kernels"]["filter"]["choices"][0]["winner"] != "generic"
