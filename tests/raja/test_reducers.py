import math

import numpy as np
import pytest
from loop_policies import blocks_on_cpu, each_kind_of_policy, each_policy, placed

import proteus_py as pj
from proteus_py import raja

RANDOM = np.random.default_rng(0)


@each_policy
def test_all_kinds_of_reducer_work_in_one_loop(policy):
    x = RANDOM.integers(-500, 500, 3001).astype(np.float32)
    x[[17, 2900]], x[[1500, 2999]], x[40] = -600, 600, np.nan
    bits = RANDOM.integers(0, 1 << 12, 3001, np.uint16) | 0x2001
    values, flags = placed(policy, x, bits)
    total, waves = raja.ReduceSum(10), raja.ReduceSum(1j)
    least, greatest = raja.ReduceMin(math.inf), raja.ReduceMax(np.float32(-9))
    low, high = raja.ReduceMinLoc(0.0), raja.ReduceMaxLoc(0.0)
    some, every, odd = raja.ReduceBitOr(0), raja.ReduceBitAnd(-1), raja.ReduceBitXor(np.uint16(0))
    any_nan = raja.ReduceBitOr(False)

    def body(i):
        value = values[i]
        total.add(flags[i])
        if math.isnan(value):
            any_nan.or_(True)
        else:
            waves.add(value * 2j)
        least.min(value), greatest.max(value), low.minloc(value, i), high.maxloc(value, i)
        some.or_(flags[i]), every.and_(flags[i]), odd.xor(flags[i])

    raja.forall(policy, range(len(x)), body)
    assert (total.get(), waves.get()) == (10 + int(bits.sum()), 1j + 2j * float(np.nansum(x)))
    assert (least.get(), greatest.get(), any_nan.get()) == (-600, 600, True)
    assert (low.get(), low.get_loc(), high.get(), high.get_loc()) == (-600, 17, 600, 1500)
    assert (some.get(), every.get(), odd.get()) == (0x2FFF, 0x2001, np.bitwise_xor.reduce(bits))
    kinds = [type(reducer.get()) for reducer in (total, least, greatest, odd, any_nan)]
    assert kinds == [int, float, np.float32, np.uint16, bool]


@each_kind_of_policy
def test_a_reducer_goes_on_across_loops_policies_and_reads(policy):
    total = raja.ReduceSum(0)

    def count(policy, segment):
        def through_a_second_closure(i):
            total.add(i)

        raja.forall(policy, segment, lambda i: (total.add(i), through_a_second_closure(i)))

    odd_block = policy(block=100) if policy.block else policy
    for chosen, stop in ((odd_block, 3), (odd_block, 5000), (raja.seq_exec, 7), (odd_block, 130)):
        count(chosen, range(stop))
    total.add(1)
    expected = 1 + sum(stop * (stop - 1) for stop in (3, 5000, 7, 130))
    assert total.get() == total.get() == expected
    count(odd_block, raja.IndexSet([range(3), range(4)]))
    assert total.get() == expected + 18
    count(odd_block, range(9))
    total.reset(5)
    count(odd_block, range(2))
    assert total.get() == 7


@each_kind_of_policy
def test_a_location_may_have_several_indices(policy):
    x = RANDOM.random((40, 90))
    x[30, 5] = x[12, 80] = x[12, 81] = -1
    there, least = placed(policy, x), raja.ReduceMinLoc(math.inf, (-1, -1))
    unbeaten = raja.ReduceMaxLoc(2.0, 77)

    def body(j, i):
        least.minloc(there[j, i], (j, i))
        unbeaten.maxloc(there[j, i], i)

    raja.kernel(policy(order=(1, 0)), (range(40), range(90)), body)
    assert (least.get(), least.get_loc()) == (-1, (12, 80))
    assert (unbeaten.get(), unbeaten.get_loc()) == (2, 77)


def summed(policy, x, initial=0.0, **options):
    there, total = placed(policy, x), raja.ReduceSum(initial, **options)
    raja.forall(policy, range(len(x)), lambda i: total.add(there[i]))
    return total.get()


def wide_range(count):
    return RANDOM.standard_normal(count) * 10.0 ** RANDOM.integers(-8, 8, count)


def test_seq_exec_sums_as_a_python_loop_does():
    x, expected = wide_range(5000), 0.1
    for term in x.tolist():
        expected += term
    assert summed(raja.seq_exec, x, 0.1) == expected != math.fsum([0.1, *x])


def test_a_sum_has_the_same_bits_with_any_number_of_threads_and_in_generic_code():
    x, sums = wide_range(300_000), set()
    for settings in ({"cpu_threads": 1}, {"cpu_threads": 2}, {"jit": "off"}):
        pj.configure(**settings)
        sums |= {summed(raja.parallel_exec, x) for _ in range(5)}
    assert len(sums) == 1
    assert sums.pop() == pytest.approx(math.fsum(x), rel=1e-9)


@pytest.mark.gpu
def test_a_long_sum_on_a_gpu_has_the_same_bits_on_every_run():
    x = wide_range((1 << 24) + 5)
    sums = {summed(raja.cuda_exec, x) for _ in range(3)}
    assert len(sums) == 1
    assert sums.pop() == pytest.approx(math.fsum(x), rel=1e-9)


def test_blocks_stride_over_more_tiles_than_there_are_partial_results():
    total = raja.ReduceSum(0)
    raja.forall(blocks_on_cpu(block=2, tile=8), range(70_001), lambda i: total.add(i))
    assert total.get() == sum(range(70_001))


@each_policy
def test_a_reproducible_sum_has_the_same_bits_in_any_order(policy):
    x = wide_range(4000)
    x[:2] = 1e22, -1e22
    in_python = raja.ReduceSum(0.25, reproducible=True)
    for term in x:
        in_python.add(term)
    sums = {summed(policy, RANDOM.permutation(x), 0.25, reproducible=True) for _ in range(3)}
    assert sums == {in_python.get()}
    # Each term is kept to 78 bits below the first of the largest.
    assert abs(sums.pop() - math.fsum([0.25, *x])) <= len(x) * 1e22 * 2.0**-78
    assert summed(policy, x[2:], reproducible=True) == math.fsum(x[2:])


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ([5e-324, 1e-323, 0.0, -0.0], 1.5e-323),
        ([1e308, 1e308, -1e308], 1e308),
        ([-1e308, -1e308], -math.inf),
        ([1.0, math.inf], math.inf),
        ([math.inf, 1.0, -math.inf], math.nan),
        ([math.nan, 1.0], math.nan),
    ],
)
def test_a_reproducible_sum_takes_the_ends_of_the_range(terms, expected):
    in_python = raja.ReduceSum(0.0, reproducible=True)
    for term in terms:
        in_python.add(term)
    assert repr(in_python.get()) == repr(expected)


def test_a_reproducible_float32_sum_is_rounded_once():
    x = RANDOM.random(50_000, np.float32)
    total = summed(raja.parallel_exec, x, np.float32(0), reproducible=True)
    assert (type(total), total) == (np.float32, np.float32(math.fsum(x.tolist())))


def test_a_misused_reducer_is_explained():
    count, least, row = raja.ReduceSum(0), raja.ReduceMinLoc(1.0), np.zeros(3)

    @pj.function
    def decorated(i):
        count.add(i)

    for body, message in [
        (lambda i: count.add(0.5), "integers was given a float"),
        (lambda i: count.add(row), "one number at a time"),
        (lambda i: count.get(), "after the loop"),
        (lambda i: count.min(i), "Sum has no attribute `min`"),
        (lambda i: least.minloc(1.0, (i, i)), "another number of indices"),
        (lambda i: decorated(i), "`count` is a ReduceSum"),
    ]:
        with pytest.raises(pj.CompileError, match=message):
            raja.forall(raja.parallel_exec, range(3), body)
    with pytest.raises(pj.CompileError, match="ReduceSum stands for nothing"):
        pj.kernel(lambda body: body(0))[1, 1](lambda i: count.add(i))
    with pytest.raises(pj.ConfigError, match=r"cannot start from 0\.5"):
        raja.ReduceBitOr(0.5)
    with pytest.raises(pj.ConfigError, match="cannot start from 'a'"):
        raja.ReduceSum("a")
    assert count.get() == 0


@each_kind_of_policy
def test_an_integer_beyond_the_type_of_a_minimum_or_maximum_does_not_wrap(policy):
    x = placed(policy, np.array([1 << 32, 70, -250]))
    least, greatest = raja.ReduceMin(np.int32(99)), raja.ReduceMaxLoc(np.uint8(0))

    def body(i):
        least.min(abs(x[i]))
        greatest.maxloc(-abs(x[i] - 70) + 5, i)

    raja.forall(policy, range(3), body)
    least.min(1 << 40)
    assert (least.get(), greatest.get(), greatest.get_loc()) == (70, 5, 1)


def test_a_python_int_does_not_make_a_reducer_unsigned():
    with pytest.raises(pj.ConfigError, match=r"sys\.maxsize"):
        raja.ReduceMin(1 << 63)
    assert raja.ReduceBitAnd((1 << 64) - 1).get() == (1 << 64) - 1


def test_the_operation_of_another_reducer_is_explained():
    total = raja.ReduceSum(0)
    with pytest.raises(pj.CompileError, match=r"A ReduceSum has add\(\)"):
        raja.forall(raja.seq_exec, range(1), lambda i: total.min(i))
