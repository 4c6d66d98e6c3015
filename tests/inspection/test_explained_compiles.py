"""Each compile says how its key differs from the nearest earlier one."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
from programs import run_program as run_python
from programs import write_program
from toolchains import run_program

import proteus_py as pj
from proteus_py.cache import history
from proteus_py.dispatch import jobs


def newest():
    (kernel,) = pj.stats().kernels.values()
    return kernel.specializations[-1]


def changes():
    return [(c.kind, c.name, c.before, c.after) for c in newest().changes]


def names():
    return [change[:2] for change in changes()]


def restart():
    """Leaves only what is on disk."""
    pj.configure(disk_cache=False)
    pj.configure(disk_cache=True)
    history._seen.clear()
    pj.reset_stats()


@pj.function(specialize=["a", "b"])
def affine(a, b, x):
    return a * x + b


@pj.kernel(specialize="weights")
def weigh(weights, x):
    x[pj.grid(1)] *= weights[pj.block_dim.x % 2]


def test_the_nearest_key_is_named_and_not_the_latest():
    affine(1, 2, 0)
    first = newest()
    assert (first.nearest_key, first.changes) == (None, [])
    affine(5, 6, 0)
    affine(1, 3, 0)
    assert changes() == [("argument", "b", "2", "3")] and newest().nearest_key == first.key
    assert "the argument `b` changed from 2 to 3" in pj.explain(affine)


def test_values_that_are_equal_but_compile_apart_are_told_apart():
    affine(0.0, 1, 0)
    affine(-0.0, 1, 0)
    assert changes() == [("argument", "a", "0.0", "-0.0")]


def test_a_table_the_block_a_stride_and_a_type_are_each_named():
    weights, x = np.array([1.0, 2.0]), np.ones(16)
    weigh[1, 4](weights, x)
    weigh[1, 4](weights + 1, x)
    assert names() == [("argument", "weights")]
    weigh[1, 8](weights, x)
    assert changes() == [("launch", "block", "(4, 1, 1)", "(8, 1, 1)")]
    weigh[1, 8](weights, x[::2])
    assert names() == [("layout", "x.strides[0]")]
    weigh[1, 8](weights, x.astype(np.float32))
    assert names() == [("type", "x")]


def test_a_captured_value_an_attribute_and_an_option_are_each_named():
    def build(offset, factor, **options):
        table = SimpleNamespace(factor=factor)
        return pj.function(**options)(lambda x: x * table.factor + offset)

    assert build(1, 2.0)(3.0) == 7
    assert build(4, 2.0)(3.0) == 10 and changes() == [("global", "offset", "1", "4")]
    assert build(4, 3.0)(3.0) == 13 and changes() == [("global", "table.factor", "2.0", "3.0")]
    assert build(4, 3.0, fastmath=True)(3.0) == 13
    assert changes() == [("option", "fastmath", None, "True")]


def test_attributes_and_items_of_one_name_are_told_apart_and_no_unread_text_is_kept(cache_dir):
    first, second, table = SimpleNamespace(n=1), SimpleNamespace(n=2), {"n": (3, "a password")}
    total = pj.function(lambda x: x + first.n + second.n + table["n"][0])
    assert total(0) == 6
    second.n = 12
    assert total(0) == 16 and changes() == [("global", "second.n", "2", "12")]
    table["n"] = 4, "a password"
    assert total(0) == 17 and changes() == [("global", "table['n']", "(3, '...')", "(4, '...')")]
    assert not any(b"password" in path.read_bytes() for path in cache_dir.glob("*/*"))


def test_another_toolchain_and_a_lost_entry_are_told_from_the_disk_alone(monkeypatch, cache_dir):
    affine(1, 2, 0)
    key = newest().key
    (entry,) = cache_dir.glob("*/*.pjc")
    entry.unlink()
    restart()
    affine(1, 2, 0)
    assert newest().nearest_key == key and "not in the cache" in newest().cause

    restart()
    name = jobs.toolchain("cpu")
    monkeypatch.setattr(jobs, "toolchain", lambda _: re.sub(r"llvmlite [^,]+", "llvmlite 9", name))
    affine(1, 2, 0)
    assert names() == [("toolchain", "llvmlite")] and newest().changes[0].after == "9"


def test_a_damaged_history_costs_only_the_explanation(cache_dir):
    affine(1, 2, 0)
    (file,) = cache_dir.glob("*/*.pjh")
    file.write_bytes(file.read_bytes()[:-1])
    restart()
    assert affine(1, 3, 4) == 7 and newest().nearest_key is None


def test_a_history_keeps_only_the_latest_keys(cache_dir):
    disk = history.DiskCache(cache_dir, 1 << 20)

    def nearest(number):
        history._seen.clear()
        return history.explained(disk, "k", str(number), {"argument n": str(number)})["nearest_key"]

    history.explained(disk, "k", "first", {})
    assert [nearest(number) for number in range(40)][-1] == "38"
    assert (nearest(24), nearest(23)) == ("24", "39")
    assert [(entry.kind, entry.name) for entry in pj.cache.list()] == [("history", "k")]


def test_an_edit_between_runs_names_the_callee_and_not_its_neighbours(tmp_path):
    source = """
        {comment}
        @pj.function
        def first(x):
            return x + 1

        @pj.function
        def second(x):
            return x * {factor}

        @pj.function
        def both(x):
            return first(x) + second(x)

        both(1)
        print(pj.explain("both"))
    """
    run_python(write_program(tmp_path / "a.py", source.format(comment="", factor=2)))
    edited = write_program(tmp_path / "b.py", source.format(comment="pass; pass", factor=3))
    assert " ".join(run_python(edited)).endswith(" because the callee `second` changed.")


def test_a_native_program_names_the_argument_and_after_an_edit_the_callee_or_constant(
    remainders, build_remainders
):
    def told(program, *moduli):
        listed = run_program(program, *moduli).stats["kernels"]["rest"]["specializations"]
        return [[(change["kind"], change["name"]) for change in s["changes"]] for s in listed]

    assert told(remainders, 7, -9) == [[], [("argument", "modulus")]]
    assert told(build_remainders("-DSTEP=2", "-DLAST=4"), 7) == [
        [("global", "WEIGHTS"), ("callee", "inner::next")]
    ]


def test_renaming_a_callee_changes_no_key(remainders, build_remainders, tmp_path):
    run_program(
        remainders, 7, PROTEUS_RECORD_DIR=tmp_path / "record", PROTEUS_CACHE_DIR=tmp_path / "own"
    )
    assert pj.cache.warm(tmp_path / "record").compiled == 1
    renamed = build_remainders("-Dinner=outer", "-DWEIGHTS=FACTORS")
    stats = run_program(renamed, 7).stats
    assert (stats["compiles"], stats["disk_hits"]) == (0, 1)


def test_a_failure_is_explained_though_nothing_was_counted():
    pj.configure(forbid_compile=True)
    with pytest.raises(pj.CacheError):
        affine(1, 2, 0)
    assert re.match(
        r"affine\n  Its code could not be built or loaded: .*forbid_compile", pj.explain()
    )
    assert "`other`" in pj.explain("other")
    with pytest.raises(pj.ConfigError, match="a kernel"):
        pj.explain(3)
