"""LLVM's target machines and passes, as every compile sets them up."""

import functools
import re
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm

from ..core.candidate import Tuning
from ..core.effort import HIGH, LOW
from .levels import LEVELS
from .targets import CPU, PTX_VERSIONS, is_amd

# How large a loop may grow by full unrolling, in LLVM's units. Only an unrolled loop turns the
# entries of a folded table into constants, so more is allowed where there is one.
_UNROLL_LIMIT = 1000
_UNROLL_LIMIT_WITH_TABLES = 12000
_CLANG_UNROLL_LIMIT = 300
_SMALL_UNROLL_LIMIT = 150
_PRAGMA_LIMIT = 16 << 10  # LLVM's own
_MORE_UNROLLING = 6
_UNSWITCH_LIMITS = (50, 800)  # LLVM's own, and a candidate's
_ANY_COUNT = (1 << 32) - 1

# The time of the SLP vectorizer grows with the square of the number of paths that bring floats to
# one place, as the cases of a switch do. With a hundred it is most of a minute.
_MOST_PATHS = 16
_FEW_BLOCKS = 64
_WIDE_PHI = re.compile(rf" = phi [a-z ]*(?:float|double) (?:\[[^]\n]*\], ){{{_MOST_PATHS}}}\[")

# LLVM's options, as on the CPU (its defaults) and on a GPU.
_OPTIONS = {
    # Unrolling a grid-stride loop costs a division, and puts several loads in flight.
    "scev-cheap-expansion-budget": (4, 32),
    # One test of all three axes is quicker than three that each wait for a special register.
    "bonus-inst-threshold": (1, 6),
}


@functools.cache
def machine_for(target: str, effort: str = HIGH) -> Any:
    opt = LEVELS[effort].codegen
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    if is_amd(target):
        amdgpu = llvm.Target.from_triple("amdgcn-amd-amdhsa")
        return amdgpu.create_target_machine(target, opt=opt, reloc="pic", codemodel="small")
    if target != CPU:
        nvptx = llvm.Target.from_triple("nvptx64-nvidia-cuda")
        return nvptx.create_target_machine(target, f"+ptx{PTX_VERSIONS[target]}", opt=opt)
    llvm.initialize_native_asmparser()  # for the inline assembly of C code
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        llvm.get_host_cpu_name(),
        llvm.get_host_cpu_features().flatten(),
        opt=opt,
        reloc="pic",
        codemodel="small",
    )


def parse(text: str, context: Any) -> Any:
    module = llvm.parse_assembly(text, context)
    module.verify()
    return module


def parse_for(text: str, machine: Any, context: Any) -> Any:
    """IR that names no target. The layout comes first, since alignments are taken from it."""
    header = f'target datalayout = "{machine.target_data}"\ntarget triple = "{machine.triple}"\n'
    if machine.triple.startswith("amdgcn"):
        from .amd.dialect import respelled

        text = respelled(text)
    return parse(header + text, context)


def undefined(module: Any, prefix: str) -> list[Any]:
    return [f for f in module.functions if f.is_declaration and f.name.startswith(prefix)]


def run(module: Any, machine: Any, *passes: str) -> None:
    manager = llvm.create_new_module_pass_manager()
    for name in passes:
        getattr(manager, f"add_{name}_pass")()
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    manager.run(module, llvm.create_pass_builder(machine, tuning))


def rewritten(module: Any, rewrite: Callable[[str], str], machine: Any, context: Any) -> Any:
    """Consumes `module`. In the text that `rewrite` gets, every value and block has a name."""
    with module:
        run(module, machine, "instruction_namer")
        return parse(rewrite(str(module)), context)


def set_options(options: dict[str, int]) -> None:
    for name, value in options.items():
        llvm.set_option("proteus", f"-{name}={value}")


def _has_wide_phi(module: Any, machine: Any) -> bool:
    if sum(1 for function in module.functions for _ in function.blocks) <= _FEW_BLOCKS:
        return False
    with module.clone() as copy:
        run(copy, machine, "sroa", "simplify_cfg")
        return bool(_WIDE_PHI.search(str(copy)))


def _pipeline(module: Any, target: str, unroll_limit: int, is_last: bool, wish: Tuning) -> None:
    """An option lasts for the process, so each is set every time."""
    level, vectorizes = LEVELS[wish.effort], is_last and target == CPU and wish.effort != LOW
    unrolls = is_last and wish.unroll != "less" and level.most_unrolled is None
    options = {name: values[target != CPU] for name, values in _OPTIONS.items()}
    options["unroll-threshold"] = unroll_limit
    options["unroll-max-count"] = _ANY_COUNT if unrolls else 1  # of loops that remain loops
    options["enable-nontrivial-unswitch"] = int(wish.unswitch)
    options["unswitch-threshold"] = _UNSWITCH_LIMITS[wish.unswitch]
    options["pragma-unroll-threshold"] = _PRAGMA_LIMIT if wish.effort == HIGH else unroll_limit
    set_options(options)
    tuning = llvm.create_pipeline_tuning_options(speed_level=level.passes)
    if level.inline_limit is not None:
        tuning.inlining_threshold = level.inline_limit
    tuning.loop_interleaving = unrolls
    tuning.loop_vectorization = vectorizes
    tuning.slp_vectorization = vectorizes and not _has_wide_phi(module, machine_for(target))
    builder = llvm.create_pass_builder(machine_for(target), tuning)
    builder.getModulePassManager().run(module, builder)


def simplify(module: Any, target: str) -> None:
    """Optimizes as clang does, but a loop that stays is left for a pass that knows its count."""
    _pipeline(module, target, _CLANG_UNROLL_LIMIT, False, Tuning())


def optimize(module: Any, target: str, has_tables: bool, wish: Tuning) -> None:
    limit = _UNROLL_LIMIT_WITH_TABLES if has_tables else _UNROLL_LIMIT
    limits = {"": limit, "less": _SMALL_UNROLL_LIMIT, "more": limit * _MORE_UNROLLING}
    most = LEVELS[wish.effort].most_unrolled
    _pipeline(module, target, limits[wish.unroll] if most is None else most, True, wish)
