"""Hands names and constants to the engine, which keeps the counters and the profiles."""

import json
from collections.abc import Mapping

from .. import _runtime


def encoded(text: str) -> bytes:
    return text.encode(errors="replace").replace(b"\0", b"?")


def counters_of(kernel: str) -> _runtime.Counters:
    """Of all kernels of one name."""
    return _runtime.Counters(encoded(kernel))


def constants_line(values: Mapping[str, str]) -> str:
    return ", ".join(f"{name}={text}" for name, text in values.items())


def encoded_constants(values: dict[str, str]) -> tuple[bytes, str]:
    """As one line, and as the members of a JSON object."""
    return encoded(constants_line(values)), json.dumps(values)[1:-1]
