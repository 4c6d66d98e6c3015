"""One compile: fold, link, optimize, emit. Runs in a worker, where LLVM may end the process."""

import functools
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from ..core import abi
from ..core.errors import CompileError
from ..core.job import Compiled, Job
from .addresses import share_addresses
from .approximations import hide_operands
from .cpu_entry import cpu_entry
from .errata import avoid_errata
from .fold import shared_layout
from .gpu_entry import extra_shared_bytes, gpu_entry
from .instructions import select_instructions
from .jitlink import JitLink
from .narrow import narrow
from .support import Signature, support
from .targets import CPU, PTX_VERSIONS

# How large a loop may grow by full unrolling, in LLVM's units. Only an unrolled loop turns the
# entries of a folded table into constants, so more is allowed where there is one.
_UNROLL_LIMIT = 1000
_UNROLL_LIMIT_WITH_TABLES = 12000

# LLVM's options, as on the CPU (its defaults) and on a GPU.
_OPTIONS = {
    # Unrolling a grid-stride loop costs a division, and puts several loads in flight.
    "scev-cheap-expansion-budget": (4, 32),
    # One test of all three axes is quicker than three that each wait for a special register.
    "bonus-inst-threshold": (1, 6),
}


@functools.cache
def _machine(target: str) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    # As nvcc's default: otherwise libdevice's hypot takes an approximate root.
    llvm.set_option("proteus", "-nvvm-reflect-add=__CUDA_PREC_SQRT=1")
    if target != CPU:
        nvptx = llvm.Target.from_triple("nvptx64-nvidia-cuda")
        return nvptx.create_target_machine(target, f"+ptx{PTX_VERSIONS[target]}", opt=3)
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        llvm.get_host_cpu_name(),
        llvm.get_host_cpu_features().flatten(),
        opt=3,
        reloc="pic",
        codemodel="small",
    )


def _parse(text: str, machine: Any, context: Any) -> Any:
    # The layout comes first, since the parser takes alignments from it.
    header = f'target datalayout = "{machine.target_data}"\ntarget triple = "{machine.triple}"\n'
    module = llvm.parse_assembly(header + text, context)
    module.verify()
    return module


def _undefined(module: Any, prefix: str) -> list[Any]:
    return [f for f in module.functions if f.is_declaration and f.name.startswith(prefix)]


def _signature(function: Any) -> Signature:
    result, *arguments = map(str, function.global_value_type.elements)
    return Signature(result, tuple(arguments))


def _run(module: Any, machine: Any, *passes: str) -> None:
    manager = llvm.create_new_module_pass_manager()
    for name in passes:
        getattr(manager, f"add_{name}_pass")()
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    manager.run(module, llvm.create_pass_builder(machine, tuning))


@functools.lru_cache(maxsize=64)
def _libdevice_part(path: str, names: frozenset[str], target: str) -> str:
    """The functions named and what they call. Parsing all of libdevice takes 30 ms or more."""
    machine, bitcode = _machine(target), Path(path).read_bytes()
    with llvm.create_context() as context, llvm.parse_bitcode(bitcode, context) as library:
        library.triple, library.data_layout = machine.triple, str(machine.target_data)
        for function in library.functions:
            if function.name not in names and not function.is_declaration:
                function.linkage = "internal"
        _run(library, machine, "global_dead_code_eliminate")
        # The same instruction, but LLVM knows of this one that it makes no NaN of a number.
        return re.sub(r"(call .*@llvm)\.nvvm\.fabs\.(f32|f64)\(", r"\1.fabs.\2(", str(library))


def _link_libdevice(module: Any, path: str, target: str, context: Any) -> None:
    if names := frozenset(function.name for function in _undefined(module, "__nv_")):
        module.link_in(llvm.parse_assembly(_libdevice_part(path, names, target), context))
        for name in names:
            module.get_function(name).linkage = "internal"


def _assemble(job: Job, machine: Any, context: Any) -> Any:
    """The entry point with the kernel inlined, so that every later pass sees the constants."""
    module = _parse(cpu_entry(job) if job.target == CPU else gpu_entry(job), machine, context)
    module.link_in(_parse(job.code.ir, machine, context))
    module.get_function(abi.BODY).linkage = "internal"
    wanted = {function.name: _signature(function) for function in _undefined(module, "proteus.")}
    if wanted:
        module.link_in(_parse(support(job, wanted), machine, context))
    _run(module, machine, "always_inliner", "global_dead_code_eliminate")
    return module


def _rewritten(module: Any, rewrite: Callable[[str], str], machine: Any, context: Any) -> Any:
    with module:
        _run(module, machine, "instruction_namer")
        rewritten = llvm.parse_assembly(rewrite(str(module)), context)
    rewritten.verify()
    return rewritten


def _prepare(text: str) -> str:
    return narrow(share_addresses(text))


def _finish(text: str) -> str:
    """The optimizer widens some clamps again."""
    return select_instructions(narrow(text))


def _optimize(module: Any, job: Job, machine: Any) -> None:
    has_tables = any(
        parameter.type == "ptr" and fact.constant
        for parameter, fact in zip(job.code.parameters, job.facts, strict=True)
    )
    limit = _UNROLL_LIMIT_WITH_TABLES if has_tables else _UNROLL_LIMIT
    options = {name: values[job.target != CPU] for name, values in _OPTIONS.items()}
    for name, value in {"unroll-threshold": limit, **options}.items():
        llvm.set_option("proteus", f"-{name}={value}")
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization = tuning.slp_vectorization = job.target == CPU
    builder = llvm.create_pass_builder(machine, tuning)
    builder.getModulePassManager().run(module, builder)


def _optimized(job: Job, libdevice: str, machine: Any, context: Any) -> Any:
    try:
        module = _assemble(job, machine, context)
        if job.target != CPU:
            _run(module, machine, "sroa", "simplify_cfg", "instruction_combine", "simplify_cfg")
            module = _rewritten(module, _prepare, machine, context)
            _link_libdevice(module, libdevice, job.target, context)
    except RuntimeError as error:
        raise CompileError(f"LLVM refuses the IR of {job.code.name}: {error}") from None
    _optimize(module, job, machine)
    return module if job.target == CPU else _rewritten(module, _finish, machine, context)


def _has_loop(module: Any) -> bool:
    """Whether any branch goes to a block at or before its own."""
    for function in module.functions:
        seen = set()
        for block in function.blocks:
            seen.add(block)
            *_, last = block.instructions
            if any(operand in seen for operand in last.operands):
                return True
    return False


def compile_job(job: Job, libdevice: str, linker: Callable[[], JitLink]) -> Compiled:
    start = time.perf_counter()
    machine = _machine(job.target)
    # A context for each compile: a shared one renames types, and never frees constants.
    with llvm.create_context() as context, _optimized(job, libdevice, machine, context) as module:
        ir = str(module)
        brief = job.code.is_function and not _has_loop(module)
        if job.target == CPU:
            binary, ptx = machine.emit_object(module), None
        else:
            ptx = avoid_errata(machine.emit_assembly(module))
    registers = spill_bytes = None
    if ptx is not None:
        ptx = ptx if job.code.fastmath else hide_operands(ptx)
        linked = linker().link(ptx, job.target, ["-lineinfo"] if job.code.line_info else [])
        binary, registers, spill_bytes = linked.cubin, linked.registers, linked.spill_bytes
    return Compiled(
        binary=binary,
        ir=ir,
        ptx=ptx,
        registers=registers,
        spill_bytes=spill_bytes,
        shared_bytes=shared_layout(job)[1],
        extra_shared_bytes=extra_shared_bytes(job),
        brief=brief,
        seconds=time.perf_counter() - start,
    )
