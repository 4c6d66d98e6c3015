"""One compile: specialize the IR and emit it. Runs in a worker, which LLVM may end."""

import contextlib
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import llvmlite.binding as llvm

from ..core.candidate import read_tuning
from ..core.errors import CompileError
from ..core.job import Compiled, Job
from ..core.link_input import LinkInput
from ..core.native import NativeJob
from ..core.provenance import UNOPTIMIZED, Provenance
from .approximations import hide_operands
from .directives import with_directives
from .errata import avoid_errata
from .figures import with_figures
from .fold import shared_layout
from .gpu_entry import extra_shared_bytes
from .jitlink import JitLink
from .levels import LEVELS
from .linking.links import Links, links_of
from .marks import mark, watching_stages
from .passes import machine_for
from .python_kernels import specialize_python
from .targets import CPU, is_amd, stand_in_for

if TYPE_CHECKING:
    from ..core.cuda_kernel import CudaSurvey

Linker = Callable[[], JitLink]

_LABEL = r'([-\w.$]+|"[^"\n]*")'
_FLOW = re.compile(rf"\n(define) |\n{_LABEL}:|label %{_LABEL}")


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


def _calls(module: Any) -> bool:
    """Whether it calls anything but LLVM's own functions and the runtime's."""
    names = [function.name for function in module.functions]
    return sum(not name.startswith(("llvm.", "proteus_")) for name in names) > 1


@contextlib.contextmanager
def _context_for(name: str) -> Iterator[Any]:
    """One for each compile: a shared context renames types, and never frees constants."""
    context = llvm.create_context()
    try:
        yield context
    except (CompileError, RuntimeError) as error:
        context.detach()  # a module may still be open, and would be freed twice
        if isinstance(error, CompileError):
            raise
        raise CompileError(f"LLVM refuses the IR of {name}: {error}") from None
    context.close()


def _emit(
    module: Any,
    target: str,
    tuning: str,
    fastmath: bool,
    line_info: bool,
    linker: Linker,
    libdevice: str,
    links: Links | None,
) -> Compiled:
    wish = read_tuning(tuning)
    machine, ir = machine_for(target, wish.effort), str(module)
    loops = _has_loop(ir)
    mark("optimize", ir)
    if target == CPU:
        binary = machine.emit_object(module)
        mark("emit")
        return Compiled(binary, ir, None, None, None, 0, 0, False, 0.0, loops)
    if is_amd(target):
        from .amd.code_object import emit_code_object

        return emit_code_object(ir, target, read_tuning(tuning), libdevice, loops)
    ptx = avoid_errata(machine.emit_assembly(module))
    cubins: list[LinkInput] = []
    if links:
        from .linking.device import complete

        ptx, cubins = complete(ptx, ir, links, target, fastmath)
    ptx = with_directives(ptx if fastmath else hide_operands(ptx), wish)
    mark("emit", ptx)
    options = [*LEVELS[wish.effort].link_options, *["-lineinfo"] * line_info]
    linked = linker().link(ptx, target, options, cubins)
    mark("assemble")
    return Compiled(
        linked.cubin,
        ir,
        ptx,
        linked.registers,
        linked.spill_bytes,
        linked.shared_bytes,
        0,
        False,
        0,
        loops,
        stack_bytes=linked.stack_bytes,
    )


def _compile_python(job: Job, libdevice: str, linker: Linker) -> Compiled:
    code = job.code
    natives = [builds[0] for builds in code.linked if not isinstance(builds, str)]
    if natives and not natives[0].bitcode:
        from .cuda.stages import compile_cuda  # most workers never need it

        return compile_cuda(job, linker)
    fastmath = code.fastmath or any(native.fastmath for native in natives)
    with _context_for(code.name) as context, specialize_python(job, libdevice, context) as module:
        calls = bool(natives or code.externals) and _calls(module)
        compiled = _emit(
            module,
            job.target,
            job.tuning,
            fastmath,
            code.line_info,
            linker,
            libdevice,
            links_of(code),
        )
    return replace(
        compiled,
        shared_bytes=compiled.shared_bytes
        if (natives or code.externals) and job.target != CPU
        else shared_layout(job)[1],
        extra_shared_bytes=extra_shared_bytes(job),
        brief=code.is_function and not compiled.has_loops and not calls,
    )


def _compile_native(job: NativeJob, libdevice: str, linker: Linker) -> Compiled:
    from .native.stages import read_job, specialize_native  # most workers never need it

    code, target = read_job(job)
    with (
        _context_for(code.name) as context,
        specialize_native(job, code, target, libdevice, context) as module,
    ):
        return _emit(
            module, target, job.tuning, code.fastmath, False, linker, libdevice, links_of(code)
        )


def compile_job(job: "Job | NativeJob | CudaSurvey", libdevice: str, linker: Linker) -> Compiled:
    if not isinstance(job, Job | NativeJob):
        from .cuda.stages import answer

        return answer(job, linker())
    if older := stand_in_for(job.target):
        compiled = compile_job(replace(job, target=older), libdevice, linker)
        return replace(compiled, binary=f"{compiled.ptx}\0".encode(), occupancy=None)
    if job.tuning == UNOPTIMIZED:
        from .unoptimized import unoptimized

        return unoptimized(job, lambda plain: compile_job(plain, libdevice, linker))
    start = time.perf_counter()
    with watching_stages() as stages:
        if isinstance(job, NativeJob):
            compiled, block = _compile_native(job, libdevice, linker), job.block
            compiled = Provenance(job).added_to(compiled)
        else:
            compiled, block = _compile_python(job, libdevice, linker), job.shape.block
    compiled = with_figures(compiled, job.target, block, stages.seconds)
    return replace(compiled, seconds=time.perf_counter() - start)
