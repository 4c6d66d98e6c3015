"""Respells IR for AMDGPU, which has its own address spaces and names for scopes."""

from .... import ir
from ....ir import Builder, Function, Module, types

# Without it a function is not inlined into a kernel that flushes denormals.
ANY_DENORMALS = '"denormal-fp-math"="dynamic,dynamic"'

GLOBAL, CONSTANT, _PRIVATE = map(types.pointer, (1, 4, 5))
_SCOPES = {"device": "agent", "block": "workgroup"}


def respell(module: Module) -> None:
    """A stack is private memory, which the code goes on seeing through flat pointers."""
    for function in module.definitions:
        if not any(map(function.mentions, ("alloca", "syncscope"))):
            continue
        for each in function.instructions():
            if each.scope in _SCOPES:
                each.scope = _SCOPES[each.scope]
            elif each.opcode == "alloca" and each.type is types.PTR:
                each.type = _PRIVATE
                each.replace_with(
                    Builder.after(module, each).cast("addrspacecast", each, types.PTR)
                )
            elif each.operation.startswith("llvm.lifetime.") and each.operands[0].type is types.PTR:
                each.erase()  # it takes no cast


def move_tables_to_constant_memory(module: Module) -> None:
    """From there the scalar unit reads a table once for a whole wavefront."""
    for variable in module.variables:
        if variable.kind == "constant" and variable.type is types.PTR:
            users, variable.type = variable.users, CONSTANT
            for user in users:
                user.replace_operand(
                    variable, ir.Expression("addrspacecast", types.PTR, [variable])
                )


def return_on_failure(kernel: Function) -> None:
    """For a kernel that has all of its body. Ending the program would take the rest of the thread's
    wavefront with it."""
    for block in kernel.blocks:
        last, before = block.terminator, block.terminator.previous
        if last.opcode == "unreachable" and before and before.operation == "llvm.amdgcn.endpgm":
            before.erase()
            last.erase()
            Builder(kernel.module, block).ret()
