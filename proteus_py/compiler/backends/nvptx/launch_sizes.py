"""Edits of CUDA code that clang has read: the sizes of its launch, and nvcc's approximations."""

from collections.abc import Sequence

from .... import ir
from ....core import abi
from ....core.job import Shape
from ....core.native import NativeCode
from ....ir import Builder, Module
from ....ir.types import FLOAT, I32

# The functions of floats that nvcc's --use_fast_math replaces. clang has a switch for only some.
APPROXIMATED = (
    "sin",
    "cos",
    "tan",
    "tanh",
    "sincos",
    "exp",
    "exp10",
    "log",
    "log2",
    "log10",
    "pow",
)
REGISTER_READER = "llvm.nvvm.read.ptx.sreg"


def _fold_register(module: Module, register: str, sizes: Sequence[int | None] | None) -> None:
    for axis, size in zip(abi.AXES, sizes or (), strict=False):
        count, index = (
            module.function(f"{REGISTER_READER}.{n}{register}.{axis}") for n in ("n", "")
        )
        if not size:
            continue
        for call in count.calls() if count else ():
            call.substitute(ir.integer(I32, size))
        for call in index.calls() if index else ():
            call.result_attributes += f"range(i32 0, {size})"
            call.attach("range", None)
            if size == 1:
                call.substitute(ir.integer(I32, 0))


def fold_launch(module: Module, shape: Shape) -> None:
    _fold_register(module, "tid", shape.block)
    _fold_register(module, "ctaid", shape.grid)


def approximate_divisions(module: Module, code: NativeCode) -> None:
    """As nvcc's --prec-div=false, which under --use_fast_math goes a step further."""
    flushes = module.metadata.flag("nvvm-reflect-ftz") == "i32 1"
    for function in module.definitions:
        if function.name.startswith(("__nv_", "__internal_")) or not function.mentions("fdiv"):
            continue
        for each in function.instructions():
            if each.opcode == "fdiv" and each.type is FLOAT and code.fastmath:
                each.flags = tuple(dict.fromkeys([*each.flags, "arcp", "afn"]))
            elif each.opcode == "fdiv" and each.type is FLOAT:
                name, build = "llvm.nvvm.div.full" + ".ftz" * flushes, Builder.before(module, each)
                each.substitute(build.intrinsic(name, FLOAT, *each.operands))


def approximate_library_calls(module: Module) -> None:
    for name in APPROXIMATED:
        if exact := module.function(f"__nv_{name}f"):
            types = [each.type for each in exact.parameters]
            for call in exact.calls():
                call.callee = module.declare(f"__nv_fast_{name}f", exact.result, types)
