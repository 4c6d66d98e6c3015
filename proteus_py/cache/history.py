"""Why a kernel is compiled: how its key differs from the nearest of its earlier keys.

A key is described by its traits: short texts under names such as "argument n" or "callee clamp",
whose first word is their kind. The disk cache keeps those of each kernel's latest keys. Only a
compile reads or writes them.
"""

import contextlib
import hashlib
import re
from collections.abc import Iterable, Mapping
from typing import Any

from ..core.errors import CacheError
from ..core.packing import pack
from .disk import DiskCache
from .entries import HISTORY
from .memory import MemoryCache

Traits = Mapping[str, str]
Change = dict[str, Any]  # kind, name, before and after

CODE = "code "  # the digest of all the generic code, which the kinds in _PARTS_OF_CODE break down

_MOST_KEYS, _MOST_KERNELS, _MOST_CHANGES, _MOST_TOLD = 16, 256, 16, 4
_PARTS_OF_CODE = ("source", "callee", "global")
_CAN_BE_ABSENT = (*_PARTS_OF_CODE, "argument", "launch", "option", "linked")
_SUBJECTS = {
    "argument": "the argument `{}`",
    "type": "the type of `{}`",
    "layout": "what the compiler may assume of `{}`",
    "launch": "the launch's {}",
    "source": "the source of `{}`",
    "callee": "the callee `{}`",
    "global": "the global `{}`",
    "option": "the option `{}`",
    "linked": "the loaded code {}",
    "loop": "the loop's range, policy or reducers",
    "candidate": "the candidate",
    "target": "the target",
    "toolchain": "the toolchain ({})",
    "code": "its code, or something that it reads,",
}
_DIGESTS = ("source", "callee", "linked", "loop", "code")

# For where the disk cache is off, or another writer has replaced the file.
_seen: MemoryCache[tuple[str | None, str], dict[str, Traits]] = MemoryCache(_MOST_KERNELS)


def digest(value: object) -> str:
    return hashlib.sha256(pack(value)).hexdigest()[:8]


def build_traits(target: str, toolchain: str, tuning: str) -> dict[str, str]:
    """Those that every kind of job has."""
    traits = {"target ": target}
    for part in re.sub(r"\b([0-9a-f]{8})[0-9a-f]{56}", r"\1", toolchain).split(", "):
        name, _, version = part.partition(" ")
        traits[f"toolchain {name}"] = version
    for word in filter(None, tuning.split("+")):
        name, _, value = word.partition("=")
        traits[f"option {name}"] = value or "True"
    return traits


def launch_traits(block: Iterable[int] | None, grid: Iterable[int | None]) -> dict[str, str]:
    sizes = zip("xyz", grid, strict=True)
    traits = {f"launch grid along {axis}": str(size) for axis, size in sizes if size}
    return traits | ({"launch block": str(tuple(block))} if block else {})


def _root(name: str) -> str:
    return re.split(r"[.\[]", name)[0]


def _changes(before: Traits, after: Traits) -> list[Change]:
    """Without those that only follow from another."""
    found: list[Change] = []
    for trait in dict.fromkeys([*after, *before]):
        kind, _, name = trait.partition(" ")
        old, new = before.get(trait), after.get(trait)
        if old != new and (kind in _CAN_BE_ABSENT or None not in (old, new)):
            found.append({"kind": kind, "name": name, "before": old, "after": new})
    kinds = {change["kind"] for change in found}
    arguments = {_root(c["name"]) for c in found if c["kind"] in ("argument", "type")}

    def follows(change: Change) -> bool:
        kind, is_one_sided = change["kind"], None in (change["before"], change["after"])
        if kind in _PARTS_OF_CODE:
            return "code" not in kinds or (is_one_sided and "type" in kinds)
        if kind == "layout":
            return _root(change["name"]) in arguments or "target" in kinds
        if kind == "code":
            return not kinds.isdisjoint(
                (*_PARTS_OF_CODE, "type", "option", "linked", "loop", "target")
            )
        if kind == "toolchain":
            return "target" in kinds and change["name"] == "files"
        return False

    return [change for change in found if not follows(change)]


def _told(change: Change) -> str:
    kind, old, new = change["kind"], change["before"], change["after"]
    subject = _SUBJECTS.get(kind, kind + " {}").format(change["name"])
    if kind in ("argument", "launch") and None in (old, new):
        return f"{subject} is {f'now folded, as {new}' if new else 'no longer folded'}"
    if kind == "option":
        old, new = old or "unset", new or "unset"
    if None in (old, new):
        return f"{subject} is {'new' if new else 'no longer used'}"
    if kind in _DIGESTS:
        return f"{subject} changed"
    return f"{subject} changed from {old} to {new}"


def _explanation(earlier: Mapping[str, Traits], key: str, traits: Traits) -> dict[str, Any]:
    if not earlier:
        return {"cause": "the cache has no earlier build of it", "changes": []}
    if key in earlier:
        cause = "the same code was compiled before, but is not in the cache"
        return {"cause": cause, "nearest_key": key, "changes": []}
    differences = {other: _changes(earlier[other], traits) for other in reversed([*earlier])}
    nearest = min(differences, key=lambda other: len(differences[other]) or _MOST_CHANGES)
    changes = differences[nearest]
    told = [*map(_told, changes[:_MOST_TOLD])]
    told += [f"and {len(changes) - _MOST_TOLD} more"] if len(changes) > _MOST_TOLD else []
    cause = "; ".join(told) or "it differs from its earlier builds in a way that is not recorded"
    return {"cause": cause, "nearest_key": nearest, "changes": changes[:_MOST_CHANGES]}


def _is_sound(traits: object) -> bool:
    return isinstance(traits, dict) and all(
        isinstance(text, str) for pair in traits.items() for text in pair
    )


def explained(disk: DiskCache, name: str, key: str, traits: Traits) -> dict[str, Any]:
    """Adds a key to the history of the kernels of one name, as its compile begins. Gives the
    `cause`, the `changes` and, if there is one, the `nearest_key`."""
    place = hashlib.sha256(b"history " + name.encode(errors="replace")).hexdigest()
    stored: dict[str, Traits] = {}
    with contextlib.suppress(CacheError):  # the search for code has said so, if it matters
        stored = disk.read(place, HISTORY) or {}
    seen, _ = _seen.get((disk.folder, name), dict)
    own = seen.copy()
    earlier = {k: t for k, t in stored.items() if k not in own and _is_sound(t)} | own
    seen[key] = traits
    for old in [*seen][:-_MOST_KEYS]:
        seen.pop(old, None)
    if key not in stored:
        latest = dict([*(earlier | {key: traits}).items()][-_MOST_KEYS:])
        with contextlib.suppress(CacheError):
            disk.write(place, HISTORY, latest, name, "")
    return _explanation(earlier, key, traits)
