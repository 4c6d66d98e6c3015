"""Moves 64-bit integer arithmetic to 32 bits wherever that provably gives the same number.

A 64-bit operation takes a GPU two to four instructions and twice the registers. LLVM narrows only
divisions by their range, so this runs before its loop passes, and they then see the code that a C
programmer would have written with `int`.
"""

from ... import ir
from ...ir import Builder, Function, Instruction, Integer, Value
from ...ir.types import I8, I32, I64
from ..analysis.intervals import Interval, whole, within
from ..analysis.ranges import CLAMPS, Ranges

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
    **dict.fromkeys(("udiv", "urem", "llvm.usub.sat"), (_NATURAL, _NATURAL)),
    "shl": (_ANY, _SHIFT),
    "ashr": (_SIGNED, _SHIFT),
    "lshr": (_NATURAL, _SHIFT),
    "sitofp": (_SIGNED,),
    "uitofp": (_NATURAL,),
}
_READERS = ("icmp", "sitofp", "uitofp")  # their results are no wide integers
_NARROWED = {*_NEEDS, *CLAMPS, "phi", "select", "getelementptr"}
_FROM_FLOATS = ("fptosi", "llvm.fptosi.sat")
_DEEPEST_CLAMP = 4


class _Narrowing:
    def __init__(self, function: Function) -> None:
        self._module, self._ranges = function.module, Ranges(function)
        self._narrowed: dict[Value, Value] = {}

    def _low(self, operand: Value, build: Builder) -> Value:
        if isinstance(operand, Integer):
            return ir.integer(I32, operand.value)
        return self._narrowed.get(operand) or build.cast("trunc", operand, I32)

    def _fits(self, user: Instruction, operand: Value, room: Interval = _SIGNED) -> bool:
        interval = self._ranges.at(user, operand)
        return interval is not None and within(interval, room)

    def _can_saturate(self, user: Instruction, operand: Value, depth: int = 0) -> bool:
        if self._fits(user, operand):
            return True
        if not isinstance(operand, Instruction) or depth > _DEEPEST_CLAMP:
            return False
        return operand.operation in _FROM_FLOATS or self._can_clamp(operand, depth + 1)

    def _can_clamp(self, each: Instruction, depth: int = 0) -> bool:
        return each.operation in CLAMPS and all(
            self._can_saturate(each, operand, depth) for operand in each.operands[:2]
        )

    def _saturated(self, user: Instruction, operand: Value, build: Builder) -> Value:
        """The nearest 32-bit value. Saturating commutes with min and max, so that a clamped
        conversion from a float never needs 64 bits."""
        if self._fits(user, operand):
            return self._low(operand, build)
        assert isinstance(operand, Instruction)
        if operand.operation in CLAMPS:
            return self._clamp(operand, build)
        return build.intrinsic("llvm.fptosi.sat", I32, operand.operands[0])

    def _clamp(self, each: Instruction, build: Builder) -> Value:
        """Saturating keeps the signed order and the sign, and so the unsigned order too."""
        a, b = (self._saturated(each, operand, build) for operand in each.operands[:2])
        return build.intrinsic(each.operation, I32, a, b)

    def _has_room(self, each: Instruction) -> bool:
        needs = _NEEDS.get(each.operation)
        return needs is not None and all(
            room is _ANY or self._fits(each, operand, room)
            for operand, room in zip(each.operands, needs, strict=False)
        )

    def _phi(self, each: Instruction, build: Builder) -> Value | None:
        if any(value is source.terminator for value, source in each.incoming):
            return None
        lows = {
            source: self._low(value, Builder.before(self._module, source.terminator))
            for source, value in {source: value for value, source in each.incoming}.items()
        }
        return build.phi(I32, [(lows[source], source) for _, source in each.incoming])

    def _operation(self, each: Instruction, build: Builder) -> Value | None:
        """The 32-bit form of an instruction whose result fits."""
        if each.opcode == "phi":
            return self._phi(each, build)
        if each.opcode == "select":
            condition, a, b = each.operands
            return build.select(condition, self._low(a, build), self._low(b, build))
        if self._can_clamp(each):
            return self._clamp(each, build)
        if not self._has_room(each):
            return None
        a, b = (self._low(operand, build) for operand in each.operands[:2])
        if each.opcode == "call":
            return build.intrinsic(each.operation, I32, a, b)
        opcode = "add" if "disjoint" in each.flags else each.opcode
        may_overflow = opcode in ("add", "sub", "mul", "shl")
        is_exact = may_overflow and all(self._fits(each, operand) for operand in each.operands)
        return build.binary(opcode, a, b, *["nsw"] * is_exact)

    def _scaled_address(self, each: Instruction) -> Value | None:
        """LLVM moves the constant of x[i + 1] into the load only if the scale is a type."""
        if each.element is not I8 or len(each.operands) != 2:
            return None
        base, product = each.operands
        if not isinstance(product, Instruction) or product.opcode not in ("shl", "mul"):
            return None
        index, factor = product.operands
        most = 32 if product.opcode == "shl" else 1 << 31
        is_exact = product.type is I64 and "nsw" in product.flags
        if not (is_exact and isinstance(factor, Integer) and 0 < factor.value < most):
            return None
        size = 1 << factor.value if product.opcode == "shl" else factor.value
        build = Builder.before(self._module, each)
        return build.offset(base, index, *each.flags, element=ir.types.array(size, I8))

    def _replacement(self, each: Instruction) -> Value | None:
        if each.opcode == "getelementptr":
            return self._scaled_address(each) if each.type.kind == "pointer" else None
        if each.opcode in _READERS:
            if each.operands[0].type is not I64 or not self._has_room(each):
                return None
            build = Builder.before(self._module, each)
            lows = [self._low(operand, build) for operand in each.operands]
            if each.opcode == "icmp":
                return build.compare(each.predicate, *lows)
            return build.cast("sitofp", lows[0], each.type)
        result = self._ranges.anywhere(each) if each.type is I64 else None
        if not result or not within(result, _SIGNED):
            return None
        if not (low := self._operation(each, Builder.before(self._module, each))):
            return None
        self._narrowed[each], build = low, Builder.after(self._module, each)
        return (
            build.cast("sext", low, I64) if result[0] < 0 else build.cast("zext", low, I64, "nneg")
        )

    def apply(self) -> None:
        candidates = (each for each in self._ranges.instructions if each.operation in _NARROWED)
        for each, replacement in [(each, self._replacement(each)) for each in candidates]:
            if replacement:
                each.substitute(replacement)


def narrow_integers(function: Function) -> None:
    if function.mentions("i64"):
        _Narrowing(function).apply()
