"""`load`: kernels and functions from a bundle, IR, LTO IR, or C, C++ and CUDA source."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from .. import _runtime
from ..compiler.targets import is_amd
from ..core.bundle import TypedCode, bundle_in_file, read_bundle
from ..core.effort import checked_effort
from ..core.errors import CompileError, ConfigError
from ..core.native import NativeCode
from ..core.precompiled import Precompiled
from ..devices import driver
from ..foreign.c_types import spelled
from ..foreign.fallback import Item, identity_of
from ..foreign.routines import identifiers
from ..foreign.sources import cached_bundle_of, may_have_clang, stored_bundle
from .decorators import Function, Kernel
from .loaded import LoadedFunction, LoadedKernel

_COMPILED = (".c", ".cc", ".cpp", ".cxx", ".c++", ".C", ".cu", ".hip", ".ll", ".bc")
_LANGUAGES = ("c", "c++", "cuda", "hip")
_BY_SUFFIX = {".cu": "cuda", ".hip": "hip"}
_UNNAMED = "the source"
_LTO_IR_START = b"\xedCN\x7f"
_MARK = re.compile(r"annotate|JitInterface")
# What the AOT step says where NVRTC can do better.
_NOT_FOR_CLANG = re.compile("code needs clang|nothing here can be specialized|cannot find CUDA")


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

    def __getitem__(self, name: str) -> Any:
        if isinstance(name, str) and name in self._members:
            return self._members[name]
        found = _matches(self._members, name) if isinstance(name, str) else []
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
        return bool(_matches(self._members, name))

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
    return [
        *flags,
        *(f"--offload-arch={target}" for target in sorted(targets) if not is_amd(target)),
    ]


@dataclass(frozen=True)
class _Options:
    flags: list[str]
    instantiate: list[str]
    compiler: str | None


def _clang_input(
    path: str | None, contents: bytes, language: str, options: _Options
) -> tuple[list[str], str | None, bytes]:
    """The words for the AOT step, its standard input, and the contents of what it compiles."""
    flags = _for_this_gpu(options.flags) if language == "cuda" else options.flags
    if path and not options.instantiate:
        return [os.path.abspath(path), *flags], None, contents
    source = "" if path else contents.decode()
    for number, name in enumerate(options.instantiate):
        source += f'\n#line {number + 1} "<instantiate>"\n'
        source += f"__attribute__((used)) static auto proteus_instance_{number} = &{name};"
    included = ["-include", os.path.abspath(path)] if path else []
    return [*flags, *included, "-x", language, "-"], source, source.encode(errors="replace")


def _from_cuda(path: str | None, contents: bytes, options: _Options) -> Sequence[object]:
    """Clang has the first turn, if it is there and the source marks something for it."""
    origin, is_open = path or _UNNAMED, options.compiler is None
    if is_open:
        words, given, compiled = _clang_input(path, contents, "cuda", options)
        if stored := stored_bundle(words, compiled):
            return read_bundle(stored, origin)
    from ..compiler.includes import gather
    from ..foreign.cuda import kernels_of_source

    source = gather(contents.decode("utf-8-sig", errors="replace"), path, options.flags)
    if is_open and may_have_clang() and _MARK.search(repr(source)):
        try:
            return read_bundle(cached_bundle_of(words, given, compiled), origin)
        except CompileError as error:
            if not _NOT_FOR_CLANG.search(str(error)):
                raise
    return kernels_of_source(source, options.instantiate, options.flags)


def _from_code(
    path: str | None, contents: bytes, language: str, options: _Options
) -> Sequence[object]:
    if language == "cuda" and options.compiler != "clang":
        return _from_cuda(path, contents, options)
    if options.compiler == "nvrtc":
        raise ConfigError(f"load: NVRTC compiles only CUDA, and {path or _UNNAMED} is not")
    bundle = cached_bundle_of(*_clang_input(path, contents, language, options))
    return read_bundle(bundle, path or _UNNAMED)


def _from_lto_ir(contents: bytes, origin: str, options: _Options) -> Sequence[object]:
    from ..foreign.cuda import kernels_of_lto_ir

    if options.instantiate or options.compiler == "clang":
        raise ConfigError(f"load: {origin} is LTO IR, which has no templates and is not for clang")
    if not contents.startswith(_LTO_IR_START):
        raise CompileError(f"{origin} is not LTO IR; build it with nvcc --ltoir, or NVRTC's -dlto")
    return kernels_of_lto_ir(contents, origin, options.flags)


def _from_file(path: str, options: _Options) -> Sequence[object]:
    try:
        with open(path, "rb") as file:
            start = file.read(len(_LTO_IR_START))
            is_lto_ir = start == _LTO_IR_START or path.endswith(".ltoir")
            is_bundle = not is_lto_ir and not path.endswith(_COMPILED)
            contents = bundle_in_file(path) if is_bundle else start + file.read()
    except (OSError, ValueError) as error:
        raise CompileError(f"cannot load {path}: {getattr(error, 'strerror', error)}") from None
    if is_lto_ir:
        return _from_lto_ir(contents, path, options)
    if not is_bundle:
        return _from_code(path, contents, _BY_SUFFIX.get(os.path.splitext(path)[1], "c++"), options)
    if options.flags or options.instantiate or options.compiler:
        raise ConfigError(f"load: {path} is not a source file, so it takes no options")
    return read_bundle(contents, path)


def _language_of(source: str) -> str:
    if "hip/hip_runtime.h" in source:
        return "hip"
    return "cuda" if "__global__" in source else "c++"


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
        for wish in given if isinstance(given, list | tuple) else [given]:
            found = [
                (name, parameter)
                for name, parameters in known.items()
                for number, parameter in enumerate(parameters, 1)
                if type(wish) in (int, str) and wish in (number, parameter)
            ]
            if not found:
                listed = ", ".join(f"{name}({', '.join(own)})" for name, own in known.items())
                raise ConfigError(
                    f"load: `specialize` names {wish!r}, which is no parameter of {listed}"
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
    """The kernels and functions of a bundle, or of a C, C++, CUDA, HIP, .ll, .bc or LTO IR file.

    source: the code itself, in place of a path: a string, or the bytes of LTO IR.
    language: of `source`: "c", "c++", "cuda" or "hip". By default what it holds tells.
    instantiate: templates with their arguments, such as "axpy<float, 4>".
    flags: for the compiler, such as "-DN=4" or "-Iinclude".
    compiler: for CUDA, "clang" or "nvrtc". By default clang if there is one and the source is
        annotated.
    specialize: parameters to fold besides those annotated, by name or counted from 1; or a dict
        of those for each kernel.
    effort: of each compile: "auto", "high", "medium" or "low".
    link: what defines the functions that the code only declares: paths, bytes or `Source`s.
    """
    if compiler not in (None, "clang", "nvrtc"):
        raise ConfigError(f"load: the compiler must be 'clang' or 'nvrtc', not {compiler!r}")
    options = _Options(_words("flags", flags), _words("instantiate", instantiate), compiler)
    effort, origin = checked_effort("load", effort), _UNNAMED
    if isinstance(source, str) and path is None:
        language = language or ("cuda" if compiler == "nvrtc" else _language_of(source))
        if language not in _LANGUAGES:
            raise ConfigError(f"load: the language must be one of {_LANGUAGES}, not {language!r}")
        stored = _from_code(None, source.encode(errors="replace"), language, options)
    elif isinstance(source, bytes | bytearray) and path is None and language is None:
        stored = _from_lto_ir(bytes(source), origin, options)
    elif isinstance(path, str | os.PathLike) and source is None and language is None:
        stored = _from_file(origin := os.fsdecode(path), options)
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
    return Bundle(members, origin)
