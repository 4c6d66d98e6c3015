"""A bare launch under torch.compile, make_fx, torch.export and fake tensors."""

import dataclasses
import sys
from typing import NamedTuple

import numpy as np
import pytest
from toolchains import run

import proteus_py as pj
from proteus_py import raja

torch = pytest.importorskip("torch")

from torch._dynamo.testing import CompileCounterWithBackend  # noqa: E402
from torch._subclasses import FakeTensorMode  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402


@pytest.fixture(autouse=True)
def fresh_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "inductor"))
    torch.compiler.reset()


def compiled(function, backend="aot_eager", **options):
    return torch.compile(function, backend=backend, **{"fullgraph": True, **options})


@pj.kernel(specialize=["a"])
def scale(a, x, y):
    y[pj.grid(1)] = a * x[pj.grid(1)]


def tripled(x):
    y = torch.empty_like(x)
    scale.forall(x.shape[0])(3, x + 1, y)
    return y * 2


def test_one_full_graph_serves_every_size():
    counter = CompileCounterWithBackend("aot_eager")
    function = compiled(tripled, counter, dynamic=True)
    for n in (4, 7, 1000):
        assert torch.equal(function(torch.arange(float(n))), 6 * torch.arange(1.0, n + 1))
    assert counter.frame_count == 1
    code = scale.specializations[-1]
    assert code.constants == {"a": 3} and code.launches == 3


def test_inductor_calls_the_launch_directly_and_copies_nothing():
    from torch._inductor.utils import run_and_get_code

    def twice(x):  # with no arithmetic of PyTorch's, no C++ is compiled
        y, z = torch.empty_like(x), torch.empty_like(x)
        scale[(x.shape[0] + 1) // 2, 2](2.0, x, y)
        scale.forall(len(x), block=32)(5, x=y, y=z)
        scale.forall(1)(len(x) > 2, z, z)
        return z

    function = compiled(twice, "inductor", dynamic=True)
    result, (code,) = run_and_get_code(function, torch.ones(4))
    assert result.tolist() == [10] * 4 and function(torch.ones(6)).tolist() == [10] * 6
    assert code.count(".run_directly(") == 3 and "cpp_fused" not in code


@pytest.mark.parametrize("mode", ["real", "fake", "symbolic"])
def test_make_fx_records_the_launch(mode):
    graph = make_fx(tripled, tracing_mode=mode)(torch.full((4,), 3.0))
    n = 9 if mode == "symbolic" else 4
    assert graph(torch.full((n,), 5.0)).tolist() == [36] * n


@pytest.mark.parametrize("strict", [False, True])
def test_export_keeps_sizes_symbolic(strict):
    class Model(torch.nn.Module):
        def forward(self, x):
            return tripled(x)

    sizes = {"x": {0: torch.export.Dim("n")}}
    program = torch.export.export(Model(), (torch.ones(4),), dynamic_shapes=sizes, strict=strict)
    assert program.run_decompositions({}).module()(torch.ones(7)).tolist() == [12] * 7


def test_fake_tensors_are_checked_and_nothing_runs():
    with FakeTensorMode():
        x = torch.ones(4)
        assert tripled(x).shape == (4,)
        with pytest.raises(pj.CompileError):
            scale.forall(4)(None, x, x)
    scale.forall(4)(3, x, x)
    assert pj.stats().launches == 0


def test_a_mode_that_only_watches_lets_the_launch_run():
    from torch.utils.flop_counter import FlopCounterMode

    out = np.zeros(2, np.float32)
    with FlopCounterMode(display=False):
        scale.forall(2)(3, torch.ones(2), out)
    assert out.tolist() == [3, 3]


def test_writes_to_inputs_and_views_are_kept():
    def step(weights, x):
        scale.forall(2)(2, x, weights[1:])
        return weights * 1

    weights = torch.nn.Parameter(torch.ones(3))
    result = compiled(step)(weights, torch.tensor([3.0, 4.0]))
    assert result.tolist() == weights.tolist() == [1, 6, 8] and weights.is_leaf
    result.sum().backward()
    assert weights.grad.tolist() == [1, 1, 1]


@pytest.mark.filterwarnings("ignore:Error detected")
def test_a_write_to_a_saved_tensor_is_noticed():
    def function(x):
        scale.forall(2)(10, y := x.exp(), y)
        return y

    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        compiled(function)(torch.zeros(2, requires_grad=True))


def test_a_launcher_outlives_a_break_of_the_graph():
    def function(x):
        launcher, marked, y = scale[x.shape[0], 1], pj.jit_variable(x.shape[0]), x + 1
        torch._dynamo.graph_break()
        launcher(marked, x, y)
        return y

    assert compiled(function, fullgraph=False, dynamic=True)(torch.ones(3)).tolist() == [3] * 3


def test_two_views_of_one_tensor_stay_one_memory():
    @pj.kernel
    def spread(x, y):
        for i in range(len(x)):
            y[i] = x[i]

    def function(x):
        x = x + 0
        spread.forall(1)(x[:-1], x[1:])
        return x

    assert compiled(function)(torch.arange(1.0, 5.0)).tolist() == [1] * 4


def test_an_autograd_function_is_compiled_whole():
    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            scale.forall(len(x))(7, x, out := torch.empty_like(x))
            return out

        @staticmethod
        def backward(context, gradient):
            scale.forall(len(gradient))(7, gradient, out := torch.empty_like(gradient))
            return out

    x = torch.ones(3, requires_grad=True)
    compiled(lambda x: Scale.apply(x * 2).sum())(x).backward()
    assert x.grad.tolist() == [14] * 3


class Pair(NamedTuple):
    x: object
    y: object


@dataclasses.dataclass(frozen=True)
class Options:
    table: object
    offset: object


@pj.function
def double(value):
    return 2 * value


def halve(value):
    return value / 2


def test_a_launch_takes_all_kinds_of_values():
    @pj.kernel(specialize=["options.table"])
    def mix(pair, options, first, second, name, factor, flag, *, step=1):
        i = pj.grid(1)
        if name == "sum" and flag:
            pair.y[i] = first(pair.x[i]) * options.table[i] + second(options.offset) * factor + step

    table, launcher, marked = np.float32([1, 10]), mix.forall(2), pj.jit_variable(4)

    def function(x):
        y, z = torch.empty_like(x), torch.empty_like(x)
        launcher(Pair(x, y), Options(table, marked), double, halve, "sum", np.float32(3), True)
        again = Options(table, pj.jit_variable(8))
        mix.forall(2)(Pair(y, z), again, double, double, "sum", 0.5, True, step=2)
        return z

    for _ in range(2):
        wanted = function(torch.ones(2))
        assert torch.equal(compiled(function)(torch.ones(2)), wanted)
        table += 1
    assert [code.launches for code in mix.specializations] == [2] * 4


def test_a_kernel_that_only_prints_is_not_dropped(capsys):
    @pj.kernel
    def show(x):
        print(x[0])

    compiled(lambda x: show.forall(1)(x + 1))(torch.ones(1))
    assert capsys.readouterr().out == "2.0\n"


def test_a_kernel_that_comes_to_write_more_is_stopped():
    clears = False

    @pj.kernel
    def move(x, y):
        y[0] = x[0]
        if clears:
            x[0] = 0

    graph = make_fx(lambda x, y: move.forall(1)(x, y))(torch.ones(1), torch.ones(1))
    clears = True
    with pytest.raises(pj.LaunchError, match="now writes to `x`"):
        graph(torch.ones(1), torch.ones(1))


def test_tuning_settles_inside_a_graph():
    @pj.kernel(specialize=["n"], jit="tune")
    def count(n, y):
        for _ in range(n):
            y[pj.grid(1)] += 1

    function, y, calls = compiled(lambda y: count.forall(64)(3, y)), torch.zeros(64), 0
    while not any(choice.settled for choice in count.choices) and calls < 20000:
        function(y)
        calls += 1
    assert count.choices[0].settled and y.tolist() == [3 * calls] * 64


def test_after_a_break_the_launch_runs_and_none_of_our_code_is_traced():
    @pj.kernel
    def apply(function, y):
        y[pj.grid(1)] = function(pj.grid(1))

    def function(x):
        y = x + 1
        apply.forall(len(x))(lambda i: x[i] * 5, y)
        return y * double(3)

    torch._dynamo.utils.clear_compilation_metrics()
    assert compiled(function, fullgraph=False)(torch.ones(2)).tolist() == [30, 30]
    traced = torch._dynamo.utils.get_compilation_metrics()
    assert {frame.co_filename for frame in traced} == {__file__}


@pj.kernel
def call_it(function, y):
    y[0] = function(0)


MISTAKES = {
    "no rule for vmap": lambda x: torch.vmap(tripled)(x[None]),
    "torch.autograd.Function": lambda x: torch.func.grad(lambda x: tripled(x).sum())(x),
    "torch.jit.trace cannot": lambda x: torch.jit.trace(tripled, x),
    "cannot name one": lambda x: make_fx(lambda x: scale.forall(2, stream=1)(1, x, x))(x),
    "the use of `y`": lambda x: make_fx(lambda x: scale.forall(2)(1, x, np.ones(2)))(x),
    "the use of `function.x`": lambda x: make_fx(lambda x: call_it[1, 1](lambda i: x[i], x))(x),
    "this use of a tensor": lambda x: make_fx(lambda x: raja.sort(raja.seq_exec, x))(x),
    "a function that is called": lambda x: make_fx(lambda x: double(x))(x),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("message", MISTAKES)
def test_what_cannot_be_traced_says_why(message):
    with pytest.raises(pj.LaunchError, match=message):
        MISTAKES[message](torch.ones(2))


def test_a_full_graph_says_what_is_wrong_with_a_launch():
    with pytest.raises(Exception, match="missing a required argument: 'y'"):
        compiled(lambda x: scale.forall(2)(1, x))(torch.ones(2))


def test_dynamo_may_be_imported_last(tmp_path):
    (tmp_path / "late.py").write_text("""
import sys, proteus_py as pj
@pj.kernel
def fill(y):
    y[0] = 5
assert not {"torch", "jax"} & set(sys.modules)
import torch
fill[1, 1](y := torch.zeros(1))
assert not {"torch._dynamo", "proteus_py.torch"} & set(sys.modules)
torch.compile(lambda y: fill[1, 1](y), backend="eager", fullgraph=True)(y := torch.zeros(1))
assert y == 5
""")
    run(sys.executable, tmp_path / "late.py")


CUDA = """__global__ void shift(int n, float a, const float *x, float *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a + x[i];
}"""


def test_loaded_cuda_is_traced_without_a_gpu():
    bundle = pj.load(source=f"namespace inner {{ {CUDA} }}", compiler="nvrtc")

    def function(x, y):
        bundle.inner.shift[1, 32](8, 1.0, x, y)
        bundle["inner::shift"][1, 32](8, 1.0, x, y)
        return y

    with FakeTensorMode():
        x, y = torch.empty(8, device="cuda"), torch.empty(8, device="cuda")
        graph = make_fx(function, tracing_mode="fake")(x, y)
    first, second = [node.target for node in graph.graph.nodes if node.op == "call_function"]
    assert first is second and [a.name for a in first._schema.arguments if a.is_write] == ["y_3"]
    with pytest.raises(Exception, match="`x` is on the host, but the kernel is to run on the GPU"):
        compiled(function)(torch.ones(8), torch.ones(8))


@pytest.mark.gpu
def test_launches_are_replayed_in_inductors_cuda_graphs():
    shift = pj.load(source=CUDA, compiler="nvrtc").shift

    def function(x):
        y, z = tripled(x), torch.empty_like(x)
        shift[(x.shape[0] + 255) // 256, 256](x.shape[0], 0.5, y, z)
        return z

    function = compiled(function, "inductor", mode="reduce-overhead", dynamic=True)
    for n in (1000, 3000):
        for step in range(6):
            result = function(torch.full((n,), float(step), device="cuda"))
            assert result.unique().tolist() == [6 * step + 6.5], (n, step)
    # For each size there is a warm-up and a capture, and the replays launch nothing.
    assert 0 < sum(code.launches for code in shift.specializations) <= 6
