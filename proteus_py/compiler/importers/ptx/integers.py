"""Integer and logical instructions in IR. Each function returns None for a form that it leaves to
inline assembly."""

from collections.abc import Callable, Sequence

from ....ptx import Number, Operand
from .writer import Value, Writer, bits_in, integer


class Operation:
    """One instruction, whose last modifier is its type."""

    def __init__(
        self, out: Writer, opcode: str, modes: Sequence[str], type_: str, sources: Sequence[Operand]
    ) -> None:
        self.out, self.opcode, self.modes, self.sources = out, opcode, tuple(modes), sources
        self.type, self.is_signed = type_, False

    @property
    def bits(self) -> int:
        return bits_in(self.type)

    @property
    def sign(self) -> str:
        return "us"[self.is_signed]

    def __getitem__(self, number: int) -> Value:
        return self.read(number, self.type)

    def read(self, number: int, type_: str) -> Value:
        return self.out.read(self.sources[number], type_)

    def constant(self, number: int) -> int | None:
        return source.value if isinstance(source := self.sources[number], Number) else None

    def widened(self, number: int) -> Value:
        return self.out.convert(self[number], f"i{2 * self.bits}", self.is_signed)


def product(each: Operation) -> Value | None:
    out = each.out
    if each.modes == ("lo",):
        return out.binary("mul", each[0], each[1])
    if each.modes not in (("wide",), ("hi",)):
        return None
    whole = out.binary("mul", each.widened(0), each.widened(1))
    if each.modes == ("wide",):
        return whole
    return out.convert(out.binary("lshr", whole, each.bits), each.type)


def _product_and_sum(each: Operation) -> Value | None:
    made = product(each)
    return made and each.out.binary("add", made, each.read(2, made.type))


def _shift(each: Operation) -> Value:
    """A count of the width or more shifts everything out."""
    out, value, count = each.out, each[0], each.read(1, "i32")
    opcode = "shl" if each.opcode == "shl" else "ashr" if each.is_signed else "lshr"
    if each.constant(1) in range(each.bits):
        return out.binary(opcode, value, each.constant(1) or 0)
    if opcode == "ashr":
        count = out.intrinsic("umin", "i32", count, integer("i32", each.bits - 1))
        return out.binary(opcode, value, out.convert(count, each.type))
    shifted = out.binary(opcode, value, out.convert(count, each.type))
    return out.select(out.binary("icmp ult", count, each.bits), shifted, 0)


def _funnel_shift(each: Operation) -> Value | None:
    if each.modes[1:] != ("wrap",) and each.constant(2) not in range(32):
        return None
    return each.out.intrinsic(f"fsh{each.modes[0]}", "i32", each[1], each[0], each[2])


def _field(each: Operation, first: int) -> tuple[int, int] | None:
    start, length = each.constant(first), each.constant(first + 1)
    if start is None or length is None or not 0 <= start < start + length <= each.bits:
        return None
    return start, length


def _extract(each: Operation) -> Value | None:
    if not (field := _field(each, 1)):
        return None
    top = each.out.binary("shl", each[0], each.bits - sum(field))
    return each.out.binary("ashr" if each.is_signed else "lshr", top, each.bits - field[1])


def _insert(each: Operation) -> Value | None:
    if not (field := _field(each, 2)):
        return None
    out, mask = each.out, (1 << field[1]) - 1 << field[0]
    inserted = out.binary("and", out.binary("shl", each[0], field[0]), mask)
    return out.binary("or", out.binary("and", each[1], ~mask), inserted)


def any_field(each: Operation) -> Value:
    """What `bfe` or `bfi` gives for 32 bits, wherever the field lies. It serves only for a place
    that is constant, which CUDA 13.0's assembler gets wrong if the field ends beyond the word."""
    out, first = each.out, 1 + (each.opcode == "bfi")

    def place(number: int) -> Value:
        low = out.binary("and", each[number], 255)
        return out.convert(out.intrinsic("umin", "i32", low, integer("i32", 32)), "i64")

    start, length = place(first), place(first + 1)
    limit = out.binary("shl", integer("i64", 1), length)
    ones = out.binary("sub", limit, 1)
    if each.opcode == "bfi":
        mask = out.convert(out.binary("shl", ones, start), "i32")
        moved = out.convert(out.binary("shl", each.widened(0), start), "i32")
        changes = out.binary("and", out.binary("xor", moved, each[1]), mask)
        return out.binary("xor", each[1], changes)
    field = out.binary("and", out.binary("ashr", each.widened(0), start), ones)
    if each.is_signed:
        sign = out.binary("lshr", limit, 1)
        field = out.binary("sub", out.binary("xor", field, sign), sign)
    return out.convert(field, "i32")


def _count(each: Operation) -> Value:
    name, more = ("ctpop", []) if each.opcode == "popc" else ("ctlz", [integer("i1", 0)])
    return each.out.convert(each.out.intrinsic(name, each.type, each[0], *more), "i32")


def permuted(each: Operation) -> Value | None:
    """What `prmt` gives. It is a dozen instructions for one, so it serves only for constants."""
    if each.modes or (picks := each.constant(2)) is None or picks & 0x8888:
        return None
    out, result = each.out, integer("i32", 0)
    for place in range(4):
        word, byte = divmod(picks >> 4 * place & 7, 4)
        picked = out.binary("and", out.binary("lshr", each[word], 8 * byte), 255)
        result = out.binary("or", result, out.binary("shl", picked, 8 * place))
    return result


def _plain(each: Operation) -> Value:
    return each.out.binary(each.opcode, each[0], each[1])


def _division(each: Operation) -> Value:
    return each.out.binary(each.sign + each.opcode, each[0], each[1])


def _extreme(each: Operation) -> Value:
    return each.out.intrinsic(each.sign + each.opcode, each.type, each[0], each[1])


Lifter = Callable[[Operation], Value | None]

# Those that have no modifier but their type.
PLAIN: dict[str, Lifter] = {
    **dict.fromkeys(("add", "sub", "and", "or", "xor"), _plain),
    **dict.fromkeys(("div", "rem"), _division),
    **dict.fromkeys(("min", "max"), _extreme),
    **dict.fromkeys(("shl", "shr"), _shift),
    **dict.fromkeys(("popc", "clz"), _count),
    "not": lambda each: each.out.binary("xor", each[0], -1),
    "neg": lambda each: each.out.binary("sub", integer(each.type, 0), each[0]),
    "abs": lambda each: each.out.intrinsic("abs", each.type, each[0], integer("i1", 0)),
    "brev": lambda each: each.out.intrinsic("bitreverse", each.type, each[0]),
    "bfe": _extract,
    "bfi": _insert,
}
WITH_MODES: dict[str, Lifter] = {"mul": product, "mad": _product_and_sum, "shf": _funnel_shift}

_UNSIGNED = {"lo": "ult", "ls": "ule", "hi": "ugt", "hs": "uge", "eq": "eq", "ne": "ne"}


def comparison(each: Operation, relation: str) -> Value | None:
    if relation not in (*_UNSIGNED, "lt", "le", "gt", "ge"):
        return None
    predicate = _UNSIGNED.get(relation) or each.sign + relation
    return each.out.binary(f"icmp {predicate}", each[0], each[1])
