"""Finds the generic IR of a kernel in the stats, and tells which of its values are which
arguments."""

import contextlib
import functools
import os
import re
import struct
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ... import ir
from ...compiler.analysis.partial_values import Foldable, Partial, Place
from ...compiler.targets import CPU
from ...core import abi
from ...core.errors import CacheError, CompileError, ProteusError
from ...core.job import AnyJob, Fact, KernelCode
from ...core.native import ENTRY, CType, NativeCode
from ..contents import read_file
from ..counters import sources_in_memory
from ..names import shown_path
from ..snapshot import ArgumentStats
from ..stages import generic_job_of, unoptimized_ir
from ..stored import cache_folders, find_entry
from .costs import Machine
from .work import RUN_TIME, THREAD, TOO_LARGE, Known, Needs, Work, work_in

_LONGEST_IR = 4 << 20
_OF_SHAPE = re.compile(r"(.*)\.(?:shape\[(\d+)\]|strides\[\d+\])")
_UNSEEN = "1000"  # a number that the stats leave out, such as the length of a loop of `raja`
_LARGE = {"<large>": str(1 << 24)}  # the stats leave out an integer from there on
_MOST_ELEMENTS = 16  # of an array in a struct, as in runtime/program/keys/observed.c


@dataclass(frozen=True)
class Whereabouts:
    """Where a kernel's code may be found."""

    keys: Sequence[str]  # of its specializations, the busiest first
    caches: Sequence[str]
    program: str = ""  # a native one


@dataclass(frozen=True)
class Subject:
    work: Work
    machine: Machine
    positions: dict[str, int] = field(default_factory=dict)  # of a native function's parameters
    captures: frozenset[str] = frozenset()  # the names that are a lambda's
    also_folded: frozenset[str] = frozenset()  # such as a `jit_array`, which the stats do not watch
    has_own_arrays: bool = False  # a folded value may size one, and the IR then has a literal


def _function_in(text: str, name: str) -> ir.Function:
    if len(text) > _LONGEST_IR:
        raise CompileError(TOO_LARGE)
    if not (function := ir.parse_module(text).function(name)):
        raise CompileError("its code is of a kind that cannot be analysed")
    return function


def _bits(text: str | None, type_: ir.Type | None, size: int) -> Partial:
    """Of a number as the stats spell it."""
    with contextlib.suppress(ValueError, OverflowError):
        if type_ is None or type_.kind == "integer":
            return int(_LARGE.get(text or "", text or "")) % (
                1 << (type_.bits if type_ else 8 * size)
            )
        return int.from_bytes(struct.pack("<f" if size == 4 else "<d", float(text or "")), "little")
    return Foldable(hash(text))


def _of_parameter(
    value: ir.Parameter, name: str, fact: Fact, seen: Mapping[str, ArgumentStats]
) -> Known:
    """For one of a Python kernel. The fact is the generic kernel's."""
    if value.type.kind == "pointer":
        return Known(Place(value, 0), Needs([name]))
    if fact.constant is not None:
        return Known(int.from_bytes(fact.constant, "little"), Needs())
    if part := _OF_SHAPE.fullmatch(name):
        name = f"{part[1]}.shape"
        extents = re.findall(r"\d+", seen[name].first) if name in seen and part[2] else []
        text = next(iter(extents[int(part[2] or 0) :]), None)
    else:
        name = name.removesuffix(".1")  # a Python float comes as a double and as a float
        text = seen[name].first if name in seen else _UNSEEN
    return Known(_bits(text, value.type, value.type.bits // 8), Needs([name]))


def _python_subject(job: AnyJob, seen: Mapping[str, ArgumentStats]) -> Subject:
    code = job.code
    assert isinstance(code, KernelCode)
    body = _function_in(code.ir, abi.BODY)
    thread, *others = body.parameters
    given = zip(others, code.parameters, job.facts, strict=False)
    arguments = [
        _of_parameter(value, shown_path(code.name, each.name), fact, seen)
        for value, each, fact in given
    ]
    work = work_in(body, [Known(Place(thread, 0), Needs([THREAD])), *arguments], {})
    on_cpu = Machine.CALL if code.is_function else Machine.ROWS
    machine = on_cpu if job.target == CPU else Machine.GPU
    return Subject(work, machine, has_own_arrays=bool(code.shared_arrays or code.stack_bytes))


def _launched_subject(job: AnyJob, seen: Mapping[str, ArgumentStats]) -> Subject:
    """Code that `pj.load` has for a GPU is in IR only once it is linked with its launcher."""
    code = job.code
    assert isinstance(code, KernelCode)
    entry = _function_in(unoptimized_ir(job), code.symbol)
    layout, offset, arguments = ir.DataLayout(entry.module), 0, []
    by_offset = {each.offset: each.name for each in code.parameters}
    for value in entry.parameters:
        gap = ir.copied_type(value) or (value.type if value.type.kind == "array" else None)
        name = RUN_TIME if gap else by_offset.get(offset, RUN_TIME)
        arguments.append(_of_parameter(value, name, Fact(), seen))
        offset += layout.size(gap or value.type)
    return Subject(work_in(entry, arguments, {}), Machine.GPU)


def _members(name: str, type_: CType, offset: int) -> Iterator[tuple[str, CType, int]]:
    yield name, type_, offset
    for member, at, inner in type_.fields:
        yield from _members(f"{name}.{member}", inner, offset + at)
    if type_.kind == "array" and (element := type_.element) and element.size:
        for n in range(min(type_.size // element.size, _MOST_ELEMENTS)):
            yield from _members(f"{name}[{n}]", element, offset + n * element.size)


def _numbers(code: NativeCode, seen: Mapping[str, ArgumentStats]) -> dict[tuple[int, int], Known]:
    """By the argument in IR, and the offset in that or in what it points to."""
    found = {}
    for parameter in code.parameters:
        for name, type_, offset in _members(parameter.name, parameter.type, 0):
            pieces = [piece for piece in parameter.pieces if piece[1] <= offset]
            if name in seen and seen[name].kind in ("integer", "float") and pieces:
                argument, start, _ = max(pieces, key=lambda piece: piece[1])
                kind = ir.types.DOUBLE if type_.kind == "float" else None
                sample = _bits(seen[name].first, kind, type_.size)
                found[argument, offset - start] = Known(sample, Needs([name]))
    return found


def _is_closure(type_: CType) -> bool:
    return type_.kind == "struct" and (not type_.name or "lambda" in type_.name)


def _native_subject(
    code: NativeCode, facts: Sequence[Fact], seen: Mapping[str, ArgumentStats]
) -> Subject:
    entry = _function_in(unoptimized_ir(generic_job_of(code)), ENTRY)
    numbers, needs = _numbers(code, seen), defaultdict[int, Needs](Needs)
    memory = {Place(entry.parameters[n], at): known for (n, at), known in numbers.items()}
    for (number, _), known in numbers.items():
        needs[number] |= known.needs
    for fold, fact in zip(code.folds, facts or [Fact()] * len(code.folds), strict=False):
        root = fold.place.root if fold.place else fold.argument
        base = entry.parameters[root] if isinstance(root, int) else entry.module.globals.get(root)
        offsets = fold.place.offsets if fold.place else (fold.offset,)
        if fold.indirect and isinstance(root, int) and len(offsets) == 1:
            needs[-1 - root] = Needs([fold.name])
        elif base and fact.constant and len(offsets) == 1:
            known = Known(int.from_bytes(fact.constant, "little"), Needs([fold.name]))
            memory.setdefault(Place(base, offsets[0]), known)
    arguments = []
    for n, value in enumerate(entry.parameters):
        if value.type.kind == "pointer":
            arguments.append(Known(Place(value, 0), needs[-1 - n] or Needs([RUN_TIME])))
        else:
            sample = numbers[n, 0].sample if len(needs[n]) == 1 and (n, 0) in numbers else None
            arguments.append(Known(sample, needs[n] or Needs([RUN_TIME])))
    declared = [each for each in code.parameters if each.name != "this"]
    return Subject(
        work_in(entry, arguments, memory),
        Machine.GPU if code.is_kernel else Machine.CALL,
        {each.name: position for position, each in enumerate(declared, 1)},
        frozenset(
            f"{name}.{member}"
            for each in code.parameters
            for name, type_, _ in _members(each.name, each.type, 0)
            for member, _, _ in (type_.fields if _is_closure(type_) else ())
        ),
        frozenset(fold.name for fold in code.folds) - seen.keys(),
    )


@functools.lru_cache(maxsize=1)
def _items_of(program: str, _modified: int) -> Sequence[object]:
    """A stats file may name a pipe or a device, which would never end."""
    return getattr(read_file(program), "items", ()) if os.path.isfile(program) else ()


def generic_job_in(name: str, places: Whereabouts) -> tuple[AnyJob, Sequence[Fact]]:
    """Of the first specialization that is at hand, with what that one folded. A short run of a
    native program has none, but the program holds the code."""
    for key in (each for each in places.keys if re.fullmatch("[0-9a-f]{64}", each)):
        found = next(filter(None, (look(key) for look in sources_in_memory)), None)
        with contextlib.suppress(ProteusError):
            folders = [*places.caches, *cache_folders()]
            if found := found or find_entry(key, folders).texts.provenance:
                return found.generic_job, found.job.facts
    with contextlib.suppress(ProteusError, OSError, ValueError):
        for item in _items_of(places.program, os.stat(places.program).st_mtime_ns):
            if isinstance(item, NativeCode) and item.name == name:
                return generic_job_of(item), ()
    raise CacheError("its code is not in the cache")


def subject_of(
    job: AnyJob, facts: Sequence[Fact], seen: Mapping[str, ArgumentStats], is_loaded: bool
) -> Subject:
    """Raises a ProteusError that says why there is none."""
    if isinstance(job.code, NativeCode):
        return _native_subject(job.code, facts, seen)
    if not (is_loaded and job.code.linked):
        return _python_subject(job, seen)
    if isinstance(linked := job.code.linked[0], str):
        return _python_subject(replace(job, code=replace(job.code, ir=linked)), seen)
    return (
        _native_subject(linked[0], (), seen) if job.target == CPU else _launched_subject(job, seen)
    )
