"""Picks the arguments of one kernel that are worth folding, and the folded ones that are not."""

import contextlib
import functools
import hashlib
import math
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from ...cache.disk import disk_cache
from ...core.errors import ProteusError
from ...core.job import AnyJob
from ...core.packing import pack
from ..names import GUESSED, MARKED
from ..snapshot import ArgumentStats, Snapshot
from ..stored import cache_folders, find_entry
from .costs import Machine, costs
from .subjects import Subject, Whereabouts, generic_job_in, subject_of

FEW_VALUES = 4  # as many as are compiled for at once
MANY_VALUES = 32  # an argument with more is no longer folded
WORTHWHILE = 1.1  # a smaller gain is within the error of an estimate, and of many a measurement

_LAUNCHES_PER_VALUE = 3
_MATTERS = 1.03  # the least that one name has to add
_MOST_NAMES = 48
_NUMBERS = ("integer", "float")


@dataclass(frozen=True)
class Suggestion:
    argument: ArgumentStats
    effect: str  #: the kind of work that it saves most of: "loop", "division", "call", ...


@dataclass(frozen=True)
class Advice:
    """For one kernel. A speed-up is over the kernel as it ran."""

    kernel: str
    language: str
    fold: list[Suggestion] = field(default_factory=list)  #: they stayed the same, and matter
    useless: list[str] = field(default_factory=list)  #: they are named, and gain nothing
    changing: list[str] = field(default_factory=list)  #: they are named, and keep changing
    kept: list[str] = field(default_factory=list)  #: the others that are named
    unjudged: list[str] = field(default_factory=list)  #: they stayed the same, in unknown code
    obstacle: str = ""  #: why those cannot be judged
    marked: frozenset[str] = frozenset()  #: the named ones that `pj.jit_variable` marks
    likely_speedup: float | None = None
    measured_speedup: float | None = None  #: by `proteus-py tune`
    positions: dict[str, int] = field(default_factory=dict)  #: of a native function's parameters
    captures: frozenset[str] = frozenset()
    key: str = ""  #: of the measurement in the cache

    @property
    def names(self) -> list[str]:
        return [each.argument.name for each in self.fold]

    @property
    def in_specialize(self) -> list[str]:
        return [name for name in self.kept if name not in self.marked]

    @property
    def is_worthwhile(self) -> bool:
        return self.speedup >= WORTHWHILE

    @property
    def speedup(self) -> float:
        return self.measured_speedup or self.likely_speedup or 1


def _is_steady(each: ArgumentStats, language: str) -> bool:
    """A table on a GPU is not read, so it may be."""
    if language == "loaded" and (each.kind in ("shape", "table") or not each.name.isidentifier()):
        return False  # `pj.load` takes the names of whole parameters
    if language == "raja" and each.kind == "shape":
        return False
    values = each.values or 1
    return values <= FEW_VALUES and each.watched >= _LAUNCHES_PER_VALUE * values


class _Pricing:
    def __init__(self, subject: Subject, folded: Iterable[str]) -> None:
        self._subject, self._folded = subject, frozenset((*folded, *subject.also_folded))
        self._by_kind = functools.cache(lambda own: costs(subject.work, own, subject.machine))

    def of(self, more: Iterable[str] = (), less: Iterable[str] = ()) -> float:
        return sum(self._by_kind(self._folded.union(more).difference(less)).values())

    def needed_among(self, names: Sequence[str]) -> list[str]:
        """Some gain only together, so all are folded, and those go that are not missed."""
        kept, best = list(names), self.of(names)
        for name in sorted(names, key=lambda name: self.of({*names} - {name})):
            if self.of({*kept} - {name}) <= _MATTERS * best:
                kept.remove(name)
        return kept

    def is_useless(self, names: set[str], among: Sequence[str]) -> bool:
        """On a GPU any work that a constant saves may also save a register, which has no price."""
        if self._subject.machine is not Machine.GPU:
            return self.of(among, names) <= 1.001 * self.of(among)
        bounds_a_loop = any(loop.bound & names for loop in self._subject.work.loops)
        return not bounds_a_loop and math.isclose(self.of(among, names), self.of(among))

    def effect_of(self, name: str, among: Sequence[str]) -> str:
        folded = self._folded.union(among)
        before, after = self._by_kind(folded - {name}), self._by_kind(folded)
        return max(before, key=lambda kind: before[kind] - after.get(kind, 0))


def _measurement_key(job: AnyJob, arguments: Iterable[ArgumentStats], names: list[str]) -> str:
    """A measurement holds for this code, with these values."""
    values = [(each.name, each.first, each.folded_by) for each in arguments if each.values == 1]
    return hashlib.sha256(
        pack(["advice", job.code, job.target, ascii([values, names])])
    ).hexdigest()


def _measured(key: str, caches: Sequence[str]) -> float | None:
    with contextlib.suppress(ProteusError, struct.error, TypeError):
        (speedup,) = struct.unpack("<d", find_entry(key, [*caches, *cache_folders()]).members[0])
        return speedup if 0 < speedup < math.inf else None
    return None


def with_measurement(advice: Advice, speedup: float) -> Advice:
    """It is kept in the cache, for the advice on later runs."""
    with contextlib.suppress(ProteusError):
        disk_cache().store_result(advice.key, struct.pack("<d", speedup))
    return replace(advice, measured_speedup=speedup)


def advice_from(
    name: str, language: str, arguments: Sequence[ArgumentStats], places: Whereabouts
) -> Advice:
    named: dict[str, list[ArgumentStats]] = {}
    for each in arguments:
        if each.folded_by and each.folded_by != GUESSED:
            named.setdefault(each.name if each.folded_by == MARKED else each.folded_by, []).append(
                each
            )
    changing = [n for n, own in named.items() if all((a.values or 0) > MANY_VALUES for a in own)]
    is_guessing = any(each.folded_by == GUESSED for each in arguments)
    steady = {
        each.name: each
        for each in arguments
        if not (each.folded_by or is_guessing) and _is_steady(each, language)
    }
    kept = [each for each in named if each not in changing]
    marked = frozenset(each.name for each in arguments if each.folded_by == MARKED)
    advice = Advice(name, language, changing=changing, kept=kept, marked=marked)
    if not (steady or named):
        return advice
    try:
        job, facts = generic_job_in(name, places)
        subject = subject_of(job, facts, {a.name: a for a in arguments}, language == "loaded")
    except ProteusError as error:
        numbers = (each for each in steady.values() if each.kind in _NUMBERS)
        unjudged = [each.name for each in numbers if each.values == 1]
        return replace(advice, unjudged=unjudged, obstacle=" ".join(str(error).split()))
    # Without a name that sizes an array, the kernel would not compile.
    sizes = {n for n, own in named.items() if any(a.kind != "float" for a in own)}
    sizes = sizes if subject.has_own_arrays else set()
    changing = [each for each in changing if each not in sizes]
    kept = [each for each in named if each not in changing]
    folded = (a.name for a in arguments if a.folded_by and (a.values or 0) <= MANY_VALUES)
    pricing = _Pricing(subject, folded)
    names = pricing.needed_among([*steady][:_MOST_NAMES])
    fold = [Suggestion(steady[each], pricing.effect_of(each, names)) for each in names]
    best = pricing.of(names)
    useless = [
        each
        for each in kept
        if each not in sizes
        and all(a.kind in _NUMBERS for a in named[each])
        and pricing.is_useless({a.name for a in named[each]}, names)
    ]
    if language in ("c++", "fortran") and useless == kept and pricing.of() < WORTHWHILE * best:
        useless = []  # with no mark left, it would not even be compiled for this processor
    key = _measurement_key(job, arguments, names)
    return replace(
        advice,
        fold=fold,
        useless=useless,
        changing=changing,
        kept=[each for each in kept if each not in useless],
        likely_speedup=pricing.of() / best if fold else None,
        measured_speedup=_measured(key, places.caches) if fold else None,
        positions=subject.positions,
        captures=subject.captures,
        key=key,
    )


def advice_for(name: str, stats: Snapshot) -> Advice:
    kernel = stats.kernels[name]
    busiest = sorted(kernel.specializations, key=lambda each: -each.launches)
    keys = [each.key for each in busiest if each.key]
    program = stats.process.program if stats.process and stats.runtime == "native" else ""
    places = Whereabouts(keys, stats.caches, program or "")
    return advice_from(name, kernel.language or "", kernel.arguments, places)
