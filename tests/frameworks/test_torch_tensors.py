"""PyTorch learns of a kernel's writes, and tensors without memory are refused."""

import numpy as np
import pytest
import toolchains

import proteus_py as pj
from proteus_py import raja

torch = pytest.importorskip("torch")


@pj.kernel
def scale(source, out):
    out[pj.grid(1)] = 10 * source[pj.grid(1)]


@pytest.fixture
def device(target):
    return "cuda" if target.is_gpu else "cpu"


def versions_raised(run, *tensors):
    before = [tensor._version for tensor in tensors]
    run(*tensors)
    return [tensor._version > old for tensor, old in zip(tensors, before, strict=True)]


@pytest.mark.parametrize("interpret", [False, True])
@pytest.mark.parametrize("view", [lambda y: y, lambda y: y.detach()[1:]], ids=["whole", "view"])
def test_a_write_to_a_saved_tensor_fails_the_backward_pass(device, interpret, view):
    pj.configure(interpret=interpret)
    x = torch.zeros(3, device=device, requires_grad=True)
    for _ in range(2):  # a miss, and then a hit
        y = x.exp()
        scale.forall(2)(y, torch.empty_like(y))
        assert torch.autograd.grad(y.sum(), x, retain_graph=True)[0].tolist() == [1, 1, 1]
        scale.forall(2)(x, view(y))
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            y.sum().backward()


def test_only_a_launch_that_may_write_raises_a_version():
    pair = torch.ones(3), torch.ones(3)
    assert versions_raised(scale.forall(3), *pair) == [False, True]
    assert versions_raised(scale.forall(0), *pair) == [False, False]
    assert versions_raised(scale.compile, *pair) == [False, False]
    assert versions_raised(lambda out: scale.forall(3)(np.ones(3), out), pair[0]) == [True]


def test_an_optimizer_may_step_a_leaf(device):
    weights = torch.nn.Parameter(torch.ones(2, device=device))
    for expected in (20, 400):
        (gradient,) = torch.autograd.grad((weights * weights).sum(), weights)
        scale.forall(2)(gradient, weights)
        assert weights.tolist() == [expected] * 2 and weights.is_leaf


def test_a_kernel_can_serve_an_autograd_function(device):
    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            scale.forall(len(x))(x, out := torch.empty_like(x))
            context.save_for_backward(x, out)
            return out

        @staticmethod
        def backward(context, gradient):
            scale.forall(2)(gradient, out := torch.empty_like(context.saved_tensors[0]))
            return out

    x = torch.ones(2, device=device, requires_grad=True)
    Scale.apply(x).sum().backward()
    assert x.grad.tolist() == [10, 10]


def test_inference_tensors_can_be_written(device):
    with torch.inference_mode():
        x = torch.ones(2, device=device)
        scale.forall(2)(x, x)
    scale.forall(2)(x, x)
    assert x.tolist() == [100, 100]


def test_the_portable_loops_report_their_writes():
    def loop(x, y):
        def body(i):
            y[i] = x[i]

        raja.forall(raja.seq_exec, range(3), body)

    pair = torch.ones(3), torch.ones(3)
    assert versions_raised(loop, *pair) == [False, True]
    scan = lambda x, y: raja.inclusive_scan(raja.seq_exec, x, y)
    assert versions_raised(scan, *pair) == [False, True]
    assert versions_raised(lambda x, y: raja.sort_pairs(raja.seq_exec, x, y), *pair) == [True] * 2


def test_loaded_c_reports_its_writes(clang):
    source = '__attribute__((annotate("jit"))) void copy(const float *x, float *y) { *y = *x; }'
    copy = pj.load(source=source, language="c").copy
    assert versions_raised(copy, torch.ones(1), torch.ones(1)) == [False, True]


def test_loaded_fortran_reports_its_writes():
    toolchains.require("flang-22")
    source = """subroutine copy(x, y)
      real, intent(in) :: x(:)
      real, intent(out) :: y(:)
      !$proteus jit
      y = x
    end"""
    copy = pj.load(source=source, language="fortran").copy
    assert versions_raised(copy, torch.ones(1), torch.ones(1)) == [False, True]


@pytest.mark.gpu
def test_loaded_cuda_reports_its_writes():
    source = "__global__ void copy(const float *x, float *y) { *y = *x; }"
    copy = pj.load(source=source, compiler="nvrtc").copy[1, 1]
    pair = torch.ones(1, device="cuda"), torch.ones(1, device="cuda")
    assert versions_raised(copy, *pair) == [False, True]


class Wrapper(torch.Tensor):
    @staticmethod
    def __new__(cls, offset):
        return torch.Tensor._make_wrapper_subclass(cls, (3,), (1,), offset)

    @classmethod
    def __torch_dispatch__(cls, function, types, arguments=(), keywords=None):
        raise NotImplementedError


def freed(launch):
    sliced = torch.ones(8)[2:]
    sliced.untyped_storage().resize_(0)
    launch(sliced)


WITHOUT_VALUES = {
    "wrapper": lambda launch: launch(Wrapper(0)),
    "sliced wrapper": lambda launch: launch(Wrapper(4)),
    "freed": freed,
    "meta": lambda launch: launch(torch.ones(8, device="meta")[2:]),
    "zeros": lambda launch: launch(torch._efficientzerotensor(8)[2:]),
    "functional": lambda launch: torch.func.functionalize(lambda x: launch(x[2:]))(torch.ones(8)),
    "batched": lambda launch: torch.vmap(lambda x: launch(x[2:]))(torch.ones(2, 8)),
    "tracked": lambda launch: torch.func.grad(lambda x: launch(x[2:]))(torch.ones(8)),
    "sparse": lambda launch: launch(torch.ones(8).to_sparse()),
    "conjugated": lambda launch: launch(torch.ones(8, dtype=torch.complex64).conj()),
    "negated": lambda launch: launch(torch.ones(8, dtype=torch.complex64).conj().imag),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("case", WITHOUT_VALUES.values(), ids=WITHOUT_VALUES)
def test_a_tensor_whose_memory_does_not_hold_its_values_is_refused(case):
    with pytest.raises(pj.LaunchError, match="cannot pass argument `source`"):
        case(lambda tensor: scale.forall(3)(tensor, np.zeros(3, np.complex64)))


def test_a_pytorch_without_the_c_interface_of_dlpack_is_treated_alike():
    class Old(torch.Tensor):
        __dlpack_c_exchange_api__ = None

    x, y = torch.ones(3).as_subclass(Old), torch.ones(3).as_subclass(Old)
    assert versions_raised(scale.forall(3), x, y) == [False, True] and y.tolist() == [10] * 3
    with pytest.raises(pj.LaunchError, match="lazy view"):
        scale.forall(3)(torch.ones(3, dtype=torch.complex64).conj().imag.as_subclass(Old), y)
