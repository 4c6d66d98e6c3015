"""Which loops are unrolled for a GPU, and which addresses are shared."""

import re

import numpy as np
import pytest

import proteus_py as pj
from kernels.suite.catalog import CASES
from proteus_py.compiler.neighbours import share_neighbours


def suite_ptx(name):
    case = CASES[name](small=True)
    [launch] = case.launches
    return launch.compile(case.arguments, "sm_90").ptx


@pytest.mark.parametrize("name", ["tracking", "integrals", "matrices"])
def test_nested_loops_over_tables_leave_no_table_behind(name):
    ptx = suite_ptx(name)
    assert "table" not in ptx
    assert name == "tracking" or ".local" not in ptx  # a sine has a local array of its own


@pj.kernel(specialize=["steps", "weights"])
def iterate(steps, weights, x):
    value = x[pj.grid(1)]
    for _ in range(steps):
        for weight in weights:
            value = value * value + weight
    x[pj.grid(1)] = value


@pytest.mark.parametrize(("count", "is_unrolled"), [(600, True), (12000, False)])
def test_a_table_is_unrolled_once_unless_it_is_huge(count, is_unrolled):
    weights = np.linspace(0.1, 0.2, count, dtype=np.float32)
    ptx = iterate.compile(3, weights, np.zeros(256, np.float32), target="sm_90").ptx
    assert ("table" not in ptx) == is_unrolled
    assert ptx.count("mul.rn.f32") == count if is_unrolled else ptx.count("mul.rn.f32") < 100


def test_a_stencil_loads_each_neighbour_once():
    # 61 points of three components, 13 of six coefficients, the Jacobian and the old result
    assert suite_ptx("wave").count("ld.global") <= 61 * 3 + 13 * 6 + 1 + 3


@pytest.mark.parametrize(
    ("step", "first_use", "is_shared"),
    [
        ("add nsw i32 %x, 3", "store i8 0, ptr %p, align 1", True),
        ("add i32 %x, 3", "store i8 0, ptr %p, align 1", False),  # it may wrap
        ("add nsw i32 %x, 3000000", "store i8 0, ptr %p, align 1", False),  # out of reach
        ("add nsw i32 %x, 3", "store ptr %p, ptr %u, align 8", False),  # x may be negative
    ],
)
def test_an_address_is_shared_only_where_the_distance_is_certain(step, first_use, is_shared):
    shared = share_neighbours(f"""define void @f(ptr %u, i32 %x) {{
start:
  %i = zext nneg i32 %x to i64
  %p = getelementptr inbounds [8 x i8], ptr %u, i64 %i
  {first_use}
  %y = {step}
  %j = sext i32 %y to i64
  %q = getelementptr inbounds [8 x i8], ptr %u, i64 %j
  ret void
}}""")
    expected = "i8, ptr %p, i64 24" if is_shared else "inbounds [8 x i8], ptr %u, i64 %j"
    assert re.findall("%q = getelementptr (.*)", shared) == [expected]
