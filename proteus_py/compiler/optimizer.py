"""LLVM's optimizer, as every compile sets it up."""

import llvmlite.binding as llvm

from ..core.candidate import Tuning
from ..core.effort import HIGH, LOW
from .code import Code
from .levels import LEVELS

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

# LLVM's options, as on the CPU (its defaults) and on a GPU.
_OPTIONS = {
    # Unrolling a grid-stride loop costs a division, and puts several loads in flight.
    "scev-cheap-expansion-budget": (4, 32),
    # One test of all three axes is quicker than three that each wait for a special register.
    "bonus-inst-threshold": (1, 6),
}


def set_options(options: dict[str, int]) -> None:
    for name, value in options.items():
        llvm.set_option("proteus", f"-{name}={value}")


def _has_wide_phi(code: Code) -> bool:
    """It asks llvmlite, since only the first instructions of each block matter."""
    if sum(1 for function in code.llvm.functions for _ in function.blocks) <= _FEW_BLOCKS:
        return False
    copy = code.copy()
    copy.run("sroa", "simplify_cfg")
    for block in (block for function in copy.llvm.functions for block in function.blocks):
        for each in block.instructions:
            if each.opcode != "phi" or sum(1 for _ in each.operands) <= _MOST_PATHS:
                break
            if str(each.type) in ("float", "double"):
                return True
    return False


def _pipeline(code: Code, unroll_limit: int, is_last: bool, tuning: Tuning) -> None:
    """An option lasts for the process, so each is set every time."""
    level, is_gpu = LEVELS[tuning.effort], code.context.is_gpu
    vectorizes = is_last and not is_gpu and tuning.effort != LOW
    unrolls = is_last and tuning.unroll != "less" and level.most_unrolled is None
    options = {name: values[is_gpu] for name, values in _OPTIONS.items()}
    options["unroll-threshold"] = unroll_limit
    options["unroll-max-count"] = _ANY_COUNT if unrolls else 1  # of loops that remain loops
    options["enable-nontrivial-unswitch"] = int(tuning.unswitch)
    options["unswitch-threshold"] = _UNSWITCH_LIMITS[tuning.unswitch]
    options["pragma-unroll-threshold"] = _PRAGMA_LIMIT if tuning.effort == HIGH else unroll_limit
    set_options(options)
    chosen = llvm.create_pipeline_tuning_options(speed_level=level.passes)
    if level.inline_limit is not None:
        chosen.inlining_threshold = level.inline_limit
    chosen.loop_interleaving = unrolls
    chosen.loop_vectorization = vectorizes
    chosen.slp_vectorization = vectorizes and not _has_wide_phi(code)
    builder = llvm.create_pass_builder(code.context.machine, chosen)
    builder.getModulePassManager().run(code.llvm, builder)


def tidy(code: Code) -> None:
    """Brings code to the plain form that our passes expect. Folded branches go first: sinking code
    through them is slow, and reverses the order of loads."""
    code.run("sroa", "sccp", "simplify_cfg", "instruction_combine", "simplify_cfg")


def inline_marked(code: Code) -> None:
    code.run("always_inliner", "global_dead_code_eliminate")


def simplify(code: Code) -> None:
    """Optimizes as clang does, but a loop that stays is left for a pass that knows its count."""
    _pipeline(code, _CLANG_UNROLL_LIMIT, False, Tuning())


def optimize(code: Code, has_tables: bool, tuning: Tuning) -> None:
    limit = _UNROLL_LIMIT_WITH_TABLES if has_tables else _UNROLL_LIMIT
    limits = {"": limit, "less": _SMALL_UNROLL_LIMIT, "more": limit * _MORE_UNROLLING}
    most = LEVELS[tuning.effort].most_unrolled
    _pipeline(code, limits[tuning.unroll] if most is None else most, True, tuning)
