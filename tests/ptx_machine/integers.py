"""Integer instructions. Each takes its words, its width, and its operands as signed or unsigned
numbers, and the caller cuts the result to its type."""

import operator
from fractions import Fraction


def _product(words, width, a, b):
    return a * b >> width * ("hi" in words) & (1 << width * (1 + ("wide" in words))) - 1


def _funnel(words, _, low, high, count):
    count = count % 32 if "wrap" in words else min(count, 32)
    return (high << 32 | low) >> (32 - count if "l" in words else count)


def _extract(words, width, value, start, length):
    start, length = start & 255, length & 255
    field = value >> start & (1 << length) - 1
    return field - (field >> length - 1 << length) if length and words[-1][0] == "s" else field


def _insert(_, width, field, base, start, length):
    mask = (1 << (length & 255)) - 1 << (start & 255)
    return base & ~mask | field << (start & 255) & mask


def _permute(words, _, low, high, picks):
    assert words == ["b32"]
    data, nibbles = (high << 32 | low).to_bytes(8, "little"), [picks >> n for n in (0, 4, 8, 12)]
    picked = (255 * (data[n & 7] >> 7) if n & 8 else data[n & 7] for n in nibbles)
    return int.from_bytes(bytes(picked), "little")


def _table(_, width, a, b, c, table):
    rows = ((a >> n & 1) << 2 | (b >> n & 1) << 1 | c >> n & 1 for n in range(width))
    return sum((table >> row & 1) << n for n, row in enumerate(rows))


def _highest(words, width, value):
    place = (~value if value < 0 else value).bit_length() - 1
    return width - 1 - place if "shiftamt" in words and place >= 0 else place


def _plain(function):
    return lambda words, width, *values: function(*values)


ARITHMETIC = {
    **{name: _plain(getattr(operator, name)) for name in ("add", "sub", "xor", "neg", "abs")},
    "and": _plain(operator.and_),
    "or": _plain(operator.or_),
    "not": _plain(operator.invert),
    "min": _plain(min),
    "max": _plain(max),
    "div": _plain(lambda a, b: int(Fraction(a, b)) if b else -1),
    "rem": _plain(lambda a, b: a - b * int(Fraction(a, b)) if b else -1),
    "shl": _plain(lambda value, count: value << min(count, 64)),
    "shr": _plain(operator.rshift),
    "popc": _plain(int.bit_count),
    "sad": _plain(lambda a, b, c: abs(a - b) + c),
    "clz": lambda _, width, value: width - value.bit_length(),
    "brev": lambda _, width, value: int(f"{value:0{width}b}"[::-1], 2),
    "mul": _product,
    "mad": lambda words, width, a, b, c: _product(words, width, a, b) + c,
    "shf": _funnel,
    "bfe": _extract,
    "bfi": _insert,
    "bfind": _highest,
    "prmt": _permute,
    "lop3": _table,
}
COUNTS_FROM = {"shl": 1, "shr": 1, "shf": 2, "bfe": 1, "bfi": 2}  # these operands are u32
COUNTING = ("popc", "clz", "bfind")  # and so are these results

ATOMICS = {
    **{name: ARITHMETIC[name] for name in ("add", "and", "or", "xor", "min", "max")},
    "exch": _plain(lambda old, new: new),
    "cas": _plain(lambda old, expected, new: new if old == expected else old),
    "inc": _plain(lambda old, limit: 0 if old >= limit else old + 1),
}

_UNSIGNED = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}


def holds(relation, a, b):
    return getattr(operator, _UNSIGNED.get(relation, relation))(a, b)
