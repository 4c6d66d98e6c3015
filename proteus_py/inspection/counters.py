"""Hands names and constants to the engine, which keeps the counters and the profiles."""

import json
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from .. import _runtime
from .names import shown_name

if TYPE_CHECKING:
    from ..core.provenance import Provenance

# JSON, with the names that a run of `proteus-py tune` folds besides in each kernel.
TRIAL_VARIABLE = "_PROTEUS_TRIAL"

# Each tells what the code with a key was compiled from, if this process holds it.
sources_in_memory: list[Callable[[str], "Provenance | None"]] = []


def encoded(text: str) -> bytes:
    return text.encode(errors="replace").replace(b"\0", b"?")


def counters_of(kernel: str) -> _runtime.Counters:
    """Of all kernels of one name."""
    return _runtime.Counters(encoded(shown_name(kernel)))


def constants_line(values: Mapping[str, str]) -> str:
    return ", ".join(f"{name}={text}" for name, text in values.items())


def encoded_constants(values: dict[str, str]) -> tuple[bytes, str]:
    """As one line, and as the members of a JSON object."""
    return encoded(constants_line(values)), json.dumps(values)[1:-1]
