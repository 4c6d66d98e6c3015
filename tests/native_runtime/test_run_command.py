"""`proteus-py run`, on the fake driver. See sources/unrebuilt.c."""

import json
import signal
import subprocess
import sys

import pytest
from toolchains import require, run, script

RUN = [sys.executable, "-m", "proteus_py", "run"]
FOLD_WINS = "generic 1000 arg1=3 400 = 1000"
TEXT = """__device__ int counter;
extern "C" __global__ void tally(int n, int *out) { out[threadIdx.x / n] = counter; }"""
BUILDS = {
    "fatbin": ["-fatbin", "-arch=sm_90"],
    "relocatable": ["-fatbin", "-arch=sm_90", "-rdc=true"],
    "ptx": ["-ptx", "-arch=sm_90"],
    "both": [
        "-fatbin",
        *(f"-gencode=arch=compute_{n},code=[sm_{n},compute_{n}]" for n in (80, 90)),
    ],
    "cubin": ["-cubin", "-arch=sm_90"],
    "stripped": ["-fatbin", "-gencode=arch=compute_90,code=sm_90"],
    "other": [
        "-fatbin",
        "-gencode=arch=compute_90,code=sm_90",
        "-gencode=arch=compute_80,code=compute_80",
    ],
}


@pytest.fixture(scope="module")
def built(nvcc, tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    (folder / "a.cu").write_text(TEXT)
    for name, flags in BUILDS.items():
        run(nvcc, *flags, "a.cu", "-o", name, cwd=folder)
    return folder


@pytest.fixture
def play(fake_toolkit, built):
    def play(scenario, *options, code="fatbin", program="unrebuilt", before=(), **variables):
        usual = {"PROTEUS_JIT": "auto", "DURATIONS": FOLD_WINS, "LAUNCHES": 1}
        variables = {**usual, "PROTEUS_PYTHON": fake_toolkit / "python", **variables}
        command = [*RUN, *options, "--", *before, fake_toolkit / program, scenario]
        result = run(*command, CODE=built / code, **variables)
        return *result.stdout.splitlines(), result.stderr

    return play


@pytest.mark.parametrize(
    ("scenario", "code"),
    [
        *((way, "fatbin") for way in ("runtime", "per_thread", "driver", "by_dlsym", "buffered")),
        ("linked", "relocatable"),
        ("driver", "ptx"),
        ("other_questions", "fatbin"),
    ],
)
def test_each_way_to_load_and_launch_is_specialized(play, scenario, code):
    last, through, has_variable, said = play(scenario, "--quiet", code=code, PROTEUS_JIT="always")
    assert last.startswith("arg1=3 block=32,1,1") and (has_variable, said) == ("1", "")
    assert through == f"cuLaunchKernel{'_ptsz' * (scenario == 'per_thread')}"


def test_a_first_run_comes_to_specialized_code(play):
    assert play("runtime", LAUNCHES=30_000, UNTIL="arg1=3")[0].startswith("arg1=3")


def test_one_run_tunes_and_a_warm_one_starts_no_worker(play, fake_toolkit, tmp_path):
    worker = tmp_path / "python"
    script(worker, f'echo >> "{tmp_path}/starts"; exec "{fake_toolkit}/python" "$@"')
    play("runtime", "--tune", PROTEUS_PYTHON=worker)
    (tmp_path / "starts").unlink()
    last, *_, said = play("runtime", PROTEUS_PYTHON=worker)
    assert last.startswith("arg1=3") and not (tmp_path / "starts").exists()
    assert said.splitlines()[2].split() == ["tally", "folded", "arg1=3", "1", "400", "µs", "2.50"]


def test_a_kernel_that_takes_no_time_starts_no_worker(play):
    last, *_, said = play("runtime", PROTEUS_PYTHON="/nowhere", DURATIONS="generic 5", LAUNCHES=50)
    assert last == "generic" and "too briefly" in said and "warning" not in said


@pytest.mark.parametrize("code", ["cubin", "stripped", "other"])
def test_a_kernel_with_no_ptx_of_its_own_stays_and_the_table_says_what_would_help(play, code):
    last, *_, said = play("driver", "--tune", code=code, LAUNCHES=100)
    assert last == "generic" and "no PTX" in said and "-arch=sm_XX" in said
    assert said.splitlines()[2].split() == ["tally", "its", "own", "(1)", "100", "100", "ms"]


def test_a_damaged_fatbin_does_no_harm(play, built, tmp_path):
    data = (built / "fatbin").read_bytes()
    (tmp_path / "damaged").write_bytes(data[:-100] + bytes(100))
    last, *_, said = play("runtime", "--tune", code=tmp_path / "damaged")
    assert last == "generic" and "cannot be read" in said
    (tmp_path / "endless").write_bytes(data[:8] + (1 << 31).to_bytes(8, "little") + data[16:])
    assert play("runtime", "--tune", code=tmp_path / "endless")[0] == "generic"


def test_each_gpu_gets_the_ptx_of_the_code_that_it_runs(play):
    ran = play("two_gpus", code="both", PROTEUS_JIT="always")[:-1:3]
    assert [each.split()[3:6] for each in ran] == [[s, "from", s] for s in ("sm_90", "sm_80")] * 2


def test_the_ranks_of_an_mpi_job_share_one_table(play):
    *lines, said = play("runtime", "--tune", before=[require("mpiexec"), "-n", "3"])
    assert "".join(lines).count("arg1=3 ") == 3
    assert said.splitlines()[2].split()[:4] == ["tally", "folded", "arg1=3", "3"]


def test_a_kernel_goes_with_its_library(play):
    assert play("unloaded", PROTEUS_JIT="always")[0] == "generic"


def test_a_vendors_library_is_left_alone_unless_it_is_asked_for(play):
    assert play("runtime", "--tune", program="through_vendor")[0] == "generic"
    assert "arg1=3" in play("runtime", "--tune", "--vendors", program="through_vendor")[0]


def test_children_count_once_and_a_shell_writes_no_stats(play, tmp_path):
    twice = ["bash", "-c", '"$0" "$1" > /dev/null; "$0" "$1"; true']
    stats, page = tmp_path / "stats.json", tmp_path / "page.html"
    *_, said = play("forked", "--tune", "--report", page, before=twice, PROTEUS_STATS=stats)
    assert said.splitlines()[2].split()[:4] == ["tally", "folded", "arg1=3", "2"]
    assert "tally" in page.read_text() and "tally" in json.loads(stats.read_text())["kernels"]


def test_a_program_that_proteus_cc_built_runs_as_it_does_alone(play, fake_toolkit):
    first, last, *_, said = play("repeats", program="launches", PROTEUS_JIT="always")
    assert first.startswith("n=3") and last.startswith("n=3")
    assert [line.split()[0] for line in said.splitlines()[2:]] == ["scale"]


def test_the_library_can_be_preloaded_by_hand(fake_toolkit, built):
    library = run(*RUN, "--library").stdout.strip()
    variables = {"PROTEUS_JIT": "always", "PROTEUS_PYTHON": fake_toolkit / "python"}
    variables |= {"LD_PRELOAD": library, "CODE": built / "fatbin", "DURATIONS": "", "LAUNCHES": 1}
    assert run(fake_toolkit / "unrebuilt", "runtime", **variables).stdout.startswith("arg1=3")


@pytest.mark.parametrize("options", [[], ["--quiet"]])
def test_arguments_streams_and_the_exit_status_are_the_programs(options):
    shell = 'cat; printf "%s|" "$@"; grep -E "^Sig(Blk|Ign)" /proc/self/status; exit 7'
    command = ["sh", "-c", shell, "sh", "--", "-h", "a b", ""]
    ours, plain = (
        subprocess.run([*before, *command], input=b"\xff\0", capture_output=True)
        for before in ([*RUN, *options, "--"], [])
    )
    assert (ours.returncode, ours.stdout) == (7, plain.stdout)
    assert (b"no CUDA kernel was seen" in ours.stderr) == (not options)
    missing = subprocess.run([*RUN, *options, "--", "no such"], capture_output=True, text=True)
    assert missing.returncode == 127 and missing.stderr.count("\n") == 1


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGKILL])
def test_a_signal_reaches_the_program_and_its_end_is_ours(number):
    program = "import signal, time; signal.signal(signal.SIGUSR1, lambda *_: exit(5))"
    program += "; print(flush=True); time.sleep(60)"
    with subprocess.Popen(
        [*RUN, "--", sys.executable, "-c", program], stdout=subprocess.PIPE
    ) as ours:
        ours.stdout.readline()
        ours.send_signal(number)
        assert ours.communicate(timeout=30)[0] == b""
    assert ours.returncode == (5 if number == signal.SIGUSR1 else -number)
