"""Pins the rounding of PTX that comes with no machine code: that of `pj.load` and of `link=`."""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import replace

from ....core.errors import CompileError
from ....core.native import Reference
from ....ptx import Module, parse_module
from ....ptx.reference import Cubin, reference_for
from ...backends.interface import Backend
from ...backends.nvptx.jitlink import linker_at
from . import KERNELS_KEPT, has_choices, pin_to
from .validation import alone


@functools.lru_cache(KERNELS_KEPT)
def _assembled(
    ptx: str, may_fuse: bool, registers: int, target: str, tools: tuple[str, str]
) -> Reference:
    module = parse_module(ptx)
    options = [f"-maxrregcount={registers}"] * bool(registers) + ["-fma=0"] * (not may_fuse)
    cubin = linker_at(*tools).link(str(alone(module, dict(module.functions))), target, options)
    return reference_for(module, [Cubin(cubin.cubin)], [f"-fmad={may_fuse}".lower()])


def pin_unassembled(
    module: Module, options: Sequence[str], registers: int, backend: Backend
) -> Module:
    """A kernel rounds as the machine code that the assembler makes of it as it stands. Where PTX
    cannot state that, and for functions alone, the guesses hold: no other build ever runs."""
    unbound = replace(reference_for(module, (), options), is_binding=False)
    if module.kernels and has_choices(module, unbound):
        tools = backend.linker, backend.libraries
        with contextlib.suppress(CompileError):
            built = _assembled(str(module), unbound.may_fuse, registers, backend.target, tools)
            return pin_to(built, module, registers, backend)
    return pin_to(unbound, module, registers, backend)
