"""Makes atomic operations on shared memory plain, since one core runs a whole block."""

from ....ir import Builder, Function, Instruction, Module, Value
from ...analysis.addresses import derived_pointers

ONE_CORE = "singlethread"
_OPCODES = ("add", "sub", "and", "or", "xor", "fadd", "fsub")
_EXTREMES = {"min": "llvm.smin", "max": "llvm.smax", "umin": "llvm.umin", "umax": "llvm.umax"}


def mark_shared_atomics(thread: Function) -> None:
    """They stay atomic for now, which keeps LLVM from running several threads' at once."""
    shared = [each for each in thread.parameters if each.name == "shared"]
    for pointer in derived_pointers(shared, is_certain=True):
        for user in pointer.users:
            if isinstance(user, Instruction) and user.opcode == "atomicrmw":
                user.scope = ONE_CORE


def has_shared_atomics(module: Module) -> bool:
    return any(function.mentions(ONE_CORE) for function in module.definitions)


def _updated(build: Builder, operation: str, old: Value, operand: Value) -> Value:
    if operation in _EXTREMES:
        return build.intrinsic(_EXTREMES[operation], old.type, old, operand)
    return operand if operation == "xchg" else build.binary(operation, old, operand)


def lower_shared_atomics(module: Module) -> None:
    for each in (each for function in module.definitions for each in function.search(ONE_CORE)):
        is_simple = each.predicate in (*_OPCODES, *_EXTREMES, "xchg")
        if each.opcode == "atomicrmw" and each.scope == ONE_CORE and is_simple:
            build, (address, operand) = Builder.before(module, each), each.operands
            old = build.load(each.type, address, each.align)
            build.store(_updated(build, each.predicate, old, operand), address, each.align)
            each.substitute(old)
