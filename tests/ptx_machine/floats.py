"""Floating-point instructions, on bits. They compute exactly and round once, and give the NaNs that
a GPU gives."""

import math
import operator
from fractions import Fraction

import numpy as np

FORMATS = {"f16": (5, 10), "bf16": (8, 7), "f32": (8, 23), "f64": (11, 52)}
_QUIET, _DEFAULT_NAN = 1 << 51, 0xFFF8 << 48  # of f64
_TO_INTEGER = {"rn": round, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}


def _sign_bit(type_):
    return 1 << sum(FORMATS[type_])


def value_of(bits, type_, flushes=False):
    exponents, digits = FORMATS[type_]
    exponent, fraction = bits >> digits & (1 << exponents) - 1, bits & (1 << digits) - 1
    if exponent == (1 << exponents) - 1:
        size = math.nan if fraction else math.inf
    else:
        whole = fraction | 1 << digits if exponent else fraction * (not flushes)
        size = math.ldexp(whole, max(exponent, 1) - (1 << exponents - 1) + 1 - digits)
    return -size if bits & _sign_bit(type_) else size


def _mode(words):
    return next((word[:2] for word in words if word.removesuffix("i") in _TO_INTEGER), "rn")


def bits_of(value, type_, words=()):
    """`value` is a Fraction, an integer or a float."""
    (exponents, digits), mode = FORMATS[type_], _mode(words)
    if "sat" in words:
        value = min(value, 1) if value > 0 else 0
    if value != value:
        return _DEFAULT_NAN if type_ == "f64" else _sign_bit(type_) - 1
    is_negative = value < 0 or (value == 0 and math.copysign(1, value) < 0)
    sign, infinity = _sign_bit(type_) * is_negative, (1 << exponents) - 1 << digits
    if value == 0 or abs(value) == math.inf:
        return sign | infinity * (value != 0)
    exact, least = Fraction(value), 2 - (1 << exponents - 1)
    power = exact.numerator.bit_length() - exact.denominator.bit_length()
    power = max(power - (abs(exact) < Fraction(2) ** power), least)
    whole = abs(_TO_INTEGER[mode](exact / Fraction(2) ** (power - digits)))
    size = (power - least << digits) + whole
    if size >= infinity:
        size = infinity - (mode in ("rz", "rp" if is_negative else "rm"))
    return sign | (0 if "ftz" in words and type_ == "f32" and size < 1 << digits else size)


def _root(value):
    if not isinstance(value, Fraction):
        return np.sqrt(value)
    scaled = int(value * 4**1200)
    root = math.isqrt(scaled)
    return Fraction(2 * root + (root * root != scaled), 2**1201)


def _order(number):
    """-0.0 is less than 0.0."""
    return number, math.copysign(1, number)


ARITHMETIC = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "fma": lambda a, b, c: a * b + c,
    "mad": lambda a, b, c: a * b + c,
    "div": operator.truediv,
    "rcp": lambda a: 1 / a,
    "sqrt": _root,
    "neg": operator.neg,
    "abs": abs,
    "min": lambda a, b: b if a != a else a if b != b else min(a, b, key=_order),
    "max": lambda a, b: b if a != a else a if b != b else max(a, b, key=_order),
}


def compute(name, words, type_, operands):
    values = [value_of(each, type_, "ftz" in words and type_ == "f32") for each in operands]
    nans = [bits for bits, value in zip(operands, values, strict=True) if value != value]
    # The exponents of this type are wide enough that only a true infinity, zero or NaN is one.
    result = math.nan if nans and "NaN" in words else ARITHMETIC[name](*map(np.longdouble, values))
    if result != result and type_ == "f64" and nans:
        return max(each | _QUIET for each in nans)  # so that the order of operands is free
    exact = 0
    if np.isfinite(result) and all(map(math.isfinite, values)):
        exact = ARITHMETIC[name](*map(Fraction, values))
    if not exact and result == 0 and _mode(words) == "rm" and name in ("add", "sub", "fma", "mad"):
        *factors, last = values
        result = -(-math.prod(map(np.longdouble, factors)) + (last if name == "sub" else -last))
    return bits_of(exact or float(result), type_, words)


def holds(relation, a, b):
    if a != a or b != b:
        return relation[2:] in ("u", "n")
    return relation == "num" or (relation != "nan" and getattr(operator, relation[:2])(a, b))


def convert(bits, words, made, given):
    """From a float, to a float or to an integer that saturates."""
    value = value_of(bits, given, "ftz" in words and given == "f32")
    if math.isfinite(value) and words[0].endswith("i"):
        value = math.copysign(_TO_INTEGER[_mode(words)](value), value)
    if value != value and {made, given} <= {"f32", "f64"} and "f64" in (made, given):
        fraction = bits << FORMATS[made][1] >> FORMATS[given][1] & (1 << FORMATS[made][1]) - 1
        quiet = bits_of(math.inf, made) | 1 << FORMATS[made][1] - 1
        return quiet | fraction | _sign_bit(made) * bool(bits & _sign_bit(given))
    if made in FORMATS:
        return bits_of(value, made, words)
    width = int(made[1:])
    if value != value:
        return 1 << width - 1 if given == "f64" or width == 64 else 0
    least = -(made[0] == "s") << width - 1
    return int(min(max(value, least), least + (1 << width) - 1))
