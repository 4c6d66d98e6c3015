"""Keeps what lowering made in the disk cache, so that a warm start need not lower to find its key.

Lowering is a function of its request, of this package, and of what it reads from outside. So two
entries are stored. The first is found by the request, and lists the reads. A later process repeats
them, and the digest of their results finds the second, the Program. Any other result finds nothing,
and the kernel is lowered. So is one that reads what `descriptions.py` cannot describe.

A read that runs the user's code, such as a property, is repeated only if lowering would make it
too. A third kind of entry says so, under the digest of all that was read before it.
"""

import inspect
import os
import sys
from collections.abc import Callable
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType
from typing import Any

import numpy as np

from ..cache.disk import DiskCache
from ..cache.entries import LOWERING
from ..core.errors import CacheError, ProteusWarning
from ..frontend.late_imports import LIBRARIES
from ..frontend.model.types import SCALARS, Static, Tuple
from ..frontend.refusal import Place
from ..frontend.source.program import Program, Site, result_maker
from ..frontend.source.reads import MISSING, Reads
from .descriptions import Description, Indescribable
from .installation import is_as_imported

# Which reads follow may depend on the results of earlier ones, so a request has several lists.
_MOST_LISTS = 8
_NO_VALUES, _NO_RESULT = Tuple(()), Static(None)

_PASSIVE = (FunctionType, staticmethod, classmethod, GetSetDescriptorType, MemberDescriptorType)

_Step = tuple[str, int, tuple[Any, ...]]  # as a Read, with the number of its object


def _stored(program: Program) -> dict[str, Any]:
    code, result = program.code, program.result_type
    is_plain = result == _NO_RESULT or result in SCALARS.values()
    has_values = any(site.values != _NO_VALUES or not site.is_failure for site in program.sites)
    if code.linked or code.externals or code.inputs or has_values or not is_plain:
        raise Indescribable
    return {
        "code": code,
        "sites": tuple((site.place.plain, site.text()) for site in program.sites),
        "reads": tuple(sorted(program.reads)),
        "written": tuple((number, place.plain) for number, place in program.written.items()),
        "communicates": program.communicates,
        "wants_pins": program.wants_pins,
        "result": str(result),
        "sources": tuple(program.sources.items()),
    }


def _restored(stored: dict[str, Any], outside: Reads) -> Program:
    result = SCALARS.get(stored["result"], _NO_RESULT)
    return Program(
        code=stored["code"],
        outside=outside,
        sites=tuple(
            Site(Place.of(place), _NO_VALUES, text.__str__, is_failure=True)
            for place, text in stored["sites"]
        ),
        reads=frozenset(stored["reads"]),
        written={number: Place.of(place) for number, place in stored["written"]},
        communicates=stored["communicates"],
        wants_pins=stored["wants_pins"],
        result=result_maker(result),
        result_type=result,
        sources=dict(stored["sources"]),
    )


def _float_mode() -> tuple[float, ...]:
    """Constants are rounded in it. A library may have made the processor flush subnormals."""
    one, least = 1.0, 5e-324
    return least * one, one + 1e-30, one - 1e-30, -one - 1e-30


def _described(request: tuple[object, ...]) -> Description:
    description = Description()
    versions = sys.version, sys.flags.optimize, np.__version__, os.uname().machine
    description.add(*versions, *_float_mode(), *LIBRARIES, sys.modules["proteus_py"], *request)
    return description


def _runs_code(method: str, owner: Any, arguments: tuple[Any, ...]) -> bool:
    if method not in ("member", "attribute"):
        return method == "entry" and type(owner) is not dict
    found = inspect.getattr_static(owner, arguments[0], MISSING)
    is_computed = hasattr(type(found), "__get__") and type(found) not in _PASSIVE
    return found is MISSING or is_computed or type(type(owner).__getattribute__) is FunctionType


def _find(disk: DiskCache, request: Description, steps: tuple[_Step, ...]) -> Program | None:
    description, outside = request.copy(), Reads()
    for step in steps:
        method, number, arguments = step
        if method not in Reads.REPEATABLE:
            return None
        description.add(step)
        owner = description.objects[number]
        if _runs_code(method, owner, arguments) and not disk.read(description.digest(), LOWERING):
            return None
        description.add(getattr(outside, method)(owner, *arguments))
    stored = disk.read(_program_key(description), LOWERING)
    return _restored(stored, outside) if stored and outside.has_same_contents() else None


def _program_key(description: Description) -> str:
    description.add("program")
    return description.digest()


def _lists(disk: DiskCache, key: str) -> tuple[Any, ...]:
    lists = (disk.read(key, LOWERING) or {}).get("lists")
    return lists if type(lists) is tuple else ()


def _store(disk: DiskCache, description: Description, key: str, program: Program) -> None:
    outside, steps, stored = program.outside, list[_Step](), _stored(program)
    entries: dict[str, dict[str, Any]] = {}
    for method, owner, arguments, value in outside.log.values():
        steps.append((method, description.numbers[id(owner)], arguments))
        description.add(steps[-1])
        if _runs_code(method, owner, arguments):
            entries[description.digest()] = {"is_read": True}
        description.add(value)
    is_whole = outside.is_repeatable and all(map(description.covers, outside.definitions))
    if not (is_whole and outside.has_same_contents()):
        raise Indescribable
    entries[_program_key(description)] = stored
    for own_key, entry in entries.items():
        if disk.read(own_key, LOWERING) != entry:  # another rank may have written it
            disk.write(own_key, LOWERING, entry, program.code.name)
    if tuple(steps) not in (lists := _lists(disk, key)):
        disk.write(key, LOWERING, {"lists": (steps, *lists)[:_MOST_LISTS]}, program.code.name)


def _attempt(action: Callable[..., Any], *arguments: object) -> Any:
    """Repeating a read may run the user's code, and raise anything. Lowering will then say so."""
    try:
        return action(*arguments)
    except (CacheError, ProteusWarning):
        raise
    except Exception:
        return None


def remembered(
    disk: DiskCache, request: tuple[object, ...], lower: Callable[[], Program]
) -> Program:
    """`request` has the front end's name and all the arguments of `lower`."""
    if not (disk.folder or disk.layers) or not (before := _attempt(_described, request)):
        return lower()
    for steps in _lists(disk, key := before.digest()):
        if program := _attempt(_find, disk, before, steps):
            return program  # type: ignore[no-any-return]
    program = lower()

    def store() -> None:
        # Another thread may have changed a part of the request meanwhile.
        if (after := _described(request)).digest() == key:
            _store(disk, after, key, program)

    if disk.is_for_compiling and is_as_imported():
        _attempt(store)
    return program
