"""The settings, their variables, and the stats."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from pages import PAGES
from programs import run_program, write_program

import proteus_py as pj
from proteus_py.core import config


def triple(n):
    return 3 * n


@pytest.fixture
def environment(monkeypatch):
    """Sets variables, and has them read as at the start of a process."""

    def set_variables(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(config, "_current", None)

    yield set_variables
    monkeypatch.undo()


SETTINGS = [
    ("jit", "PROTEUS_JIT", "off", "off", "sometimes"),
    ("candidate", "PROTEUS_CANDIDATE", "f<1, 2>:unswitch", "f<1, 2>:unswitch", "registers=3"),
    ("effort", "PROTEUS_EFFORT", "low", "low", "heroic"),
    ("cache_dir", "PROTEUS_CACHE_DIR", "here", Path("here").absolute(), None),
    ("disk_cache", "PROTEUS_USE_STORED_CACHE", "0", False, "2"),
    ("cache_max_bytes", "PROTEUS_CACHE_MAX_BYTES", "1000", 1000, "-1"),
    ("cache_layers", "PROTEUS_CACHE_LAYERS", "/a::/b", (Path("/a"), Path("/b")), "a:" * 17),
    ("cache_shared", "PROTEUS_CACHE_SHARED", "1", True, "team"),
    ("cache_trusted_uids", "PROTEUS_CACHE_TRUSTED_UIDS", "7,1001", (7, 1001), "alice"),
    ("forbid_compile", "PROTEUS_FORBID_COMPILE", "1", True, "maybe"),
    ("compile_threads", "PROTEUS_COMPILE_THREADS", "1000", 256, "0"),
    ("compile_timeout", "PROTEUS_COMPILE_TIMEOUT", "2.5", 2.5, "nan"),
    ("compile_memory_bytes", "PROTEUS_COMPILE_MEMORY_BYTES", "1000", 1000, "0"),
    ("stats_file", "PROTEUS_STATS", "~/stats.json", Path.home() / "stats.json", None),
    ("trace_file", "PROTEUS_TRACE", "~/stats.json", Path.home() / "stats.json", None),
    ("record_dir", "PROTEUS_RECORD_DIR", "~/stats.json", Path.home() / "stats.json", None),
    ("cpu_threads", "PROTEUS_CPU_THREADS", "3", 3, "1.5"),
    ("line_info", "PROTEUS_LINE_INFO", "on", True, "maybe"),
    ("interpret", "PROTEUS_INTERPRET", "1", True, "maybe"),
]


def test_every_setting_is_tested_and_documented():
    assert [row[0] for row in SETTINGS] == list(pj.config.to_dict())
    page = PAGES["settings"].text
    assert all(f"| `{name}` | `{variable}` |" in page for name, variable, *_ in SETTINGS)


@pytest.mark.parametrize(("name", "variable", "text", "value", "bad"), SETTINGS)
def test_a_setting_comes_from_code_or_from_its_variable(
    environment, name, variable, text, value, bad
):
    assert getattr(pj.config, name) != value
    pj.configure(**{name: value})
    assert getattr(pj.config, name) == value
    with pytest.raises(pj.ConfigError, match=f"{name} must be"):
        pj.configure(**{name: [1.5]})
    environment(**{variable: text})
    assert getattr(pj.config, name) == value
    if bad:
        environment(**{variable: bad})
        with pytest.raises(pj.ConfigError, match=f"{variable} must be .*, not '{bad}'"):
            pj.function(triple)(1)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("jit", None), ("jit", 1), ("disk_cache", None), ("compile_threads", None)],
        *[("cache_dir", 3), ("cache_dir", ""), ("cache_dir", "a\0b"), ("cache_dir", ["a"])],
        *[("cache_layers", [None]), ("cache_layers", [""]), ("cache_layers", ["a"] * 17)],
        *[("cache_max_bytes", 1.5), ("cache_trusted_uids", [-1]), ("candidate", " ")],
        ("stats_file", "\ud800"),
    ],
    ids=ascii,
)
def test_a_value_of_the_wrong_kind_is_refused(name, value):
    before = pj.config.to_dict()
    with pytest.raises(pj.ConfigError, match=f"{name} must be"):
        pj.configure(line_info=True, **{name: value})
    pj.configure()
    assert pj.config.to_dict() == before


def test_a_path_may_hold_any_bytes_and_name_a_home(tmp_path, monkeypatch):
    (here := tmp_path / os.fsdecode(b"a:\xff")).mkdir()
    monkeypatch.chdir(here)
    pj.configure(cache_layers="x:~root/y:~nobody-at-all", record_dir="~")
    assert pj.config.cache_layers == (
        here / "x",
        Path("~root/y").expanduser(),
        here / "~nobody-at-all",
    )
    assert pj.config.record_dir == Path.home()
    pj.configure(cache_layers=[here])
    assert pj.config.cache_layers == (here,)


def test_the_defaults(environment):
    environment(PROTEUS_JIT="", PROTEUS_CACHE_DIR="", XDG_CACHE_HOME="/somewhere")
    assert pj.config.cache_dir == Path(f"/somewhere/proteus-py/cuda13-{pj.__version__}")
    assert (pj.config.jit, pj.config.disk_cache, pj.config.stats_file) == ("auto", True, None)
    assert pj.config.cache_max_bytes == 2 * 1024**3
    assert pj.config.compile_threads == min(len(os.sched_getaffinity(0)), 16)


def test_disable_outranks_the_mode_and_code_outranks_both(environment):
    environment(PROTEUS_DISABLE="1", PROTEUS_JIT="always")
    assert pj.config.jit == "off"
    pj.configure(jit="always")
    assert pj.config.jit == "always"


def test_a_wrong_setting_changes_nothing():
    with pytest.raises(pj.ConfigError, match="no setting `jitt`; there are jit, "):
        pj.configure(jit="off", jitt="off")
    with pytest.raises(pj.ConfigError, match="compile_threads"):
        pj.configure(jit="off", compile_threads=0)
    with pytest.raises(pj.ConfigError, match=r"write pj\.configure\(jit='off'\)"):
        pj.config.jit = "off"
    assert pj.config.jit == "always"


@pytest.mark.parametrize(
    ("setting", "option", "folds"),
    [
        *[("auto", "off", False), ("always", None, True), ("auto", "always", True)],
        *[("off", None, False), ("always", "off", False), ("off", "always", False)],
    ],
)
def test_the_mode_decides_whether_values_are_folded(setting, option, folds):
    pj.configure(jit=setting)
    function = pj.function(triple, specialize="n", jit=option)
    assert [function(111), function(2)] == [333, 6]
    constants = [code.constants for code in function.specializations]
    assert constants == ([{"n": 111}, {"n": 2}] if folds else [{}])
    assert ("i64 333" in function.specializations[0].ir) == folds


def test_a_change_of_mode_reaches_a_kernel_that_has_run():
    function = pj.function(triple, specialize="n")
    for mode in ("always", "off", "always"):
        pj.configure(jit=mode)
        assert function(2) == 6
    assert [(c.constants, c.launches) for c in function.specializations] == [({"n": 2}, 2), ({}, 1)]


def test_line_info_puts_this_files_lines_in_the_ptx():
    @pj.kernel
    def one(out):
        out[0] = 1

    assert ".loc" not in one.compile(np.zeros(1), target="sm_90").ptx
    pj.configure(line_info=True)
    assert "test_settings.py" in one.compile(np.zeros(1), target="sm_90").ptx


def test_the_stats_count_each_launch_once():
    @pj.kernel
    def nothing():
        pass

    function = pj.function(triple, specialize="n")
    for n in (1, 1, 2, 1):
        function(n)
    nothing[1, 1]()
    stats = pj.stats()
    function(1)
    assert (stats.launches, stats.compiles, stats.memory_hits) == (5, 3, 2)
    assert (stats.disk_hits, stats.fallbacks) == (0, 0)
    assert {name: c.launches for name, c in stats.kernels.items()} == {"triple": 4, "nothing": 1}
    made = function.specializations + nothing.specializations
    assert stats.compile_seconds == pytest.approx(sum(code.compile_seconds for code in made))
    header, *rows = (line.split() for line in str(stats).splitlines())
    assert header[:3] == ["kernel", "launches", "compiles"]
    assert [row[:3] for row in rows] == [
        *[["triple", "4", "2"], ["nothing", "1", "1"], ["total", "5", "3"]]
    ]

    pj.reset_stats()
    assert (pj.stats().launches, pj.stats().compile_seconds, pj.stats().kernels) == (0, 0, {})
    function(2)
    assert (pj.stats().launches, pj.stats().compiles, pj.stats().memory_hits) == (1, 0, 1)
    assert pj.wait()


def test_the_stats_are_written_at_exit_by_the_parent_alone(tmp_path):
    program = write_program(
        tmp_path / "counted.py",
        """
        @pj.function
        def one():
            return 1

        one(), one()
        if not os.fork():
            sys.exit(one() - 1)
        assert os.wait()[1] == 0 and not os.path.exists("out")
        os.chdir("/")
        """,
    )
    run_program(
        program, PROTEUS_STATS="out/stats.json", PYTHONWARNINGS="ignore::DeprecationWarning"
    )
    written = json.loads((tmp_path / "out" / "stats.json").read_text())
    assert written.keys() == pj.stats().to_dict().keys()
    assert (written["launches"], written["compiles"], written["memory_hits"]) == (2, 1, 1)
    assert written["kernels"]["one"]["launches"] == 2
