"""The CPU's `exp`, `sin` and their kin, as formulas that suit vectors.

The C library's vector functions round otherwise than its scalar ones, so a result would depend on
where in a loop it was computed. A formula has only operations whose every bit IEEE 754 defines,
and leaves rare arguments to the C library's scalar function. The back end writes it out for any
number of lanes, and `evaluation.py` computes it for literals and for the interpreter.
"""

import functools
from collections.abc import Callable

from ...core import libm
from . import algebraic, circular, error_function, exponential, logarithmic, power
from .terms import DOUBLE, FLOAT, Term

FORMULAS: dict[str, Callable[..., Term]] = {
    name: getattr(module, name)
    for module, names in (
        (exponential, "exp exp2 expm1 sinh cosh tanh"),
        (logarithmic, "log log2 log10 log1p asinh acosh atanh"),
        (circular, "sin cos tan asin acos atan atan2"),
        (error_function, "erf erfc"),
        (algebraic, "cbrt hypot fmod"),
        (power, "pow"),
    )
    for name in names.split()
}


def has_formula(name: str) -> bool:
    """Where a fused multiply-add is no instruction, the C library is much faster."""
    return name in FORMULAS and libm.processor_has_fma()


@functools.cache
def formula(name: str, bits: int) -> Term:
    """`name` is C's, without a suffix for the type."""
    function, type_ = FORMULAS[name], FLOAT if bits == 32 else DOUBLE
    count = function.__code__.co_argcount
    return function(*(Term("argument", type_, detail=number) for number in range(count)))
