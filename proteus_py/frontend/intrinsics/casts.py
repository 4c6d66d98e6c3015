"""Number types used as functions, and views of a number's bits."""

import contextlib
import operator

import numpy as np

from ..emission.conversions import as_int, as_number, convert, exact_index, type_of
from ..emission.emitter import Emitter
from ..emission.flow import for_each_type, truth
from ..emission.guards import examined
from ..model.types import INT, WEAK, Element, Scalar, element_of, strong
from ..model.values import IR_TYPES, UNKNOWN, Value, boolean, known, static
from ..operations.arithmetic import make_complex
from ..operations.overflow import require_fit, to_int
from ..refusal import Refusal
from .registry import lowers

_ZERO = static(0)


def element_named_by(e: Emitter, dtype: Value) -> Element:
    given = examined(e, dtype, "a dtype")
    try:
        return element_of(np.dtype(given))
    except (TypeError, ValueError):
        raise Refusal(f"{given!r} is not a dtype", "write one such as pj.f32") from None


def cast(to: Scalar, e: Emitter, real: Value = _ZERO, imag: Value | None = None) -> Value:
    if imag is not None:
        if to.kind != "c":
            raise Refusal(f"{to}() takes one argument in a kernel", "pass only a number")
        return make_complex(e, real, imag, to)
    if to.kind == "b":
        return boolean(truth(e, real), to.weak)
    if isinstance(known(real), str) and not to.is_integer:  # as in float("inf")
        with contextlib.suppress(ValueError), np.errstate(all="ignore"):
            return static(to.python_type(known(real)))
    real = as_number(real)
    if type(known(real)) is float and to is INT and abs(known(real)) < 2.0**63:
        return static(int(known(real)))
    if to is INT:
        return to_int(e, real)
    require_fit(e, real, to)
    if known(real) is not UNKNOWN and to.is_integer and type_of(real).is_integer:
        return static(np.array(known(real)).astype(to.dtype)[()])
    return convert(e, real, to)


@lowers(operator.index)
def _index(e: Emitter, number: Value, /) -> Value:
    return exact_index(e, number, "this")


def _scalar(e: Emitter, dtype: Value) -> Scalar:
    if not isinstance(element := element_named_by(e, dtype), Scalar):
        raise Refusal("a number cannot become a record", "name a number type")
    return element


@lowers(np.generic.astype)
def _astype(e: Emitter, number: Value, dtype: Value) -> Value:
    to = _scalar(e, dtype)
    if type(known(number)) is int and to.kind in "iu" and -(1 << 63) <= known(number) < 1 << 64:
        return static(np.array(known(number)).astype(to.dtype)[()])
    return convert(e, number, to)


@lowers(np.generic.item)
def _item(e: Emitter, number: Value) -> Value:
    def weak(own: Value) -> Value:
        class_ = {"b": bool, "f": float, "c": complex}.get(type_of(own).kind)
        return convert(e, own, WEAK[class_]) if class_ else as_int(e, own)

    return for_each_type(e, weak, number)


@lowers(np.generic.view)
def _view(e: Emitter, number: Value, dtype: Value) -> Value:
    def reinterpret(value: Value) -> Value:
        source, to = strong(type_of(value)), _scalar(e, dtype)
        if source.bits != to.bits or {source.kind, to.kind} & {"b", "c"}:
            raise Refusal(f"cannot view {source} as {to}", "use an integer or float of its size")
        return Value(to, (e.ir.bitcast(convert(e, value, source).first, IR_TYPES[to.parts[0]]),))

    return for_each_type(e, reinterpret, number)
