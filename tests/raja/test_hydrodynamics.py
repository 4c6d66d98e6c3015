import numpy as np
import pytest

from kernels import hydro, sod
from proteus_py import raja

POLICIES = [raja.seq_exec, raja.parallel_exec, pytest.param(raja.cuda_exec, marks=pytest.mark.gpu)]


def test_the_exact_solution_has_the_known_plateaus_and_conserves_what_it_should():
    x = hydro.centers(200_000)
    density, velocity, pressure = sod.solution(x, 0.2)
    assert sod.middle() == pytest.approx((0.30313, 0.92745), abs=1e-5)
    assert sod.solution(np.array([0.1, 0.3]), 0.2)[0] == pytest.approx([0.42632, 0.26557], abs=1e-5)
    energy = pressure / 0.4 + density * velocity**2 / 2
    means = [density.mean(), (density * velocity).mean(), energy.mean()]
    assert means == pytest.approx([0.5625, 0.9 * 0.2, 1.375], abs=1e-5)


@pytest.mark.parametrize("policy", POLICIES, ids=lambda policy: policy.name)
def test_the_solver_matches_sods_shock_tube_along_both_axes(policy):
    along_x, along_y = (hydro.shock_tube(policy, axis=axis) for axis in (1, 0))
    assert hydro.tube_error(along_x) < hydro.TOLERANCE
    assert np.array_equal(along_x, along_y)


@pytest.mark.parametrize("policy", POLICIES[1:], ids=lambda policy: policy.name)
def test_an_explosion_keeps_its_mass_and_symmetry_and_its_bits_under_each_policy(policy):
    start = hydro.explosion(policy, 64).run(0)
    gas = hydro.explosion(policy, 64).run(0.1)
    assert gas[0].sum() == pytest.approx(start[0].sum(), rel=1e-12)
    assert abs(gas[0] - start[0]).max() > 0.3
    assert abs(gas[0] - gas[0].T).mean() < 1e-3
    assert np.array_equal(gas, hydro.explosion(raja.seq_exec, 64).run(0.1))
