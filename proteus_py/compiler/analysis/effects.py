"""What an instruction does besides computing its result."""

import enum

from ...ir import NO_ATTRIBUTES, Attributes, Call, Function, InlineAssembly, Instruction, Unknown

COPIES = ("llvm.memcpy", "llvm.memmove")
BULK_WRITES = (*COPIES, "llvm.memset")
LIFETIME_MARKS = ("llvm.lifetime.start", "llvm.lifetime.end")


class Effects(enum.Flag):
    NONE = 0
    READS = enum.auto()
    WRITES = enum.auto()
    ORDERED = enum.auto()  # other threads or a device can see how often and when it runs
    STACK = enum.auto()  # it has memory of the thread's own
    ANY = READS | WRITES | ORDERED | STACK


_SYNCHRONIZING = Effects.READS | Effects.WRITES | Effects.ORDERED
_BY_OPCODE = {
    "load": Effects.READS,
    "store": Effects.WRITES,
    "alloca": Effects.STACK,
    **dict.fromkeys(("atomicrmw", "cmpxchg", "fence"), _SYNCHRONIZING),
}
# They tell the optimizer something, and are no code. It is for that reason that they claim effects.
_HINTS = {"llvm.assume", "llvm.experimental.noalias.scope.decl"}


def _of_memory(attributes: Attributes) -> Effects:
    found = Effects.NONE
    for clause in attributes.get("memory", "readwrite").split(", "):
        access = clause.rpartition(" ")[2]
        found |= Effects.READS if access in ("read", "readwrite") else Effects.NONE
        found |= Effects.WRITES if access in ("write", "readwrite") else Effects.NONE
    return found


def _of_call(call: Call) -> Effects:
    callee = call.callee
    if call.operation in _HINTS:
        return Effects.NONE
    if isinstance(callee, InlineAssembly):
        is_pure = "sideeffect" not in callee.flags and not _of_memory(call.attributes)
        return Effects.NONE if is_pure and "convergent" not in call.attributes else _SYNCHRONIZING
    if not isinstance(callee, Function):
        return Effects.ANY
    memory = _of_memory(call.attributes) & _of_memory(callee.attributes)
    attributes = callee.attributes + call.attributes
    if "convergent" in attributes or "willreturn" not in attributes:
        memory |= Effects.ORDERED
    return memory | Effects.STACK | Effects.ORDERED if memory and not callee.intrinsic else memory


def written_memory(call: Call) -> tuple[bool, bool]:
    """Whether it may write through its arguments, and whether to other memory of the program."""
    declared = call.callee.attributes if isinstance(call.callee, Function) else NO_ATTRIBUTES
    clauses = (declared + call.attributes).get("memory", "readwrite").split(", ")
    modes = {place: "write" in mode for place, _, mode in (c.rpartition(": ") for c in clauses)}
    elsewhere = modes.get("", False)
    return modes.get("argmem", elsewhere), elsewhere


def argument_attributes(call: Call, number: int) -> Attributes:
    """Those that the call gives the argument, with those of the callee's parameter."""
    declared = call.callee.parameters if isinstance(call.callee, Function) else []
    own = call.argument_attributes[number]
    return declared[number].attributes + own if number < len(declared) else own


def may_write_through(call: Call, number: int) -> bool:
    """Whether it may write to what that argument points to."""
    is_read = argument_attributes(call, number) & ("readonly", "readnone", "byval")
    return not is_read and written_memory(call)[0]


def effects_of(each: Instruction) -> Effects:
    if isinstance(each, Call):
        return _of_call(each)
    if isinstance(each, Unknown):
        return Effects.NONE if each.is_debug_record else Effects.ANY
    found = _BY_OPCODE.get(each.opcode, Effects.NONE)
    return found | Effects.ORDERED if each.orderings or "volatile" in each.flags else found


def is_outside_call(each: Instruction) -> bool:
    """Whether it calls something other than an intrinsic or inline assembly."""
    return (
        isinstance(each, Call)
        and each.operation == each.opcode
        and not isinstance(each.callee, InlineAssembly)
    )
