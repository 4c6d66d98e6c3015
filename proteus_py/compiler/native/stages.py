"""The stages that turn a native function's bitcode into its optimized specialization.

The generic code is simplified first, much as in the program's own build. That settles how it
rounds, and leaves plain loads in the entry point in place of C++'s layers of closures and copies.
"""

import re
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm

from ...core.errors import CompileError
from ...core.native import ENTRY, NativeCode, NativeJob
from ...core.packing import unpack
from ..libdevice import link_libdevice
from ..passes import machine_for, optimize, parse, rewritten, run, simplify
from ..targets import CPU, PTX_VERSIONS, check_target
from . import rounding
from .imports import declare_imports, read_from_table
from .inlining import drop_architecture, force_inlining, use_this_processor
from .launch import fold_launch
from .linkage import check_references, internalize, with_entry_point
from .shared_arrays import MARKER, size_shared_arrays
from .text import Function, edit_functions
from .values import fold_values, has_tables

# Pragmas that LLVM would obey at once. They are held back until the loops' counts are folded.
_HINT = re.compile(r'!"(llvm\.loop\.(?:unroll\.count|vectorize|interleave|distribute))')


def read_job(job: NativeJob) -> tuple[NativeCode, str]:
    """The code, and the target to compile it for."""
    try:
        code = unpack(job.code, NativeCode)
    except ValueError:
        raise CompileError(
            "the program holds code that this release of proteus-py cannot read; "
            "build it again, or upgrade"
        ) from None
    if code.is_kernel == (check_target(job.target) == CPU):
        kind = "a CUDA kernel" if code.is_kernel else "a host function"
        raise CompileError(f"{code.name} is {kind}, and cannot be compiled for {job.target}")
    if len(job.values) != len(code.folds):
        raise CompileError(f"{code.name} folds {len(code.folds)} values, not {len(job.values)}")
    is_specific = code.architecture == job.target + "a" and code.architecture in PTX_VERSIONS
    return code, code.architecture if is_specific else job.target


class _Stages:
    def __init__(self, job: NativeJob, code: NativeCode, target: str, context: Any) -> None:
        self._job, self._code, self._target, self._context = job, code, target, context
        self._machine = machine_for(target)
        self._contracts = self._inlines = False

    def _rewritten(self, module: Any, rewrite: Callable[[str], str]) -> Any:
        return rewritten(module, rewrite, self._machine, self._context)

    def _for_gpu(self, text: str) -> str:
        def edit(functions: list[Function]) -> None:
            drop_architecture(functions)
            if not self._code.precise_division:
                flushes = '"nvvm-reflect-ftz", i32 1' in text
                rounding.approximate_divisions(functions, self._code, flushes)

        self._contracts = rounding.has_contraction(text)
        return edit_functions(declare_imports(text, self._code), edit)

    def _generic(self, libdevice: str) -> Any:
        code = self._code
        with llvm.parse_bitcode(code.bitcode, self._context) as module:
            if module.triple.partition("-")[0] != self._machine.triple.partition("-")[0]:
                raise CompileError(f"{code.name} was built for {module.triple}; build it again")
            module.verify()
            run(module, self._machine, "instruction_namer")
            text = _HINT.sub(r'!"held.\1', with_entry_point(str(module), code))
        module = parse(self._for_gpu(text) if code.is_kernel else text, self._context)
        internalize(module, code)
        if code.is_kernel:
            link_libdevice(module, libdevice, self._target, self._context, code.precise_sqrt)
        simplify(module, self._target)
        return module

    def _settle(self, text: str) -> str:
        code = self._code

        def edit(functions: list[Function]) -> None:
            rounding.fix_fusions(functions, code, text, self._contracts)
            self._inlines = force_inlining(functions, code.is_kernel)
            if not code.is_kernel:
                features = llvm.get_host_cpu_features().flatten()
                use_this_processor(functions, text, llvm.get_host_cpu_name(), features)

        settled = edit_functions(text, edit)
        return settled if code.is_kernel or code.fastmath else rounding.fix_library_calls(settled)

    def _fold(self, functions: list[Function]) -> str:
        entry = next(function for function in functions if function.name == f"@{ENTRY}")
        if self._code.is_kernel:
            fold_launch(entry, functions, self._job)
        return fold_values(entry, self._code, self._job.values)

    def _folded(self, text: str) -> str:
        return edit_functions(text.replace('!"held.llvm.', '!"llvm.'), self._fold)

    def specialized(self, libdevice: str) -> Any:
        code, target = self._code, self._target
        module = self._rewritten(self._generic(libdevice), self._settle)
        if self._inlines:
            simplify(module, target)
        module = self._rewritten(module, self._folded)
        if any(function.name == MARKER[1:] for function in module.functions):
            run(module, self._machine, "sroa", "instruction_combine", "sroa", "sccp")
            module = self._rewritten(module, size_shared_arrays)
        optimize(module, target, has_tables(code, self._job.values))
        if code.is_kernel and code.imports:
            module = self._rewritten(module, lambda text: read_from_table(text, code))
        check_references(module, code)
        return module


def specialize_native(
    job: NativeJob, code: NativeCode, target: str, libdevice: str, context: Any
) -> Any:
    return _Stages(job, code, target, context).specialized(libdevice)
