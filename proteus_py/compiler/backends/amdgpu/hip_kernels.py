"""Takes a HIP kernel through the passes for native code.

Those expect flat pointers, and a kernel that another may call. So it goes through them as a plain
function, and becomes a kernel again before the optimizer, unless a launcher has taken it in.
"""

from collections.abc import Callable

from .... import ir
from ....core.job import Shape
from ....ir import Builder, Call, Function, Instruction, Module, Parameter, Type
from ....ir.types import PTR
from .dialect import CONSTANT, GLOBAL
from .position import HIP_FUNCTIONS, hip_function


def _retype_pointers(entry: Function, type_for: Callable[[Parameter], Type]) -> list[Instruction]:
    """Returns the casts back to the types that the body expects."""
    build, casts = Builder.at_entry(entry), []
    for parameter in entry.parameters:
        old = parameter.type
        if old.kind == "pointer" and (new := type_for(parameter)) is not old:
            parameter.type = new
            casts.append(build.cast("addrspacecast", parameter, old))
            parameter.replace_with(casts[-1])
    return casts


def as_function(entry: Function) -> None:
    entry.convention = ""
    # clang copies each argument to the stack before anything else. LLVM would find its way back to
    # the address space through a cast, so the copy takes the flat pointer.
    for cast in _retype_pointers(entry, lambda _: PTR):
        for user in cast.users:
            if isinstance(user, Call) and user.operation == "llvm.memcpy":
                user.replace_operand(cast, cast.operands[0])
                user.callee = entry.module.symbol("llvm.memcpy")
            elif (
                isinstance(user, Instruction)
                and user.opcode == "store"
                and user.address is not cast
            ):
                user.set_operand(0, cast.operands[0])


def as_kernel(entry: Function) -> None:
    """A struct lies among the arguments, and any other pointer is one to global memory."""
    entry.convention = "amdgpu_kernel"
    _retype_pointers(entry, lambda each: CONSTANT if "byref" in each.attributes else GLOBAL)


def position_function(name: str, attributes: str, shape: Shape) -> str:
    lines = hip_function(name, "%axis", shape.block, shape.grid)
    return "\n".join([f"define i64 @{name}(i32 %axis) {attributes} {{", *lines, "}"])


def fold_launch(module: Module, shape: Shape) -> None:
    for unfolded in filter(None, map(module.function, HIP_FUNCTIONS)):
        name = unfolded.name
        unfolded.rename(f"{name}.unfolded")
        ir.parse_into(module, position_function(name, "alwaysinline", shape))
        module.globals[name].linkage = "internal"
        for call in unfolded.calls():
            call.callee, call.convention = module.globals[name], ""
        unfolded.erase()
