"""Stops folding the values that keep changing. runtime/engine/watch.c says which they are."""

import functools
import struct
from dataclasses import replace

from ..cache.memory import MemoryCache
from ..core.errors import CompileError
from ..inspection.events import timeline
from .background import warn
from .folding import BLOCK, GRID, MOST_GUESSED_BYTES, bytes_in, shape_in, table_in
from .jobs import OVERLAPS_TABLE, launch_facts
from .recipe import Recipe, program_for
from .signature import Call
from .watcher import Admission, Watcher

_MOST_WATCHERS = 1024


def _values_in(recipe: Recipe, call: Call) -> dict[str, bytes]:
    """The bits of all that the recipe folds, by name."""
    folding = recipe.folding

    def bits(words: range) -> bytes:
        return call.words[8 * words.start : 8 * words.stop]

    values = {number.path: bits(number.words) for number in folding.numbers}
    values |= {f"{array.path}.shape": bits(array.words[1:]) for array in folding.shapes}
    for table in folding.tables:
        values[table.path] = repr(shape_in(call, table)).encode() + table_in(call, table).tobytes()
    if recipe.folds_block:
        values[BLOCK] = struct.pack("3q", *call.block)
    axes = zip(GRID, call.grid, recipe.folds_grid, strict=True)
    return values | {name: struct.pack("q", size) for name, size, folds in axes if folds}


watchers: MemoryCache[object, Watcher] = MemoryCache(_MOST_WATCHERS)


def watched(recipe: Recipe) -> Recipe:
    """Gives a new recipe its watcher, and takes out what that has already found changing."""
    names = [*recipe.folding.names, BLOCK, *GRID]
    # Where an array is sized by a constant, every new value keeps a launch waiting for a compile.
    is_impatient = recipe.guesses or recipe.program.wants_pins
    key = (recipe.program.code, recipe.device, tuple(names), is_impatient)
    watcher, _ = watchers.get(key, lambda: Watcher(names, is_impatient))
    return replace(recipe.without(watcher.changing), watcher=watcher)


def unfit_guesses(recipe: Recipe, call: Call, overlap: int) -> frozenset[str]:
    """The arrays that were taken for small tables, and turn out not to be."""
    return frozenset(
        table.path
        for table in recipe.folding.tables
        if table.path in recipe.folding.guessed
        and (overlap & OVERLAPS_TABLE or bytes_in(call, table) > MOST_GUESSED_BYTES)
    )


def _can_drop(recipe: Recipe, call: Call, changing: frozenset[str]) -> bool:
    """Not if the size of an array depends on one of them."""
    if not recipe.program.wants_pins:
        return True
    try:
        program_for(recipe.without(changing), call)
    except CompileError:
        return False
    return BLOCK not in changing


def _warn_of(recipe: Recipe, call: Call, dropped: frozenset[str]) -> None:
    was_folded = {
        BLOCK: not recipe.guesses,
        **{
            name: not recipe.guesses and size is not None
            for name, size in zip(GRID, launch_facts(recipe, call).grid, strict=True)
        },
    }
    names = [
        name if name in was_folded else f"`{name}`"
        for name in sorted(dropped - recipe.folding.guessed)
        if was_folded.get(name, True)
    ]
    if names:
        verbs = "keeps changing, so it is" if len(names) == 1 else "keep changing, so they are"
        remedy = "; take that out of `specialize`" if dropped - was_folded.keys() else ""
        warn(f"{recipe.program.code.name}: {' and '.join(names)} {verbs} no longer folded{remedy}")


def admit(recipe: Recipe, call: Call, overlap: int) -> Admission | None:
    """For a call that found no entry. None if the recipe folds what is now known to be changing."""
    watcher = recipe.watcher
    if watcher is None:
        return Admission.NEW
    before, can_drop = watcher.changing, functools.partial(_can_drop, recipe, call)
    if before != recipe.folding.changing:
        return None
    unfit = unfit_guesses(recipe, call, overlap)
    if not watcher.drop(set(unfit), can_drop):
        admission = watcher.admit(_values_in(recipe, call), can_drop)
        if admission is not None:
            return admission
    dropped = watcher.changing - before
    for name in sorted(dropped & {*recipe.folding.names, BLOCK, *GRID}):
        subject = name if name in (BLOCK, *GRID) else f"`{name}`"
        why = "is no small, unwritten table after all" if name in unfit else "keeps changing"
        text = f"{subject} {why}, so it is no longer folded"
        timeline.add("unfolded", recipe.program.code.name, text)
    _warn_of(recipe, call, dropped)
    # A grid that the code does not depend on told entries apart, but no autotuners.
    grids = zip(GRID, launch_facts(recipe, call).grid, strict=True)
    if dropped - {name for name, size in grids if size is None}:
        for tuner in list(watcher.tuners):
            tuner.retire()
    return None
