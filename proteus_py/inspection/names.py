"""Keeps the names of our own code out of the stats, which speak of what the user wrote.

`proteus_py.raja` wraps each loop's body in a kernel that bears the body's name, and has parameters
of its own beside it. It also has kernels that take no body, such as those of a scan. A merged
kernel takes several bodies, and has their names with plus signs between them.
"""

import re
from collections.abc import Mapping
from types import FunctionType
from typing import TypeVar

from ..core.job import Job

HELPERS = "<raja>"  # all of the layer's own kernels are counted under this name

# What folds an argument, if it is not a name that the user has listed.
GUESSED, MARKED = "<auto>", "<jit_variable>"

_LAYER = "proteus_py.raja."
_BODY = "body"
_IN_MERGED = re.compile(r"bodies\[0\]\[(\d+)\](?:\._body)?(?=\.(?!_axes\b))")

_T = TypeVar("_T")

_private: dict[str, frozenset[str]] = {}  # the layer's parameters, by the name of the kernel


def note_function(function: FunctionType) -> None:
    """For each that is decorated. A helper is renamed, since a user's kernel may have its name."""
    if not is_of_layer(function):
        return
    parameters = frozenset(function.__code__.co_varnames[: function.__code__.co_argcount])
    if _BODY not in parameters and function.__name__ == function.__code__.co_name:
        function.__name__ = f"{HELPERS}.{function.__code__.co_name}"
    known = _private.get(function.__name__, frozenset())
    _private[function.__name__] = known | (parameters - {_BODY})


def shown_name(kernel: str) -> str:
    return HELPERS if kernel.startswith(HELPERS) else kernel


def is_of_layer(function: FunctionType) -> bool:
    return str(function.__module__).startswith(_LAYER)


def shown_path(kernel: str, path: str) -> str:
    """In a merged kernel, `dt` of the loop `kick` is `kick.dt`. A loop whose name does not tell it
    from the others has its number too."""
    if "+" not in kernel or not (found := _IN_MERGED.match(path)):
        return path
    loops, number = [name.rpartition(".")[2] for name in kernel.split("+")], int(found[1])
    is_cut = loops[-1].endswith(" more")
    name = "loop" if is_cut and number else loops[min(number, len(loops) - 1)]
    tag = f"#{number + 1}" if is_cut or loops.count(name) > 1 else ""
    return name + tag + path[found.end() :]


def is_users(kernel: str, path: str) -> bool:
    private = _private.get(kernel)
    if private is None:
        return True
    own = shown_path(kernel, path)
    return shown_name(kernel) != HELPERS and re.split(r"[.\[]", own)[0] not in private


def users_own(kernel: str, by_path: Mapping[str, _T]) -> dict[str, _T]:
    return {shown_path(kernel, p): value for p, value in by_path.items() if is_users(kernel, p)}


def in_users_terms(kernel: str, traits: dict[str, str], job: Job) -> dict[str, str]:
    """Of the traits of `cache/history.py`, those of the layer's parameters become one."""
    from ..cache.history import digest

    def is_private(trait: str) -> bool:
        kind, _, path = trait.partition(" ")
        return kind in ("type", "layout") and not is_users(kernel, path)

    if kernel not in _private:
        return traits
    facts = zip(job.code.parameters, job.facts, strict=True)
    known = [(each.name, fact) for each, fact in facts if not is_users(kernel, each.name)]
    private = {trait: text for trait, text in traits.items() if is_private(trait)}
    kept = {trait: text for trait, text in traits.items() if trait not in private}
    return kept | {"loop ": digest((known, private))}
