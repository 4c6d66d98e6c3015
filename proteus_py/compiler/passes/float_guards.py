"""Keeps LLVM from computing with a folded value where the processor would give other bits.

LLVM folds with NaNs of its own, calls libm in another precision, turns `pow` into products and a
product with -1 into a negation. So each operand that may become a constant passes through a guard.
If it does become one, and one of those that matter, the guard hides it from the optimizer, and the
operation runs as in the plain build. Every other guard is gone before loops are vectorized.

An operation that is not listed here never sees a constant.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import reduce

from ... import ir
from ...core.native import ENTRY
from ...ir.types import I1, I8, I32
from ..analysis.partial_values import inputs_of
from ..analysis.regions import FORK

# The classes of `llvm.is.fpclass`.
_NAN, _INFINITE, _SUBNORMAL, _ZERO = 0x003, 0x204, 0x090, 0x060
_MINUS_ZERO, _NEGATIVE = 0x020, 0x008
_UNUSUAL = _NAN | _INFINITE | _SUBNORMAL

# IEEE 754 defines these, but for their NaNs. Each one quiets a signalling NaN.
_ARITHMETIC = ir.FLOAT_BINARY | {"fpext", "fptrunc", "llvm.fma", "llvm.fmuladd"}
_MOVES = {"llvm.fabs", "llvm.copysign", "llvm.is.fpclass", "llvm.arithmetic.fence"}

# The classes of operands to hide, for the functions that may be folded for all others.
_HIDDEN_CLASSES = {
    f"llvm.{name}": classes
    for names, classes in (
        ("floor ceil trunc round roundeven rint nearbyint", _UNUSUAL),
        ("minnum maxnum minimum maximum minimumnum maximumnum", _NAN | _SUBNORMAL | _ZERO),
        ("sqrt", _UNUSUAL | _NEGATIVE),
    )
    for name in names.split()
} | {"fneg": _NAN, **dict.fromkeys(("sqrt", "sqrtf"), _UNUSUAL | _NEGATIVE)}
# LLVM computes these with the system's libm, but only for doubles.
_HIDDEN_CLASSES_OF_DOUBLES = {
    name: classes
    for names, classes in (
        ("sin cos tan asin acos atan sinh cosh tanh exp", _UNUSUAL),
        ("log log2 log10", _UNUSUAL | _NEGATIVE | _ZERO),
        ("atan2", _UNUSUAL | _ZERO),
    )
    for name in names.split()
}

_MODE_INTRINSICS = ("rounding", "fpenv", "fpmode", "mxcsr", "fpcr", "fpsr")
# The last is the prefix of Fortran procedures, which restore the modes as they return.
_RUNTIMES = ("_Fortran", "__kmpc_", "omp_", "__cxa_", "_Zn", "_Zd", "__mul", "__div", "held.", "_Q")
_KNOWN_EFFECTS = ("memory", "nofree", "noreturn")  # LLVM gives the C library one of these

_FLOAT_TYPES = ("half", "float", "double", "x86_fp80", "fp128")
_PURE = "nounwind willreturn memory(none) speculatable"
HIDDEN_ZERO, _WIDEST_VECTOR = "pj_hidden_zero", 256


def _is_float(value: ir.Value) -> bool:
    return value.type.scalar.kind == "float"


def _is_arithmetic(value: ir.Value) -> bool:
    return isinstance(value, ir.Instruction) and value.operation in _ARITHMETIC


def _may_use_environment(call: ir.Call) -> bool:
    """Whether it may set the rounding mode or the like, or test the exception flags."""
    callee = call.callee
    if not isinstance(callee, ir.Function):
        return not isinstance(callee, ir.InlineAssembly) or bool(callee.code and callee.flags)
    if callee.intrinsic:
        return callee.intrinsic.endswith(_MODE_INTRINSICS)
    is_known = any(name in callee.attributes for name in _KNOWN_EFFECTS)
    return not (callee.is_defined or is_known or callee.name.startswith(_RUNTIMES))


def _possible_constants(
    instructions: Sequence[ir.Instruction], unfolded: Collection[ir.Value], follows_pointers: bool
) -> set[ir.Value]:
    """The values that folding may make constant, and the pointers to memory that may hold one."""
    found: set[ir.Value] = {
        operand
        for each in instructions
        for operand in each.operands
        if isinstance(operand, ir.Constant | ir.Parameter) and operand not in unfolded
    }
    stored: set[ir.Type] = set()  # a constant of these types may be written, and then read back

    def is_possible(each: ir.Instruction) -> bool:
        if each.opcode == "load":
            if each.type is ir.types.PTR and not follows_pointers:
                return False
            return each.address in found or (each.type in stored and is_written(each.address))
        if each.opcode == "getelementptr":
            return each.address in found
        if each.opcode in ("phi", "select"):
            return not found.isdisjoint(each.operands[each.opcode == "select" :])
        if isinstance(each, ir.Call) and getattr(each.callee, "is_defined", True):
            return True
        is_integer = each.type.scalar.kind == "integer"  # such as a product with 0
        return is_integer or not _is_float(each) or found.issuperset(inputs_of(each))

    def is_written(address: ir.Value) -> bool:
        while isinstance(address, ir.Instruction) and address.opcode == "getelementptr":
            address = address.address
        return not (isinstance(address, ir.Parameter) and "readonly" in address.attributes)

    loaded = {each.type for each in instructions if each.opcode == "load"}
    before = -1
    while before != (before := len(found) + len(stored)):
        for each in instructions:
            if each.opcode == "store" and each.operands[0] in found:
                stored.add(each.operands[0].type)
            elif each.operation.startswith("llvm.mem"):
                stored |= loaded
            elif each not in found and is_possible(each):
                found.add(each)
    return found


class _Guard:
    """Writes the guard of one operation, in front of it."""

    def __init__(self, module: ir.Module, operation: ir.Instruction) -> None:
        self._module, self._operation = module, operation
        self._build = ir.Builder.before(module, operation)

    def _is_constant(self, value: ir.Value) -> ir.Value:
        """`release_pragmas` gives the intrinsic its real name, once the values are folded."""
        type_ = value.type
        suffix = "bf16" if type_.scalar is ir.types.BFLOAT else f"f{type_.scalar.bits}"
        name = f"held.llvm.is.constant.{f'v{type_.count}' * bool(type_.count)}{suffix}"
        return self._build.call(self._module.declare(name, I1, [type_], _PURE), value)

    def _if(self, condition: ir.Value, test: ir.Value, negated: bool = False) -> ir.Value:
        never = ir.literal(test.type, "zeroinitializer")
        return self._build.select(condition, *((never, test) if negated else (test, never)))

    def _any(self, tests: Iterable[ir.Value]) -> ir.Value:
        return reduce(lambda a, b: self._build.binary("or", a, b), tests)

    def _is_in(self, value: ir.Value, classes: int) -> ir.Value:
        result = value.type.with_scalar(I1)
        return self._build.intrinsic("llvm.is.fpclass", result, value, ir.integer(I32, classes))

    def _number(self, type_: ir.Type, number: int) -> ir.Value:
        integer = ir.types.integer(number.bit_length() + 1)
        spelling = f"splat ({integer} {number})" if type_.count else str(number)
        return self._build.cast("sitofp", ir.literal(type_.with_scalar(integer), spelling), type_)

    def _hidden(self, value: ir.Value) -> ir.Value:
        """Unlike assembly, a load and an `xor` can be taken out of a loop, and vectorized."""
        if not (zero := self._module.variable(HIDDEN_ZERO)):
            room = ir.types.array(_WIDEST_VECTOR, I8)
            zeros = ir.literal(room, "zeroinitializer")
            zero = self._module.add(ir.Variable(HIDDEN_ZERO, room, zeros, "constant", "internal"))
            zero.qualifiers = ("externally_initialized",)
        bits = value.type.with_scalar(ir.types.integer(value.type.scalar.bits))
        same = self._build.binary(
            "xor", self._build.cast("bitcast", value, bits), self._build.load(bits, zero, 1)
        )
        return self._build.cast("bitcast", same, value.type)

    def hide(self, operands: Iterable[ir.Value], condition: ir.Value | None = None) -> None:
        for operand in dict.fromkeys(operands):
            hidden = self._hidden(operand)
            guarded = self._build.select(condition, hidden, operand) if condition else hidden
            self._operation.replace_operand(operand, guarded)

    def hide_classes(self, operands: Iterable[ir.Value], classes: int) -> None:
        for each in dict.fromkeys(operands):
            self.hide([each], self._if(self._is_constant(each), self._is_in(each, classes)))

    def hide_unusual_result(self) -> None:
        """It has the processor's own NaN, and raises an exception that the program may test."""
        operands = list(inputs_of(self._operation))
        result = self._build.insert(self._operation.clone())
        tests = [self._is_in(result, _UNUSUAL), *(self._is_in(x, _SUBNORMAL) for x in operands)]
        if self._operation.opcode in ("fmul", "fdiv", "fptrunc"):
            is_exact = self._any(self._is_in(each, _ZERO) for each in operands)
            tests.append(self._if(is_exact, self._is_in(result, _ZERO), negated=True))
        self.hide(operands, self._if(self._is_constant(result), self._any(tests)))

    def _identities(self, position: int, value: ir.Value, other: ir.Value) -> Iterator[ir.Value]:
        """Tests for the constants with which LLVM would drop the operation. A negation flips the
        sign of a NaN, and a copy lets a signalling one out, unless other arithmetic quiets it."""
        opcode = self._operation.opcode
        is_quieted = _is_arithmetic(other) or all(map(_is_arithmetic, self._operation.users))
        if opcode == "fmul" or (opcode, position) == ("fdiv", 1):
            for number in (-1,) if is_quieted else (-1, 1):
                yield self._build.compare("oeq", value, self._number(value.type, number))
        elif (opcode, position) == ("fsub", 0):
            yield self._is_in(value, _MINUS_ZERO)
        elif opcode in ("fadd", "fsub") and not is_quieted:
            yield self._is_in(value, _ZERO)

    def hide_identities(self, candidates: Collection[ir.Value]) -> None:
        operands = list(self._operation.operands)
        for position, (value, other) in enumerate(zip(operands, operands[::-1], strict=True)):
            if value in candidates and (tests := list(self._identities(position, value, other))):
                test = self._if(self._is_constant(value), self._any(tests))
                self.hide([value], self._if(self._is_constant(other), test, negated=True))


def _library_name(each: ir.Instruction) -> str:
    """Of a function that LLVM may know, or else empty."""
    callee = each.callee if isinstance(each, ir.Call) else None
    if not isinstance(callee, ir.Function) or callee.is_defined or callee.is_variadic:
        return ""
    return "" if callee.name.startswith(_RUNTIMES) else callee.intrinsic or callee.name


def _guard(
    module: ir.Module,
    each: ir.Instruction,
    constants: Collection[ir.Value],
    is_unoptimized: bool,
    folds_nothing: bool,
) -> None:
    name, inputs = _library_name(each) or each.opcode, inputs_of(each)
    floats = [value for value in inputs if _is_float(value)]
    possible = [value for value in floats if value in constants]
    # An optimized build has done with its literals whatever LLVM would.
    new = [
        x for x in inputs if x in constants and (is_unoptimized or not isinstance(x, ir.Constant))
    ]
    guard, classes = _Guard(module, each), _HIDDEN_CLASSES.get(name)
    if floats and floats[0].type.scalar is ir.types.DOUBLE:
        classes = classes or _HIDDEN_CLASSES_OF_DOUBLES.get(name.removeprefix("llvm."))
    if not new or name in _MOVES:
        return
    if folds_nothing and name in ("sitofp", "uitofp"):
        guard.hide(inputs)
    elif folds_nothing and name == "fcmp":
        guard.hide_classes(possible, _NAN | _SUBNORMAL)
    elif folds_nothing and name != "fneg" and (classes or name in _ARITHMETIC):
        guard.hide(possible)
    elif name in _ARITHMETIC:
        if each.opcode in ir.FLOAT_BINARY:
            guard.hide_identities(new)
        if possible == floats:
            guard.hide_unusual_result()
    elif classes:
        guard.hide_classes(possible, classes)
    elif _library_name(each):
        guard.hide(possible)


def _restore_subtraction(each: ir.Instruction) -> None:
    """clang writes a * b - c as a sum with -c, but the plain build keeps the sign of a NaN in c."""
    negation = each.operands[-1] if each.opcode == "fadd" else None
    if isinstance(negation, ir.Instruction) and negation.opcode == "fneg":
        each.opcode = each.operation = "fsub"
        each.set_operand(1, negation.operands[0])


def guard_floats(
    module: ir.Module,
    folded: Collection[int],
    follows_pointers: bool = False,
    is_unoptimized: bool = False,
) -> None:
    """`folded` are the entry point's arguments that point to folded memory. With
    `follows_pointers`, so may the pointers in that memory."""
    if not any(f.mentions(name) for f in module.definitions for name in _FLOAT_TYPES):
        return
    bodies = {function: function.instructions() for function in module.definitions}
    calls = (each for body in bodies.values() for each in body if isinstance(each, ir.Call))
    # LLVM rounds to nearest, which is checked only as the function is called.
    folds_nothing = any(map(_may_use_environment, calls))
    follows_pointers |= bool(module.function(FORK))  # a region gets its pointers by address
    for function, body in bodies.items():
        own = function.parameters if function.name == ENTRY else []
        unfolded = [x for n, x in enumerate(own) if x.type is ir.types.PTR and n not in folded]
        constants = _possible_constants(body, unfolded, follows_pointers or is_unoptimized)
        for each in body:
            if _is_float(each) or any(map(_is_float, each.operands)):
                _restore_subtraction(each)
                _guard(module, each, constants, is_unoptimized, folds_nothing)


def hide_from_libm(function: ir.Function) -> None:
    """For a program that is linked to a libm of its own."""
    for each in function.instructions():
        if _library_name(each).removeprefix("llvm.") in _HIDDEN_CLASSES_OF_DOUBLES:
            _Guard(function.module, each).hide(filter(_is_float, inputs_of(each)))
