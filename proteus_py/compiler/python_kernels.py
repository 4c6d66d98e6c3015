"""Folds and optimizes the generic IR of a Python kernel or function."""

from typing import Any

from ..core import abi
from ..core.candidate import read_tuning
from ..core.effort import LOW
from ..core.job import Job
from .addresses import share_addresses
from .cpu_entry import cpu_entry, has_rows
from .gpu_entry import gpu_entry
from .instructions import select_instructions
from .levels import keep_math_calls
from .libdevice import link_libdevice
from .marks import mark
from .narrow import narrow
from .neighbours import share_neighbours
from .passes import machine_for, optimize, parse_for, rewritten, run, undefined
from .prefetch import add_prefetches
from .rows import define_row
from .support import Signature, support
from .table_loops import mark_table_loops, unroll_table_loops
from .targets import CPU, is_amd

# Folded branches go first: sinking code through them is slow, and reverses the order of loads.
_TIDYING = ("sroa", "sccp", "simplify_cfg", "instruction_combine", "simplify_cfg")


def _signature(function: Any) -> Signature:
    result, *arguments = map(str, function.global_value_type.elements)
    return Signature(result, tuple(arguments))


def _assemble(job: Job, machine: Any, context: Any) -> Any:
    """The entry point with the kernel inlined, so that every later pass sees the constants."""
    module = parse_for(cpu_entry(job) if job.target == CPU else gpu_entry(job), machine, context)
    module.link_in(parse_for(job.code.ir, machine, context))
    module.get_function(abi.BODY).linkage = "internal"
    for number, linked in enumerate(job.code.linked):
        if isinstance(linked, str):
            other = parse_for(linked, machine, context)
            other.get_function(abi.BODY).name = f"linked.{number}"
            module.link_in(other)
            module.get_function(f"linked.{number}").linkage = "internal"
    wanted = {function.name: _signature(function) for function in undefined(module, "proteus.")}
    if wanted:
        module.link_in(parse_for(support(job, wanted), machine, context))
    run(module, machine, "always_inliner", "global_dead_code_eliminate")
    return module


def _prepare(text: str) -> str:
    return mark_table_loops(narrow(share_addresses(text)))


def _finish(text: str) -> str:
    """The optimizer widens some clamps again."""
    return select_instructions(narrow(share_neighbours(text)))


def specialize_python(job: Job, libdevice: str, context: Any) -> Any:
    machine, wish = machine_for(job.target), read_tuning(job.tuning)
    module = _assemble(job, machine, context)
    mark("fold", module)
    if job.target != CPU:
        run(module, machine, *_TIDYING)
        module = rewritten(module, _prepare, machine, context)
        module = unroll_table_loops(module, machine, context, wish.effort)
        if wish.effort == LOW and not job.code.fastmath:  # a callee would not flush denormals
            module = rewritten(module, keep_math_calls, machine, context)
        if is_amd(job.target):
            from .amd.dialect import once_inlined

            module = rewritten(module, once_inlined, machine, context)
        link_libdevice(module, libdevice, job.target, context, precise_sqrt=True)
    elif has_rows(job):
        run(module, machine, *_TIDYING)
        module = rewritten(module, define_row, machine, context)
        run(module, machine, "always_inliner", "global_dead_code_eliminate")
    has_native_code = any(not isinstance(linked, str) for linked in job.code.linked)
    if has_native_code:
        from .native.hosting import with_native_code  # most workers never need it

        module = with_native_code(module, job, libdevice, context)
    if job.code.externals:
        from .linking.bitcode import link_externals

        link_externals(module, job, libdevice, context)
    is_mixed = has_native_code or bool(job.code.externals)
    has_tables = (job.target == CPU or is_mixed) and any(
        parameter.type == "ptr" and fact.constant
        for parameter, fact in zip(job.code.parameters, job.facts, strict=True)
    )
    mark("prepare", module)
    optimize(module, job.target, has_tables, wish)
    if job.target == CPU and has_rows(job) and not is_mixed:
        return rewritten(module, add_prefetches, machine, context)
    if job.target == CPU or has_native_code or is_amd(job.target):
        return module
    return rewritten(module, _finish, machine, context)
