"""The atomic operations that no target has an instruction for."""

from typing import Any

from ..language import atomic
from .floats import bits_of


def keep_best(cell: Any, value: Any, is_better: Any) -> Any:
    """The minimum or maximum of floats. Under contention most calls lose, and write nothing."""
    old = atomic.load(cell, ())
    while is_better(value, old) or (old != old and value == value):
        found = atomic.compare_and_swap(cell, (), old, value)
        if bits_of(found) == bits_of(old):
            break
        old = found
    return old
