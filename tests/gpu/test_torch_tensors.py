"""PyTorch's tensors, streams and graphs."""

import pytest
from stream_kernels import LATE, axpy, copy2d, fill_late

import proteus_py as pj

pytestmark = pytest.mark.gpu


@pytest.fixture
def torch():
    module = pytest.importorskip("torch")
    if not module.cuda.is_available():
        pytest.skip("needs a PyTorch built for CUDA")
    return module


def warmed(torch):
    """Two tensors of zeros. Loading a kernel may wait for the GPU, so that is done here."""
    x, out = torch.zeros(32, device="cuda"), torch.zeros(32, device="cuda")
    fill_late[1, 32](1, 0.0, x)
    axpy[1, 32](2.0, x, out)
    torch.cuda.synchronize()
    return x, out


@pytest.mark.parametrize("name", ["bool", "int16", "float16", "bfloat16", "float32", "complex64"])
def test_views_of_each_type_are_read_with_their_strides(torch, name):
    whole = (torch.arange(48).reshape(6, 8) % 7).to(getattr(torch, name)).cuda()
    for view in (whole, whole.T, whole[1:, 1::3], whole[:1].expand(4, 8)):
        out = torch.zeros(view.shape, dtype=view.dtype, device="cuda")
        copy2d.forall(tuple(view.shape)[::-1])(view, out)
        assert torch.equal(out.cpu(), view.cpu())


def test_bfloat16_arithmetic_rounds_as_pytorchs_does(torch):
    x, out = torch.randn(2, 1000, generator=torch.Generator().manual_seed(0)).bfloat16()
    result = out.cuda()
    axpy.forall(1000)(3.0, x.cuda(), result)
    assert torch.equal(result.cpu(), out + 3.0 * x)


def test_a_parameter_is_read_and_written_outside_autograd(torch):
    weight = torch.nn.Parameter(torch.ones(32, device="cuda"))
    axpy[1, 32](2.0, weight * 3, weight)
    assert weight.tolist() == [7.0] * 32


def test_a_launch_joins_the_current_stream_and_does_not_wait(torch):
    x, out = warmed(torch)
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        fill_late[1, 32](LATE, 3.0, x)
        axpy[1, 32](2.0, x, out)
        assert not stream.query()
        assert torch.cuda.default_stream().query()
        assert out.tolist() == [6.0] * 32


def test_a_named_stream_is_ordered_both_ways_with_the_current_one(torch):
    x, out = warmed(torch)
    named = torch.cuda.Stream()
    with torch.cuda.stream(torch.cuda.Stream()):
        fill_late[1, 32](LATE, 3.0, x)
        axpy[1, 32, named](2.0, x, out)
        fill_late[1, 32, named](LATE, 5.0, x)
        assert (x.tolist(), out.tolist()) == ([5.0] * 32, [6.0] * 32)


@pytest.mark.own_process
def test_a_graph_captures_a_first_launch_among_pytorchs_own(torch):
    x, out = torch.ones(32, device="cuda"), torch.zeros(32, device="cuda")
    x.mul_(1)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        x.mul_(2)
        axpy[1, 32](3.0, x, out)
    assert out.tolist() == [0.0] * 32
    graph.replay()
    graph.replay()
    assert out.tolist() == [3.0 * (2 + 4)] * 32


def test_a_host_tensor_does_not_mix_with_one_on_the_gpu(torch):
    with pytest.raises(pj.LaunchError, match="`x` is on the host, but `out` is on GPU 0"):
        axpy[1, 32](2.0, torch.ones(32).pin_memory(), torch.ones(32, device="cuda"))
