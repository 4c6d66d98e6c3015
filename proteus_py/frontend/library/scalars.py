"""Functions of NumPy, `math` and `cmath` that take numbers of several kinds."""

import cmath
import math
from typing import Any

import numpy as np

from . import checked, replaces
from .compiling import refuse


def fmin(a: Any, b: Any) -> Any:
    return b if (b < a) | (a != a) else a


def fmax(a: Any, b: Any) -> Any:
    return b if (b > a) | (a != a) else a


def least(a: Any, b: Any) -> Any:
    """As fmin, but -0.0 is less than 0.0, so that the order of the two does not matter."""
    if isinstance(a, (int, np.integer, np.bool_)):
        return min(a, b)
    return b if (b < a) | (a != a) | ((a == b) & np.signbit(b)) else a


def greatest(a: Any, b: Any) -> Any:
    if isinstance(a, (int, np.integer, np.bool_)):
        return max(a, b)
    return b if (b > a) | (a != a) | ((a == b) & np.signbit(a)) else a


def minimum(a: Any, b: Any) -> Any:
    return a if (a < b) | (a != a) else b


def maximum(a: Any, b: Any) -> Any:
    return a if (a > b) | (a != a) else b


def sign(x: Any) -> Any:
    return type(x)(int(x > 0) - int(x < 0)) if x == x else x


def truncated_remainder(a: Any, b: Any) -> Any:
    """Of two integers. It has the sign of `a`."""
    rest = a % b
    return rest - b if rest != 0 and (a < 0) != (b < 0) else rest


def reciprocal(x: Any) -> Any:
    if isinstance(x, np.integer):
        return x if x == 1 or x == -1 else type(x)(0)
    return 1 / x


@replaces(np.clip)
@checked
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    a = np.result_type(a).type(a)
    # A Python int that every value of an integer's type passes is no bound on it.
    if low is not None:
        is_loose = _are_integers(a, low) and low < np.iinfo(a).min
        a = a if is_loose else np.maximum(a, low)
    if high is not None:
        is_loose = _are_integers(a, high) and high > np.iinfo(a).max
        a = a if is_loose else np.minimum(a, high)
    return a


def _are_integers(a: Any, bound: Any) -> Any:
    return isinstance(bound, int) and isinstance(a, np.integer)


@replaces(np.where)
@checked
def where(condition: Any, x: Any, y: Any, /) -> Any:
    common = np.result_type(x, y).type
    return common(x) if condition else common(y)


@replaces(np.round, np.around)
def round_(a: Any, decimals: Any = 0) -> Any:
    if isinstance(a, (complex, np.complexfloating)):
        return np.result_type(a).type(round(a.real, decimals), round(a.imag, decimals))
    return np.result_type(a).type(round(a, decimals))


@replaces(np.real)
def real(val: Any) -> Any:
    return val.real


@replaces(np.imag)
def imag(val: Any) -> Any:
    return val.imag


@replaces(np.angle)
def angle(z: Any, deg: Any = False) -> Any:
    turn = np.arctan2(z.imag, z.real)
    return np.degrees(turn) if deg else turn


@replaces(np.sinc)
def sinc(x: Any) -> Any:
    y = math.pi * np.result_type(x).type(x)
    return type(y)(1) if y == 0 else np.sin(y) / y


@replaces(np.isposinf)
def isposinf(x: Any) -> Any:
    return np.isinf(x) & (x > 0)


@replaces(np.isneginf)
def isneginf(x: Any) -> Any:
    return np.isinf(x) & (x < 0)


def _finite(x: Any, nan: Any, posinf: Any, neginf: Any) -> Any:
    if isinstance(x, (np.integer, np.bool_)):
        return x
    if math.isinf(x) and x > 0:
        return np.finfo(x).max if posinf is None else type(x)(posinf)
    if math.isinf(x):
        return np.finfo(x).min if neginf is None else type(x)(neginf)
    return type(x)(nan) if x != x else x


@replaces(np.nan_to_num)
def nan_to_num(
    x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    x = np.result_type(x).type(x)
    if isinstance(x, np.complexfloating):
        return type(x)(_finite(x.real, nan, posinf, neginf), _finite(x.imag, nan, posinf, neginf))
    return _finite(x, nan, posinf, neginf)


@replaces(np.isclose)
def within_tolerance(
    a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False
) -> Any:
    b = b + 0.0
    close = a == b or (cmath.isfinite(b) and abs(a - b) <= atol + rtol * abs(b))
    return np.bool_(close or (bool(equal_nan) and a != a and b != b))


@replaces(cmath.isclose)
def isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    a, b = a + 0.0, b + 0.0
    if cmath.isinf(a) or cmath.isinf(b):
        return bool(a == b)
    return bool(abs(a - b) <= max(rel_tol * max(abs(a), abs(b)), abs_tol))


@replaces(math.isclose)
def isclose_reals(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    if isinstance(a + b, (complex, np.complexfloating)):
        refuse("expected real numbers", "use cmath.isclose")
    return isclose(a, b, rel_tol=rel_tol, abs_tol=abs_tol)


@replaces(cmath.phase)
def phase(z: Any, /) -> Any:
    return math.atan2(z.imag, z.real)


@replaces(cmath.polar)
def polar(z: Any, /) -> Any:
    return math.hypot(z.real, z.imag), phase(z)
