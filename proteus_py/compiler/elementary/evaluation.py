"""Computes a function of C's math library for given numbers, with the bits of a CPU kernel."""

import ctypes
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import formula, has_formula
from .terms import BOOL, DOUBLE, FLOAT, Term

_CLASSES: dict[str, Any] = {
    FLOAT: np.float32, DOUBLE: np.float64, "i32": np.uint32, "i64": np.uint64, BOOL: np.bool_,
}  # fmt: skip
_OPERATIONS: dict[str, Callable[..., Any]] = {
    "fadd": operator.add, "fsub": operator.sub, "fmul": operator.mul, "fdiv": operator.truediv,
    "add": operator.add, "sub": operator.sub, "and": operator.and_, "or": operator.or_,
    "xor": operator.xor, "shl": operator.lshift, "fneg": operator.neg, "llvm.fabs": abs,
    "fcmp olt": operator.lt, "icmp ult": operator.lt, "fcmp oeq": operator.eq,
    "icmp eq": operator.eq, "fpext": np.float64, "fptrunc": np.float32, "llvm.sqrt": np.sqrt,
    "llvm.copysign": np.copysign, "llvm.trunc": np.trunc, "llvm.roundeven": np.rint,
    "ashr": lambda a, count: (a.view(f"i{a.itemsize}") >> int(count)).view(a.dtype),
}  # fmt: skip


@functools.cache
def _c_function(symbol: str, count: int, type_: str) -> Callable[..., float]:
    real = ctypes.c_double if type_ == DOUBLE else ctypes.c_float
    return ctypes.CFUNCTYPE(real, *[real] * count)((symbol, ctypes.CDLL("libm.so.6")))


def _in_c(symbol: str, type_: str, numbers: Sequence[Any]) -> Any:
    return _CLASSES[type_](_c_function(symbol, len(numbers), type_)(*map(float, numbers)))


def _value(term: Term, arguments: Sequence[float], known: dict[Term, Any]) -> Any:
    if term in known:
        return known[term]
    operation, class_ = term.operation, _CLASSES[term.type]
    if operation in ("select", "rarely"):
        condition, a, b = term.operands
        return _value(a if _value(condition, arguments, known) else b, arguments, known)
    operands = [_value(each, arguments, known) for each in term.operands]
    if operation in _OPERATIONS:
        result = _OPERATIONS[operation](*operands)
    elif operation == "bitcast":
        result = operands[0].view(class_)
    elif operands:
        result = _in_c(term.detail or "fma" + "f" * (term.type == FLOAT), term.type, operands)
    else:
        result = class_(term.detail if operation == "constant" else arguments[term.detail])
    known[term] = result
    return result


def evaluate(name: str, bits: int, *arguments: float) -> float:
    """`name` is C's, without a suffix for the type."""
    with np.errstate(all="ignore"):
        if has_formula(name):
            return float(_value(formula(name, bits), arguments, {}))
        return float(_in_c(name + "f" * (bits == 32), FLOAT if bits == 32 else DOUBLE, arguments))
