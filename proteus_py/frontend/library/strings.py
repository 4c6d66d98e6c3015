"""Strings of a fixed length, as rows of bytes."""

from typing import Any

import numpy as np


def repad(rows: Any, old: int, new: int) -> None:
    """Replaces the character with which each row is filled up."""
    for row in range(rows.shape[0]):
        end = rows.shape[1]
        while end > 0 and rows[row, end - 1] == old:
            end -= 1
            rows[row, end] = np.uint8(new)
