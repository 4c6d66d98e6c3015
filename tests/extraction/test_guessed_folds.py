"""With no annotation, the folds are the arguments of which a constant could gain something."""

import pytest
from clang_ir import extract, fold_names, ir_of

SOURCE = """
struct Options { double unused[4]; int stride; float gain; };
extern "C" double pow(double, double);
long opaque(long);
GLOBAL void f(int count, int divisor, int dividend, int shift, double power, double base,
              long hidden, Options options, float *out) {
    for (int i = 0; i < count; i++)
        out[i * options.stride] = options.gain * (dividend / divisor) + (i >> shift);
    if (OPAQUE(hidden)) out[0] = POW(base, power);
}"""


@pytest.mark.parametrize(
    ("language", "flags", "more"),
    [
        ("c++", ("-DGLOBAL=", "-DOPAQUE=opaque", "-DPOW=pow"), {"power", "base"}),
        ("cuda", ("-DGLOBAL=__global__", "-DOPAQUE=", "-DPOW(a, b)=a + b"), {"hidden"}),
    ],
)
def test_counts_divisors_shifts_and_strides_are_folded(language, flags, more):
    (item,) = extract(ir_of(SOURCE, *flags, language=language), guess=lambda _: True)
    assert set(fold_names(item)) == {"count", "divisor", "shift", "options.stride", *more}
