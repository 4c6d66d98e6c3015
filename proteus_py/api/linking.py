"""`link=`, `Source` and `@extern`. Inputs are read here, once, and are values from then on."""

import functools
import inspect
import os
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from types import FunctionType
from typing import Any, overload

from ..core.errors import CompileError, ConfigError
from ..core.link_input import BITCODE, CUDA, LLVM_IR, PTX, LinkInput, origins
from ..core.link_kinds import kind_of
from ..frontend.calls.externs import Extern
from ..frontend.model.types import F32, F64, FLOAT, Scalar
from ..frontend.source.annotations import Array, expected_types
from ..frontend.source.signatures import annotations_of, signature_of

_LANGUAGES = {"c": "c", "c++": "c++", "cuda": CUDA, "ptx": PTX, "llvm": LLVM_IR}
_SUFFIXES = {".c": "c", ".cu": CUDA, ".cuh": CUDA, ".ptx": PTX, ".ll": LLVM_IR}
_SUFFIXES |= dict.fromkeys((".cc", ".cpp", ".cxx", ".c++", ".C"), "c++")
_MOST_BYTES = 1 << 30


@dataclass(frozen=True)
class Source:
    """Code for `link=`: a string of it, or a `pathlib.Path` to it.

    language: "c", "c++", "cuda", "ptx" or "llvm". By default the suffix or the text tells.
    flags: for the compiler, such as "-DN=4" or "-Iinclude".
    """

    code: str | os.PathLike[str]
    _: KW_ONLY
    language: str | None = None
    flags: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.code, str | os.PathLike):
            raise ConfigError(f"Source takes a string of code or a Path, not {self.code!r:.60}")
        if self.language not in (None, *_LANGUAGES):
            known = ", ".join(map(repr, _LANGUAGES))
            raise ConfigError(f"Source: the language must be one of {known}, not {self.language!r}")
        flags = [self.flags] if isinstance(self.flags, str) else self.flags
        if not isinstance(flags, list | tuple) or not all(isinstance(f, str) for f in flags):
            raise ConfigError(f"Source: `flags` must be a list of strings, not {self.flags!r}")
        object.__setattr__(self, "flags", tuple(flags))


def _contents(path: str) -> bytes:
    try:
        if os.path.exists(path) and (
            not os.path.isfile(path) or os.stat(path).st_size > _MOST_BYTES
        ):
            raise CompileError(f"cannot link {path}: it is not a file of at most 1 GiB")
        return Path(path).read_bytes()
    except (OSError, ValueError) as error:
        if "\n" in path or "{" in path:
            raise ConfigError(
                "a string in `link` is a path; give code as pj.Source(code)"
            ) from None
        raise CompileError(f"cannot link {path}: {getattr(error, 'strerror', error)}") from None


def _built(data: bytes, name: str, path: str | None, source: Source | None) -> LinkInput:
    found, flags = kind_of(data, name), source.flags if source else ()
    named = _LANGUAGES.get(source.language or "") if source else None
    is_text = found in (None, CUDA, PTX, LLVM_IR)
    kind = (named or _SUFFIXES.get(Path(path or "").suffix) if is_text else None) or found
    if kind is None and path:
        raise CompileError(
            f"cannot tell what {path} is; name its language with pj.Source(Path(...), language=...)"
        )
    text = data.rstrip(b"\0").decode("utf-8-sig", errors="replace") if is_text else ""
    if kind in (None, "c", "c++"):
        from ..loading.bitcode import bitcode_of

        return LinkInput(BITCODE, bitcode_of(text, path, kind or "c++", flags))
    if kind == CUDA:
        from ..compiler.cuda.includes import gather

        whole = gather(text, path, flags)
        return LinkInput(CUDA, whole.text.encode(), whole.headers, whole.options)
    if flags:
        raise ConfigError(f"{name} is {kind}, so it takes no flags")
    return LinkInput(kind, text.encode() if is_text else data)


def _read(given: object, name: str) -> LinkInput:
    if isinstance(given, LinkInput):
        return given
    source = given if isinstance(given, Source) else None
    if source and isinstance(source.code, str):
        path, data = None, source.code.encode(errors="replace")
    elif isinstance(given, bytes | bytearray | memoryview):
        path, data = None, bytes(given)
    elif isinstance(where := source.code if source else given, str | os.PathLike):
        data = _contents(path := os.fsdecode(where))
    else:
        raise ConfigError(f"{name} must be a path, bytes or a pj.Source, not {given!r:.60}")
    built = _built(data, path or name, path, source)
    origins[built.label] = path or name
    return built


def read_inputs(link: object, owner: str) -> tuple[LinkInput, ...]:
    while isinstance(link, tuple) and len(link) == 1:  # as in linked_with([...])
        link = link[0]
    listed = link if isinstance(link, list | tuple) else () if link is None else [link]
    read = (_read(given, f"link[{number}] of {owner}") for number, given in enumerate(listed))
    return tuple(dict.fromkeys(read))


def _annotations(function: FunctionType, place: str) -> dict[str, Any]:
    """Checked, and in a form that pickles."""
    expected, checked = expected_types(function), dict[str, Any]()
    for name in [*signature_of(function).parameters, "return"]:
        wanted = expected.get(name)
        if isinstance(wanted, Scalar) and (wanted.is_integer or wanted in (F32, F64, FLOAT)):
            checked[name] = wanted.python_type
        elif isinstance(wanted, Array) and name != "return":
            checked[name] = wanted
        elif name == "return" and annotations_of(function).get(name, ...) in (None, "None"):
            checked[name] = None
        else:
            what, more = ("the result", "None") if name == "return" else (f"`{name}`", "pj.Array")
            raise ConfigError(
                f"{function.__name__} ({place}): {what} needs a type that C has; annotate it as "
                f"a bool, an integer type, pj.f32, pj.f64 or {more}"
            )
    return checked


def _declare(
    function: object, symbol: object = None, link: object = (), read_only: object = (), **more: Any
) -> Extern:
    if not isinstance(function, FunctionType):
        raise CompileError(
            f"only a Python function can be decorated, not {function!r}; give options by keyword"
        )
    name, code = function.__name__, function.__code__
    place, parameters = f"{code.co_filename}, line {code.co_firstlineno}", code.co_varnames
    if more:
        raise ConfigError(
            f"{name}: there is no option `{next(iter(more))}`; there are symbol, link, read_only"
        )
    if code.co_kwonlyargcount or code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS):
        raise ConfigError(f"{name} ({place}): a C function has only positional parameters")
    symbol = name if symbol is None else symbol
    if not (isinstance(symbol, str) and symbol.isascii() and symbol.isidentifier()):
        raise ConfigError(f"{name} ({place}): {symbol!r} is no C name; give one as `symbol`")
    annotations = _annotations(function, place)
    unwritten = tuple(read_only) if isinstance(read_only, list | tuple) else (read_only,)
    for each in unwritten:
        if not (isinstance(each, str) and isinstance(annotations.get(each), Array)):
            raise ConfigError(f"{name}: `read_only` names {each!r}, which is no array parameter")
    last = reversed(parameters[: code.co_argcount])
    defaults = dict(zip(last, reversed(function.__defaults__ or ()), strict=False))
    return Extern(name, symbol, annotations, defaults, unwritten, read_inputs(link, name), place)


@overload
def extern(function: Callable[..., Any], /, **options: Any) -> Callable[..., Any]: ...
@overload
def extern(**options: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]: ...
def extern(function: Any = None, /, **options: Any) -> Any:
    """Declares a function that a link input defines. Its body is ignored, and its annotations are
    its C types; an array is a pointer to its first element.

    symbol: its name in the input, if that is not its own.
    link: inputs to search after those of its callers.
    read_only: names of the arrays that it does not write.
    """
    declare: Callable[..., Extern] = functools.partial(_declare, **options)
    return declare if function is None else declare(function)
