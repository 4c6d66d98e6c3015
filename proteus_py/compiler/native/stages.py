"""The stages that turn a native function's bitcode into its optimized specialization.

The generic code is simplified first, much as in the program's own build. That settles how it
rounds, and leaves plain loads in the entry point in place of C++'s layers of closures and copies.
"""

import re
from dataclasses import replace
from functools import partial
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
from .float_guards import guard_floats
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
_FLOAT_TYPES = ("half", "float", "double", "x86_fp80", "fp128")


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


def _with_float_guards(text: str, code: NativeCode, folds_any: bool, is_unoptimized: bool) -> str:
    if code.is_kernel or code.fastmath or not any(name in text for name in _FLOAT_TYPES):
        return text
    places = [fold.place for fold in code.folds if fold.place]
    folded = {fold.argument for fold in code.folds}  # a struct passed by value is a pointer too
    folded.update(place.root for place in places if isinstance(place.root, int))
    if folds_any:
        folded.update(range(len(code.argument_sizes)))
    follows_pointers = any(len(place.offsets) > 1 for place in places)
    return guard_floats(text, folded, follows_pointers, is_unoptimized)


def _with_fusions(text: str, code: NativeCode, source: str) -> str:
    contracts = rounding.has_contraction(source)
    return edit_functions(text, lambda all_: rounding.fix_fusions(all_, code, text, contracts))


def _read(code: NativeCode, machine: Any, context: Any) -> tuple[str, bool]:
    """The text, and whether the program's own build left any of it unoptimized."""
    with llvm.parse_bitcode(code.bitcode, context) as module:
        if module.triple.partition("-")[0] != machine.triple.partition("-")[0]:
            raise CompileError(f"{code.name} was built for {module.triple}; build it again")
        module.verify()
        run(module, machine, "instruction_namer")
        given = str(module)
    text = _hold_back(with_entry_point(given, code))
    if " half" in text and "itofp " in text:
        text = edit_functions(text, rounding.keep_half_overflows)
    return _for_gpu(text, code) if code.is_kernel else text, " optnone " in given


def settled(
    code: NativeCode,
    target: str,
    libdevice: str,
    context: Any,
    effort: str = HIGH,
    folds_any: bool = False,
) -> Any:
    """The generic code as ENTRY, in a form that gives the same answers whatever is folded.
    `folds_any` is for a caller that may fold what any pointer points to."""
    machine = machine_for(target)
    if code.link or code.externals:
        from ..linking.bitcode import with_inputs

        code = with_inputs(code, target, context)
    (source, is_unoptimized), inlines = _read(code, machine, context), False
    module = parse(source, context)
    guard = partial(
        _with_float_guards, code=code, folds_any=folds_any, is_unoptimized=is_unoptimized
    )
    if is_unoptimized and not code.is_kernel:  # even the source's own constants were not folded
        run(module, machine, "sroa")
        module = rewritten(
            module, lambda text: guard(_with_fusions(text, code, source)), machine, context
        )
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
        return fixed if is_unoptimized else guard(fixed)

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
