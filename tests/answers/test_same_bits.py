"""Specialized host code prints what the plain build does, for edge values of every width."""

import ctypes
import itertools
import platform
import random

import numpy as np
import pytest
from plain_builds import compare
from toolchains import proteus_cc, require, run, run_program

import proteus_py as pj

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="uses x86-64's types and modes")

# Each type, with the suffix of its functions and the size of its value.
TYPES = {
    "float": ("f", 4),
    "double": ("", 8),
    "long double": ("l", 10),
    "_Float16": ("f16", 2),
    "__float128": ("f128", 16),
}
ARITHMETIC = [
    *("a + b", "a - b", "a * b", "a / b", "a * b - b", "(T)n / (T)(n & 1)", "a < b"),
    *("x * a", "x / a", "x + a", "a - x", "(float)a", "(long double)a", "(int)a", "(long)b"),
]
LIBRARY = [
    *(f"{name}$(a)" for name in ["sqrt", "log", "exp", "sin", "exp2", "tgamma", "rint", "lrint"]),
    *(f"{name}$(a, b)" for name in ["pow", "fmax", "fmin", "fmod", "atan2", "hypot"]),
    *("pow$(x, a)", "pow$(a, x)", "fmax$(a, x)", "fmin$(x, a)", "fma$(a, b, b)", "ldexp$(a, n)"),
    *("__builtin_powi$(a, n)", "__builtin_powi$(x, n)", "__builtin_powi$(1.05, n)"),
    *(
        "cabs$(__builtin_complex(a, b))",
        "cimag$(__builtin_complex(a, b) / __builtin_complex(b, a))",
    ),
]
EDGES = [
    *("0.0", "-0.0", "1", "-1", "2", "8", "0.5", "-2.5", "1.05L", "36.7L", "3e9", "-1e19"),
    *("INFINITY", "-INFINITY", "1e-40", "1e-310", "1e308", "1e-200", "NAN", "-NAN", "SIGNALLING"),
]
NANS = {"NAN", "-NAN", "SIGNALLING"}

HEADER = """
#include <complex.h>
#include <errno.h>
#include <fenv.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <proteus/JitInterface.h>
#define JIT(...) __attribute__((annotate("jit", __VA_ARGS__)))
static void show(const char *label, const void *value, int size) {
    printf("%s ", label);
    while (size--) printf("%02x", ((const unsigned char *)value)[size]);
    puts("");
}
"""


def cases(seed, count):
    """Of two NaNs an operation returns either, by the registers that it happens to get."""
    chosen = random.Random(seed)
    triples = [t for t in itertools.product(EDGES, repeat=3) if sum(x in NANS for x in t) < 2]
    known = [("0.0", "0.0", "2"), ("-0.0", "0.0", "0.0"), ("8", "36.7L", "1.05L")]
    known += [("-1", "INFINITY", "NAN"), ("1", "1e308", "SIGNALLING"), ("1.05L", "-1", "36.7L")]
    return [(*t, chosen.choice([0, 2, -3, 30])) for t in known + chosen.sample(triples, count)]


def program(types, seed, count):
    """The functions, and a `main` for another file, where no compiler can see the values."""
    functions, calls, declarations = [HEADER], [], []
    for number, type_ in enumerate(types):
        suffix, size = TYPES[type_]
        formulas = ARITHMETIC + (LIBRARY if len(suffix) < 2 else [])
        formulas = [
            formula.replace("$", suffix).replace("(T)", f"({type_})") for formula in formulas
        ]
        header = f"void f{number}({type_} a, {type_} b, {type_} x, int n, {type_} *out)"
        body = "".join(f"out[{i}] = {formula};\n" for i, formula in enumerate(formulas))
        functions.append(f"JIT(1, 2, 4) {header} {{\n{body}}}")
        declarations.append(header + ";")
        # Two floats leave spare lanes in a vector, which may raise any flag.
        flags = "0" if type_ == "float" else "FE_DIVBYZERO | FE_OVERFLOW"
        for a, b, x, n in cases(seed + number, count):
            given = f"{a}, {b}, {x}, {n}".replace("SIGNALLING", f'__builtin_nans{suffix}("5")')
            labels = [f"{type_} {formula} of {a}, {b}, {x}, {n}" for formula in formulas]
            calls += [
                f"{{ {type_} out[{len(formulas)}]; errno = 0; feclearexcept(FE_ALL_EXCEPT);",
                f"f{number}({given}, out);",
                f"int state[] = {{errno, fetestexcept({flags})}};",
                f'show("state of {type_} {a}, {b}, {x}, {n}", state, sizeof state);',
                *(f'show("{label}", out + {i}, {size});' for i, label in enumerate(labels)),
                "}",
            ]
    return "\n".join(functions), "\n".join([HEADER, *declarations, "int main() {", *calls, "}"])


@on_x86
@pytest.mark.parametrize(
    ("flags", "types"),
    [
        ("-O2", list(TYPES)),
        ("-O2 -fno-math-errno -march=native", ["float", "double"]),
        ("-O2 -ffp-model=strict", ["double"]),
        ("-O0", ["float"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_folded_edge_values_give_the_plain_bits(tmp_path, clang, flags, types):
    functions, main = program(types, seed=len(flags), count=6)
    sources = {"functions.c": functions, "main.c": main}
    stats = compare(tmp_path, clang, sources, *flags.split())
    assert [(each["compiles"] > 6, each["fallbacks"]) for each in stats.values()] == [
        (True, 0)
    ] * len(types)


def test_what_only_the_last_unrolling_would_fold_gives_the_plain_bits(tmp_path, clang):
    functions = """JIT(1, 2) void f(int n, double a, double *out) {
        double x = a;
        for (int i = 0; i < n; i++) out[i] = x = x * x - x;
    }
    JIT(1, 2) void g(int n, double a, double *out) {
        for (int i = 0; i < n; i++) out[i] = sin(i - a) / (i - a);
    }"""
    main = """void f(int, double, double *), g(int, double, double *);
    int main(void) {
        for (int n = 10; n < 120; n += 45) {
            double out[2][120];
            f(n, 3, out[0]), g(n, 3, out[1]);
            for (int i = 0; i < n; i++) show("f", out[0] + i, 8), show("g", out[1] + i, 8);
        }
    }"""
    stats = compare(tmp_path, clang, {"f.c": HEADER + functions, "main.c": HEADER + main}, "-O2")
    assert [each["compiles"] for each in stats.values()] == [3, 3]


@pytest.mark.parametrize("flags", ["-O2", "-O2 -fno-math-errno"])
def test_a_program_keeps_its_own_libm(tmp_path, clang, flags):
    function = "JIT(1, 2) double f(double a, int n) { return sin(a) * log(a) + n; }"
    main = """double f(double, int);
    double sin(double x) { return x / 2; }
    int main(void) { printf("%a\\n", f(3, 1)); }"""
    sources = {"f.c": HEADER + function, "main.c": HEADER + main}
    (stats,) = compare(tmp_path, clang, sources, *flags.split()).values()
    assert (stats["compiles"], stats["fallbacks"]) == (1, 0)


def test_the_systems_libm_is_folded(tmp_path, clang):
    function = "JIT(1) int f(double a) { return __builtin_constant_p(sin(a) > 0.5); }"
    main = 'int f(double); int main(void) { printf("%d", f(3)); }'
    for name, text in ("f.c", function), ("main.c", main):
        (tmp_path / name).write_text(HEADER + text)
    flags = "-O2", "-fno-math-errno"
    proteus_cc(clang, *flags, "f.c", "main.c", "-lm", "-o", "f", cwd=tmp_path)
    assert run_program(tmp_path / "f").stdout == "1"


MODES = """
void round_up(void);
JIT(1, 2) double third(double a, int n) { return a / n + rint(a * 2.5); }
JIT(1) double tiny(double a) { return a * 1e-300; }
JIT(1) int whole(int n) { return n / 3; }
JIT(1) double own(double a) { fesetround(FE_UPWARD); return a / 3; }
JIT(1) double callees(double a) { round_up(); return a / 3; }
JIT(1) int flagged(double a, volatile double *out) {
    *out = a / 3;
    return fetestexcept(FE_INEXACT);
}
JIT(1) void pairs(int n, float *x) { for (int i = 0; i < n; i++) x[i] /= x[i + n]; }
JIT(1) double mean(int n, const double *x, double *sums) {
    sums[0] = sums[1] = 0;
    for (int i = 0; i < n; i++) sums[0] += x[i], sums[1] += 1;
    return sums[0] / sums[1];
}
"""
MODES_MAIN = """
#include <xmmintrin.h>
double third(double, int), tiny(double), own(double), callees(double);
double mean(int, double *, double *);
int whole(int), flagged(double, volatile double *);
int feenableexcept(int), fedisableexcept(int);
void pairs(int, float *);
void round_up(void) { fesetround(FE_UPWARD); }
int main(void) {
    int modes[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    for (int i = 0; i < 4; i++) fesetround(modes[i]), printf("%a %d\\n", third(1, 3), whole(7));
    fesetround(FE_TONEAREST), printf("%a\\n", own(1));
    fesetround(FE_TONEAREST), printf("%a\\n", callees(1));
    double out[2];
    fesetround(FE_TONEAREST), printf("%a %a\\n", tiny(1e-10), mean(0, out, out));
    feclearexcept(FE_ALL_EXCEPT), printf("%d\\n", flagged(1, out));
    feclearexcept(FE_ALL_EXCEPT), whole(8), printf("%d\\n", fetestexcept(FE_ALL_EXCEPT));
    float quotients[] = {1, 2, 4, 8};
    feclearexcept(FE_ALL_EXCEPT), pairs(2, quotients);
    feclearexcept(FE_ALL_EXCEPT), feenableexcept(FE_INVALID | FE_DIVBYZERO), pairs(2, quotients);
    fedisableexcept(FE_ALL_EXCEPT), printf("%a\\n", quotients[1]);
    _mm_setcsr(_mm_getcsr() | 0x8040), printf("%a\\n", tiny(1e-10));
}
"""


@on_x86
def test_modes_and_flags_hold_whoever_sets_them(tmp_path, clang):
    sources = {"functions.c": HEADER + MODES, "main.c": HEADER + MODES_MAIN}
    stats = compare(tmp_path, clang, sources, "-O2")
    generic = {name: list(each["fallback_reasons"].values()) for name, each in stats.items()}
    assert {name: counts for name, counts in generic.items() if counts} == {
        "third": [3],
        "tiny": [1],
        "pairs": [1],
    }
    assert all(each["compiles"] for each in stats.values())


def test_fortran_gives_the_plain_bits(tmp_path):
    procedure = """subroutine f(a, b, n, out)
        real(8), intent(in) :: a, b
        integer, intent(in) :: n
        real(8), intent(out) :: out(8)
        !$proteus jit(a, b, n)
        out = [sign(1d0, a / b), max(a, b), a**b, a**n, sqrt(a), real(int(b), 8), &
               real(real(a)**real(b), 8), abs(cmplx(a, b, 8)**n)]
        end"""
    pairs = ["0d0, 0d0", "-0d0, 0d0", "8d0, 36.7d0", "-1d0, 3d9", "1.05d0, -2.5d0"]
    calls = "".join(f"call f({pair}, 30, out)\nprint '(8z17)', out\n" for pair in pairs)
    sources = {"f.f90": procedure, "main.f90": f"real(8) out(8)\n{calls}end"}
    (stats,) = compare(tmp_path, require("flang-22"), sources, "-O2").values()
    assert (stats["compiles"], stats["fallbacks"]) == (len(pairs), 0)


SUMS = {
    "f.f90": """subroutine f(a, n, x) bind(c)
        real(8), value :: a
        integer, value :: n
        real(8) :: x(n), t
        !$proteus jit(a, n)
        do i = 1, n
          t = x(i) * x(i)
          x(i) = a * x(i) - t * 0.3d0 + a * a
          if (i > 5) x(i) = x(i) + t
        end do
        end""",
    "f.c": """__attribute__((annotate("jit", 1, 2))) void f(double a, int n, double *x) {
        for (int i = 0; i < n; i++) x[i] = a * x[i] - x[i] * x[i] * 0.3 + a * a;
    }""",
}
SUMS_MAIN = {
    "main.f90": """interface
        subroutine f(a, n, x) bind(c)
          real(8), value :: a
          integer, value :: n
          real(8) :: x(n)
        end
        end interface
        real(8) :: x(37) = [(1d0 / i, i = 1, 37)]
        call f(0.1d0, 37, x)
        print '(z17)', x
        end""",
    "main.c": HEADER
    + """void f(double, int, double *);
    int main(void) {
        double x[37];
        for (int i = 0; i < 37; i++) x[i] = 1.0 / (i + 1);
        f(0.1, 37, x), show("x", x, sizeof x);
    }""",
}


@on_x86
@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize(("compiler", "suffix"), [("flang-22", "f90"), ("clang-22", "c")])
def test_products_fuse_where_the_plain_build_fuses_them(tmp_path, compiler, suffix, level):
    sources = {name: (SUMS | SUMS_MAIN)[name] for name in (f"f.{suffix}", f"main.{suffix}")}
    flags = level, "-march=native", "-ffp-contract=fast"
    (stats,) = compare(tmp_path, require(compiler), sources, *flags).values()
    assert (stats["compiles"], stats["fallbacks"]) == (1, 0)


def test_a_loaded_function_gives_the_plain_bits(tmp_path, clang):
    source = tmp_path / "f.c"
    source.write_text("""#include <math.h>
    __attribute__((annotate("jit", 1, 2))) void f(double a, double b, double *out) {
        out[0] = a / b, out[1] = fmax(a, b), out[2] = __builtin_powi(a, b), out[3] = powl(a, b);
    }""")
    run(clang, "-O2", "-shared", "-fPIC", source, "-lm", "-o", tmp_path / "f.so")
    plain, loaded = ctypes.CDLL(str(tmp_path / "f.so")).f, pj.load(source).f
    for pair in [(-0.0, 0.0), (1.05, 30.0), (8.0, 36.7)]:
        expected, actual = np.zeros((2, 4))
        plain(*map(ctypes.c_double, pair), ctypes.c_void_p(expected.ctypes.data))
        loaded(*pair, actual)
        assert actual.tobytes() == expected.tobytes()
    assert pj.stats().compiles == 3


@on_x86
def test_a_loaded_function_rounds_as_its_caller_does(clang):
    source = '__attribute__((annotate("jit", 1))) double third(double a) { return a / 3; }'
    third, libm, upward = pj.load(source=source).third, ctypes.CDLL("libm.so.6"), 0x800
    nearest = third(1.0)
    libm.fesetround(upward)
    try:
        above = third(1.0)
    finally:
        libm.fesetround(0)
    assert (nearest, above, third(1.0)) == (1 / 3, np.nextafter(1 / 3, 1), 1 / 3)
    assert pj.stats().fallbacks == 1
