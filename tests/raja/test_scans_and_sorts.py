import functools
import os

import numpy as np
import pytest
from loop_policies import blocks_on_cpu, each_device, fetched, placed
from programs import run_program, write_program

import proteus_py as pj
from proteus_py import raja
from proteus_py.raja import cpu_scan, cpu_sort, libraries

RANDOM = np.random.default_rng(0)
UFUNCS = {"add": np.add, "multiply": np.multiply, "min": np.fmin, "max": np.fmax}
UFUNCS |= {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}


def check_scans(policy, place, fetch, op, x):
    accumulate = functools.partial(UFUNCS[op].accumulate, dtype=x.dtype)
    source, out = place(x), place(np.zeros_like(x))
    raja.inclusive_scan(policy, source, out, op)
    np.testing.assert_array_equal(fetch(out), accumulate(x))
    raja.exclusive_scan(policy, source, op=op, initial=7)
    np.testing.assert_array_equal(fetch(source), accumulate(np.insert(x[:-1], 0, 7)))


def check_sorts(policy, place, fetch, descending):
    x = RANDOM.integers(-9, 9, 2000).astype(np.float32)
    x[[5, 700]] = np.nan
    order = sorted(range(2000), key=lambda i: 99 if np.isnan(x[i]) else x[i], reverse=descending)
    for sort in (raja.sort, raja.stable_sort):
        sort(policy, keys := place(x), descending=descending)
        np.testing.assert_array_equal(fetch(keys), x[order])
    for sort in (raja.sort_pairs, raja.stable_sort_pairs):
        sort(policy, keys := place(x), values := place(np.arange(2000)), descending=descending)
        np.testing.assert_array_equal(fetch(keys), x[order])
        np.testing.assert_array_equal(x[fetch(values)], x[order])
        assert sorted(fetch(values)) == list(range(2000))
    assert fetch(values).tolist() == order


def odd_numbers(count):
    return RANDOM.integers(-99, 99, count, np.int32) | 1


@each_device
@pytest.mark.parametrize("op", UFUNCS)
def test_scans_agree_with_numpy(policy, op):
    for count in (1, 1_200_001):
        check_scans(policy, functools.partial(placed, policy), fetched, op, odd_numbers(count))


@each_device
def test_an_exclusive_scan_starts_from_the_neutral_value_and_may_widen(policy):
    flags, out = placed(policy, np.array([True, False, True, True]), np.zeros(4, np.int64))
    raja.exclusive_scan(policy, flags, out)
    assert fetched(out).tolist() == [0, 1, 1, 2]
    raja.exclusive_scan(policy, x := placed(policy, np.array([3.0, np.nan, 1, 2])), op="min")
    assert fetched(x).tolist() == [np.inf, 3, 3, 1]
    raja.inclusive_scan(policy, empty := placed(policy, np.zeros(0)))
    assert fetched(empty).size == 0


@each_device
@pytest.mark.parametrize("descending", [False, True])
def test_sorts_agree_with_python(policy, descending):
    check_sorts(policy, functools.partial(placed, policy), fetched, descending)


def test_a_gpu_scans_without_a_library_but_says_what_a_sort_needs(monkeypatch):
    monkeypatch.setattr(libraries, "_load", lambda kind: None)
    check_scans(blocks_on_cpu, np.array, fetched, "add", odd_numbers(1500))
    x = np.concatenate([[np.nan] * 2, RANDOM.random(700), [np.nan]])
    raja.inclusive_scan(blocks_on_cpu, x, out := np.zeros_like(x), "max")
    np.testing.assert_array_equal(out, np.fmax.accumulate(x))
    with pytest.raises(pj.LaunchError, match="pip install cupy"):
        raja.sort(blocks_on_cpu, x)


def test_arrays_go_to_a_library_and_back(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(libraries, "gpu_library", lambda array: libraries.PyTorch(torch))
    for policy, place in ((blocks_on_cpu, np.array), (raja.seq_exec, torch.tensor)):
        check_scans(policy, place, np.asarray, "add", odd_numbers(500))
        check_sorts(policy, place, np.asarray, descending=True)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["cupy", "torch"])
@pytest.mark.parametrize("has_stream", [False, True])
def test_the_arrays_of_gpu_libraries_are_scanned_and_sorted(name, has_stream):
    library = pytest.importorskip(name)
    policy = raja.cuda_exec(stream=library.cuda.Stream() if has_stream else None)
    place = library.array if name == "cupy" else functools.partial(library.tensor, device="cuda")

    def fetch(array):
        return array.get() if name == "cupy" else array.cpu().numpy()

    for op in ("add", "max"):
        check_scans(policy, place, fetch, op, odd_numbers(100_000))
    raja.inclusive_scan(policy, x := place(np.ones(100_000, np.int32)))
    assert np.array_equal(fetch(x), np.arange(1, 100_001))
    for descending in (False, True):
        check_sorts(policy, place, fetch, descending)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: raja.sort(raja.cuda_exec, x), "`keys` is on the host, but cuda_exec"),
        (lambda x: raja.inclusive_scan(raja.cuda_exec, x), "`source` is on the host"),
        (lambda x: raja.sort(raja.seq_exec, [2, 1]), "`keys` is no array"),
        (lambda x: raja.sort(raja.seq_exec, x * 1j), "no order"),
        (lambda x: raja.sort(raja.seq_exec, np.broadcast_to(x, 4)), "`keys` is read-only"),
        (lambda x: raja.sort_pairs(raja.seq_exec, x, x[1:]), "differ in length"),
        (lambda x: raja.sort_pairs(raja.seq_exec, x, x[:, None]), r"`values` has the shape"),
        (lambda x: raja.inclusive_scan(raja.seq_exec, x, op="sum"), "not one of add"),
        (lambda x: raja.inclusive_scan(raja.seq_exec, x, op="or"), "cannot or float64"),
        (lambda x: raja.inclusive_scan(raja.seq_exec, x, x.astype(int)), "into int64"),
        (lambda x: raja.exclusive_scan(raja.seq_exec, x.astype(int), initial=0.5), "no int64"),
    ],
)
def test_a_wrong_scan_or_sort_is_explained(call, message):
    with pytest.raises(pj.LaunchError, match=message):
        call(np.zeros(4))


@pytest.fixture
def many_cores(monkeypatch):
    """Short arrays are then cut into five parts."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(5))
    monkeypatch.setattr(cpu_scan, "_SHORTEST_RUN", 100)
    monkeypatch.setattr(cpu_sort, "_SHORTEST_PART", 100)


@pytest.mark.parametrize("op", ["add", "max"])
def test_a_long_scan_of_floats_has_the_bits_of_the_plain_loop(many_cores, op):
    x = RANDOM.normal(size=20_003).astype(np.float32)
    x[:2] = -0.0, np.nan if op == "max" else -0.0
    before = sum(each.launches for each in cpu_scan.scan_runs.specializations)
    check_scans(raja.parallel_exec, np.array, fetched, op, x)
    assert sum(each.launches for each in cpu_scan.scan_runs.specializations) == before + 2


@pytest.mark.parametrize("op", ["min", "max"])
def test_the_cores_of_a_scan_do_not_change_the_sign_of_a_zero(many_cores, op):
    for shift in range(4):
        x = np.roll(np.repeat([0.0, -0.0, 0.0, -0.0, np.nan], 1000), 1000 * shift)
        raja.inclusive_scan(raja.seq_exec, x, in_order := 0 * x, op)
        raja.inclusive_scan(raja.parallel_exec, x, op=op)
        assert x.tobytes() == in_order.tobytes()


def test_a_thread_may_sort_after_the_main_one_has_ended(tmp_path):
    source = """
        import os, threading
        import numpy as np
        from proteus_py import raja

        def sort():
            threading.main_thread().join()
            raja.sort(raja.parallel_exec, keys)
            print(keys[0], keys[-1])

        os.sched_getaffinity = lambda _: range(2)
        raja.sort(raja.parallel_exec, keys := np.arange(1 << 19), descending=True)
        threading.Thread(target=sort).start()
    """
    assert run_program(write_program(tmp_path / "late.py", source)) == ["0", "524287"]


def test_a_long_scan_may_widen_wrap_run_backwards_and_overlap(many_cores):
    x = odd_numbers(20_003)
    for source, out in ((x > 0, np.zeros(len(x), int)), (x[::-1], np.zeros(len(x), np.int8))):
        raja.inclusive_scan(raja.parallel_exec, source, out)
        assert np.array_equal(out, np.cumsum(source, dtype=out.dtype))
    expected = np.cumsum(x[:-1])
    raja.inclusive_scan(raja.parallel_exec, x[:-1], x[1:])
    assert np.array_equal(x[1:], expected)


@pytest.mark.parametrize("count", [2000, 8193, 45_001])
@pytest.mark.parametrize("descending", [False, True])
def test_the_parts_of_a_sort_are_joined_in_order(many_cores, count, descending):
    x = RANDOM.choice([-2.0, -0.0, 0.0, np.nan, np.inf, *RANDOM.random(50)], count)
    way = -1 if descending else 1
    order = np.arange(count)[::way][np.argsort(x[::way], kind="stable")][::way]
    options = {"descending": descending}
    raja.sort(raja.parallel_exec, keys := x.copy(), **options)
    np.testing.assert_array_equal(keys, x[order])
    raja.stable_sort(raja.parallel_exec, keys := x.copy(), **options)
    assert keys.tobytes() == x[order].tobytes()
    raja.sort_pairs(raja.parallel_exec, keys := x.copy(), values := np.arange(count), **options)
    np.testing.assert_array_equal([keys, x[values]], [x[order]] * 2)
    assert np.array_equal(np.sort(values), np.arange(count))
    raja.stable_sort_pairs(raja.parallel_exec, x, values := np.arange(count), **options)
    assert np.array_equal(values, order)
    assert cpu_sort.merge_runs.specializations or count < 4096
