"""Names the values of machine code so that two assemblers' code for one kernel can be compared.

A value has a label at each of several levels of detail. None depends on registers, on the order
of instructions, or on whether a product was fused: a fused one is labelled as its two steps.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple, TypeAlias

# The labels are hashes of the operation alone, of it with its inputs to a depth of 1, 2 and 3, of
# all that it is computed from, and of that with the address of each load.
LEVELS = 6
WORD = (1 << 32) - 1


class Value(NamedTuple):
    labels: tuple[int, ...]
    constant: int | None = None  # its bits
    is_negated: bool = False


# What a register may hold. There are several where paths join, or one is selected.
Values: TypeAlias = frozenset[Value]


def leaf(kind: Hashable, number: int | None = None) -> Values:
    label = hash((kind,))
    last = label if number is None else number
    return frozenset([Value((*[label] * (LEVELS - 1), last & WORD))])


def constant(bits: int) -> Values:
    bits &= WORD
    return frozenset([Value((*[hash(("constant", bits))] * (LEVELS - 1), bits), bits)])


def constant_in(values: Values) -> int | None:
    return next(iter(values)).constant if len(values) == 1 else None


def negated(values: Values) -> Values:
    return frozenset(Value(each.labels, each.constant, not each.is_negated) for each in values)


def is_negated(values: Values) -> bool:
    return all(each.is_negated for each in values)


def labels_of(values: Values) -> tuple[int, ...]:
    if len(values) == 1:
        return next(iter(values)).labels
    levels = map(frozenset, zip(*(each.labels for each in values), strict=True))
    return tuple(min(labels) if len(labels) == 1 else hash(labels) for labels in levels)


def number_of(values: Values) -> int:
    """The last label stands for an integer's value. Sums and products of such numbers are equal
    however an assembler arranges the arithmetic of an address."""
    return labels_of(values)[-1] * (-1 if is_negated(values) else 1)


def computed(kind: Hashable, inputs: Sequence[Values], is_negated: bool = False) -> Values:
    """The order of the inputs does not matter."""
    below = [sorted(level) for level in zip(*map(labels_of, inputs), strict=True)]
    levels = [[], *below[: LEVELS - 3], *below[-2:]] if inputs else [[]] * LEVELS
    return frozenset([Value(tuple([hash((kind, *each)) for each in levels]), None, is_negated)])
