"""pj.torch.custom_op."""

import numpy as np
import pytest

import proteus_py as pj

torch = pytest.importorskip("torch")

TABLE = np.array([1.0, -2.0, 0.5])


@pj.kernel(specialize=["table"])
def polynomial(table, x, a: float, y):
    i, total = pj.grid(1), 0.0
    for c in table:
        total = total * x[i] + c
    y[i] = a * total


@pj.kernel(specialize=["table"])
def slope(table, x, a: float, grad_y, grad_x):
    i = pj.grid(1)
    grad_x[i] = a * (2 * table[0] * x[i] + table[1]) * grad_y[i]


def define(name="test::polynomial", **changes):
    options = {
        "outputs": {"y": lambda x: torch.empty_like(x)},
        "count": lambda y: y.shape[0],
        "constants": {"table": TABLE},
        "backward": slope,
    }
    return pj.torch.custom_op(name, polynomial, **options | changes)


def wanted(x, a):
    return a * (x * x - 2 * x + 0.5)


def sample(n=5, device="cpu"):
    return torch.linspace(-1, 1, n, dtype=torch.float64, device=device, requires_grad=True)


@pj.kernel
def pair_sums(x, y):
    y[pj.grid(1)] = x[pj.grid(1)] + x[pj.grid(1) + 1]


@pj.kernel
def pair_slopes(grad_y, x, grad_x):
    i = pj.grid(1)
    grad_x[i] = (grad_y[i] if i < len(x) - 1 else 0.0) + (grad_y[i - 1] if i else 0.0)


def test_an_input_that_is_larger_than_the_output_needs_a_backward_with_its_own_threads():
    def operator(backward):
        outputs = {"y": lambda x: x.new_empty(x.shape[0] - 1)}
        options = {"outputs": outputs, "count": lambda y: y.shape[0], "backward": backward}
        return pj.torch.custom_op("test::pair_sums", pair_sums, **options)

    with pytest.raises(pj.LaunchError, match="`x` is larger than the outputs"):
        operator(pair_slopes)(sample()).sum().backward()
    outputs = {"grad_x": lambda x: torch.empty_like(x)}
    own = pj.torch.custom_op(
        "test::pair_slopes", pair_slopes, outputs=outputs, count=lambda x: x.shape[0]
    )
    operator(own)(x := sample()).sum().backward()
    assert x.grad.tolist() == [1, 2, 2, 2, 1]


def test_an_operator_passes_pytorchs_checks(target):
    operator, x = define(), sample(device="cuda" if target.is_gpu else "cpu")
    torch.testing.assert_close(operator(x, a=3.0), wanted(x, 3))
    assert polynomial.specializations[-1].constants["table"].tolist() == TABLE.tolist()
    torch.library.opcheck(operator, (x, 3.0))
    assert torch.autograd.gradcheck(operator, (x, 3.0))


def test_an_operator_is_compiled_with_its_gradient(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    backward = pj.torch.custom_op(
        "test::slope",
        slope,
        outputs={"grad_x": lambda x: torch.empty_like(x)},
        grid=lambda x: x.shape[0],
        block=1,
        constants={"table": TABLE},
    )
    operator = define(backward=backward)
    function = torch.compile(lambda x: operator(x, 2.0), fullgraph=True, dynamic=True)
    for n in (4, 9):
        y = function(x := sample(n))
        y.backward(torch.ones(n, dtype=torch.float64))
        torch.testing.assert_close((y, x.grad), (wanted(x, 2), 4 * x - 4))


@pytest.fixture
def inductor(tmp_path, monkeypatch):
    """Compiles a function and calls it. It also gives the code that Inductor wrote."""
    from torch._inductor.utils import run_and_get_code

    def run(function, *arguments, **options):
        torch.compiler.reset()
        function = torch.compile(function, fullgraph=True, **options)
        result, codes = run_and_get_code(function, *arguments)
        return function, result, codes[-1]

    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    return run


@pj.kernel
def spread(x, low, high, *, step=1):
    i, j = pj.grid(2)
    low[i, j], high[i, j] = x[i, j] - step, x[i, j] + step


def test_inductor_allocates_the_outputs_and_reuses_them(inductor, target):
    outputs = {"low": lambda x: torch.empty_like(x), "high": lambda low: low.new_empty(low.shape)}
    operator = pj.torch.custom_op("test::spread", spread, outputs=outputs, count=lambda x: x.shape)

    def chain(x):
        first, _ = operator(x)
        for step in 2, 3:
            _, x = operator(x, step)
        return first, *operator(x, step=x.shape[0])

    def check(results, x):
        torch.testing.assert_close(results, (x - 1, x + 5 - len(x), x + 5 + len(x)))
        assert [each.stride() for each in results] == [each.stride() for each in chain(x)]

    x, other = (torch.rand(n, n + 1, device="cuda" if target.is_gpu else "cpu").T for n in (3, 6))
    function, results, code = inductor(chain, x, dynamic=True)
    assert code.count(".fill[") == 4 and "# reuse" in code and "run_directly" not in code
    check(results, x)
    check(function(other), other)


@pj.kernel
def accumulate(x, y):
    y[pj.grid(1)] += x[pj.grid(1)]


def accumulating(make, kernel=accumulate):
    return pj.torch.custom_op("test::add", kernel, outputs={"y": make}, count=lambda y: len(y))


@pj.kernel
def number(x, y):
    y[pj.grid(1)] = pj.grid(1)


def test_an_output_that_has_contents_or_depends_on_a_variable_is_made_at_each_call(inductor):
    accumulating(lambda x: torch.ones_like(x))
    _, result, code = inductor(lambda x: torch.ops.test.add(x), torch.ones(3))
    assert result.tolist() == [2] * 3 and ".fill[" not in code
    length = 2
    accumulating(lambda x: x.new_empty(length), number)
    _, result, code = inductor(lambda x: torch.ops.test.add(x), torch.ones(4))
    assert result.tolist() == [0, 1] and ".fill[" not in code


def test_an_output_that_a_constant_sizes_is_not_compiled_in(inductor):
    outputs = {"y": lambda x, table: x.new_empty(len(table))}
    operator = define(outputs=outputs, backward=None)
    _, result, code = inductor(lambda x: operator(x, 2.0), x := sample().detach())
    assert torch.equal(result, operator(x, 2.0)) and ".fill[" not in code


def test_inductor_passes_an_input_that_has_a_default(inductor):
    operator, total = splitting(mutates=["total"]), torch.zeros(1)
    _, (low, high), _ = inductor(lambda x, total: operator(x, total, 3), torch.ones(2), total)
    assert (low.tolist(), high.tolist(), total.item()) == ([-2, -2], [4, 4], 2)


def test_cached_code_follows_a_new_definition_of_the_outputs(inductor):
    def call():
        return inductor(lambda x: torch.ops.test.add(x), torch.ones(3))[1:]

    accumulating(lambda x: torch.empty_like(x), number)
    result, first = call()
    assert result.tolist() == [0, 1, 2] and ".fill[" in first
    accumulating(lambda x: torch.full_like(x, 7))
    result, code = call()
    assert result.tolist() == [8] * 3 and code == first
    accumulating(lambda x: x.new_empty(5), number)
    with pytest.raises(pj.LaunchError, match="outputs of its operator have changed"):
        call()


@pytest.mark.gpu
def test_an_operator_is_replayed_in_inductors_cuda_graphs(inductor):
    operator, x = define(), sample(1000, "cuda").detach()
    function, _, code = inductor(lambda x: operator(x + 1, 2.0) * 3, x, mode="reduce-overhead")
    before = pj.stats().launches
    for step in range(8):
        torch.testing.assert_close(function(x + step), 3 * wanted(x + step + 1, 2))
    assert ".fill[" in code and pj.stats().launches - before <= 2


def test_an_exported_model_is_saved_and_finds_a_new_definition(tmp_path):
    class Model(torch.nn.Module):
        def forward(self, x):
            return torch.ops.test.polynomial(x, 2.0) + 1

    define()
    sizes = {"x": {0: torch.export.Dim("n")}}
    program = torch.export.export(Model(), (sample().detach(),), dynamic_shapes=sizes)
    torch.export.save(program, tmp_path / "model.pt2")
    define()
    loaded = torch.export.load(tmp_path / "model.pt2").module()
    torch.testing.assert_close(loaded(x := sample(8)), wanted(x, 2) + 1)


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_vmap_runs_an_operator_for_each_item():
    operator, x = define(), torch.rand(2, 3, dtype=torch.float64)
    torch.testing.assert_close(torch.vmap(lambda x: operator(x, 1.0))(x), wanted(x, 1))


@pj.kernel
def split(x, low, high, total, step=1):
    i = pj.grid(1)
    low[i], high[i] = x[i] - step, x[i] + step
    pj.atomic.add(total, 0, x[i])


def splitting(**options):
    outputs = {"low": lambda x: torch.empty_like(x), "high": lambda low: torch.empty_like(low)}
    return pj.torch.custom_op("test::split", split, **{"outputs": outputs, "count": 2} | options)


def test_an_operator_may_have_several_outputs_and_change_an_input():
    operator, total = splitting(mutates=["total"]), torch.zeros(1)
    low, high = operator(torch.tensor([1.0, 2.0]), total, 3)
    assert (low.tolist(), high.tolist(), total.item()) == ([-2, -1], [4, 5], 3)
    assert operator(torch.ones(2), total)[1].tolist() == [2, 2]
    torch.library.opcheck(operator, (torch.ones(2), total, 3))


def test_loaded_cuda_gets_its_schema_from_the_source():
    source = "__global__ void fill(int n, float a, const float *x, float *y) { *y = n * a * *x; }"
    fill = pj.load(source=source, compiler="nvrtc").fill
    outputs = {"y": lambda x: torch.empty_like(x)}
    operator = pj.torch.custom_op("test::fill", fill, outputs=outputs, grid=1, block=1)
    assert str(operator._schema) == "test::fill(SymInt n, float a, Tensor x) -> Tensor y"


def test_a_gradient_that_is_missing_is_an_error():
    with pytest.raises(pj.LaunchError, match="no gradient for `x`"):
        define(backward=None)(sample(), 1.0).sum().backward()
    (first,) = torch.autograd.grad(define()(x := sample(), 1.0).sum(), x, create_graph=True)
    with pytest.raises(pj.LaunchError, match=r"polynomial_backward.* no gradient"):
        first.sum().backward()


MISTAKES = {
    "like 'library::operator'": lambda: define("polynomial"),
    "either `count`": lambda: define(grid=1),
    "`z` must be a parameter": lambda: define(constants={"z": 1}),
    "takes `z`": lambda: define(count=lambda z: 1),
    "say what the kernel writes": lambda: define(outputs={}),
    "split takes `low`": lambda: define(backward=split),
    "must give some of": lambda: define(backward=torch.ops.aten.neg.default),
    "cannot have a backward": lambda: define(mutates="x"),
    "must be a new tensor": lambda: define(outputs={"y": lambda x: x[:]})(sample(), 1.0),
    "may write to `total`": lambda: splitting()(torch.ones(2), torch.ones(1)),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    with pytest.raises(pj.ProteusError, match=message):
        MISTAKES[message]()
