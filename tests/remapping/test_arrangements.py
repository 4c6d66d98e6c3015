"""However a candidate arranges a kernel's threads, it computes what the user's PTX does."""

import ast
import re
from pathlib import Path

import numpy as np
import pytest
from ptx_builds import OnGpu, build, parameters
from ptx_machine import Machine

from proteus_py.core.behaviour import Hint
from proteus_py.core.native import ENTRY
from proteus_py.devices import driver

TEXT = Path(__file__).with_name("kernels.cu").read_text()
SHARED_BYTES = 256


def sizes(text):
    given = ast.literal_eval(text)
    return (*(given if isinstance(given, tuple) else [given]), 1, 1)[:3]


LAUNCHES = {
    name: (sizes(grid), sizes(block), [np.int32(n)])
    for name, grid, block, n in re.findall(r"KERNEL\((\w+)\) \{ // (.*) x (.*), n = (\d+)", TEXT)
}
FREE = [
    "warps=1",
    "warps=4+loop=3",
    "interleave=2",
    "interleave=4+vectors",
    "loop=2+interleave=3+overlap",
]
ROWS = ["lanes=y", "width=16+warps=2", "interleave=2+along=y", "lanes=y+loop=2+along=y"]
WHOLE = ["loop=3", "interleave=2", "loop=2+interleave=2"]
MOVED = {
    **dict.fromkeys(["streams", "parts_ways"], (*FREE[1:], "warps=8")),
    **dict.fromkeys(["strides", "counts"], FREE[1:3]),
    "stencil": [*ROWS, FREE[1], FREE[4]],
    "transposed": ROWS,
    "boxes": ["warps=1", "interleave=2+along=z", "loop=4+along=z"],
    "warp_sums": ["warps=1", "warps=3+interleave=2", "loop=3"],
    **dict.fromkeys(["block_sums", "skips_blocks"], WHOLE),
    "tiles": ["loop=2+along=y", "interleave=2+along=y", "interleave=2"],
    "rounds_by_block": ["loop=2"],
}
STAYING = {
    "warp_sums": ["interleave=2+vectors", "lanes=y"],
    "block_sums": ["warps=1", "width=16"],
    "rounds_by_block": ["interleave=2"],
    "leaves_early": ["loop=2", "interleave=2"],
    **dict.fromkeys(["appends", "unrun_waits"], ("warps=2", "loop=2")),
}


def aligned(array):
    room = np.zeros(array.size + 4, array.dtype)
    made = room[-room.ctypes.data % 16 // 4 :][: array.size]
    made[:] = array
    return made


INPUT = aligned(np.random.default_rng(0).integers(1 << 30, size=600, dtype=np.int32))


@pytest.fixture(scope="module")
def built(nvcc, tmp_path_factory):
    return build(nvcc, tmp_path_factory.mktemp("remapping"), TEXT, "-lineinfo")


def compiled(built, worker, name, candidate="", folds_grid=True):
    grid, block, numbers = LAUNCHES[name]
    return worker.compile(
        built.job(name, numbers, block, candidate, grid * folds_grid or [None] * 3)
    )


def simulated(text, name, grid, block, numbers):
    output = aligned(np.zeros(600, np.int32))
    passed = parameters(output.ctypes.data, INPUT.ctypes.data, numbers)
    Machine(text, [output, INPUT]).launch(name, grid, block, passed, SHARED_BYTES)
    assert output.any()
    return output


@pytest.mark.parametrize("name", MOVED)
def test_moved_threads_compute_the_same(built, worker, name):
    grid, block, numbers = LAUNCHES[name]
    expected = simulated(str(built.module.excerpt(name)), name, grid, block, numbers)
    for candidate in MOVED[name]:
        made = compiled(built, worker, name, candidate)
        own = made.geometry.grid, made.geometry.block
        assert made.geometry.only_for == grid and own != (grid, block), candidate
        found = simulated(made.ptx, ENTRY, *own, numbers)
        np.testing.assert_array_equal(found, expected, candidate)


@pytest.mark.gpu
def test_a_gpu_computes_the_same(nvcc, worker, tmp_path):
    built, wrong = build(nvcc, tmp_path, TEXT, target=driver.target_of(0)), []
    with OnGpu(built.cubin) as theirs:
        for name, candidates in MOVED.items():
            grid, block, numbers = LAUNCHES[name]
            arrays = np.zeros(600, np.int32), INPUT, numbers
            expected = theirs.run(name, *arrays, block, grid, SHARED_BYTES)
            for candidate in candidates:
                made = compiled(built, worker, name, candidate)
                own = made.geometry.block, made.geometry.grid
                with OnGpu(made.binary) as ours:
                    if (ours.run(ENTRY, *arrays, *own, SHARED_BYTES) != expected).any():
                        wrong.append((name, candidate))
    assert not wrong


@pytest.mark.parametrize("name", STAYING)
def test_threads_that_depend_on_their_places_keep_them(built, worker, name):
    for candidate in STAYING[name]:
        geometry = compiled(built, worker, name, candidate).geometry
        assert (geometry.grid, geometry.block) == LAUNCHES[name][:2], candidate
        assert geometry.only_for == geometry.grid, candidate


@pytest.mark.parametrize("folds_grid", [False, True])
def test_only_a_kernel_that_is_proved_to_have_no_race_goes_unchecked(built, worker, folds_grid):
    made = {name: compiled(built, worker, name, "", folds_grid) for name in LAUNCHES}
    proved = {name for name, each in made.items() if not each.behaviour.needs_check}
    free = {"streams", "stencil", "transposed", "parts_ways", "counts", "reloads"}
    assert free <= proved <= free | {"strides", "boxes", "warp_sums", "unrun_waits"}
    assert {
        name: each.behaviour.obstacle for name, each in made.items() if each.behaviour.obstacle
    } == {
        "unrun_waits": "may wait for another block",
        "unrun_prints": "prints",
        "unrun_follows_pointers": "follows a pointer that is not among its arguments",
    }
    assert all(
        bool(each.comparer) == (n not in proved and not each.behaviour.obstacle)
        for n, each in made.items()
    )


@pytest.mark.parametrize(
    ("name", "output", "input_"),
    [
        ("streams", (0, 1200), (0, 1200)),
        ("reloads", (0, 768), (0, 384)),
        ("counts", (0, 64), (0, 600)),
    ],
)
def test_footprints_are_the_bytes_that_are_touched(built, worker, name, output, input_):
    found = compiled(built, worker, name).behaviour.footprints
    assert {(f.argument, f.is_written, (f.low, f.high)) for f in found} == {
        (0, True, output),
        (1, False, input_),
    }


def test_pointers_that_are_apart_and_aligned_save_loads_and_give_vectors(built, worker):
    plain, apart, wide = (compiled(built, worker, "reloads", c) for c in ("", "noalias", "vectors"))
    assert Hint.HAS_ALIASES | Hint.HAS_RUNS in Hint(plain.behaviour.hints)
    assert [each.ptx.count("ld.global") for each in (plain, apart, wide)] == [2, 1, 1]
    assert [each.behaviour.needs_apart for each in (plain, apart, wide)] == [False, True, True]
    assert "ld.global.nc" in apart.ptx and "st.global.v2" in wide.ptx
    assert [f.alignment for f in wide.behaviour.footprints] == [16, 16]


def test_interleaved_neighbours_load_and_store_whole_vectors(built, worker):
    made = compiled(built, worker, "streams", "interleave=4+vectors")
    assert re.search(r"ld\.global\.nc\.v4", made.ptx) and re.search(r"st\.global\.v4", made.ptx)


def test_the_hints_say_along_which_axis_memory_lies(built, worker):
    hints = {n: Hint(compiled(built, worker, n).behaviour.hints) for n in ("stencil", "transposed")}
    assert all(Hint.USES_Y in each for each in hints.values())
    assert [Hint.IS_TRANSPOSED in each for each in hints.values()] == [False, True]


def test_an_overlapping_kernel_waits_before_it_touches_memory(built, worker):
    made = compiled(built, worker, "reloads", "noalias+overlap")
    assert made.geometry.overlaps and ".nc" not in made.ptx
    assert made.ptx.index("griddepcontrol.wait") < made.ptx.index("ld.")
    assert not compiled(built, worker, "unrun_waits", "overlap").geometry.overlaps
