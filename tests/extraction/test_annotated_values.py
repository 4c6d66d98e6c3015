"""Which bytes are folded, and what is refused."""

import re

import pytest
from clang_ir import by_name, extract, extracted_from, fold_names, ir_of

from proteus_py import CompileError


def places(item):
    return {f.name: (f.argument, f.offset, f.type.size) for f in item.code.folds}


def test_parameters_are_found_among_split_added_and_dropped_arguments():
    source = """
    struct Empty {}; struct Three { int a, b, c; }; struct Large { long v[4]; char last; };
    JIT(2, 3, 4) Large f(Empty, Three t, Large l, bool flag) { return l; }"""
    f = extracted_from(source, "--target=x86_64-linux-gnu")["f"]
    assert f.code.argument_sizes == (8, 8, 4, 40, 1)
    assert places(f) == {
        "t.a": (1, 0, 4),
        "t.b": (1, 4, 4),
        "t.c": (2, 0, 4),
        "l": (3, 0, 40),
        "flag": (4, 0, 1),
    }
    assert f.code.folds[3].padding == ((33, 7),)
    assert not any(fold.indirect for fold in f.code.folds)
    assert f.code.result.name == "Large"
    assert [parameter.pieces for parameter in f.code.parameters[:2]] == [
        (),
        ((1, 0, False), (2, 8, False)),
    ]


def test_arm_passes_a_large_struct_by_pointer_and_floats_as_one_argument():
    source = """
    struct Floats { float x, y, z; }; struct Large { long v[4]; };
    JIT(1, 2) long f(Floats p, Large l) { return p.y + l.v[1]; }"""
    f = extracted_from(source, "--target=aarch64-linux-gnu")["f"]
    assert places(f) == {"p": (0, 0, 12), "l": (1, 0, 32)}
    assert [fold.indirect for fold in f.code.folds] == [False, True]


def test_every_scalar_has_its_kind_and_size():
    source = """
    enum Plain { a = -1 }; enum class Small : unsigned char { b }; typedef const float real;
    JIT(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11)
    void f(bool, char16_t, short, unsigned __int128, real, long double, Plain, Small,
           const double *, _Float16, decltype(nullptr)) {}"""
    folds = extracted_from(source, "--target=x86_64-linux-gnu")["f"].code.folds
    assert [(fold.type.kind, fold.type.size) for fold in folds] == [
        *[("bool", 1), ("uint", 2), ("int", 2), ("uint", 16), ("float", 4), ("float", 16)],
        *[("int", 4), ("uint", 1), ("pointer", 8), ("float", 2), ("opaque", 8)],
    ]
    assert folds[5].padding == ((10, 6),)
    assert (folds[8].type.element.name, folds[8].type.element.is_const) == ("double", True)


def test_padding_spares_bit_fields_unions_and_bases():
    source = """
    struct Base { char c; };
    struct S : Base { int i; unsigned low : 3, high : 9; union { char u; long v; }; S *next; };
    JIT(1) void f(S s) {}"""
    assert extracted_from(source)["f"].code.folds[0].padding == ((1, 3), (10, 6))


def test_names_have_their_scopes_and_indices_leave_out_this():
    source = r"""
    namespace outer { inline namespace v1 { namespace { struct Größe {
        JIT("{\"arg\": 2}") int área(int a, int b) { return a * b; }
    }; } } }
    template <typename T, int N> JIT(1) static T scale(T by) { return by * N; }
    JIT(1) JIT(2) int twice(int a, int b) {
        return outer::Größe().área(a, b) + scale<float, 3>(1);
    }
    JIT(1) int elsewhere(int);
    __attribute__((annotate("other", 9))) int unrelated() { return elsewhere(1); }"""
    assert {name: fold_names(item) for name, item in extracted_from(source).items()} == {
        "outer::Größe::área": ["b"],
        "scale<float, 3>": ["by"],
        "twice": ["a", "b"],
    }


OWNERS = (
    "struct Owner { int *p; ~Owner(); }; template <typename T> struct Text { T *p; ~Text() {} };"
    "extern template struct Text<char>;"
)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("JIT(3) void f(int a, int b) {}", "argument 3, which is out of range: 1 is 'a', 2 is 'b'"),
        ("JIT(0) void f(int a) {}", "argument 0, which is out of range"),
        ("JIT(-1) void f() {}", "argument -1, which is out of range: it has none"),
        ('JIT("n") void f(int n) {}', "but this one has 'n'"),
        ("JIT(1.5) void f(int n) {}", "takes the numbers of arguments"),
        ("JIT(1) void f(const int &n) {}", "'n' of f cannot be folded, because it is a reference"),
        ("JIT(1) void f(Owner o) {}", "'o' of f cannot be folded, because its type, Owner, is not"),
        ("JIT(1) void f(Text<char> t) {}", "its type, Text<char>, is not trivially copyable"),
        ("void f(Owner &o) { proteus::jit_object(o); }", "Owner, is not trivially copyable"),
        ("void f(Owner *o) { proteus::jit_array(o, 2); }", "Owner, is not trivially copyable"),
        ("void f(Owner o) { [o = proteus::jit_variable(o)] {}(); }", "not trivially copyable"),
    ],
)
def test_a_bad_annotation_is_an_error_with_its_file_and_line(source, message):
    with pytest.raises(CompileError, match=rf"app\.src:2: .*{re.escape(message)}"):
        extracted_from(f"{OWNERS}\n{source}")


@pytest.fixture(scope="module")
def marked():
    return extracted_from("""using namespace proteus;
    struct Config { int n; float scale; const float *data; };
    void opaque(const float *), adjust(int *), stop() __attribute__((noreturn));
    __attribute__((noinline)) static float peek(const float *p, int i) { return p[i]; }
    __attribute__((noinline)) static void poke(const float *p) { const_cast<float *>(p)[1] = 0; }
    struct View { float *p; float &operator[](int i) { return p[i]; } };

    float counted(unsigned short n, const float *w) { jit_array(w, n); return peek(w, 1); }
    float fixed(const float *w) { const int n = 3; jit_array(w + 1, n); return w[1]; }
    float walked(const float *w, int n) {
        if (n < 0) stop();
        jit_array(w, n);
        float s = 0;
        for (const float *end = w + n; w != end; w++) s += *w;
        return s;
    }
    const float *returned(const float *w) { jit_array(w, 2); return w + (w[1] > w[0]); }
    void beside(float *w) { jit_array(w, 2); w[2] = w[0]; }
    int member(Config c, Config *p) { jit_arg(c.scale); jit_object(p); return c.n + p->n; }
    int copied(int n) { int m = n; jit_arg(m); jit_arg(n); return m; }

    void written(float *w, int n, int k) { jit_array(w, n); jit_arg(k); View{w}[k] = 0; }
    void written_by_callee(const float *w) { jit_array(w, 2); poke(w); }
    void written_member(Config &c) { jit_object(c); c.n++; }
    void cleared(float *w, int n) { jit_array(w, n); __builtin_memset(w, 0, n); }
    void counted_up(int *w) { jit_array(w, 1); __atomic_fetch_add(w, 1, 0); }
    void passed_on(const float *w) { jit_array(w, 2); opaque(w); }
    void stored(const float *w, const float **to) { jit_array(w, 2); *to = w; }
    void sometimes(const float *w, bool has) { if (has) jit_array(w, 2); }
    void computed(const float *w, int r, long m) { int n = 1 + (r << 1); jit_array(w, n * m * 3); }
    void summed(const float *w, int m, int n) { jit_array(w, m * n + 1); }
    void remaining(const float *w, int n) { jit_array(w, 9 - n); }
    void fetched(const float *w, int m, int *n) { jit_array(w, m * *n); }
    void changed(const float *w, int n) { n /= 2; jit_array(w, n); }
    void adjusted(const float *w, int n) { adjust(&n); jit_array(w, n); }
    void narrowed(const float *w, int n) { jit_array(w, (char)n); }
    void chosen(const float *w, int n) { int m = 1; if (n < 9) m = n; jit_array(w, m); }
    void moved(const float *w, const float *other) { w = other; jit_array(w, 2); }
    void inside(Config c) { jit_array(c.data, 2); }
    void local(int n) { jit_arg(n * n); }""")


def test_marks_in_a_body_imply_the_annotation(marked):
    (w,) = marked["counted"].code.folds
    assert (w.argument, w.indirect, w.type.name) == (1, True, "float")
    assert (w.count_argument, w.count_bytes) == (0, 2)
    (w,) = marked["fixed"].code.folds
    assert (w.offset, w.count, w.count_argument) == (4, 3, -1)
    assert marked["computed"].code.folds[0].count_factors == ((1, 4, 6, 3), (2, 8, 1, 0))
    assert fold_names(marked["member"]) == ["c.scale", "p"]
    assert fold_names(marked["copied"]) == ["n"]
    for name in ("walked", "returned", "beside"):
        assert (fold_names(marked[name]), marked[name].warnings) == (["w"], ())


@pytest.mark.parametrize(
    ("names", "reason"),
    [
        ("written written_by_callee written_member cleared counted_up", "writes to it"),
        ("passed_on stored", "its address is stored, or goes to code in another file"),
        ("sometimes", "only some reach jit_array"),
        ("summed remaining fetched changed adjusted narrowed chosen", "its length is neither"),
        ("moved local", "it is not a parameter"),
        ("inside", "the pointer is inside a struct"),
    ],
)
def test_what_could_change_an_answer_is_not_folded(marked, names, reason):
    for name in names.split():
        (warning,) = marked[name].warnings
        assert re.search(
            rf"app\.src:{marked[name].line}: .* not folded in {name}: .*{reason}", warning
        )
        assert fold_names(marked[name]) == (["k"] if name == "written" else [])


def test_c_has_the_marks_as_macros():
    source = """
    struct Config { int n; };
    int f(int k, const short *w, long n, const struct Config *c) {
        proteus_jit_arg(k); proteus_jit_array(w, n); proteus_jit_object(c);
        return w[k] + c->n;
    }"""
    folds = extracted_from(source, language="c")["f"].code.folds
    assert [(f.name, f.type.size, f.indirect, f.count_argument) for f in folds] == [
        ("k", 4, False, -1),
        ("w", 2, True, 2),
        ("c", 4, True, -1),
    ]


def test_a_lambda_specializes_the_outermost_function_that_runs_it():
    found = extracted_from("""using proteus::jit_variable;
    template <typename F> void loop(int n, F &f) { for (int i = 0; i < n; i++) f(i); }
    template <typename F> struct Task { long id; F body; };
    template <typename F> void forall(int n, Task<F> task) { loop(n, task.body); }
    template <typename F> int keep(F f) { return sizeof f; }
    template <typename T> void use(T *out, T a, T b) {
        auto f = [=, a = jit_variable(a)](int i) { out[i] = a + b; };
        forall(3, Task<decltype(f)>{1, f});
        keep(f);
        auto plain = [=](int i) { out[i] = b; };
        loop(3, plain);
    }
    template void use(float *, float, float);""")
    assert {name: fold_names(item) for name, item in found.items()} == {
        "forall<lambda>": ["task.body.a"]
    }


def test_a_capture_is_not_folded_while_it_can_change():
    found = extracted_from("""using proteus::jit_variable;
    template <typename F> struct Eager { F f; int first; Eager(const F &g) : f(g), first(f()) {} };
    int changing(int a, int b) {
        return [a = jit_variable(a), b = jit_variable(b)]() mutable { return a += b; }();
    }
    int constructed(int a) { return Eager([a = jit_variable(a)] { return a; }).first; }""")
    assert fold_names(found["changing::lambda"]) == ["b"]
    assert "'a' is not folded" in found["changing::lambda"].warnings[0]
    assert fold_names(found["Eager<lambda>::Eager"]) == ["g.a"]


@pytest.mark.parametrize(("flags", "name"), [((), "argument 2"), (("-g",), "n")])
def test_optimized_ir_is_read_with_or_without_debug_info(flags, name):
    source = """
    namespace ns { template <typename T> JIT(2) T scale(T *p, unsigned char n) { return *p * n; }
    template double scale(double *, unsigned char); }
    void other() {}"""
    text = ir_of(source, *flags, base=())
    found = by_name(extract(text))
    code = found["ns::scale<double>"].code
    assert [p.type.kind for p in code.parameters] == ["pointer", "uint"]
    assert (code.result.kind, code.result.size) == ("float", 8)
    assert [(fold.name, fold.argument) for fold in code.folds] == [(name, 1)]
    assert set(by_name(extract(text, unannotated=True))) - set(found) == {"other"}


def test_a_parameter_that_arrives_promoted_is_reported():
    source = "JIT(1, 2) int f(n, x) int n; float x; { return n + x; }"
    item = extracted_from(source, "-w", language="c")["f"]
    assert fold_names(item) == ["n"]
    assert "'x' is not folded in f: it arrives as another type" in item.warnings[0]


def test_a_vector_of_three_is_refused_for_its_padding():
    source = """
    typedef float Three __attribute__((ext_vector_type(3)));
    JIT(1, 2) float f(int n, Three v) { return n * v.x; }"""
    item = extracted_from(source, "--target=x86_64-linux-gnu")["f"]
    assert "'v' is not folded in f: a vector of three elements has padding" in item.warnings[0]
