"""From an optimized module to what is loaded: an object, a cubin or an AMD code object."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ..core.candidate import Tuning
from ..core.ir_syntax import NAME
from ..core.job import Compiled
from ..core.link_input import LinkInput
from .approximations import hide_operands
from .directives import Bounds, with_directives
from .errata import avoid_errata
from .jitlink import JitLink
from .levels import LEVELS
from .linking.links import Links
from .marks import mark
from .passes import machine_for
from .targets import CPU, is_amd

Linker = Callable[[], JitLink]

_FLOW = re.compile(rf"\n(define) |\n({NAME}):|label %({NAME})")


@dataclass(frozen=True)
class Output:
    """What is asked of the back end."""

    target: str
    tuning: Tuning
    fastmath: bool
    links: Links | None
    line_info: bool = False
    bounds: Bounds = field(default_factory=Bounds)
    cache_options: tuple[str, ...] = ()


def _has_loop(ir: str) -> bool:
    """Whether any branch goes to a block at or before its own."""
    seen: set[str] = set()
    for start, label, target in _FLOW.findall(ir):
        if target and target in seen:
            return True
        if start:
            seen.clear()
        seen.add(label)
    return False


def _emit_object(module: Any, ir: str, output: Output) -> Compiled:
    binary = machine_for(CPU, output.tuning.effort).emit_object(module)
    mark("emit")
    return Compiled(binary, ir, None, None, None, 0, 0, False, 0.0, _has_loop(ir))


def _emit_cubin(module: Any, ir: str, output: Output, linker: Linker) -> Compiled:
    target, tuning = output.target, output.tuning
    ptx = machine_for(target, tuning.effort).emit_assembly(module)
    cubins: list[LinkInput] = []
    if output.links:
        from .linking.device import complete

        ptx, cubins = complete(ptx, ir, output.links, target, output.fastmath)
    ptx = avoid_errata(ptx)
    ptx = with_directives(ptx if output.fastmath else hide_operands(ptx), tuning, output.bounds)
    mark("emit", ptx)
    options = [*LEVELS[tuning.effort].link_options, *["-lineinfo"] * output.line_info]
    options += [f"-Xptxas={option}" for option in output.cache_options]
    linked = linker().link(ptx, target, options, cubins)
    mark("assemble")
    figures = linked.registers, linked.spill_bytes, linked.shared_bytes, 0, False, 0.0
    return Compiled(linked.cubin, ir, ptx, *figures, _has_loop(ir), stack_bytes=linked.stack_bytes)


def emit(module: Any, output: Output, libdevice: str, linker: Linker) -> Compiled:
    ir = str(module)
    mark("optimize", ir)
    if output.target == CPU:
        return _emit_object(module, ir, output)
    if is_amd(output.target):
        from .amd.code_object import emit_code_object

        return emit_code_object(ir, output.target, output.tuning, libdevice, _has_loop(ir))
    return _emit_cubin(module, ir, output, linker)
