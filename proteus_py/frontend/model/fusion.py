"""Lets a product fuse with a sum in another function, as in `a * s + b` on a vector class.

A product that is passed or returned goes as its two factors, and is multiplied on the other side.
"""

from collections.abc import Iterable, Sequence

from . import ir
from .values import Operand

# For each part of a value: the flags of its multiplication, or None if it is no product.
Products = tuple[tuple[str, ...] | None, ...]


def _is(operand: Operand, operation: str) -> bool:
    return isinstance(operand, ir.Instruction) and operand.opname == operation


def is_product(operand: Operand) -> bool:
    return _is(operand, "fmul")


def factors_of(product: Operand) -> list[Operand]:
    """A subtraction negates the first. LLVM would move that into a quotient, and divide again."""
    return sorted(product.operands, key=lambda factor: _is(factor, "fdiv"))


def products_in(parts: Sequence[Operand], fuse: bool) -> Products:
    return tuple(tuple(part.flags) if fuse and is_product(part) else None for part in parts)


def factored(parts: Sequence[Operand], products: Products) -> list[Operand]:
    pairs = zip(parts, products, strict=True)
    return [
        each for part, flags in pairs for each in ([part] if flags is None else factors_of(part))
    ]


def multiplied(
    builder: ir.IRBuilder, factors: Iterable[Operand], products: Products
) -> tuple[Operand, ...]:
    rest = iter(factors)
    return tuple(
        next(rest) if flags is None else builder.fmul(next(rest), next(rest), flags=flags)
        for flags in products
    )
