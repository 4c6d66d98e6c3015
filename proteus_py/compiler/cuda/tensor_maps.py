"""A launch from Python makes a struct of its parts, so __grid_constant__ cannot keep it among the
parameters. Only the instructions that take a tensor map can tell."""

import re

from ...core.errors import CompileError
from ...core.job import Compiled
from ...core.native import NativeCode

_TENSOR_MAP_BYTES = 128


def check_tensor_maps(kernel: NativeCode, compiled: Compiled) -> None:
    ptx = compiled.ptx or ""
    has_room = any(size >= _TENSOR_MAP_BYTES for size in kernel.argument_sizes)
    if has_room and "__local_depot" in ptx and re.search(r"\.bulk\.(prefetch\.)?tensor\.", ptx):
        raise CompileError(
            f"{kernel.name} may take a tensor map by value, which a launch from Python cannot "
            "pass; put the map in an array on the GPU, and take a pointer to it"
        )
