"""Keeps LLVM from folding an operation whose result it takes for undefined.

C leaves `1ull << 64`, `n / 0` and `(int)1e20` open, but with operands that arrive at run time the
plain build gets the processor's result or signal, and GPU programs rely on it. Of constants LLVM
makes poison, and deletes whatever depends on that. So such an operand `x` becomes
`x ^ (is_undefined ? zero : 0)`, where `zero` is loaded from memory. A constant then either sheds
its guard or stays hidden, and the guards of all other operands are dropped after the optimizer.
"""

from collections.abc import Callable, Collection, Iterator

from ... import ir
from ...ir import Builder, Constant, Instruction, Module, Value
from ..code import Code

_ZERO = "pj_zero_"
_SHIFTS, _CONVERSIONS = ("shl", "lshr", "ashr"), ("fptosi", "fptoui")
_SIGNED_DIVISIONS, _UNSIGNED_DIVISIONS = ("sdiv", "srem"), ("udiv", "urem")
DIVISIONS = (*_SIGNED_DIVISIONS, *_UNSIGNED_DIVISIONS)
_COUNTS = ("llvm.ctlz", "llvm.cttz")
_SECOND_MATTERS = (*_SHIFTS, *DIVISIONS)
_GUARDED = (*_SECOND_MATTERS, *_CONVERSIONS, *_COUNTS, "llvm.abs")


def is_hidden_zero(value: Value) -> bool:
    return isinstance(value, ir.Variable) and value.name.startswith(_ZERO)


def _integer(like: ir.Type, bits: int, number: int) -> Value:
    """In each lane, if `like` is a vector."""
    scalar = ir.integer(ir.types.integer(bits), number)
    type_ = like.with_scalar(scalar.type)
    return ir.literal(type_, f"splat ({scalar.typed})") if like.count else scalar


def _is_undefined(each: Instruction, operand: Value, build: Builder) -> Value:
    type_, bits = operand.type, each.type.scalar.bits
    if each.opcode in _CONVERSIONS:
        is_signed = each.opcode == "fptosi"
        end = build.cast("uitofp", _integer(type_, bits + 1, 1 << bits - is_signed), type_)
        if is_signed:
            return build.compare("uge", build.intrinsic("llvm.fabs", type_, operand), end)
        is_negative = build.compare("olt", operand, ir.literal(type_, "zeroinitializer"))
        return build.binary("or", is_negative, build.compare("uge", operand, end))
    if each.opcode in _SHIFTS:
        return build.compare("uge", operand, _integer(type_, bits, bits))
    if each.opcode in _SIGNED_DIVISIONS:  # by 0, or by -1, which may overflow
        successor = build.binary("add", operand, _integer(type_, bits, 1))
        return build.compare("ule", successor, _integer(type_, bits, 1))
    least = 1 << bits - 1
    return build.compare(
        "eq", operand, _integer(type_, bits, least * (each.operation == "llvm.abs"))
    )


def guarded(
    value: Value, build: Builder, is_hidden: Callable[[Value, Value], Value], space: int = 0
) -> Value:
    """The same value. `is_hidden` is given its bits and the zero."""
    type_ = value.type.with_scalar(ir.types.integer(value.type.scalar.bits))
    name, nothing = f"{_ZERO}{type_.count}x{type_.scalar}", ir.literal(type_, "zeroinitializer")
    if not (variable := build.module.variable(name)):
        variable = build.module.add(
            ir.Variable(name, type_, nothing, "constant", "internal", space)
        )
        variable.qualifiers = ("externally_initialized",)
    bits, zero = build.cast("bitcast", value, type_), build.load(type_, variable)
    mask = build.select(is_hidden(bits, zero), zero, nothing)
    return build.cast("bitcast", build.binary("xor", bits, mask), value.type)


def _guard(module: Module, each: Instruction, address_space: int) -> None:
    position = int(each.opcode in _SECOND_MATTERS)
    operand, build = each.operands[position], Builder.before(module, each)
    if isinstance(operand, Constant) or (each.opcode == "call" and each.operands[1] is ir.FALSE):
        return
    is_undefined = _is_undefined(each, operand, build)
    each.set_operand(position, guarded(operand, build, lambda *_: is_undefined, address_space))


def guard_poison(module: Module, is_gpu: bool, operations: Collection[str] = _GUARDED) -> None:
    for function in module.definitions:
        for each in function.instructions() if any(map(function.mentions, operations)) else ():
            if each.operation in operations:
                _guard(module, each, address_space=int(is_gpu))


def _selects(zero: Value) -> Iterator[tuple[Instruction, Value]]:
    """Each with its other arm. The vectorizers may have copied the zero to each lane."""
    for user in zero.users:
        assert isinstance(user, Instruction)
        if user.opcode == "select":
            yield user, user.operands[2 if user.operands[1] is zero else 1]
        elif user.opcode in ("load", "insertelement", "shufflevector"):
            yield from _selects(user)


def _is_zero_test(condition: Value, value: Value, predicate: str) -> bool:
    if not isinstance(condition, Instruction) or condition.predicate != predicate:
        return False
    return condition.operands[0] is value and ir.is_zero(condition.operands[1])


def drop_poison_guards(code: Code) -> None:
    """One that the optimizer has disguised stays, and costs an instruction or two."""
    if not any(map(is_hidden_zero, code.view.variables)):
        return
    zeros = filter(is_hidden_zero, code.ir.variables)
    for select, other in dict(each for zero in zeros for each in _selects(zero)).items():
        condition, first, _ = select.operands
        if ir.is_zero(other):
            for user in select.users:
                if isinstance(user, Instruction) and user.opcode == "xor":
                    value = user.operands[user.operands[0] is select]
                    if not isinstance(value, Constant):
                        user.substitute(value)
        elif _is_zero_test(condition, other, "ne" if first is other else "eq"):
            select.substitute(other)  # LLVM writes the guard of a divisor as `x == 0 ? zero : x`
    code.run("dead_code_elimination", "global_dead_code_eliminate")
