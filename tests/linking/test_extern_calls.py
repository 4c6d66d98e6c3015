"""What crosses the call of an external function, and who supplies it."""

import math
import pickle

import numpy as np
import pytest
from programs import run_program, write_program
from toolchains import run

import proteus_py as pj


def returning(expression):
    """IR for `func(a, b)`."""
    body = f"%r = {expression}\nret double %r"
    return f"define double @func(double %a, double %b) {{\n{body}\n}}".encode()


SUM, PRODUCT = returning("fadd double %a, %b"), returning("fmul double %a, %b")


@pj.extern
def func(a: float, b: float) -> float: ...


@pj.function(link=[SUM])
def combine(a, b):
    return func(a, b)


@pj.kernel
def apply(f, a, b, out):
    out[0] = f(a, b)


LIBRARY = r"""
#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <vector>
static double squares[] = {0, 1, 4, 9};
double polynomial(const double *c, long n, double x) {
    double total = 0;
    for (long k = 0; k < n; k++) if (c[k] != 0) total += c[k] * std::sin(k * x);
    return total;
}
extern "C" signed char narrow(signed char a, unsigned short b, bool negate, float c) {
    return negate ? -a : a + (b > 40000) + (int)c;
}
void sort(float *x, int n) {
    std::vector<float> copy(x, x + n);
    std::sort(copy.begin(), copy.end());
    std::copy(copy.begin(), copy.end(), x);
}
double square(int n) {
    if (n > 3) throw std::out_of_range("n");
    return squares[n];
}
float square(float x) { return x * x; }
int count() { static int calls; return ++calls; }
"""


@pytest.fixture(scope="module", params=["-O2", "-O0 -g"])
def library(request, clangxx, tmp_path_factory):
    output = tmp_path_factory.mktemp("library") / "library.bc"
    flags = [*request.param.split(), "-c", "-emit-llvm", "-x", "c++", "-"]
    run(clangxx, *flags, "-o", output, input=LIBRARY)
    return output


def test_folded_values_flow_into_bitcode(library):
    @pj.extern(read_only=["c"], link=library)
    def polynomial(c: pj.Array[pj.f64], n: int, x: float) -> float: ...

    @pj.kernel(specialize=["c"])
    def evaluate(c, x, out):
        i = pj.grid(1)
        out[i] = polynomial(c, len(c), x[i])

    c, x, out = np.array([0, 0, 2.5, 0, 0]), np.linspace(0, 1, 9), np.zeros(9)
    evaluate.forall(9)(c, x, out)
    assert out.tolist() == [2.5 * math.sin(2 * each) for each in x]
    (folded,) = evaluate.specializations
    assert "polynomial" not in folded.ir
    assert "@table" not in folded.ir
    assert "2.500000e+00" in folded.ir

    pj.configure(jit="off")
    evaluate.forall(9)(c, x, generic := np.zeros(9))
    assert generic.tobytes() == out.tobytes()


def test_numbers_arrays_and_exceptions_cross_the_call(library):
    @pj.extern
    def narrow(a: pj.i8, b: pj.u16, negate: bool, c: pj.f32 = 2.0) -> pj.i8: ...

    @pj.extern
    def sort(x: pj.Array[pj.f32], n: pj.i32) -> None: ...

    @pj.extern(symbol="square")
    def from_table(n: pj.i32) -> float: ...

    @pj.extern
    def square(x: pj.f32) -> pj.f32: ...

    @pj.function(link=library)
    def everything(a, n, x):
        sort(x, len(x))
        return narrow(a, 50000, False), narrow(a, negate=True, b=0), from_table(n), square(x[0])

    x = np.array([3, -2, 1], np.float32)
    assert everything(-5, 3, x) == (-2, 5, 9.0, 4.0)
    assert x.tolist() == [-2, 1, 3]
    with pytest.raises(pj.LaunchError, match=r"`from_table` threw a C\+\+ exception"):
        everything(0, 4, x)
    with pytest.raises(pj.LaunchError, match="`x` is a view with gaps"):
        everything(0, 0, x[::2])
    x.flags.writeable = False
    with pytest.raises(pj.LaunchError, match="`x` is read-only"):
        everything(0, 0, x)


def test_state_that_each_specialization_would_copy_is_refused(library):
    @pj.extern(link=library)
    def count() -> pj.i32: ...

    with pytest.raises(pj.CompileError, match=r"needs the variable `\w*calls`"):
        pj.function(lambda: count())()


def test_a_user_replaces_what_a_library_links(target):
    out = np.zeros(1)
    for kernel, function, expected in [
        (apply, combine, 5),
        (apply, combine.linked_with(PRODUCT), 6),
        (apply.linked_with(PRODUCT), combine, 6),
        (apply.linked_with(PRODUCT).linked_with(SUM), func, 5),
    ]:
        target.launch(kernel, 1, 1, function, 2.0, 3.0, out)
        assert out[0] == expected


@pytest.mark.parametrize("kind", ["ir", "cuda"])
def test_two_functions_of_one_kernel_each_get_their_own_definition(target, kind):
    in_cuda = 'extern "C" __device__ double func(double a, double b) { return a * b; }'
    other = combine.linked_with(*[pj.Source(in_cuda)] * (kind == "cuda"), PRODUCT)

    @pj.kernel
    def both(a, b, out):
        out[0], out[1] = combine(a, b), other(a, b)

    target.launch(both, 1, 1, 2.0, 3.0, out := np.zeros(2))
    assert out.tolist() == [5, 6]


@pytest.mark.parametrize(("suffix", "target"), [(".c", "cpu"), (".cu", "sm_90")])
def test_the_key_follows_contents_and_not_places(request, tmp_path, suffix, target):
    if suffix == ".c":
        request.getfixturevalue("clang")

    def key(folder, name, operator):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "operator.h").write_text(f"#define OP {operator}\n")
        path = (tmp_path / folder / name).with_suffix(suffix)
        qualifier = "__device__" * (suffix == ".cu")
        definition = "double func(double a, double b) { return a OP b; }"
        path.write_text(f'#include "operator.h"\n{qualifier} {definition}')
        return apply.linked_with(path).compile(func, 2.0, 3.0, np.zeros(1), target=target).key

    assert key("here", "a", "+") == key("there", "b", "+") != key("edited", "a", "-")
    assert pj.stats().compiles == 2


def test_a_pickle_holds_the_inputs(tmp_path):
    (path := tmp_path / "product.ll").write_bytes(PRODUCT)
    pickled = pickle.dumps(combine.linked_with(path))
    path.unlink()
    assert pickle.loads(pickled)(2.0, 3.0) == 6.0


def test_a_recording_holds_the_inputs(tmp_path):
    (path := tmp_path / "half.ll").write_bytes(returning("fdiv double %a, %b"))
    pj.configure(record_dir=tmp_path / "recording")
    built = apply.linked_with(path).compile(func, 1.0, 2.0, np.zeros(1), target="sm_90")
    path.unlink()
    assert pj.cache.warm(tmp_path / "recording", tmp_path / "layer", arch="sm_80").compiled == 2
    assert list((tmp_path / "layer").rglob(f"*{built.key[8:]}*"))


def test_a_bundle_holds_its_inputs_and_takes_others(tmp_path):
    (tmp_path / "sum.ll").write_bytes(SUM)
    program = """
        @pj.extern
        def func(a: float, b: float) -> float: ...

        @pj.kernel(link=["sum.ll"])
        def bound(a: float, out: pj.Array[pj.f64, 1]):
            out[0] = func(a, 3)

        @pj.function
        def unbound(a: float):
            return func(a, 4)

        if __name__ == "__main__":
            from proteus_py.cli import main
            main(["build", "shipped.py", "--arch", "sm_90"])
    """
    run_program(write_program(tmp_path / "shipped.py", program))
    (tmp_path / "sum.ll").unlink()
    bundle, out = pj.load(tmp_path / "shipped.pjb"), np.zeros(2)
    bundle.bound[1, 1](2.0, out)
    pj.load(tmp_path / "shipped.pjb", link=[PRODUCT]).bound[1, 1](2.0, out[1:])
    assert out.tolist() == [5, 6]
    assert pickle.loads(pickle.dumps(bundle.unbound.linked_with(PRODUCT)))(2.0) == 8
    assert pj.function(lambda a: bundle.unbound(a), link=SUM)(2.0) == 6
    with pytest.raises(pj.CompileError, match=r"calls `func`.* no link input defines"):
        bundle.unbound(2.0)


def test_loaded_host_code_takes_inputs(clang):
    source = """double func(double, double);
        __attribute__((annotate("jit", 1))) double twice(double a) { return 2 * func(a, 3); }"""
    twice = pj.load(source=source, language="c", link=[PRODUCT]).twice
    assert (twice(2.0), twice.linked_with(SUM)(2.0)) == (12, 10)
    assert "1.200000e+01" in twice.specializations[0].ir
