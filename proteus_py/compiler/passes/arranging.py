"""Does what a candidate asks of a GPU kernel's threads and pointers, and says what its launches and
its autotuner need to know of the result."""

from dataclasses import replace

from ...core.behaviour import Behaviour, Hint
from ...core.directives import read_directives
from ...core.effort import HIGH
from ...core.job import Shape
from ..analysis.survey import Survey
from ..kernel import Kernel
from ..optimizer import inline_marked, tidy
from .checked_pointers import note_footprints
from .guarded_tables import folded_blocks, write_guards
from .remap_threads import Tiling, remap, tiling_for

# These only tune a kernel for the block that its author chose. Others give a launch its meaning.
_TUNING_DIRECTIVES = frozenset(["maxntid", "minnctapersm", "maxnreg"])
_TUNING_ATTRIBUTES = frozenset(["nvvm.maxntid", "nvvm.minctasm", "nvvm.maxnreg"])
_LAUNCH_ATTRIBUTES = ("nvvm.reqntid", "nvvm.cluster_dim", "nvvm.maxclusterrank")
_OF_POINTERS = Hint.HAS_ALIASES | Hint.HAS_RUNS


def _hints(kernel: Kernel, survey: Survey, can_overlap: bool) -> Hint:
    declares = read_directives(kernel.declared.directives).keys() - _TUNING_DIRECTIVES
    if declares or survey.function.attributes & _LAUNCH_ATTRIBUTES or kernel.tuning.effort != HIGH:
        return Hint(0)
    hints = survey.hints()
    if can_overlap and not (survey.effects.unseen or survey.effects.overlaps or survey.may_wait):
        hints |= Hint.MAY_OVERLAP
    if not kernel.is_rival:  # its facts have said all that is known of its pointers
        return hints & ~_OF_POINTERS
    has_tables = not (kernel.guarded or kernel.tuning.no_values) and survey.tables
    return hints | Hint.HAS_TABLES if has_tables else hints


def _tiling(kernel: Kernel, survey: Survey, hints: Hint) -> Tiling | None:
    block, grid = kernel.shape.block, [size for size in kernel.shape.grid if size]
    if not (block and len(grid) == 3 and survey.arrangements and hints & survey.arrangements.hints):
        return None
    return tiling_for(kernel.tuning, block, grid, survey.arrangements)


def _is_proved(kernel: Kernel, survey: Survey, is_moved: bool) -> bool:
    """A body that a guard turns to is the same kernel on other values, so it has no race either."""
    if is_moved:
        return (kernel.is_rival or survey.are_distinct) and survey.is_independent()
    return not kernel.is_rival or survey.is_independent(folded_blocks(survey.function))


def _move(kernel: Kernel, survey: Survey, tiling: Tiling) -> None:
    remap(survey, tiling)
    if tiling.block != kernel.shape.block:
        survey.function.attributes -= _TUNING_ATTRIBUTES
        kernel.declared = replace(kernel.declared, directives="")
    kernel.shape = Shape(tiling.block, tiling.grid)
    kernel.geometry = replace(kernel.geometry, grid=tiling.grid, block=tiling.block)


def arrange(kernel: Kernel, can_overlap: bool) -> None:
    """`can_overlap` says that its GPU can start a kernel before the last one has ended."""
    tuning, shape = kernel.tuning, kernel.shape
    if not (kernel.is_rival or shape.block):
        return
    entry = kernel.code.view.function(kernel.entry)
    assert entry
    survey = Survey(entry, shape, kernel.imports)
    hints = _hints(kernel, survey, can_overlap)
    tiling = _tiling(kernel, survey, hints)
    asks_facts = (tuning.noalias or tuning.vectors) and hints & (_OF_POINTERS | Hint.IS_NARROW)
    uses_facts = kernel.is_rival and bool(tiling or (asks_facts and all(shape.grid)))
    footprints = tuple(survey.footprints(uses_facts and tuning.vectors) if kernel.is_rival else ())
    kernel.behaviour = Behaviour(
        survey.size,
        int(hints),
        not _is_proved(kernel, survey, bool(tiling or uses_facts)),
        survey.obstacle or ("" if kernel.is_rival or survey.keeps_to_arrays else "takes addresses"),
        footprints,
        uses_facts or (tuning.tables and any(isinstance(g.root, int) for g in kernel.guarded)),
        survey.tables if Hint.HAS_TABLES in hints else kernel.behaviour.tables,
        is_guarded=folded_blocks(entry) is not None,
    )
    overlaps = tuning.overlap and Hint.MAY_OVERLAP in hints
    kernel.geometry = replace(kernel.geometry, overlaps=overlaps)
    if not (uses_facts or tiling or kernel.guarded):
        return
    kernel.code.replace(entry.module)  # it is changed from here on
    if uses_facts:
        note_footprints(survey, footprints)
    if tiling:
        _move(kernel, survey, tiling)
    if kernel.guarded:
        write_guards(entry, kernel.guarded, kernel.shape.block)
        inline_marked(kernel.code)
    tidy(kernel.code)
