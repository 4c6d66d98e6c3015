"""The terms of which a formula is made. Operations and types have LLVM's names."""

import struct
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from .coefficients import CONSTANTS, POLYNOMIALS

FLOAT, DOUBLE, BOOL = "float", "double", "i1"
_SAME_SIZE = {FLOAT: "i32", DOUBLE: "i64", "i32": FLOAT, "i64": DOUBLE}

Operand: TypeAlias = "Term | float"


class Format(NamedTuple):
    bits: int
    fraction_bits: int
    greatest_exponent: int

    @property
    def rounder(self) -> float:
        """The low bits of its sum with a whole number hold that number."""
        return 1.5 * 2.0**self.fraction_bits


_FORMATS = {FLOAT: Format(32, 23, 127), DOUBLE: Format(64, 52, 1023)}


@dataclass(frozen=True, eq=False)
class Term:
    """A Python number beside it takes its type. Integers wrap, and compare without a sign."""

    operation: str
    type: str
    operands: tuple["Term", ...] = ()
    detail: Any = None  # a constant's value, an argument's number or a function's name

    @property
    def format(self) -> Format:
        return _FORMATS[self.type]

    def like(self, number: Operand) -> "Term":
        if isinstance(number, Term):
            return number
        if self.type == FLOAT:
            (number,) = struct.unpack("f", struct.pack("f", number))
        return Term("constant", self.type, detail=number)

    def apply(self, operation: str, *others: Operand, type_: str = "") -> "Term":
        return Term(operation, type_ or self.type, (self, *map(self.like, others)))

    def _either(self, on_floats: str, on_integers: str, other: Operand, type_: str = "") -> "Term":
        return self.apply(on_floats if self.type in _FORMATS else on_integers, other, type_=type_)

    def __add__(self, other: Operand) -> "Term":
        return self._either("fadd", "add", other)

    def __sub__(self, other: Operand) -> "Term":
        return self._either("fsub", "sub", other)

    def __rsub__(self, other: float) -> "Term":
        return self.like(other) - self

    def __mul__(self, other: Operand) -> "Term":
        return self.apply("fmul", other)

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, other: Operand) -> "Term":
        return self.apply("fdiv", other)

    def __rtruediv__(self, other: float) -> "Term":
        return self.like(other) / self

    def __neg__(self) -> "Term":
        return self.apply("fneg")

    def __abs__(self) -> "Term":
        return self.apply("llvm.fabs")

    def __and__(self, other: Operand) -> "Term":
        return self.apply("and", other)

    def __or__(self, other: Operand) -> "Term":
        return self.apply("or", other)

    def __xor__(self, other: Operand) -> "Term":
        return self.apply("xor", other)

    def __invert__(self) -> "Term":
        """Of a comparison. So `~(x < 1)` holds for a NaN."""
        return self ^ 1

    def __lshift__(self, count: int) -> "Term":
        return self.apply("shl", count)

    def __rshift__(self, count: int) -> "Term":
        """It keeps the sign."""
        return self.apply("ashr", count)

    def __lt__(self, other: Operand) -> "Term":
        return self._either("fcmp olt", "icmp ult", other, BOOL)

    def __gt__(self, other: Operand) -> "Term":
        return self.like(other) < self

    def equals(self, other: Operand) -> "Term":
        return self._either("fcmp oeq", "icmp eq", other, BOOL)

    @property
    def view(self) -> "Term":
        """The bits of a float, or the float that has these bits."""
        return self.apply("bitcast", type_=_SAME_SIZE[self.type])


def _typed(*operands: Operand) -> tuple[Term, ...]:
    first = next(each for each in operands if isinstance(each, Term))
    return tuple(map(first.like, operands))


def fma(a: Operand, b: Operand, c: Operand) -> Term:
    first, *others = _typed(a, b, c)
    return first.apply("llvm.fma", *others)


def sqrt(x: Term) -> Term:
    return x.apply("llvm.sqrt")


def copysign(size: Term, sign: Term) -> Term:
    return size.apply("llvm.copysign", sign)


def select(condition: Term, a: Operand, b: Operand) -> Term:
    sides = _typed(a, b)
    return Term("select", sides[0].type, (condition, *sides))


def rarely(condition: Term, rare: Term, usual: Term) -> Term:
    """A select that computes `rare` only if some lane needs it."""
    return Term("rarely", usual.type, (condition, rare, usual))


def or_library(condition: Term, usual: Term, name: str, *arguments: Term) -> Term:
    """Where the condition holds, the C library's function gives the result."""
    symbol = name + "f" * (usual.type == FLOAT)
    return rarely(condition, Term("call", usual.type, arguments, symbol), usual)


def at_most(x: Term, limit: float) -> Term:
    """A NaN stays."""
    return select(x > limit, limit, x)


def has_sign(x: Term) -> Term:
    return ~(x.view < 1 << x.format.bits - 1)


def is_positive_normal(x: Term) -> Term:
    least = 1 << x.format.fraction_bits
    return x.view - least < 2 * x.format.greatest_exponent * least


def rounded_product(x: Term, factor: float) -> tuple[Term, Term]:
    """The nearest integer as a float, in every rounding mode, and an integer whose low bits are the
    same."""
    whole = (x * factor).apply("llvm.roundeven")
    return whole, (whole + x.format.rounder).view


def product(a: Term, b: Operand) -> tuple[Term, Term]:
    """The rounded product, and exactly what it lacks."""
    high = a * b
    return high, fma(a, b, -high)


def ordered_sum(large: Operand, small: Term) -> tuple[Term, Term]:
    """The rounded sum, and exactly what it lacks."""
    high = large + small
    return high, (large - high) + small


def parts_of(name: str, like: Term) -> tuple[float, ...]:
    """Numbers of that term's type, each much less than the last, whose sum is the constant."""
    return CONSTANTS[name, like.format.bits]


def plus_multiple(high: Term, low: Term, count: Term, name: str) -> tuple[Term, Term]:
    """Adds a whole multiple of a constant whose first part is short, to a sum that is less."""
    first, second = parts_of(name, high)
    total, lost = ordered_sum(count * first, high)
    return total, lost + fma(count, second, low)


def polynomial(name: str, x: Term) -> Term:
    """Pairs of terms are summed apart, which halves the chain of operations that wait in turn. The
    first term is added last, so that it is rounded only once."""
    first, *rest = POLYNOMIALS[name, x.format.bits]
    pairs = [
        fma(x, rest[at + 1], rest[at]) if at + 1 < len(rest) else x.like(rest[at])
        for at in range(0, len(rest), 2)
    ]
    square, total = x * x, pairs.pop()
    while pairs:
        total = fma(total, square, pairs.pop())
    return fma(total, x, first)
