"""A worker starts while a script sets up, and only where a compile is all but certain."""

import os
from pathlib import Path

import pytest
from programs import run_program, write_program

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) == 1, reason="needs a spare core")

PROGRAM = f"""
sys.path.append({str(Path(__file__).parents[1])!r})
from programs import children

@pj.kernel
def double(x):
    x[pj.grid(1)] *= 2

def launch():
    double[1, 2](x := np.ones(2))
    assert x.sum() == 4

early = children()
print(len(early))
exec(sys.argv[1])
"""


@pytest.fixture
def program(tmp_path):
    return write_program(tmp_path / "script.py", PROGRAM)


def test_the_first_launch_uses_the_worker_and_a_warm_run_starts_none(program, cache_dir):
    assert run_program(program, "launch(); print(children() == early)") == ["1", "True"]
    assert run_program(program, "launch(); print(children())") == ["0", "[]"]
    elsewhere = {"PROTEUS_CACHE_DIR": cache_dir.with_name("empty")}
    moves = f"pj.configure(cache_dir={str(cache_dir)!r}); launch(); print(children())"
    assert run_program(program, moves, **elsewhere) == ["1", "[]"]


def test_a_worker_loads_while_a_kernel_that_is_new_to_the_cache_is_lowered(program):
    """It is not new again once its file has moved."""
    run_program(program, "launch()")
    source = f"""
        sys.path.append({str(Path(__file__).parents[1])!r})
        from programs import children

        class Workers:
            count = property(lambda _: counts.append(len(children())) or 0)

        counts, workers = [], Workers()
        pj.function(lambda: print(workers.count))()
        print(counts[0])
    """
    assert run_program(write_program(program.with_name("new.py"), source)) == ["0", "1"]
    moved = write_program(program.with_name("moved.py"), "\n\n" + source)
    assert run_program(moved) == ["0", "0"]


def test_a_variable_may_be_set_after_the_definition(program, cache_dir):
    later = "os.environ['PROTEUS_JIT'] = 'off'; print(pj.config.jit)"
    assert run_program(program, later) == ["1", "off"]
    assert not cache_dir.exists()


def test_a_parent_that_forks_keeps_no_worker_for_wait_to_find(program):
    forks = "os.fork() or (launch(), sys.exit()); print(os.wait()[1], children())"
    assert run_program(program, forks) == ["1", "0", "[]"]


@pytest.mark.parametrize(
    "variable", ["PMI_RANK=3", "PROTEUS_FORBID_COMPILE=1", "PROTEUS_INTERPRET=1", "PROTEUS_JIT=?"]
)
def test_no_worker_starts_where_none_may_be_wanted(program, variable):
    assert run_program(program, "", **dict([variable.split("=")])) == ["0"]


def test_a_librarys_kernel_starts_none(tmp_path):
    assert run_program(write_program(tmp_path / "site-packages/a.py", PROGRAM), "") == ["0"]


def test_a_frozen_application_starts_none(tmp_path):
    program = write_program(tmp_path / "frozen.py", f"sys.frozen = True\n{PROGRAM}")
    assert run_program(program, "") == ["0"]


def test_an_idle_worker_can_warm_itself_up(tmp_path):
    """A worker keeps quiet about a failure there."""
    source = """
        from proteus_py.compiler.toolchain import worker_tools
        from proteus_py.worker.warm_up import warm_up

        print(*(len(warm_up(each, *worker_tools(each)).binary) > 0 for each in ("cpu", "sm_90")))
    """
    assert run_program(write_program(tmp_path / "idle.py", source)) == ["True", "True"]
