"""Which lines of two texts correspond. difflib takes minutes over an unrolled loop's thousands of
like lines; this finds a longest common subsequence with a row of the table in one integer."""

from collections import defaultdict
from collections.abc import Sequence

_MOST_CELLS = 1 << 29  # of the table, at one bit each


def _in_one_table(left: Sequence[str], right: Sequence[str]) -> list[tuple[int, int]]:
    # It is filled from the ends, so that the walk from the start takes each match at once.
    places = defaultdict[str, int](int)
    for bit, line in enumerate(reversed(right)):
        places[line] |= 1 << bit
    rows = [everything := (1 << len(right)) - 1]
    for line in reversed(left):
        matched = rows[-1] & places.get(line, 0)
        rows.append(((rows[-1] + matched) | (rows[-1] - matched)) & everything)
    pairs, i, j = [], 0, 0
    while i < len(left) and j < len(right):
        if left[i] == right[j]:
            pairs.append((i, j))
            i, j = i + 1, j + 1
        elif rows[len(left) - i] >> (len(right) - j - 1) & 1:  # right[j] adds nothing
            j += 1
        else:
            i += 1
    return pairs


def matching(left: Sequence[str], right: Sequence[str]) -> list[tuple[int, int]]:
    """The indices of equal lines, rising on both sides."""
    if len(left) * len(right) <= _MOST_CELLS:
        return _in_one_table(left, right)
    i, j = len(left) // 2, len(right) // 2
    later = matching(left[i:], right[j:])
    return matching(left[:i], right[:j]) + [(a + i, b + j) for a, b in later]
