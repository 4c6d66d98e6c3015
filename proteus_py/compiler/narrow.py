"""Moves 64-bit integer arithmetic to 32 bits wherever that provably gives the same number.

A kernel's ints have 64 bits, which take a GPU two to four instructions each and twice the
registers. LLVM narrows only divisions by their range, so this runs before its loop passes, and
they then see the code that a C programmer would have written with `int`.
"""

import itertools
from collections.abc import Iterator

from .intervals import Interval, whole, within
from .listing import Function, Instruction, rewrite_functions
from .ranges import Ranges

_SIGNED = whole(32)
_NATURAL = (0, _SIGNED[1])
_SHIFT = (0, 31)
_DIVIDEND = (-_SIGNED[1], _SIGNED[1])  # the least int cannot be divided by -1
_ANY = whole(64)

# Where each operand must lie. The low half of a sum or product depends on the low halves alone.
_NEEDS: dict[str, tuple[Interval, ...]] = {
    **dict.fromkeys(("add", "sub", "mul", "and", "or", "xor"), (_ANY, _ANY)),
    "icmp": (_SIGNED, _SIGNED),
    **dict.fromkeys(("sdiv", "srem"), (_DIVIDEND, _SIGNED)),
    **dict.fromkeys(("udiv", "urem", "usub.sat"), (_NATURAL, _NATURAL)),
    "shl": (_ANY, _SHIFT),
    "ashr": (_SIGNED, _SHIFT),
    "lshr": (_NATURAL, _SHIFT),
    "sitofp": (_SIGNED,),
    "uitofp": (_NATURAL,),
}
_CLAMPS = ("smin", "smax", "umin", "umax")
_DEEPEST_CLAMP = 4


class _Narrowing:
    def __init__(self, function: Function, prefix: str) -> None:
        self._ranges, self._blocks = Ranges(function), function.blocks.values()
        self._names = (f"{prefix}{number}" for number in itertools.count())
        self._lines: list[str] = []
        self._before_branch: dict[str, list[str]] = {label: [] for label in function.blocks}

    def _emit(self, operation: str, lines: list[str] | None = None) -> str:
        name = next(self._names)
        (self._lines if lines is None else lines).append(f"{name} = {operation}")
        return name

    def _low(self, operand: str, lines: list[str] | None = None) -> str:
        return self._emit(f"trunc i64 {operand} to i32", lines)

    def _fits(self, user: Instruction, operand: str, room: Interval = _SIGNED) -> bool:
        interval = self._ranges.at(user, operand, 64)
        return interval is not None and within(interval, room)

    def _saturated(self, user: Instruction, operand: str, depth: int = 0) -> str | None:
        """The nearest 32-bit value. Saturating commutes with min and max, so that a clamped
        conversion from a float never needs 64 bits."""
        if self._fits(user, operand):
            return self._low(operand)
        source = self._ranges.definitions.get(operand)
        if source is None or depth > _DEEPEST_CLAMP:
            return None
        if source.opcode == "fptosi.sat":
            return self._emit(f"call i32 @llvm.fptosi.sat({source.detail} {source.operands[0]})")
        return self._clamp(source, depth + 1) if source.opcode in _CLAMPS else None

    def _clamp(self, each: Instruction, depth: int = 0) -> str | None:
        """Saturating keeps the signed order and the sign, and so the unsigned order too."""
        a, b = (self._saturated(each, operand, depth) for operand in each.operands)
        return a and b and self._emit(f"call i32 @llvm.{each.opcode}.i32(i32 {a}, i32 {b})")

    def _has_room(self, each: Instruction) -> bool:
        needs = _NEEDS.get(each.opcode)
        return needs is not None and all(
            self._fits(each, operand, room)
            for operand, room in zip(each.operands, needs, strict=True)
        )

    def _operation(self, each: Instruction) -> str | None:
        """The 32-bit form of an instruction whose result fits."""
        if each.opcode == "phi":
            edges = dict(zip(each.sources, each.operands, strict=True))
            low = {at: self._low(operand, self._before_branch[at]) for at, operand in edges.items()}
            return self._emit("phi i32 " + ", ".join(f"[{low[at]}, {at}]" for at in each.sources))
        if each.opcode == "select":
            condition, a, b = each.operands
            return self._emit(f"select i1 {condition}, i32 {self._low(a)}, i32 {self._low(b)}")
        if each.opcode in _CLAMPS:
            return self._clamp(each)
        if not self._has_room(each):
            return None
        a, b = map(self._low, each.operands)
        if each.opcode == "usub.sat":
            return self._emit(f"call i32 @llvm.usub.sat.i32(i32 {a}, i32 {b})")
        opcode = "add" if "disjoint" in each.flags else each.opcode
        is_exact = all(self._fits(each, operand) for operand in each.operands)
        flags = " nsw" if is_exact and opcode in ("add", "sub", "mul", "shl") else ""
        return self._emit(f"{opcode}{flags} i32 {a}, {b}{each.location}")

    def _scaled_address(self, each: Instruction) -> str | None:
        """LLVM moves the constant of x[i + 1] into the load only if the scale is a type."""
        product = self._ranges.definitions.get(each.operands[0])
        if product is None or product.opcode not in ("shl", "mul") or "nsw" not in product.flags:
            return None
        index, factor = product.operands
        if not factor.isdecimal() or not 0 < int(factor) < (
            32 if product.opcode == "shl" else 1 << 31
        ):
            return None
        size = 1 << int(factor) if product.opcode == "shl" else factor
        return f"getelementptr{each.flags} [{size} x i8], ptr {each.detail}, i64 {index}"

    def _replacement(self, each: Instruction) -> str | None:
        """What defines the instruction's result in its place, after any lines emitted."""
        if each.opcode == "getelementptr":
            return self._scaled_address(each)
        if each.opcode == "icmp" and self._has_room(each):
            return f"icmp {each.detail} i32 " + ", ".join(map(self._low, each.operands))
        if each.opcode in ("sitofp", "uitofp") and self._has_room(each):
            return f"sitofp i32 {self._low(each.operands[0])} to {each.detail}"
        result = self._ranges.of(each)
        if result and within(result, _SIGNED) and (low := self._operation(each)):
            return f"{'sext' if result[0] < 0 else 'zext nneg'} i32 {low} to i64"
        return None

    def _rewrite(self, instructions: list[Instruction]) -> Iterator[str]:
        after_phis: list[str] = []
        for each in instructions:
            if each.type != "i64" and not after_phis:
                yield each.text
                continue
            self._lines = []
            replacement = self._replacement(each) if each.type == "i64" else None
            text = replacement and f"{each.result} = {replacement}{each.location}"
            if " = phi " not in each.text:
                yield from after_phis
                after_phis = []
            yield from self._lines
            if text and each.opcode == "phi":
                after_phis.append(text)
            else:
                yield text or each.text

    def apply(self) -> None:
        rewritten = {
            block: list(self._rewrite(block.instructions)) for block in self._ranges.blocks
        }
        for block in self._blocks:
            *lines, branch = rewritten.get(block) or (each.text for each in block.instructions)
            block.instructions = [
                *map(Instruction, (*lines, *self._before_branch[block.label], branch))
            ]


def narrow(module: str) -> str:
    """Every value of the module must have a name, since lines are moved and added."""
    prefix = next(name for n in itertools.count() if (name := f"%low{n}.") not in module)
    return rewrite_functions(module, lambda function: _Narrowing(function, prefix).apply())
