"""Puts the known sizes of a launch in place of the registers that hold them."""

from collections.abc import Sequence

from .... import ir
from ....core import abi
from ....core.job import Shape
from ....ir import Module
from ....ir.types import I32
from ...analysis.accesses import REGISTER_READER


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
