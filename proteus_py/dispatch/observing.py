"""Has the arguments of a plan's first launches noted, for `inspection/advice`."""

import functools
import json
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from .. import _runtime
from ..frontend.source.routine import Routine
from ..inspection import names
from ..inspection.counters import TRIAL_VARIABLE, counters_of
from ..inspection.names import GUESSED, MARKED
from .folding import MOST_GUESSED_BYTES, Folding, bytes_in
from .signature import HOST, Argument, Call

if TYPE_CHECKING:
    from ..frontend.source.program import Program

_SIGNED, _UNSIGNED, _REAL, _SHAPE, _TABLE = range(5)  # as in runtime/engine/stats/arguments.h

# A name, what folds it, its kind, its first word, its size, and a table's number among the arrays.
_Place = tuple[str, str | None, int, int, int, int]


def _folders(folding: Folding) -> dict[str, str]:
    """For each name that is folded, or was until it kept changing, what asked for that."""
    found = {name: GUESSED if name in folding.guessed else name for name in folding.changing}
    for name, piece in folding.named.items():
        asker = GUESSED if name in folding.guessed else MARKED if piece.is_marked else name
        for leaf in piece.leaves:
            found[f"{leaf.path}.shape"] = asker
            found |= {leaf.path: asker} if name == piece.path else {}
    return found


def _places(
    leaf: Argument, folding: Folding, program: "Program", call: Call
) -> Iterator[tuple[str, int, int, int]]:
    first, *others = leaf.parameters
    if leaf.array is None:
        kind = {"f": _REAL, "i": _SIGNED}.get(getattr(leaf.type, "kind", "i"), _UNSIGNED)
        is_real = first.type in ("float", "double")  # a complex number or a half is left out
        if is_real == (kind == _REAL):
            yield leaf.path, kind, leaf.word, first.size
        return
    if others:
        yield f"{leaf.path}.shape", _SHAPE, leaf.word + 1, 8 * len(others)
    is_small = leaf.array not in program.written and bytes_in(call, leaf) <= MOST_GUESSED_BYTES
    if is_small or leaf in folding.tables:
        yield leaf.path, _TABLE, leaf.word, 0


def observer_for(
    routine: Routine,
    arguments: Sequence[Argument],
    folding: Folding,
    program: "Program",
    call: Call,
) -> _runtime.Observer | None:
    code, folders = program.code, _folders(folding)
    places: list[_Place] = [
        (
            names.shown_path(code.name, name),
            MARKED if leaf.is_marked else folders.get(name),
            kind,
            word,
            size,
            leaf.array or 0,
        )
        for argument in arguments
        for leaf in argument.leaves
        if names.is_users(code.name, leaf.path)
        for name, kind, word, size in _places(leaf, folding, program, call)
    ]
    if not places:
        return None
    is_loaded = routine.function.__code__.co_filename.startswith("<loaded ")
    language = (
        "raja" if names.is_of_layer(routine.function) else "loaded" if is_loaded else "python"
    )
    return _runtime.Observer(counters_of(code.name), language, places)


@functools.cache
def _trials() -> dict[str, list[str]]:
    return dict(json.loads(os.environ.get(TRIAL_VARIABLE) or "{}"))


def on_trial(program: "Program", arguments: Sequence[Argument]) -> list[str]:
    """What `proteus-py tune` wants folded besides, to measure its advice."""
    if not (wanted := _trials().get(program.code.name)):
        return []
    leaves = [leaf for argument in arguments for leaf in argument.leaves]
    allowed = {leaf.path for leaf in leaves if leaf.array is None}
    allowed |= {a.path for a in leaves if a.device == HOST and a.array not in program.written}
    allowed |= {f"{leaf.path}.shape" for leaf in leaves if leaf.array is not None}
    by_shown = {names.shown_path(program.code.name, path): path for path in allowed}
    return [by_shown[name] for name in wanted if name in by_shown]
