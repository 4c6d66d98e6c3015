"""Computes a function of C's math library for given numbers, with the bits of a CPU kernel."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...core import libm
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
    "llvm.copysign": np.copysign, "llvm.trunc": np.trunc,
    "ashr": lambda a, count: (a.view(f"i{a.itemsize}") >> int(count)).view(a.dtype),
}  # fmt: skip
_InC = Callable[..., float]  # as `libm.call`


def _value(term: Term, arguments: Sequence[float], in_c: _InC, known: dict[Term, Any]) -> Any:
    if term in known:
        return known[term]
    operation, class_ = term.operation, _CLASSES[term.type]
    if operation in ("select", "rarely"):
        condition, a, b = term.operands
        chosen = a if _value(condition, arguments, in_c, known) else b
        return _value(chosen, arguments, in_c, known)
    operands = [_value(each, arguments, in_c, known) for each in term.operands]
    if operation in _OPERATIONS:
        result = _OPERATIONS[operation](*operands)
    elif operation == "bitcast":
        result = operands[0].view(class_)
    elif operands:
        bits = 32 if term.type == FLOAT else 64
        call = in_c if term.detail else libm.call  # every library has the same fma
        result = class_(
            call(term.detail or "fma" + "f" * (bits == 32), bits, *map(float, operands))
        )
    else:
        result = class_(term.detail if operation == "constant" else arguments[term.detail])
    known[term] = result
    return result


def evaluate(name: str, bits: int, *arguments: float, in_c: _InC = libm.call) -> float:
    """`name` is C's, without a suffix for the type."""
    with np.errstate(all="ignore"):
        if has_formula(name):
            return float(_value(formula(name, bits), arguments, in_c, {}))
        return in_c(name + "f" * (bits == 32), bits, *map(float, arguments))
