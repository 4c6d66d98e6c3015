"""The files that Python and native programs write, and what listeners and profilers get."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from pages import PAGES
from programs import output_of, start_program, write_program
from stats_schema import OBJECTS, checked
from toolchains import ROOT, run, run_program

import proteus_py as pj

HERE = Path(__file__).parent

REMAINDERS = """
    @pj.function(specialize=["modulus", "scale"])
    def rest(modulus, scale, x):
        return (x + 1) % modulus * scale

    for word in sys.argv[1:]:
        pj.reset_stats() if word == "reset" else rest(int(word), 1.0000001, 5)
"""


@pytest.fixture(params=["python", "native"])
def command(request, tmp_path):
    if request.param == "native":
        return [request.getfixturevalue("remainders")]
    return ["python", write_program(tmp_path / "remainders.py", REMAINDERS)]


def test_both_runtimes_write_the_schema_name_files_by_rank_and_serve_a_profiler(
    command, cuda_home, cache_dir, tmp_path
):
    profiler = tmp_path / "profiler.so"
    source = HERE / "sources" / "profiler.c"
    run("cc", "-shared", "-fPIC", f"-I{cuda_home}/include", source, "-o", profiler)
    printed = run(
        *command,
        *(7, 7, -9),
        PROTEUS_STATS=tmp_path / "{host}" / "{rank}-{pid}{other}.json",
        PROTEUS_TRACE=tmp_path / "trace{rank}.json",
        OMPI_COMM_WORLD_RANK="x",
        PMI_RANK=12,
        SLURM_PROCID=0,
        NVTX_INJECTION64_PATH=profiler,
    ).stdout.splitlines()
    assert printed.count("push proteus-py compile: rest") == 2
    assert "push proteus-py load: rest" in printed and 2 * printed.count("pop") == len(printed)

    (path,) = (tmp_path / os.uname().nodename).iterdir()
    stats = checked(json.loads(path.read_text()))
    assert path.name == f"12-{stats['process']['pid']}{{other}}.json"
    assert stats["process"]["rank"] == 12 and stats["process"]["program"] == str(command[-1])
    assert stats["caches"] == [str(cache_dir)]
    first, second = stats["kernels"]["rest"]["specializations"]
    assert first["constants"] == {"modulus": "7", "scale": "1.0000001"}
    assert (first["launches"], second["launches"], second["nearest_key"]) == (2, 1, first["key"])
    assert second["cause"] == "the argument `modulus` changed from 7 to -9"
    assert {path.stem for path in cache_dir.glob("*/*.pjc")} == {first["key"], second["key"]}
    compiles = [event for event in stats["events"] if event["kind"] == "compile"]
    assert [event["key"] for event in compiles] == [first["key"], second["key"]]
    assert compiles[1]["start"] + compiles[1]["seconds"] <= stats["process"]["seconds"]

    read = pj.read_stats(path)
    assert read.to_dict() == stats
    written = json.loads((tmp_path / "trace12.json").read_text())["traceEvents"]
    for ours, theirs in zip(read.trace()["traceEvents"], written, strict=True):
        for name in {"ts", "dur"} & ours.keys():
            assert abs(ours.pop(name) - theirs.pop(name)) <= 2
        assert ours == theirs

    nowhere = tmp_path / "no profiler"
    warm = run_program(*command, 7, -9, "reset", -9, NVTX_INJECTION64_PATH=nowhere)
    (kept,) = checked(warm.stats)["kernels"]["rest"]["specializations"]
    assert (kept["key"], kept["origin"], kept["launches"]) == (second["key"], "memory", 1)
    assert (kept["stages"], kept["cause"], warm.stats["events"]) == (second["stages"], None, [])


def test_the_manual_explains_every_field_and_reason():
    page = PAGES["inspection"].text
    names = {name for each in OBJECTS for name in each["properties"]}
    source = (ROOT / "runtime" / "engine" / "stats" / "counters.c").read_text()
    reasons = re.findall(r'"(\w+)"', re.search(r"pj_reason_names.*?;", source, re.DOTALL)[0])
    assert "lost" in reasons and {*names, *reasons} <= set(re.findall(r"`([\w ]+)`", page))


def test_a_file_of_the_first_release_is_still_read():
    stats = pj.read_stats(HERE / "stats1.json")
    checked(stats.to_dict())
    kernel = stats.kernels["scale"]
    assert kernel.choices[0].constants == {"n": "3"} and kernel.specializations[0].seconds == 6e-4
    assert "For n=3, the specialized code was chosen: it takes 60% of" in stats.explain()


def test_fields_that_are_missing_or_from_a_later_release_do_no_harm(tmp_path):
    choice = {"constants": "n=3", "settled": True, "winner": "folded", "seconds": {}}
    kernels = {"k": {"launches": 4, "choices": [choice], "later": 1}}
    (path := tmp_path / "old.json").write_text(json.dumps({"version": 1, "kernels": kernels}))
    stats = pj.read_stats(path)
    assert stats.kernels["k"].launches == 4 and "specialized code was chosen" in stats.explain()
    assert stats.records() == [] and len(stats.trace()["traceEvents"]) == 1


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (None, "cannot read"),
        ("[", "not a stats file"),
        ("[" * 100_000, "not a stats file"),
        ('{"version": 2}', "upgrade"),
        ('{"version": 1}', "`kernels`"),
        ('{"version": 1, "kernels": {"k": {"launches": "4"}}}', "`launches`"),
    ],
    ids=range(6),
)
def test_another_file_is_refused(tmp_path, text, problem):
    if text:
        (tmp_path / "stats.json").write_text(text)
    with pytest.raises(pj.ConfigError, match=problem):
        pj.read_stats(tmp_path / "stats.json")


def test_a_c_listener_hears_each_event_until_it_is_removed(remainders):
    run_program(remainders, 7)
    outcome = run_program(remainders, "listen", 7, 7, 8, "deaf", 9)
    events = outcome.stats["events"]
    assert [event["kind"] for event in events] == ["disk", "compile", "compile"]
    assert outcome.stdout.splitlines() == [
        "{kind}|{kernel}|{key}|{text}".format(**event) for event in events[:2]
    ]


def test_a_native_failure_is_in_the_file_even_if_its_text_is_not_utf8(remainders, tmp_path):
    variables = {"PROTEUS_PYTHON": os.fsdecode(b'/no/\xff"python'), "PROTEUS_STATS": tmp_path / "s"}
    ended = subprocess.run([remainders, "7"], env=os.environ | variables, capture_output=True)
    (event,) = checked(json.loads((tmp_path / "s").read_text()))["events"]
    assert ended.returncode == 1 and event["kind"] == "failure"
    assert '/no/\ufffd"python' in event["text"]


def test_neither_runtime_of_one_process_overwrites_the_other(build_remainders, tmp_path):
    library = build_remainders("-shared", "-fPIC")
    source = """
        import _ctypes, ctypes
        library = ctypes.CDLL(sys.argv[1])
        if "native" in sys.argv:
            library.rest(7, ctypes.c_double(1), ctypes.c_long(5))
        if "python" in sys.argv:
            pj.function(lambda x: x)(1)
        if "unload" in sys.argv:
            _ctypes.dlclose(library._handle)
    """
    program = write_program(tmp_path / "both.py", source)
    both = {"s.json": ["<lambda>"], "s.native.json": ["rest"]}
    for words, expected in [
        ("native python", both),
        ("native python unload", both),
        ("native", {"s.json": ["rest"]}),
        ("native unload", {"s.json": ["rest"]}),
        ("python", {"s.json": ["<lambda>"]}),
        ("python unload", {"s.json": ["<lambda>"]}),
    ]:
        stats, traces = tmp_path / words, tmp_path / f"{words} traces"
        variables = {"PROTEUS_STATS": stats / "s.json", "PROTEUS_TRACE": traces / "s.json"}
        output_of(start_program(program, library, *words.split(), **variables))
        files = {path.name: json.loads(path.read_text()) for path in stats.iterdir()}
        assert {name: list(file["kernels"]) for name, file in files.items()} == expected, words
        assert len({file["process"]["id"] for file in files.values()}) == 1
        assert set(os.listdir(traces)) == set(expected), words
