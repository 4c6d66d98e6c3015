"""`load`: kernels and functions from a bundle, IR, LTO IR, or C, C++ and CUDA source."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ..core.bundle import TypedCode
from ..core.effort import checked_effort
from ..core.errors import CompileError, ConfigError
from ..core.native import NativeCode
from ..core.precompiled import Precompiled
from ..loading.c_types import spelled
from ..loading.fallback import Item, identity_of
from ..loading.fortran_libraries import with_libraries
from ..loading.reading import UNNAMED, Options, read_file, read_lto_ir, read_source
from ..loading.routines import identifiers
from .decorators import Function, Kernel
from .loaded import LoadedFunction, LoadedKernel


def _normal(name: str) -> str:
    """So that `f<unsigned, 2>` finds `f<unsigned int, 2U>`."""
    name = re.sub(r"\b(unsigned|long|short) int\b", r"\1", name)
    return re.sub(r"(?<=\d)[UL]+\b|\s", "", name)


def _matches(names: Iterable[str], name: str) -> list[str]:
    """By its whole name; else by a name without parameters, template arguments or scope."""
    wanted, known = _normal(name), {own: _normal(own) for own in names}
    for pattern in ("{}", r"{}\(.*", r"{}<.*", r".*::{}([<(].*)?"):
        form = re.compile(pattern.format(re.escape(wanted)))
        if found := [own for own, normal in known.items() if form.fullmatch(normal)]:
            return found
    return []


def _first(item: Item) -> TypedCode | NativeCode:
    return item if isinstance(item, TypedCode) else item[0]


def named_items(stored: Sequence[object], origin: str) -> dict[str, Item]:
    """Overloads have the types of their parameters in their names."""
    items: dict[tuple[str, str], Item] = {}
    for code in with_libraries(stored):
        if isinstance(code, Precompiled):
            continue
        if isinstance(code, TypedCode):
            key, earlier = (code.name, ""), None
        elif isinstance(code, NativeCode):
            key = code.name, f"({', '.join(spelled(p.type) for p in code.parameters)})"
            earlier = items.get(key)
        else:
            raise CompileError(f"{origin} holds code that this release cannot run; upgrade it")
        builds = earlier if isinstance(earlier, tuple) else ()
        if key in items and (
            not isinstance(code, NativeCode)
            or any(b.architecture == code.architecture for b in builds)
        ):
            raise CompileError(f"{origin} defines `{code.name}` twice; rename one of them")
        items[key] = (*builds, code) if isinstance(code, NativeCode) else code
    names = [name for name, _ in items]
    return {name + types * (names.count(name) > 1): item for (name, types), item in items.items()}


def _within(scope: str, named: dict[str, Any]) -> dict[str, Any]:
    start = f"{scope}::"
    return {name.removeprefix(start): named[name] for name in named if name.startswith(start)}


def _variables_of(items: Iterable[Item]) -> dict[str, Any]:
    """Where several files of a bundle use one name, each variable is named after a kernel too."""
    kernels: list[Any] = [k for k in map(_first, items) if getattr(k, "variables", ())]
    if not kernels:
        return {}
    from .variables import Variable

    files = {kernel.unit: kernel for kernel in reversed(kernels)}.values()
    counts = Counter(each.name for kernel in files for each in kernel.variables)
    return {
        f"{kernel.name}::" * (counts[each.name] > 1) + each.name: Variable(
            kernel.unit, each, is_typed=bool(kernel.source)
        )
        for kernel in files
        for each in kernel.variables
    }


class Bundle:
    """What `load` found. Each kernel, function, device variable and namespace is an attribute.
    A name that is no identifier is an item: `bundle["axpy<float>"]`. Iterating gives the names of
    the kernels and functions."""

    def __init__(
        self, members: dict[str, Kernel | Function], origin: str, variables: dict[str, Any]
    ) -> None:
        self._members, self._origin, self._variables = members, origin, variables

    def __getitem__(self, name: str) -> Any:
        known = self._variables | self._members
        if isinstance(name, str) and name in known:
            return known[name]
        found = _matches(known, name) if isinstance(name, str) else []
        if len(found) == 1:
            return known[found[0]]
        if found:
            raise KeyError(
                f"`{name}` is ambiguous; index with one of {', '.join(map(repr, found))}"
            )
        members, variables = (_within(name, own) for own in (self._members, self._variables))
        if members or variables:
            return Bundle(members, f"`{name}` in {self._origin}", variables)
        raise KeyError(f"{self._origin} has no `{name}`; it has {', '.join(known)}")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name in ("_members", "_origin", "_variables"):
            raise AttributeError(name)
        try:
            found = vars(self)[name] = self[name]
        except KeyError as error:
            raise AttributeError(*error.args) from None
        return found

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and bool(_matches(self._variables | self._members, name))

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def __dir__(self) -> list[str]:
        return sorted({re.split(r"\W", name)[0] for name in self._variables | self._members})

    def __repr__(self) -> str:
        return f"<bundle of {self._origin}: {', '.join(self._members)}>"


def _words(what: str, given: object) -> list[str]:
    words = [given] if isinstance(given, str) else given
    if not isinstance(words, list | tuple) or not all(isinstance(word, str) for word in words):
        raise ConfigError(f"load: `{what}` must be a list of strings, not {given!r}")
    return list(words)


def _parameters(item: Item) -> tuple[str, ...]:
    if isinstance(item, TypedCode):
        return tuple(name for name, _ in item.parameters)
    return identifiers([parameter.name for parameter in item[0].parameters])


def _to_fold(specialize: object, items: dict[str, Item], origin: str) -> dict[str, tuple[str, ...]]:
    """The names of the parameters, for each item."""
    chosen: dict[str, list[str]] = {name: [] for name in items}
    for key, given in specialize.items() if isinstance(specialize, dict) else [(None, specialize)]:
        if not (names := list(items) if key is None else _matches(items, str(key))):
            raise ConfigError(
                f"load: `specialize` names {key!r}, but {origin} has only {', '.join(items)}"
            )
        known = {name: _parameters(items[name]) for name in names}
        for asked in given if isinstance(given, list | tuple) else [given]:
            found = [
                (name, parameter)
                for name, parameters in known.items()
                for number, parameter in enumerate(parameters, 1)
                if type(asked) in (int, str) and asked in (number, parameter)
            ]
            if not found:
                listed = ", ".join(f"{name}({', '.join(own)})" for name, own in known.items())
                raise ConfigError(
                    f"load: `specialize` names {asked!r}, which is no parameter of {listed}"
                )
            for name, parameter in found:
                chosen[name].append(parameter)
    return {name: tuple(dict.fromkeys(parameters)) for name, parameters in chosen.items()}


def load(
    path: str | os.PathLike[str] | None = None,
    *,
    source: str | bytes | None = None,
    language: str | None = None,
    instantiate: Sequence[str] = (),
    flags: Sequence[str] = (),
    compiler: str | None = None,
    specialize: Sequence[str | int] | dict[str, Sequence[str | int]] | None = None,
    effort: str | None = None,
    link: object = (),
) -> Bundle:
    """What a bundle holds, or a C, C++, CUDA, HIP, Fortran, .ll, .bc or LTO IR file.

    source: the code itself, in place of a path: a string, or the bytes of LTO IR.
    language: of `source`: "c", "c++", "cuda", "hip" or "fortran". By default what it holds tells.
    instantiate: templates with their arguments, such as "axpy<float, 4>".
    flags: for the compiler, such as "-DN=4" or "-Iinclude".
    compiler: for CUDA, "clang" or "nvrtc". By default clang gets only what NVRTC refuses.
    specialize: parameters to fold besides those annotated, by name or counted from 1; or a dict
        of those for each kernel.
    effort: of each compile: "auto", "high", "medium" or "low".
    link: what defines the functions that the code only declares: paths, bytes or `Source`s.
    """
    if compiler not in (None, "clang", "nvrtc"):
        raise ConfigError(f"load: the compiler must be 'clang' or 'nvrtc', not {compiler!r}")
    options = Options(_words("flags", flags), _words("instantiate", instantiate), compiler)
    effort, origin = checked_effort("load", effort), UNNAMED
    if isinstance(source, str) and path is None:
        stored = read_source(source, language, options)
    elif isinstance(source, bytes | bytearray) and path is None and language is None:
        stored = read_lto_ir(bytes(source), origin, options)
    elif isinstance(path, str | os.PathLike) and source is None and language is None:
        stored = read_file(origin := os.fsdecode(path), options)
    else:
        raise ConfigError("load takes either a path, or `source=` with a string of code")
    builds: dict[tuple[str, str], tuple[Precompiled, ...]] = defaultdict(tuple)
    for build in stored:
        if isinstance(build, Precompiled):
            builds[build.name, build.symbol] += (build,)
    items = named_items(stored, origin)
    folded = _to_fold(() if specialize is None else specialize, items, origin)
    members: dict[str, Kernel | Function] = {
        name: (LoadedKernel if _first(item).is_kernel else LoadedFunction)(
            item, builds[identity_of(item)], folded[name], effort
        )
        for name, item in items.items()
    }
    if not isinstance(link, tuple) or link:
        from .linking import read_inputs

        inputs = read_inputs(link, "load")
        members = {name: member._relinked(inputs) for name, member in members.items()}
    return Bundle(members, origin, _variables_of(items.values()))
