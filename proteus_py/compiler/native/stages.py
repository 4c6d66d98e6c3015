"""The stages that turn a native function's bitcode into its optimized specialization.

The generic code is simplified first, much as in the program's own build. That settles how it
rounds, and leaves plain loads in the entry point in place of C++'s layers of closures and copies.
"""

import re
from dataclasses import replace
from typing import Any

import llvmlite.binding as llvm

from ...core.candidate import read_tuning
from ...core.effort import HIGH
from ...core.errors import CompileError
from ...core.native import ENTRY, NativeCode, NativeJob
from ...core.packing import unpack
from ..libdevice import link_libdevice
from ..marks import mark
from ..passes import machine_for, optimize, parse, rewritten, run, simplify
from ..targets import CPU, check_target, is_amd, target_for
from . import rounding
from .imports import declare_imports, read_from_table
from .inlining import drop_architecture, force_inlining, use_this_processor
from .launch import fold_launch
from .linkage import check_references, internalize, with_entry_point
from .math_calls import release_math, simplified_around_math
from .shared_arrays import MARKER, size_shared_arrays
from .text import Function, edit_functions, named
from .values import fold_values, has_tables

# LLVM would obey these pragmas, and answer __builtin_constant_p, before anything is folded.
_PREMATURE = re.compile(
    r'(!"|@)llvm\.(loop\.(?:unroll\.count|vectorize|interleave|distribute)|is\.constant\.)'
)


def _hold_back(text: str) -> str:
    return _PREMATURE.sub(r"\1held.llvm.\2", text)


def release(text: str) -> str:
    """LLVM obeys `unroll(full)` whatever the size, and a folded count may be any number. It obeys
    a plain `unroll` in the same way, up to a limit."""
    text = text.replace('!"llvm.loop.unroll.full"', '!"llvm.loop.unroll.enable"')
    return re.sub(r'(!"|@)held\.llvm\.', r"\1llvm.", release_math(text))


def check_kind(code: NativeCode, target: str) -> None:
    if code.is_kernel == (check_target(target) == CPU):
        kind = "a CUDA kernel" if code.is_kernel else "a host function"
        raise CompileError(f"{code.name} is {kind}, and cannot be compiled for {target}")


def read_job(job: NativeJob) -> tuple[NativeCode, str]:
    """The code, and the target to compile it for."""
    try:
        code = unpack(job.code, NativeCode)
    except ValueError:
        raise CompileError(
            "the program holds code that this release of proteus-py cannot read; "
            "build it again, or upgrade"
        ) from None
    check_kind(code, job.target)
    if len(job.values) != len(code.folds):
        raise CompileError(f"{code.name} folds {len(code.folds)} values, not {len(job.values)}")
    code = replace(code, link=job.link + code.link)
    return code, target_for([code.architecture], job.target)


def _for_gpu(text: str, code: NativeCode) -> str:
    def edit(functions: list[Function]) -> None:
        drop_architecture(functions)
        if is_amd(code.architecture):
            from ..amd.hip_kernels import as_function

            as_function(functions)
        if not code.precise_division:
            rounding.approximate_divisions(functions, code, '"nvvm-reflect-ftz", i32 1' in text)

    if code.built_by_nvcc and code.fastmath:
        text = rounding.approximate_library_calls(text)
    return edit_functions(declare_imports(text, code), edit)


def _read(code: NativeCode, machine: Any, context: Any) -> str:
    with llvm.parse_bitcode(code.bitcode, context) as module:
        if module.triple.partition("-")[0] != machine.triple.partition("-")[0]:
            raise CompileError(f"{code.name} was built for {module.triple}; build it again")
        module.verify()
        run(module, machine, "instruction_namer")
        text = _hold_back(with_entry_point(str(module), code))
    if " half" in text and "itofp " in text:
        text = edit_functions(text, rounding.keep_half_overflows)
    return _for_gpu(text, code) if code.is_kernel else text


def settled(code: NativeCode, target: str, libdevice: str, context: Any, effort: str = HIGH) -> Any:
    """The generic code as ENTRY, in a form that gives the same answers whatever is folded."""
    machine = machine_for(target)
    if code.link or code.externals:
        from ..linking.bitcode import with_inputs

        code = with_inputs(code, target, context)
    source, inlines = _read(code, machine, context), False
    module = parse(source, context)
    internalize(module, code)
    if code.is_kernel:
        link_libdevice(module, libdevice, target, context, code.precise_sqrt)
    module = simplified_around_math(module, target, context)

    def settle(text: str) -> str:
        def edit(functions: list[Function]) -> None:
            nonlocal inlines
            rounding.fix_fusions(functions, code, text, rounding.has_contraction(source))
            inlines = effort == HIGH and force_inlining(functions, code.is_kernel)
            if not code.is_kernel:
                features = llvm.get_host_cpu_features().flatten()
                use_this_processor(functions, text, llvm.get_host_cpu_name(), features)

        fixed = edit_functions(text, edit)
        return fixed if code.is_kernel or code.fastmath else rounding.fix_library_calls(fixed)

    module = rewritten(module, settle, machine, context)
    if inlines:
        simplify(module, target)
    return module


def with_sized_arrays(module: Any, target: str, context: Any) -> Any:
    if all(function.name != MARKER[1:] for function in module.functions):
        return module
    machine = machine_for(target)
    run(module, machine, "sroa", "instruction_combine", "sroa", "sccp")
    return rewritten(module, size_shared_arrays, machine, context)


def specialize_native(
    job: NativeJob, code: NativeCode, target: str, libdevice: str, context: Any
) -> Any:
    def fold(functions: list[Function]) -> str:
        if code.is_kernel:
            fold_launch(named(functions, ENTRY), functions, job.block, job.grid, code.max_registers)
        return fold_values(named(functions, ENTRY), code, job.values)

    def rewrite(text: str) -> str:
        text = edit_functions(release(text), fold)
        if not is_amd(target):
            return text
        from ..amd.hip_kernels import as_kernel

        return as_kernel(text)

    machine, wish = machine_for(target), read_tuning(job.tuning)
    module = settled(code, target, libdevice, context, wish.effort)
    mark("prepare", module)
    module = rewritten(module, rewrite, machine, context)
    module = with_sized_arrays(module, target, context)
    mark("fold", module)
    optimize(module, target, has_tables(code, job.values), wish)
    if code.is_kernel and code.imports:
        module = rewritten(module, lambda text: read_from_table(text, code), machine, context)
    check_references(module, code)
    return module
