"""Memory that is folded into a kernel, which checks on the GPU that it has not changed."""

import re
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from native_jobs import value
from ptx_builds import build, parameters
from ptx_machine import Machine

from proteus_py.core.behaviour import VARIABLE, Hint, Table
from proteus_py.core.job import Fact
from proteus_py.core.native import ENTRY, IMPORT_TABLE, STALE_FLAG

TEXT = Path(__file__).with_name("tables.cu").read_text()
WEIGHTS = np.array([3, 0, 0, 7, *range(1, 37)], np.int32)
NUMBERS, GRID = [np.int32(len(WEIGHTS))], (3, 1, 1)


@pytest.fixture(scope="module")
def built(nvcc, tmp_path_factory):
    return build(nvcc, tmp_path_factory.mktemp("tables"), TEXT, "-lineinfo")


def run(text, name, table, threads=32, grid=GRID):
    """Returns the output, and whether the kernel has found its table changed."""
    output, flag = np.zeros(200, np.int32), np.zeros(1, np.int32)
    machine = Machine(text, [output, table, flag])
    if STALE_FLAG in text:
        machine.variable(STALE_FLAG)[:] = list(struct.pack("Q", flag.ctypes.data))
    passed = parameters(output.ctypes.data, table.ctypes.data, NUMBERS)
    machine.launch(name, grid, (threads, 1, 1), passed)
    assert output.any()
    return output.tolist(), bool(flag[0])


def with_tables(worker, job, data, tuning="tables"):
    (table,) = worker.compile(job).behaviour.tables
    return worker.compile(replace(job, tuning=tuning, tables=((table, data),)))


@pytest.mark.parametrize("threads", [32, 37, 5])
def test_a_change_of_any_word_takes_effect_and_is_reported(built, worker, threads):
    made = with_tables(worker, built.job("weighs", NUMBERS, threads), WEIGHTS.tobytes())
    assert made.behaviour.needs_apart and not made.behaviour.needs_check
    theirs = str(built.module.excerpt("weighs"))
    for changed in (None, 0, 1, 33, 39):
        table = WEIGHTS + (np.arange(len(WEIGHTS), dtype=np.int32) == changed)
        expected = run(theirs, "weighs", table, threads)[0]
        assert run(made.ptx, ENTRY, table, threads) == (expected, changed is not None)


def test_the_folded_body_is_what_runs_while_the_table_holds(built, worker):
    made = with_tables(worker, built.job("weighs", NUMBERS, 32), WEIGHTS.tobytes())
    undivided = re.sub(r"\bdiv\.s32.*", "trap;", made.ptx)
    assert undivided != made.ptx and run(undivided, ENTRY, WEIGHTS) == run(made.ptx, ENTRY, WEIGHTS)


def test_a_named_array_is_checked_too(built, worker):
    job, (fold, data) = built.job("weighs", NUMBERS, 32), value(1, WEIGHTS, indirect=True)
    code = replace(job.code, folds=(*job.code.folds, fold))
    made = worker.compile(replace(job, code=code, facts=(*job.facts, Fact(data))))
    other, theirs = WEIGHTS[::-1].copy(), str(built.module.excerpt("weighs"))
    assert run(made.ptx, ENTRY, WEIGHTS) == (run(theirs, "weighs", WEIGHTS)[0], False)
    assert run(made.ptx, ENTRY, other) == (run(theirs, "weighs", other)[0], True)


def test_tables_and_other_arrangements_go_together(built, worker):
    job = built.job("weighs", NUMBERS, 32, grid=GRID)
    made = with_tables(worker, job, WEIGHTS.tobytes(), "tables+warps=2+interleave=2")
    assert (made.geometry.grid, made.geometry.block) == ((1, 1, 1), (64, 1, 1))
    for table in (WEIGHTS, WEIGHTS + 1):
        expected = run(str(built.module.excerpt("weighs")), "weighs", table)[0]
        assert run(made.ptx, ENTRY, table, 64, (1, 1, 1)) == (expected, table is not WEIGHTS)


def test_a_table_of_unknown_length_is_the_rest_of_its_allocation(built, worker):
    job, steps = built.job("walks", NUMBERS, 32), np.array([3, 101, 57, 33], np.int32)
    assert worker.compile(job).behaviour.tables[0].is_open
    made = with_tables(worker, job, steps.tobytes())
    expected = run(str(built.module.excerpt("walks")), "walks", steps)[0]
    assert run(re.sub(r"\brem\.s32.*", "trap;", made.ptx), ENTRY, steps) == (expected, False)


def test_the_numbers_of_a_closure_in_constant_memory_are_folded_and_its_pointers_not(built, worker):
    job = built.job("reads_closure", NUMBERS, 32)
    job = replace(job, code=replace(job.code, imports=("closure",)))
    assert worker.compile(job).behaviour.tables == (Table(VARIABLE, 0, 0, 20, ((4, 12),), 4),)
    made = with_tables(worker, job, struct.pack("i12xi", 7, 9))
    assert not made.behaviour.needs_check and not made.behaviour.needs_apart
    for width, text in ((7, re.sub(r"\bdiv\.s32.*", "trap;", made.ptx)), (5, made.ptx)):
        output = np.zeros(96, np.int32)
        closure = np.frombuffer(
            struct.pack("iQi4x", width, output.ctypes.data, 9), np.uint64
        ).copy()
        machine = Machine(text, [output, closure])
        machine.variable(IMPORT_TABLE)[:] = list(struct.pack("Q", closure.ctypes.data))
        machine.launch(ENTRY, GRID, (32, 1, 1), parameters(0, 0, NUMBERS))
        assert output.tolist() == [x // width + 1 if x < 9 * width else 0 for x in range(96)]


@pytest.mark.parametrize("name", ["writes_its_table", "reads_by_thread"])
def test_other_memory_is_no_table(built, worker, name):
    behaviour = worker.compile(built.job(name, NUMBERS, 32)).behaviour
    assert not behaviour.tables and Hint.HAS_TABLES not in Hint(behaviour.hints)


@pytest.mark.parametrize(("name", "has_stack"), [("spells", False), ("spells_its_own", True)])
def test_a_local_array_of_constants_needs_no_stack(built, worker, name, has_stack):
    made = worker.compile(built.job(name, NUMBERS, 32))
    assert bool(made.stack_bytes) == has_stack
    assert run(made.ptx, ENTRY, WEIGHTS) == run(str(built.module.excerpt(name)), name, WEIGHTS)
