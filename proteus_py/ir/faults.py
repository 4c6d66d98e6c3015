"""Makes host code report what would end its process, which for loaded code is Python's."""

from .builder import Builder
from .instructions import Block, Call, Instruction
from .module import Function, Module, Variable
from .types import I1, PTR, VOID
from .values import Integer, Literal, Value, byte_string, integer

# It takes the reason as a C string, and does not return.
FAULT = "proteus_fault"

_DIVISIONS = ("sdiv", "udiv", "srem", "urem")
_PROMISES = ("willreturn", "memory", "speculatable")
_ENDINGS = {
    "abort": "it called abort()",
    "exit": "it called exit()",
    "__assert_fail": "an assertion failed",
    "_ZSt21__glibcxx_assert_failPKciS0_S0_": "an assertion of the C++ library failed",
    "_ZSt9terminatev": "it called std::terminate(), as an exception in a noexcept function does",
    "llvm.trap": "it came to a trap",
}
# A caller cannot be left while its threads may still use its stack.
_THREADS = ("pthread_create", "thrd_create", "_M_start_thread")


def _reason(module: Module, text: str) -> Variable:
    name, data = f"reason: {text}", byte_string(text.encode() + b"\0")
    made = Variable(name, data.type, data, "constant", "private")
    return module.variable(name) or module.add(made)


def _fault(module: Module) -> Function:
    return module.declare(FAULT, VOID, [PTR], "cold noreturn")


def fault_if(function: Function, place: Instruction, condition: Value, reason: Value) -> None:
    """Splits the block, so that `place` is reached only if the condition is false."""
    module, first, rest, failed = function.module, place.block, Block(), Block()
    while place.block is first:
        rest.insert(first.terminator.detach(), rest.first)
    for phi in (p for successor in rest.successors for p in successor if p.opcode == "phi"):
        phi.replace_operand(first, rest)
    Builder(module, first).branch(condition, failed, rest)
    Builder(module, failed).call(_fault(module), reason)
    failed.insert(Instruction("unreachable", VOID))
    function.blocks.insert(function.blocks.index(first) + 1, rest)
    function.blocks.append(failed)


def forget_promises(module: Module) -> None:
    """After `fault_if`, a function that was known to return and to have no effect may not."""
    for function in module.definitions:
        function.attributes -= _PROMISES
        for call in function.calls():
            call.attributes -= _PROMISES


def _check_division(function: Function, division: Instruction) -> None:
    module, (dividend, divisor) = function.module, division.operands
    if isinstance(divisor, Integer) and divisor.value not in (0, -1):
        return
    type_ = division.type

    def equals(value: Value, number: int) -> Value:
        scalar = integer(type_.scalar, number)
        own = scalar if type_ is type_.scalar else Literal(type_, f"splat ({scalar.typed})")
        return Builder.before(module, division).compare("eq", value, own)

    def check(condition: Value, reason: str) -> None:
        if condition.type is not I1:
            builder = Builder.before(module, division)
            condition = builder.intrinsic("llvm.vector.reduce.or", I1, condition)
        fault_if(function, division, condition, _reason(module, reason))

    check(equals(divisor, 0), "it divided an integer by zero")
    if division.opcode in ("sdiv", "srem"):
        both = equals(dividend, 1 << type_.scalar.bits - 1), equals(divisor, -1)
        overflows = Builder.before(module, division).binary("and", *both)
        if division.opcode == "sdiv":
            check(overflows, "it divided the most negative integer by -1, which overflows")
        else:  # the remainder is 0, as it is of the divisor itself
            division.set_operand(
                0, Builder.before(module, division).select(overflows, divisor, dividend)
            )


def _report_ending(module: Module, call: Call, reason: str) -> None:
    subject = call.arguments[0] if call.callee.name == "__assert_fail" else None
    text = subject.initializer if isinstance(subject, Variable) else None
    if isinstance(text, Literal) and text.data:
        reason += ": " + text.data[:-1].decode(errors="replace")
    Builder.before(module, call).call(_fault(module), _reason(module, reason))


def report_faults(module: Module) -> None:
    """It must run before the optimizer, which takes a division by zero for unreachable code."""
    for function in module.definitions:
        if any(map(function.mentions, _DIVISIONS)):
            for each in function.instructions():
                if each.opcode in _DIVISIONS:
                    _check_division(function, each)
    for name, reason in _ENDINGS.items():
        if (ending := module.function(name)) and not ending.is_defined:
            for call in ending.calls():
                _report_ending(module, call, reason)
    if not (fault := module.function(FAULT)):
        return
    forget_promises(module)
    if any(word in name for name in module.globals for word in _THREADS):
        for call in fault.calls():
            Builder.before(module, call).intrinsic("llvm.trap", VOID)
