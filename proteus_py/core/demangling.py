"""What a mangled symbol says of a kernel."""

import ctypes
import functools
import re
from dataclasses import dataclass

from .errors import CompileError


@dataclass(frozen=True)
class Signature:
    name: str  # with its namespace and template arguments
    types: tuple[str, ...] | None  # of its parameters; an `extern "C"` symbol does not say


@functools.cache
def _library() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL("libstdc++.so.6")
    except OSError as error:
        raise CompileError(f"reading the names of CUDA kernels needs libstdc++ ({error})") from None
    getattr(library, "__cxa_demangle").restype = ctypes.c_void_p
    return library


def demangled(symbol: str) -> str:
    # Separate compilation makes what is private to a file unique in these two ways.
    if private := re.match(r"__nv_static_(\d+)_", symbol):
        symbol = symbol[private.end() + int(private[1]) + 1 :]
    if not symbol.startswith("_Z"):
        return symbol
    text = getattr(_library(), "__cxa_demangle")(symbol.encode(), None, None, None)
    if not text:
        return symbol
    name = ctypes.string_at(text).decode()
    _library().free(ctypes.c_void_p(text))
    return re.sub(r"\(anonymous namespace\)::|\b_INTERNAL_\w+::|\[abi:\w+\]", "", name)


def split_list(text: str) -> list[str]:
    """At the commas outside brackets."""
    items, depth = [""], 0
    for character in re.findall(r"->|.", text):
        depth += (character in "(<[{") - (character in ")>]}")
        if character == "," and not depth:
            items.append("")
        else:
            items[-1] += character
    return [item.strip() for item in items if item.strip()]


def signature_of(symbol: str) -> Signature:
    text, depth = demangled(symbol).removeprefix("void "), 0
    if not text.endswith(")"):
        return Signature(text, None)
    for at in reversed(range(len(text))):
        depth += (text[at] == ")") - (text[at] == "(")
        if not depth:
            break
    return Signature(text[:at], tuple(split_list(text[at + 1 : -1])))


def _with_plain_lambdas(name: str) -> str:
    """A closure's type spells the function that it is in, with that function's parameters."""
    while (end := name.rfind("{lambda(")) >= 0:
        start, depth = end, 0
        while start and (depth or name[start - 1] not in "<(,"):
            start -= 1
            depth += (name[start] in ")>}") - (name[start] in "(<{")
        rest = name[end:]
        after = next(
            (
                at
                for at in range(1, len(rest) + 1)
                if rest.count("{", 0, at) == rest.count("}", 0, at)
            ),
            len(rest),
        )
        name = f"{name[:start]}{' ' * name.startswith(' ', start)}lambda{rest[after:]}"
    return name


def kernel_name(symbol: str) -> str:
    """With its namespace and template arguments, in which any closure is called `lambda`."""
    return _with_plain_lambdas(signature_of(symbol).name)


def type_name(symbol: str) -> str:
    return _with_plain_lambdas(demangled(symbol))
