"""The native runtime in a real process: caches, workers, threads, forks, settings and stats."""

import json
import shutil
import sys
import time
from pathlib import Path

import pytest
from toolchains import proteus_cc, run, run_program, script

import proteus_py as pj
from proteus_py.cache.disk import DiskCache

SOURCES = Path(__file__).with_name("sources")
NOWHERE = "/nonexistent/python"


@pytest.fixture(scope="session")
def host(clangxx, tmp_path_factory):
    program = tmp_path_factory.mktemp("host") / "host"
    proteus_cc(clangxx, "-O1", "-pthread", SOURCES / "host.cpp", "-o", program)
    return program


def counts(outcome, *names):
    return tuple(outcome.stats[name] for name in names)


def warnings_of(outcome):
    lines = outcome.stderr.splitlines()
    assert all(line.startswith("proteus: warning: ") for line in lines)
    return lines


def test_a_warm_cache_needs_no_python(host, cache_dir):
    cold = run_program(host, "once")
    (entry,) = cache_dir.glob("*/*.pjc")
    written = entry.stat().st_mtime_ns
    warm = run_program(host, "once", PROTEUS_PYTHON=NOWHERE)
    assert cold.stdout == warm.stdout == "7\n"
    assert counts(cold, "launches", "compiles", "disk_hits", "memory_hits") == (2, 1, 0, 1)
    assert counts(warm, "launches", "compiles", "disk_hits", "memory_hits") == (2, 0, 1, 1)
    assert entry.stat().st_mtime_ns > written
    assert DiskCache(cache_dir, 1 << 30).load(entry.stem).binary.startswith(b"\x7fELF")


def test_a_damaged_or_foreign_entry_is_a_miss_and_is_replaced(host, cache_dir):
    run_program(host, "once")
    (entry,) = cache_dir.glob("*/*.pjc")
    whole = entry.read_bytes()
    disk = DiskCache(cache_dir, 1 << 30)
    disk.store("0" * 64, disk.load(entry.stem))
    foreign = (cache_dir / "00" / f"{'0' * 64}.pjc").read_bytes()
    flipped = [whole[:n] + bytes([whole[n] ^ 1]) + whole[n + 1 :] for n in (0, 30, 200)]
    only_from_disk = {
        "PROTEUS_JIT": "auto",
        "PROTEUS_CANDIDATE": "folded",
        "PROTEUS_PYTHON": NOWHERE,
    }
    assert run_program(host, "once", **only_from_disk).stdout == "7\n"
    for damaged in [b"", whole[:40], whole[:-1], whole + b"x", *flipped, foreign]:
        entry.write_bytes(damaged)
        assert run_program(host, "once", **only_from_disk).stdout == "-7\n"
    assert counts(run_program(host, "once"), "compiles") == (1,)
    assert counts(run_program(host, "once"), "disk_hits") == (1,)


def test_the_disk_cache_can_be_off_or_unwritable(host, cache_dir, tmp_path):
    assert run_program(host, "once", PROTEUS_USE_STORED_CACHE="no").stdout == "7\n"
    assert not cache_dir.exists()
    (tmp_path / "file").touch()
    outcome = run_program(host, "two_functions", PROTEUS_CACHE_DIR=tmp_path / "file" / "cache")
    assert counts(outcome, "compiles", "fallbacks") == (3, 0)
    assert len(warnings_of(outcome)) == 1


@pytest.mark.parametrize(
    ("worker", "reason"),
    [
        (None, "PROTEUS_PYTHON"),
        ("echo 'LLVM ERROR: as arranged' >&2; exit 1", "LLVM ERROR: as arranged"),
        (f'unset PYTHONPATH; exec {sys.executable} -S "$@"', "proteus-py is not installed"),
        ("echo Welcome to this cluster", "no answer"),
    ],
    ids=["missing", "crashing", "bare", "chatty"],
)
def test_without_a_worker_auto_warns_once_and_always_fails(host, tmp_path, worker, reason):
    python = script(tmp_path / "python", worker) if worker else NOWHERE
    outcome = run_program(host, "two_functions", PROTEUS_JIT="auto", PROTEUS_PYTHON=python)
    (warning,) = warnings_of(outcome)
    assert reason in warning
    assert counts(outcome, "launches", "fallbacks", "compiles") == (3, 3, 0)
    failed = run(host, "once", check=False, PROTEUS_JIT="always", PROTEUS_PYTHON=python)
    assert (failed.returncode, failed.stdout) == (1, "")
    assert failed.stderr.startswith("proteus: error: cannot specialize signed_by_origin")
    assert reason in failed.stderr


def test_a_worker_that_ended_between_jobs_is_replaced(host, tmp_path):
    (relay := tmp_path / "relay.py").write_text(
        "import subprocess, sys\n"
        "worker = subprocess.Popen([sys.executable, *sys.argv[1:]], stdin=-1, stdout=-1)\n"
        "for source, to in (sys.stdin.buffer, worker.stdin), (worker.stdout, sys.stdout.buffer):\n"
        "    size = source.read(8)\n"
        "    to.write(size + source.read(int.from_bytes(size, 'little')))\n"
        "    to.flush()\n"
    )
    python = script(tmp_path / "python", f'exec {sys.executable} {relay} "$@"')
    outcome = run_program(host, "two_functions", PROTEUS_PYTHON=python)
    assert (outcome.stats["compiles"], outcome.stderr) == (3, "")


def test_threads_compile_each_key_once_and_lose_no_count(host, tmp_path):
    log = tmp_path / "starts"
    python = script(tmp_path / "python", f'echo >> {log}; exec {sys.executable} "$@"')
    outcome = run_program(host, "threads", PROTEUS_PYTHON=python, PROTEUS_COMPILE_THREADS=2)
    assert counts(outcome, "launches", "compiles", "memory_hits") == (200_000, 10, 199_990)
    assert log.read_text().count("\n") == 2


def choices_of(outcome, name):
    return outcome.stats["kernels"][name]["choices"]


def test_an_ever_changing_argument_is_named_and_the_other_stays_folded(host):
    outcome = run_program(host, "storm", PROTEUS_JIT="auto")
    assert outcome.stats["compiles"] <= 16
    (warning,) = warnings_of(outcome)
    assert "step keeps changing" in warning and "steady" not in warning
    keys = [choice["constants"] for choice in choices_of(outcome, "mixed")]
    assert keys == ["steady=5"]


def test_a_host_function_settles_on_the_faster_code_and_the_next_run_starts_on_it(host):
    assert run_program(host, "tuner", PROTEUS_JIT="tune").stdout == "-7 7\n"
    warm = run_program(host, "tuner", PROTEUS_JIT="auto", PROTEUS_PYTHON=NOWHERE)
    assert (warm.stdout, warm.stderr, counts(warm, "compiles", "fallbacks")) == (
        "7 7\n",
        "",
        (0, 0),
    )


def test_threads_share_an_autotuner(host):
    outcome = run_program(host, "tuner_in_threads", PROTEUS_JIT="auto")
    assert counts(outcome, "launches", "compiles") == (400_002, 2)
    assert outcome.stats["memory_hits"] > 0 and not outcome.stderr


def has_ended(pid_file):
    """An orphan stays a zombie where nothing reaps."""
    status = Path(f"/proc/{pid_file.read_text().strip()}/stat")
    for _ in range(6000):
        try:
            if status.read_text().rpartition(")")[2].split()[0] == "Z":
                return True
        except OSError:
            return True
        time.sleep(0.01)
    return False


def hanging(folder):
    """A worker that never answers, and the file in which it leaves its number."""
    pid = folder / "pid"
    return script(folder / "python", f"echo $$ > {pid}.$$; mv {pid}.$$ {pid}; exec sleep 1000"), pid


def test_a_hung_worker_is_ended_with_a_warning(host, tmp_path):
    python, pid = hanging(tmp_path)
    for seconds in 0.05, 20:  # a busy machine may not get as far as starting the script
        variables = {"PROTEUS_PYTHON": python, "PROTEUS_COMPILE_TIMEOUT": seconds}
        outcome = run_program(host, "tuner_in_threads", PROTEUS_JIT="auto", **variables)
        (warning,) = warnings_of(outcome)
        assert f"no answer in {seconds} s" in warning
        assert counts(outcome, "launches", "fallbacks") == (400_002, 400_002)
        if pid.exists():
            break
    assert has_ended(pid)


def test_signals_do_not_prolong_the_wait_for_a_hung_worker(host, tmp_path):
    variables = {"PROTEUS_PYTHON": hanging(tmp_path)[0], "PROTEUS_COMPILE_TIMEOUT": 0.05}
    assert (
        "no answer in 0.05 s" in run_program(host, "undisturbed", check=False, **variables).stderr
    )


def test_a_worker_over_its_memory_limit_costs_a_warning(host):
    outcome = run_program(host, "two_functions", PROTEUS_JIT="auto", PROTEUS_COMPILE_MEMORY_BYTES=1)
    assert all("memory" in warning for warning in warnings_of(outcome)) and outcome.stderr
    assert counts(outcome, "fallbacks", "compiles") == (3, 0)


def test_neither_an_exit_nor_a_forks_child_waits_for_a_compile(host, tmp_path):
    python, pid = hanging(tmp_path)
    outcome = run_program(host, "leaving", pid, PROTEUS_JIT="auto", PROTEUS_PYTHON=python)
    assert not outcome.stderr and has_ended(pid)


def test_arrays_are_keyed_by_content_and_left_alone_if_empty_or_huge(host):
    outcome = run_program(host, "arrays")
    assert counts(outcome, "launches", "fallbacks") == (11, 0)
    assert outcome.stats["compiles"] == 4  # three contents, and one that folds nothing
    (warning,) = warnings_of(outcome)
    assert "values is not folded into total" in warning


def test_padding_is_no_part_of_a_key(host):
    assert counts(run_program(host, "padding"), "compiles", "memory_hits") == (1, 3)


def test_exceptions_and_thread_exits_unwind_through_specialized_code(host):
    assert counts(run_program(host, "unwinding"), "compiles", "memory_hits") == (1, 1)


def test_errno_signals_children_and_pipes_are_undisturbed(host):
    assert counts(run_program(host, "undisturbed"), "compiles") == (1,)


def test_a_worker_starts_unseen_by_a_tool_that_follows_processes(host, tmp_path):
    tracker, report = tmp_path / "tracker.so", tmp_path / "report"
    run("cc", "-Wall", "-Werror", "-shared", "-fPIC", SOURCES / "tracker.c", "-o", tracker, "-ldl")
    outcome = run_program(host, "padding", LD_PRELOAD=tracker, TRACKER_REPORT=report)
    assert counts(outcome, "compiles") == (1,)
    assert report.read_text() == "attached\n"


def test_a_bare_name_is_the_first_program_of_that_name_on_the_path(host, tmp_path):
    folders = [tmp_path / name for name in ("missing", "folder", "text", "program")]
    for folder in folders[1:]:
        folder.mkdir()
    (folders[1] / "snake").mkdir()
    (folders[2] / "snake").touch()
    variables = {"PROTEUS_PYTHON": "snake", "PATH": ":".join(map(str, folders))}
    assert "with snake (" in run_program(host, "padding", check=False, **variables).stderr
    script(folders[3] / "snake", f'exec "{sys.executable}" "$@"')
    assert counts(run_program(host, "padding", **variables), "compiles") == (1,)


def test_a_worker_gets_every_signal_whatever_the_program_ignores(host, tmp_path):
    masks = tmp_path / "masks"
    python = script(tmp_path / "python", f"exec grep '^Sig[BI]' /proc/self/status >'{masks}'")
    ignoring = script(tmp_path / "ignoring", f"trap '' TERM HUP; exec '{host}' padding")
    run_program(ignoring, check=False, PROTEUS_PYTHON=python)
    assert [int(mask, 16) for mask in masks.read_text().split()[1::2]] == [0, 0]


@pytest.mark.parametrize("jit", ["auto", "always"])
@pytest.mark.parametrize("scenario", ["float_traps", "float_flags"])
def test_no_floating_point_exception_reaches_the_program(host, scenario, jit):
    assert counts(run_program(host, scenario, PROTEUS_JIT=jit), "launches") == (800,)


def test_the_program_may_close_and_reuse_every_descriptor(host, tmp_path):
    assert counts(run_program(host, "closed_files", tmp_path / "data"), "compiles") == (2,)


def test_a_warning_raises_no_sigpipe(host):
    outcome = run_program(host, "closed_stderr", PROTEUS_JIT="auto", PROTEUS_PYTHON=NOWHERE)
    assert counts(outcome, "fallbacks") == (1,)


def test_a_child_forked_during_a_compile_has_workers_of_its_own(host):
    assert sum(counts(run_program(host, "forks"), "compiles", "disk_hits")) == 2


def test_calls_before_and_after_main_are_specialized_and_counted(host):
    outcome = run_program(host, "once", UNTIMELY=1)
    assert outcome.stdout == "early 1\n7\nlate 2\n"
    assert counts(outcome, "launches", "compiles") == (4, 3)


def test_libraries_share_one_state_and_really_unload(clang, tmp_path):
    first, second, opener = (tmp_path / name for name in ("first.so", "second.so", "opener"))
    proteus_cc(clang, "-O1", "-shared", "-fPIC", SOURCES / "plugin.c", "-o", first)
    shutil.copy(first, second)
    run(clang, SOURCES / "opener.c", "-o", opener, "-ldl")
    outcome = run_program(opener, first, second, PROTEUS_USE_STORED_CACHE=0)
    assert outcome.stdout == "2 5 3\n2 5 6\n2 5 9\n"
    assert counts(outcome, "launches", "compiles", "fallbacks") == (9, 2, 0)
    unfinished = {
        "PROTEUS_JIT": "auto",
        "PROTEUS_PYTHON": script(tmp_path / "python", "sleep 1000"),
    }
    assert run_program(opener, first, second, **unfinished).stdout == outcome.stdout


def test_specializing_can_be_switched_off_and_on(host):
    outcome = run_program(host, "switches")
    assert counts(outcome, "launches", "compiles", "memory_hits", "fallbacks") == (5, 1, 2, 0)
    for switch in [{"PROTEUS_JIT": "off"}, {"PROTEUS_DISABLE": "1"}]:
        outcome = run_program(host, "once", **switch)
        assert (outcome.stdout, counts(outcome, "launches", "fallbacks")) == ("-7\n", (2, 0))


def test_stats_have_the_form_of_pythons(host):
    @pj.function
    def same(x):
        return x

    same(1)
    expected = pj.stats().to_dict()
    outcome = run_program(host, "stats")
    printed = json.loads(outcome.stdout)
    assert printed["process"].pop("seconds") <= outcome.stats["process"].pop("seconds")
    assert printed == outcome.stats
    assert list(outcome.stats["kernels"]) == ["scale"]
    (counted,) = expected["kernels"].values()
    for ours, pythons in (outcome.stats, expected), (outcome.stats["kernels"]["scale"], counted):
        assert [(k, type(v)) for k, v in ours.items()] == [(k, type(v)) for k, v in pythons.items()]
    assert outcome.stats["version"] == expected["version"]


def test_the_stats_file_gets_its_folders_or_a_warning(host, tmp_path):
    run(host, "once", cwd=tmp_path, PROTEUS_JIT="off", PROTEUS_STATS="a/b/stats.json")
    assert json.loads((tmp_path / "a/b/stats.json").read_text())["launches"] == 2
    said = run(host, "once", PROTEUS_JIT="off", PROTEUS_STATS=tmp_path).stderr
    assert "cannot write the stats" in said


@pytest.mark.parametrize("variable", ["PROTEUS_STATS", "PROTEUS_TRACE"])
def test_a_file_past_the_size_limit_costs_only_a_warning(host, tmp_path, variable):
    limited = ["sh", "-c", 'ulimit -f 0; exec "$@"', "sh", host, "once"]
    result = run(*limited, PROTEUS_JIT="off", **{variable: tmp_path / "out.json"})
    assert result.stdout == "-7\n" and "out.json: File too large" in result.stderr


def test_a_warning_past_the_size_limit_does_not_end_the_program(host, tmp_path):
    limited = ["sh", "-c", 'ulimit -f 0; exec "$@" 2>log', "sh", host, "once"]
    assert run(*limited, cwd=tmp_path, PROTEUS_JIT="off", PROTEUS_EFFORT="?").stdout == "-7\n"


PYTHONS_SETTINGS = """
from proteus_py.core.config import settings
for name in "jit cache_dir disk_cache cache_max_bytes compile_threads stats_file".split():
    value = getattr(settings(), name)
    print(f"{name}={'' if value is None else int(value) if isinstance(value, bool) else value}")
"""


@pytest.mark.parametrize(
    "variables",
    [
        {"PROTEUS_CACHE_DIR": "", "XDG_CACHE_HOME": "relative"},
        {"PROTEUS_CACHE_DIR": "", "XDG_CACHE_HOME": "/caches", "PROTEUS_DISABLE": "Yes"},
        {
            "PROTEUS_JIT": "always",
            "PROTEUS_CACHE_DIR": "~/here",
            "PROTEUS_USE_STORED_CACHE": "OFF",
            "PROTEUS_CACHE_MAX_BYTES": " 123 ",
            "PROTEUS_COMPILE_THREADS": "999",
            "PROTEUS_STATS": "stats.json",
        },
    ],
    ids=["defaults", "xdg", "all"],
)
def test_the_environment_means_what_it_means_to_python(host, tmp_path, variables):
    options = {"cwd": tmp_path, "HOME": tmp_path, **variables}
    expected = run(sys.executable, "-c", PYTHONS_SETTINGS, **options).stdout
    assert run(host, "settings", **options).stdout == expected


def test_a_wrong_setting_is_reported_and_changes_nothing(host):
    before = run(host, "settings").stdout
    wrong = ["jit", "sometimes", "compile_threads", "0", "cache_max_bytes", "-1", "color", "red"]
    result = run(host, "settings", *wrong, PROTEUS_USE_STORED_CACHE="maybe")
    assert result.stdout.endswith(before)
    assert [line.split(";")[0] for line in result.stdout.splitlines()[:4]] == [
        "jit must be 'auto', 'always', 'off' or 'tune', not 'sometimes'",
        "compile_threads must be an integer, 1 or more, not '0'",
        "cache_max_bytes must be an integer, 0 or more, not '-1'",
        "there is no setting `color`",
    ]
    assert "PROTEUS_USE_STORED_CACHE must be on or off" in result.stderr
    assert "compile_threads=3" in run(host, "settings", "compile_threads", "3").stdout
    for name, value in [("candidate", "fastest"), ("compile_timeout", "0")]:
        assert run(host, "settings", name, value).stdout.startswith(f"{name} must be ")
