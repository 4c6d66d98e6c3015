"""Guards the floats that only LLVM's last unrolling makes constant.

The guards of `float_guards` are gone by then, so 0.0 / 0.0 gives LLVM's NaN, whose sign may not be
the processor's. That is rare, and folding is worth much, so the code is optimized freely first, and
again with these guards only if that has left a NaN in it.
"""

from ... import ir
from ...ir import Builder, Function, Instruction, Value
from ..analysis.dominators import dominance
from ..analysis.loops import find_loops
from ..kernel import Kernel
from ..optimizer import optimize
from .float_guards import HIDDEN_ZERO
from .poison_guards import guarded

# What differs between the rounds of a loop, and is no arithmetic on other floats.
_SOURCES = ("phi", "load", "sitofp", "uitofp")
# How LLVM's own NaN is printed in each type, after the digit that holds its sign.
_NANS = ("FF8000000000000", "FFFC000000000000000", "FFF800000000000", "0xH7E00", "0xHFE00")


def _hide_if_late(function: Function, source: Instruction) -> None:
    users, build = source.users, Builder.after(function.module, source)

    def is_late(bits: Value, zero: Value) -> Value:
        """LLVM cannot decide the comparison, so `drop_poison_guards` has the last word."""
        undecided = build.compare("ugt", bits, zero)
        is_early = build.intrinsic("llvm.is.constant", ir.types.I1, source)
        return build.select(is_early, ir.literal(undecided.type, "zeroinitializer"), undecided)

    same = guarded(source, build, is_late)
    for user in users:
        user.replace_operand(source, same)


def optimize_exactly(kernel: Kernel) -> None:
    is_guarded = any(v.name.startswith(HIDDEN_ZERO) for v in kernel.code.llvm.global_variables)
    spare = kernel.code.copy() if is_guarded else None
    optimize(kernel.code, kernel.has_tables, kernel.tuning)
    if not (spare and any(f.mentions(nan) for f in kernel.code.view.definitions for nan in _NANS)):
        return
    for function in spare.ir.definitions:
        looped = {block for loop in find_loops(dominance(function)) for block in loop.blocks}
        for each in function.instructions():
            if (
                each.block in looped
                and each.opcode in _SOURCES
                and each.type.scalar.kind == "float"
            ):
                _hide_if_late(function, each)
    kernel.code = spare
    optimize(spare, kernel.has_tables, kernel.tuning)
