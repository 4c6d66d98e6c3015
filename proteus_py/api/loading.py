"""`load`: kernels and functions from a bundle, from IR, or from C, C++ and CUDA source."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from .. import _runtime
from ..core.bundle import TypedCode, bundle_in_file, read_bundle
from ..core.errors import CompileError, ConfigError
from ..core.native import NativeCode
from ..core.precompiled import Precompiled
from ..devices import driver
from ..foreign.c_types import spelled
from ..foreign.fallback import Item, identity_of
from ..foreign.sources import cached_bundle_of
from .decorators import Function, Kernel
from .loaded import LoadedFunction, LoadedKernel

_COMPILED = (".c", ".cc", ".cpp", ".cxx", ".c++", ".C", ".cu", ".ll", ".bc")
_LANGUAGES = ("c", "c++", "cuda")


def _normal(name: str) -> str:
    """So that `f<unsigned, 2>` finds `f<unsigned int, 2U>`."""
    name = re.sub(r"\b(unsigned|long|short) int\b", r"\1", name)
    return re.sub(r"(?<=\d)[UL]+\b|\s", "", name)


def _first(item: Item) -> TypedCode | NativeCode:
    return item if isinstance(item, TypedCode) else item[0]


def named_items(stored: Sequence[object], origin: str) -> dict[str, Item]:
    """Overloads have the types of their parameters in their names."""
    items: dict[tuple[str, str], Item] = {}
    for code in stored:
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


class Bundle:
    """What `load` found. Each kernel and function is an attribute, and so is each namespace.
    A name that is no identifier is an item: `bundle["axpy<float>"]`. Iterating gives the names."""

    def __init__(self, members: dict[str, Kernel | Function], origin: str) -> None:
        self._members, self._origin = members, origin

    def _matches(self, name: str) -> list[str]:
        """By its whole name; else by a name without parameters, template arguments or scope."""
        wanted, known = _normal(name), {own: _normal(own) for own in self._members}
        for pattern in ("{}", r"{}\(.*", r"{}<.*", r".*::{}([<(].*)?"):
            form = re.compile(pattern.format(re.escape(wanted)))
            if found := [own for own, normal in known.items() if form.fullmatch(normal)]:
                return found
        return []

    def __getitem__(self, name: str) -> Any:
        if isinstance(name, str) and name in self._members:
            return self._members[name]
        found = self._matches(name) if isinstance(name, str) else []
        if len(found) == 1:
            return self._members[found[0]]
        if found:
            raise KeyError(
                f"`{name}` is ambiguous; index with one of {', '.join(map(repr, found))}"
            )
        scope = f"{name}::"
        inner = {n.removeprefix(scope): m for n, m in self._members.items() if n.startswith(scope)}
        if inner:
            return Bundle(inner, f"`{name}` in {self._origin}")
        raise KeyError(f"{self._origin} has no `{name}`; it has {', '.join(self._members)}")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name in ("_members", "_origin"):
            raise AttributeError(name)
        try:
            found = vars(self)[name] = self[name]
        except KeyError as error:
            raise AttributeError(*error.args) from None
        return found

    def __contains__(self, name: str) -> bool:
        return bool(self._matches(name))

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def __dir__(self) -> list[str]:
        return sorted({re.split(r"\W", name)[0] for name in self._members})

    def __repr__(self) -> str:
        return f"<bundle of {self._origin}: {', '.join(self._members)}>"


def _words(what: str, given: object) -> list[str]:
    words = [given] if isinstance(given, str) else given
    if not isinstance(words, list | tuple) or not all(isinstance(word, str) for word in words):
        raise ConfigError(f"load: `{what}` must be a list of strings, not {given!r}")
    return list(words)


def _for_this_gpu(flags: list[str]) -> list[str]:
    if any("-arch" in flag for flag in flags) or not driver.is_available():
        return flags
    targets = {driver.target_of(device) for device in range(_runtime.device_count())}
    return [*flags, *(f"--offload-arch={target}" for target in sorted(targets))]


def _from_file(path: str, flags: list[str], instantiate: list[str]) -> bytes:
    try:
        contents = Path(path).read_bytes() if path.endswith(_COMPILED) else bundle_in_file(path)
    except (OSError, ValueError) as error:
        raise CompileError(f"cannot load {path}: {getattr(error, 'strerror', error)}") from None
    if not path.endswith(_COMPILED):
        if flags or instantiate:
            raise ConfigError(f"load: {path} is not a source file, so it takes no options")
        return contents
    path, is_cuda = os.path.abspath(path), path.endswith(".cu")
    if instantiate:
        return _from_source(
            "", "cuda" if is_cuda else "c++", [*flags, "-include", path], instantiate
        )
    return cached_bundle_of([path, *(_for_this_gpu(flags) if is_cuda else flags)], None, contents)


def _from_source(source: str, language: str, flags: list[str], instantiate: list[str]) -> bytes:
    for number, name in enumerate(instantiate):
        source += f'\n#line {number + 1} "<instantiate>"\n'
        source += f"__attribute__((used)) static auto proteus_instance_{number} = &{name};"
    words = [*(_for_this_gpu(flags) if language == "cuda" else flags), "-x", language, "-"]
    return cached_bundle_of(words, source, source.encode(errors="replace"))


def load(
    path: str | os.PathLike[str] | None = None,
    *,
    source: str | None = None,
    language: str | None = None,
    instantiate: Sequence[str] = (),
    flags: Sequence[str] = (),
) -> Bundle:
    """The kernels and functions of a bundle, or of a C, C++, CUDA, .ll or .bc file.

    source: the code itself, in place of a path.
    language: of `source`: "c", "c++" or "cuda". By default "cuda" if it has `__global__`.
    instantiate: templates with their arguments, such as "axpy<float, 4>".
    flags: for clang, such as "-DN=4" or "-Iinclude".
    """
    options = _words("flags", flags), _words("instantiate", instantiate)
    if isinstance(source, str) and path is None:
        language = language or ("cuda" if "__global__" in source else "c++")
        if language not in _LANGUAGES:
            raise ConfigError(f"load: the language must be 'c', 'c++' or 'cuda', not {language!r}")
        data, origin = _from_source(source, language, *options), "the source"
    elif isinstance(path, str | os.PathLike) and source is None and language is None:
        origin = os.fsdecode(path)
        data = _from_file(origin, *options)
    else:
        raise ConfigError("load takes either a path, or `source=` with a string of code")
    stored = read_bundle(data, origin)
    builds: dict[tuple[str, str], tuple[Precompiled, ...]] = defaultdict(tuple)
    for build in stored:
        if isinstance(build, Precompiled):
            builds[build.name, build.symbol] += (build,)
    members: dict[str, Kernel | Function] = {
        name: (LoadedKernel if _first(item).is_kernel else LoadedFunction)(
            item, builds[identity_of(item)]
        )
        for name, item in named_items(stored, origin).items()
    }
    return Bundle(members, origin)
