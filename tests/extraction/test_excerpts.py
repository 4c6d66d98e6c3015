"""What is copied, what stays the program's own, and what a digest depends on."""

import re

import pytest
from clang_ir import by_name, extract, extracted_from, fold_names, ir_of, text_of

KERNEL = """
struct Pair { int a; float b; };
static int calls;
static float helper(const Pair &p) { static const int t[] = {1, 2}; return t[p.a] * p.b; }
template <typename F> JIT(1) float apply(int n, F f) {
    float sum = 0;
    for (int i = 0; i < n; i++) sum += f(i) + "text"[i] + calls++;
    asm("");
    return sum;
}
float user(Pair p) {
    EARLIER
    return apply(2, [p, k = proteus::jit_variable(p.a)](int i) { return helper(p) * k + i; });
}
"""


def test_code_depends_on_nothing_but_what_it_computes():
    def code(source, *flags):
        return extracted_from(source, *flags)["apply<lambda>"].code

    others = """#line 500 "moved.cpp"
    namespace other { struct Pair { char c; }; const char *first(Pair) { return "unrelated"; } }
    JIT(1) __attribute__((cold)) int another(int n) { while (n > 9) n /= 3; return n; }"""
    original = code(KERNEL, "-DEARLIER=")
    assert code(others + KERNEL, "-DEARLIER=[p] { return p.b; }();", "-g", "-w") == original
    assert code(KERNEL.replace("{1, 2}", "{1, 3}"), "-DEARLIER=") != original
    assert b"app.src" not in original.bitcode


def test_state_is_imported_and_constants_keep_their_address():
    found = extracted_from(
        """
    extern int elsewhere(int), shared; extern int optional(void) __attribute__((weak));
    static int state; static const int table[] = {7, 8};
    static int called(int x) { return x + 1; }
    static int pointed_to(int x) { return x + 2; }
    __attribute__((weak)) int replaceable(void) { return 1234; }
    __attribute__((noinline)) int interposable(void) { return 2345; }
    JIT(1) int f(int n, int (*g)(int)) {
        return elsewhere(shared) + state++ + table[n] + called(n) + (g == pointed_to) +
               replaceable() + interposable() + (optional ? optional() : 0);
    }""",
        "-fPIC",
        language="c",
    )
    imports = dict(zip(found["f"].imports, found["f"].code.imports, strict=True))
    assert set(imports) == {
        *("elsewhere", "shared", "state", "table", "pointed_to"),
        *("replaceable", "interposable", "optional"),
    }
    text = text_of(found["f"])
    assert f"@{imports['table']} = available_externally constant [2 x i32] [i32 7, i32 8]" in text
    assert f"define available_externally i32 @{imports['pointed_to']}(" in text
    assert "declare extern_weak i32 @optional" in text
    assert "1234" not in text
    assert "2345" not in text


def test_an_annotated_callee_keeps_its_own_specializations_unless_it_calls_back():
    found = extracted_from("""extern "C" {
    JIT(1) int leaf(int n) { return n; }
    int odd(int);
    JIT(1) int even(int n) { return n ? odd(n - 1) : leaf(1); }
    JIT(1) int odd(int n) { return n ? even(n - 1) : 0; } }""")
    assert found["even"].imports == found["odd"].imports == ("leaf",)


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("JIT(1) int f(int n, ...) { return n; }", "it takes a variable number of arguments"),
        (
            "JIT(1) int f(int n) { void *to[] = {&&a, &&b}; goto *to[n]; a: n++; b: return n; }",
            "it takes the address of a label",
        ),
    ],
)
def test_what_cannot_be_copied_stays_generic(source, reason):
    (item,) = extracted_from(source, language="c").values()
    assert item.code is None
    assert item.warnings[0].endswith(f"app.src:1: f stays generic, because {reason}")


def test_the_math_mode_is_recorded():
    source = "JIT(1) float f(float a, float b) { return a / b; }"
    assert not extracted_from(source)["f"].code.fastmath
    assert extracted_from(source, "-ffast-math")["f"].code.fastmath


DEVICE = """
__device__ int counter; __constant__ float weights[4];
static __device__ int fixed[2] = {11, 22}; static __device__ int changed;
__device__ int in_another_file(int);
struct Shape { __device__ virtual int sides(); };
__device__ int twice(int x) { return 2 * x; }
__device__ int call(int (*f)(int), int x) { return f(x); }

JIT(1) __global__ void variables(int n, float *out) {
    extern __shared__ float dynamic[];
    float *tile = proteus::shared_array<float, 64>(n);
    out[blockDim.x] = counter + weights[n] + fixed[n] + changed++ + dynamic[0] + tile[gridDim.y];
}
JIT() __global__ void inlined(int *out) { *out = call(twice, *out); }
extern "C" {
JIT() __global__ void calls_out(int *out) { *out = in_another_file(1); }
JIT() __global__ void calls_virtual(Shape *s, int *out) { *out = s->sides(); }
JIT() __global__ void leaks(int (**out)(int)) { *out = twice; }
__device__ int not_a_kernel(int n) { proteus::jit_arg(n); return n; }
}

template <typename F> struct Wrapped { char tag; F body; };
template <int, typename F> __global__ void library(long n, Wrapped<F> w) { w.body(n); }
template <int N, typename F> void instantiate(F) { (void)library<N, F>; }
void host(int *out, int a, double b) {
    instantiate<1>([=, b = proteus::jit_variable(b)] __device__(int i) { out[i] = a * b; });
    instantiate<2>(proteus::register_lambda([=] __device__(int i) { out[i] = a; }));
    instantiate<3>([=] __device__(int i) JIT() { out[i] = a; });
    instantiate<4>([=] __device__(int i) { out[i] = a; });
}
"""


@pytest.fixture(scope="module")
def device_ir():
    return ir_of(DEVICE, language="cuda")


@pytest.fixture(scope="module")
def kernels(device_ir):
    return by_name(extract(device_ir))


def test_a_kernel_imports_the_variables_that_can_change(kernels):
    item = kernels["variables"]
    assert item.imports == ("counter", "weights", "_ZL7changed")
    assert (item.symbol, item.code.is_kernel) == ("_Z9variablesiPf", True)
    assert item.code.architecture == "sm_90"
    assert (item.code.reads_block, item.code.reads_grid) == (True, (False, True, False))
    text = text_of(item)
    assert "constant [2 x i32] [i32 11, i32 22]" in text
    assert "internal addrspace(3) global [256 x i8]" in text
    assert re.search(r"call .*@__proteus_shared_array\(", text)


def test_a_kernel_that_is_tied_to_its_module_stays_generic(kernels):
    assert kernels["inlined"].code
    for name, reason in {
        "calls_out": "it calls 'in_another_file', which this file does not define",
        "calls_virtual": "a function pointer or a virtual call",
        "leaks": "a function pointer or a virtual call",
        "not_a_kernel": "only a __global__ function is specialized",
    }.items():
        assert kernels[name].code is None
        assert reason in kernels[name].warnings[0]


def test_any_kernel_that_receives_a_registered_lambda_is_specialized(kernels):
    received = {name: fold_names(item) for name, item in kernels.items() if "lambda" in name}
    assert received == {
        "library<1, lambda>": ["w.body.b"],
        "library<2, lambda>": [],
        "library<3, lambda>": [],
    }
    item = kernels["library<1, lambda>"]
    (fold,) = item.code.folds
    assert (fold.argument, fold.offset, fold.indirect) == (1, 8, False)
    assert item.code.argument_sizes == (8, 32)


def test_a_parallel_region_is_copied_and_its_place_in_the_source_is_not():
    source = """
    JIT(1) double f(int n) {
        double sum = 0;
    #pragma omp parallel for reduction(+ : sum)
        for (int i = 0; i < n; i++) sum += i * 0.125;
        return sum;
    }"""
    item = extracted_from(source, "-fopenmp=libomp")["f"]
    assert "1.250000e-01" in text_of(item)
    assert not any("outlined" in symbol for symbol in item.imports)
    assert extracted_from(f"\n\n{source}", "-fopenmp=libomp")["f"].code == item.code


def test_code_for_a_bundle_imports_only_what_has_state():
    source = """
    int state = 1, table[] = {1, 2}, unset;
    struct Shape { int n; Shape(int); virtual int sides() { return n; } };
    Shape::Shape(int n) : n(n) {}
    JIT(1) int annotated(int n) { return "text"[n]; }
    __attribute__((weak)) int replaceable() { return 2; }
    JIT(1) int f(int n, void *p) {
        n += Shape(n).sides() + annotated(n) + replaceable();
        return table[n] + state++ + unset + (p == (void *)f);
    }"""
    found = by_name(extract(ir_of(source, "-fno-rtti"), standalone=True))
    assert found["f"].imports == ("state", "unset")

    device = """__constant__ int given[] = {1, 2}, filled_later[2];
    JIT() __global__ void k(int *out) { *out = given[*out] + filled_later[1]; }"""
    text = ir_of(device, language="cuda")
    assert extract(text, standalone=True)[0].imports == ("filled_later",)
    assert extract(text)[0].imports == ("given", "filled_later")


def test_a_large_table_is_not_carried_along():
    source = "static const int t[50000] = {[0 ... 49999] = 7}; JIT(1) int f(int n) { return t[n]; }"
    item = extracted_from(source, language="c")["f"]
    assert item.imports == ("t",)
    assert len(item.code.bitcode) < 10000


def test_assembly_may_write_an_array_unless_it_is_one_load():
    source = """
    __global__ void loads(const int *w, int *out) {
        proteus::jit_array(w, 2);
        asm("ld.global.nc.b32 %0, [%1];" : "=r"(*out) : "l"(w));
    }
    __global__ void stores(const int *w, int *out) {
        proteus::jit_array(w, 2);
        asm("ld.global.b32 %0, [%1]; st.global.b32 [%1], 0;" : "=r"(*out) : "l"(w));
    }"""
    found = extracted_from(source, language="cuda")
    assert (fold_names(found["loads"]), fold_names(found["stores"])) == (["w"], [])
