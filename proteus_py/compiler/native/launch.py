"""Folds the shape of a launch into a kernel."""

import re
from collections.abc import Sequence

from ...core import abi
from ...core.ir_syntax import NAME
from ..fold import bounded
from .text import Function

_REGISTER = re.compile(
    rf"(%{NAME}) = (?:tail )?call .*@llvm\.nvvm\.read\.ptx\.sreg\.(n?)(tid|ctaid)\.([xyz])\(\).*"
)

Sizes = Sequence[int | None] | None


def _folded(line: str, block: Sizes, grid: Sizes) -> str:
    if "sreg" not in line or not (match := _REGISTER.fullmatch(line)):
        return line
    result, is_size, register, axis = match.groups()
    sizes = block if register == "tid" else grid
    size = sizes[abi.AXES.index(axis)] if sizes else None
    if not size:
        return line
    if is_size or size == 1:
        return f"{result} = add i32 {size if is_size else 0}, 0"
    limits = bounded("i32", 0, size - 1)
    return f"{result} = call {limits} i32 @llvm.nvvm.read.ptx.sreg.{register}.{axis}()"


def fold_launch(
    entry: Function,
    functions: list[Function],
    block: Sequence[int] | None,
    grid: Sizes,
    max_registers: int,
) -> None:
    if '"amdgpu-' in entry.attributes:
        from ..amd.hip_kernels import fold_position

        fold_position(entry, functions, block, grid)
        return
    for function in functions:
        function.lines = [_folded(line, block, grid) for line in function.lines]
