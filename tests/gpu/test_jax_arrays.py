"""JAX's arrays, which kernels may read and not write."""

import numpy as np
import pytest
from stream_kernels import axpy

import proteus_py as pj

pytestmark = [pytest.mark.gpu, pytest.mark.own_process]


def test_a_jax_array_is_read_when_it_is_ready_and_never_written(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("needs a JAX built for CUDA")
    host = np.arange(1 << 20, dtype=np.float32) % 64
    x, out = jax.numpy.asarray(host), pj.to_device(np.zeros_like(host))
    for step in range(10):
        axpy.forall(len(host))(2.0, x + step, out)
    np.testing.assert_array_equal(out.to_host(), 20 * host + 90)
    with pytest.raises(pj.LaunchError, match="`out` is read-only"):
        axpy.forall(len(host))(2.0, out, x)
