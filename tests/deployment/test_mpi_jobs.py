"""Jobs under MPICH, in which no two ranks share a cache."""

import sys
from pathlib import Path

import pytest
from programs import write_program
from toolchains import proteus_cc, require, run

# This launcher and these transports use no network.
ON_THIS_HOST = {"MPIR_CVAR_CH4_NETMOD": "ucx", "UCX_TLS": "self,sm", "OPENBLAS_NUM_THREADS": 1}

START = """
import mpi4py
mpi4py.rc.thread_level = "single"
from mpi4py import MPI

world = MPI.COMM_WORLD
rank = world.rank
pj.configure(cache_dir=f"{sys.argv[1]}/{rank}")

@pj.function(specialize="n")
def power(n, x):
    return x**n

def report(*values):
    os.write(1, f"{' '.join(map(str, (rank, *values)))}\\n".encode())
"""


def mpiexec(ranks, *command, **variables):
    """The words that each rank prints after its number, and standard error."""
    launcher = require("mpiexec.gforker")
    result = run(launcher, "-n", ranks, *command, **ON_THIS_HOST, **variables)
    lines = sorted(line.split(maxsplit=4) for line in result.stdout.splitlines())
    assert [int(line[0]) for line in lines] == list(range(ranks))
    return [line[1:] for line in lines], result.stderr


@pytest.fixture
def job(tmp_path):
    pytest.importorskip("mpi4py")

    def job(ranks, source):
        body = "\n".join(line.removeprefix(" " * 8) for line in source.splitlines())
        program = write_program(tmp_path / "job.py", START + body)
        return mpiexec(ranks, sys.executable, program, tmp_path / "caches")

    return job


def check_one_compile_of_each(lines, caches):
    for rank, (total, compiles, hits, *_) in enumerate(lines):
        assert int(total) == 2 ** (10 + rank % 2) + rank + rank**2 + rank**3
        assert int(compiles) + int(hits) == len([*(caches / str(rank)).glob("*/*.pjc")]) == 4
    assert sum(int(line[1]) for line in lines) == 5


def test_eight_python_ranks_compile_each_key_once(job, tmp_path):
    lines, errors = job(
        8,
        """
        pj.share_compiles()
        total = power(10 + rank % 2, 2) + sum(power((rank + i) % 3 + 1, rank) for i in range(3))
        assert all(code.constants for code in power.specializations)
        report(total, pj.stats().compiles, pj.stats().disk_hits)
        """,
    )
    check_one_compile_of_each(lines, tmp_path / "caches")
    assert errors == ""


def test_background_compiles_are_shared_too(job):
    lines, errors = job(
        3,
        """
        pj.configure(jit="auto")
        pj.share_compiles()
        assert power(3, rank) == rank**3 and pj.wait(120)
        report(pj.stats().compiles, *sorted(code.key for code in power.specializations))
        """,
    )
    (keys,) = {tuple(line[1:]) for line in lines}
    assert (sum(int(line[0]) for line in lines), errors) == (len(keys), "") and keys


def test_ranks_that_are_busy_or_take_no_part_hold_nobody_up(job):
    lines, errors = job(
        4,
        """
        import ctypes
        part = world.Split(rank == 3)
        if rank < 3:
            pj.share_compiles(part)
        flags = [f"{sys.argv[1]}.{n}" for n in (1, 2)]
        if rank == 0:  # it holds the GIL and stays out of MPI until the others are done
            waiting = f"until [ -e '{flags[0]}' -a -e '{flags[1]}' ]; do sleep 0.05; done"
            ctypes.PyDLL(None).system(waiting.encode())
        elif rank < 3:
            assert power(2, 7) == 49
            open(flags[rank - 1], "w").close()
        report(pj.stats().compiles, pj.stats().disk_hits)
        """,
    )
    assert (lines[0], sorted(lines[1:3]), lines[3]) == (
        ["0", "0"],
        [["0", "1"], ["1", "0"]],
        ["0", "0"],
    )
    assert errors == ""


def test_bad_arguments_are_refused_and_a_hub_that_cannot_start_costs_a_warning(job):
    lines, errors = job(
        2,
        """
        for arguments in ({"comm": 3}, {"comm": MPI.COMM_NULL}, {"address": 1}):
            try:
                pj.share_compiles(**arguments)
                sys.exit(1)
            except pj.ConfigError:
                pass
        pj.share_compiles(address="no\\0name")
        report(power(2, 3), pj.stats().compiles)
        """,
    )
    assert lines == [["9", "1"]] * 2
    assert errors.count("each rank compiles for itself: cannot start the hub") == 2


@pytest.fixture(scope="session")
def native_job(clang, tmp_path_factory):
    program = tmp_path_factory.mktemp("ranks") / "ranks"
    flags = run(require("mpicc"), "-show").stdout.split()[1:]
    source = Path(__file__).with_name("sources") / "ranks.c"
    proteus_cc(clang, "-O1", "-Wall", "-Wextra", "-Werror", source, *flags, "-o", program)
    return program


def test_eight_native_ranks_compile_each_key_once(native_job, tmp_path):
    lines, errors = mpiexec(8, native_job, tmp_path / "caches")
    check_one_compile_of_each(lines, tmp_path / "caches")
    assert ({line[3] for line in lines}, errors) == ({"shared"}, "")


def test_every_native_rank_learns_that_there_is_no_hub(native_job, tmp_path):
    nowhere = {"PROTEUS_PYTHON": "/nonexistent/python", "PROTEUS_JIT": "off"}
    lines, _ = mpiexec(2, native_job, tmp_path, **nowhere)
    assert [line[0] for line in lines] == ["1024", "2051"]
    assert all("cannot start the hub with /nonexistent/python" in line[3] for line in lines)
