"""Picks instructions that LLVM's back end misses or gets wrong.

This runs after the optimizer, which can see through the operations but not through inline assembly.
"""

from .... import ir
from ....ir import Builder, Constant, Function, Instruction, Value
from ....ir.types import DOUBLE, FLOAT, I32, I64

_FLOATS = {FLOAT: ("f32", "f"), DOUBLE: ("f64", "d")}
_INTEGERS = {I32: "r", I64: "l"}
_SIGNS = {"llvm.fptosi.sat": "s", "llvm.fptoui.sat": "u"}
_ZEROS = ("0.000000e+00", "-0.000000e+00")
_SHIFTS = {"shl": "shl.b", "lshr": "shr.u"}
_SIGN_CHANGES = {"fneg": "neg", "llvm.fabs": "abs"}
_FLOATS_APART = "noimplicitfloat"  # no operation on floats may become one on bits, or the reverse


def _conversion(each: Instruction, build: Builder) -> Value | None:
    """The instruction saturates by itself, where LLVM would add three comparisons."""
    operand, bits = each.operands[0], each.type.bits
    if each.type not in _INTEGERS or operand.type not in _FLOATS:
        return None
    source, register = _FLOATS[operand.type]
    code = f"cvt.rzi.{_SIGNS[each.operation]}{bits}.{source} $0, $1;"
    if (source, bits) != ("f32", 32):  # the others give a NaN the least integer
        guard = f"setp.nan.{source} p, $1, $1; selp.b{bits} $0, 0, $0, p;"
        code = f"{{ .reg .pred p; {code} {guard} }}"
    return build.pure_assembly(code, f"={_INTEGERS[each.type]},{register}", each.type, operand)


def _extended(value: Value, is_signed: bool = False) -> Value | None:
    """The 32-bit integer that a 64-bit one is made of."""
    if not isinstance(value, Instruction) or value.opcode not in ("sext", "zext"):
        return None
    fits = not is_signed or value.opcode == "sext" or "nneg" in value.flags
    return value.operands[0] if fits and value.operands[0].type is I32 else None


def _has_wide_source(count: Value) -> bool:
    count = _extended(count) or count
    if isinstance(count, Instruction) and count.opcode == "trunc":
        return True
    return count.type.scalar is I64 and not isinstance(count, Constant)


def _shift(each: Instruction, build: Builder) -> Value | None:
    """LLVM 22 makes one instruction of `n < 64 ? x << n : 0`, which sees only 32 bits of n, and so
    too for an x of 32 bits. In assembly the shift is the same instruction, but its guard stays."""
    (value, count), scalar = each.operands, each.type.scalar
    if scalar not in _INTEGERS or not _has_wide_source(count):
        return None
    if each.type is not scalar:
        mask = ir.Composite(each.type, "splat (", [ir.integer(scalar, scalar.bits - 1)], ")")
        return build.binary(each.opcode, value, build.binary("and", count, mask))
    low, register = build.cast("trunc", count, I32) if scalar is I64 else count, _INTEGERS[scalar]
    code = f"{_SHIFTS[each.opcode]}{scalar.bits} $0, $1, $2;"
    return build.pure_assembly(code, f"={register},{register},r", scalar, value, low)


def _wide_product(each: Instruction, build: Builder) -> Value | None:
    """An index times a stride. LLVM finds this only if it extended both in the same way."""
    a, b = (_extended(operand, is_signed=True) for operand in each.operands)
    if each.type is not I64 or a is None or b is None:
        return None
    return build.pure_assembly("mul.wide.s32 $0, $1, $2;", "=l,r,r", I64, a, b)


def _choice(each: Instruction, build: Builder) -> Value | None:
    """LLVM 22 makes `min` of `x < y ? x : y`, which of two zeros gives -0.0 in place of y."""
    test, *arms = each.operands
    if each.type not in _FLOATS or "nsz" in each.flags or not isinstance(test, Instruction):
        return None
    if test.opcode != "fcmp" or test.predicate[1:] not in ("lt", "le", "gt", "ge"):
        return None
    compared, chosen = (
        [_ZEROS[0] if x.spelling in _ZEROS and isinstance(x, Constant) else x for x in pair]
        for pair in (test.operands, arms)
    )
    if set(compared) != set(chosen) or any(isinstance(x, Constant) for x in chosen):
        return None
    is_min = (test.predicate[1] == "l") == (compared == chosen)
    if arms[test.predicate[2] == "t"].spelling == _ZEROS[is_min]:  # the instruction's own choice
        return None
    type_, register = _FLOATS[each.type]
    constraints = f"={register},{register},{register},b"
    return build.pure_assembly(f"selp.{type_} $0, $1, $2, $3;", constraints, each.type, *arms, test)


def _sign(each: Instruction, build: Builder) -> Value | None:
    """Beside a cast or assembly, LLVM would change the sign as a bit. That costs an instruction,
    and gives another NaN."""
    if each.type not in _FLOATS:
        return None
    type_, register = _FLOATS[each.type]
    code = f"{_SIGN_CHANGES[each.operation]}.{type_} $0, $1;"
    return build.pure_assembly(code, f"={register},{register}", each.type, each.operands[0])


_SELECTORS = {
    **dict.fromkeys(_SIGNS, _conversion),
    **dict.fromkeys(_SHIFTS, _shift),
    "select": _choice,
    "mul": _wide_product,
}


def select_instructions(function: Function) -> None:
    selectors = _SELECTORS
    if _FLOATS_APART in function.attributes:
        function.attributes -= {_FLOATS_APART}  # it would keep loads from being joined
        selectors = selectors | dict.fromkeys(_SIGN_CHANGES, _sign)
    for each in function.instructions():
        select = selectors.get(each.operation)
        if select and (chosen := select(each, Builder.before(function.module, each))):
            each.substitute(chosen)
