"""The floating-point instructions of `sass_machine`. Operands are held as float64 meanwhile."""

import contextlib
import ctypes
import operator
import platform
import re
from typing import NamedTuple

import ml_dtypes
import numpy as np

_LIBM = ctypes.CDLL("libm.so.6")
for _function, _type in ((_LIBM.fma, ctypes.c_double), (_LIBM.fmaf, ctypes.c_float)):
    _function.restype, _function.argtypes = _type, [_type] * 3
_MODES = {"x86_64": (0x400, 0x800, 0xC00), "aarch64": (0x800000, 0x400000, 0xC00000)}
_MODES = dict(zip(("RM", "RP", "RZ"), _MODES[platform.machine()], strict=True))
_TO_INTEGRAL = {"TRUNC": np.trunc, "FLOOR": np.floor, "CEIL": np.ceil}
_APPROXIMATED = {
    "RCP": lambda x: 1 / x,
    "RSQ": lambda x: 1 / np.sqrt(x),
    "SQRT": np.sqrt,
    "EX2": np.exp2,
    "LG2": np.log2,
    "TANH": np.tanh,
    "SIN": lambda x: np.sin(2 * np.pi * x),
    "COS": lambda x: np.cos(2 * np.pi * x),
}


class Format(NamedTuple):
    type: type
    bits: int

    def values(self, bits):
        return bits.astype(f"u{self.bits // 8}").view(self.type).astype("f8")

    def bits_of(self, values):
        """All NaNs are the same one, except among doubles."""
        bits = values.astype(self.type).view(f"u{self.bits // 8}").astype("i8")
        return np.where(np.isnan(values) & (self.bits < 64), 2 ** (self.bits - 1) - 1, bits)


HALF, BRAIN = Format(np.float16, 16), Format(ml_dtypes.bfloat16, 16)
SINGLE, DOUBLE = Format(np.float32, 32), Format(np.float64, 64)
_FORMATS = {"F16": HALF, "BF16": BRAIN, "BF16_V2": BRAIN, "F32": SINGLE, "F64": DOUBLE}


def relation(name, a, b):
    if name in ("NAN", "NUM"):
        return (np.isnan(a) | np.isnan(b)) == (name == "NAN")
    holds = getattr(operator, name[:2].lower())(a, b)
    return np.where((a != a) | (b != b), name.endswith("U"), holds)


@contextlib.contextmanager
def _rounding(modifiers):
    _LIBM.fesetround(next((_MODES[each] for each in modifiers if each in _MODES), 0))
    try:
        yield
    finally:
        _LIBM.fesetround(0)


def _flushed(values, modifiers):
    return np.where(abs(values) < 2.0**-126, values * 0, values) if "FTZ" in modifiers else values


def _bits(block, text, format_, lane=0):
    sign, bar, bits, halves = block.parts(text)
    if format_ is DOUBLE:
        bits = bits << 32 if halves else block.parts(text, 1)[2] << 32 | bits
    elif format_.bits == 16:
        is_chosen = halves and halves != "literal"
        bits = bits >> 16 * (int(halves[1 + 3 * lane]) if is_chosen else lane) & 0xFFFF
    top = np.int64(1) << format_.bits - 1
    return (bits & ~top if bar else bits) ^ top * (sign == "-")


def _read(block, text, format_, modifiers=(), lane=0):
    return _flushed(format_.values(_bits(block, text, format_, lane)), modifiers)


def _write(block, result, values, format_, modifiers=()):
    bits = format_.bits_of(_flushed(values, modifiers))
    for word in range(1 + (format_ is DOUBLE)):
        block.write(result, bits >> 32 * word, word)


def _computed(name, modifiers, format_, inputs):
    a, b, c = {"ADD": [inputs[0], 1, inputs[1]], "MUL": [*inputs, -0.0]}.get(name[1:4], inputs)
    for word in modifiers:
        if word[:1] in ("M", "D") and word[1:].isdigit():
            a, b = a * b, int(word[1:]) ** (1.0 if word[0] == "M" else -1.0)
    with _rounding(modifiers):
        if name[1:4] == "MUL":
            values = (a * b).astype(format_.type)
        elif name[1:4] == "ADD":
            values = (a + c).astype(format_.type)
        else:
            values = np.frompyfunc(_LIBM.fmaf if format_ is SINGLE else _LIBM.fma, 3, 1)(a, b, c)
    values = values.astype("f8")
    return np.where(values > 0, np.minimum(values, 1), 0) if "SAT" in modifiers else values


def _extreme(a, b, is_least):
    is_less = (a < b) | ((a == b) & np.signbit(a))
    return np.where(np.isnan(b) | (~np.isnan(a) & (is_less == is_least)), a, b)


def _result(block, name, modifiers, format_, operands, lane=0):
    inputs = [_read(block, x, format_, modifiers, lane) for x in operands if "P" not in x]
    if "MNMX" not in name:
        return _computed(name, modifiers, format_, inputs)
    for each in inputs[1:]:
        inputs[0] = _extreme(inputs[0], each, block.truth(operands[-1]))
    return inputs[0]


def _arithmetic(block, name, modifiers, result, *operands):
    format_ = DOUBLE if name[0] == "D" else SINGLE
    _write(block, result, _result(block, name, modifiers, format_, operands), format_, modifiers)


def _pairs(block, name, modifiers, result, *operands):
    format_, operands = BRAIN if "BF16_V2" in modifiers else HALF, list(operands)
    for at, each in enumerate(operands):
        if not re.search("[RP]|c", each):
            del operands[at]  # A constant is printed as its two halves.
    lanes = [_result(block, name, modifiers, format_, operands, lane) for lane in range(2)]
    if "F32" in modifiers:
        _write(block, result, lanes[0], SINGLE)
    else:
        block.write(result, format_.bits_of(lanes[0]) | format_.bits_of(lanes[1]) << 16)


def _compare(block, name, modifiers, result, other, a, b, condition):
    a, b = (_read(block, each, DOUBLE if name[0] == "D" else SINGLE, modifiers) for each in (a, b))
    if modifiers[0] in ("MIN", "MAX"):
        chosen = _extreme(a, b, modifiers[0] == "MIN")
        block.write(result, chosen.view("i8") == a.view("i8"))
        block.write(other, np.isnan(chosen))
    else:
        block.decide(modifiers, (result, other), relation(modifiers[0], a, b), condition)


def _set(block, _, modifiers, result, a, b, condition):
    holds = relation(modifiers[1], *(_read(block, each, SINGLE, modifiers) for each in (a, b)))
    block.write(result, (holds & block.truth(condition)) * 0x3F800000)


def _select(block, _, modifiers, result, a, b, condition):
    a, b = (_bits(block, each, SINGLE) for each in (a, b))
    block.write(result, np.where(block.truth(condition), a, b))


def _approximate(block, _, modifiers, result, operand):
    """The last bit is wrong, unless the result is a power of two."""
    if modifiers[0].endswith("64H"):
        values = DOUBLE.values(_bits(block, operand, SINGLE) << 32)
        values = _APPROXIMATED[modifiers[0][:3]](values * (abs(values) >= 2.0**-1022))
        block.write(result, DOUBLE.bits_of(values) >> 32)
        return
    flushes = ["FTZ"] * (modifiers[0] != "TANH")
    values = _APPROXIMATED[modifiers[0]](_read(block, operand, SINGLE, flushes))
    bits = SINGLE.bits_of(_flushed(values, flushes))
    error = np.sign(abs(values) - abs(SINGLE.values(bits)))
    block.write(
        result, bits + np.where(np.isnan(values) | (bits % 2**23 == 0), 0, error).astype(int)
    )


def _check_division(block, _, modifiers, result, a, b):
    sizes = [abs(_read(block, each, SINGLE)) for each in (a, b)]
    block.write(result, ~np.all([(each > 2.0**-40) & (each < 2.0**40) for each in sizes], axis=0))


def _convert(block, name, modifiers, result, *operands):
    formats = [_FORMATS[each] for each in modifiers if each in _FORMATS] or [SINGLE]
    integral = next((_TO_INTEGRAL[each] for each in modifiers if each in _TO_INTEGRAL), np.rint)
    if name.startswith("I2F"):
        values = block.word(operands[0]).astype("u4" if "U32" in modifiers else "i4").astype("f8")
    else:
        flushes = modifiers if formats[-1] is SINGLE else ()
        *high, values = (_read(block, each, formats[-1], flushes) for each in operands)
    if name == "F2I":
        block.write(result, np.nan_to_num(integral(values).clip(-(2**31), 2**31 - 1)).astype(int))
    elif name == "F2FP":
        block.write(result, formats[0].bits_of(high[0]) << 16 | formats[0].bits_of(values))
    else:
        values = integral(values) if name == "FRND" else values
        _write(block, result, values, formats[0], modifiers if formats[0] is SINGLE else ())


INSTRUCTIONS = {
    **dict.fromkeys(("FADD", "FMUL", "FFMA", "FMNMX", "DADD", "DMUL", "DFMA"), _arithmetic),
    **dict.fromkeys(("HADD2", "HMUL2", "HFMA2", "HMNMX2", "VHMNMX"), _pairs),
    **dict.fromkeys(("F2F", "F2FP", "F2I", "I2F", "I2FP", "FRND"), _convert),
    **dict.fromkeys(("FSETP", "DSETP"), _compare),
    "FSET": _set,
    "FSEL": _select,
    "FCHK": _check_division,
    "MUFU": _approximate,
}
