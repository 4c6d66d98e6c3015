"""`Stats`, the view of a document that the engine wrote, in this process or in another."""

import contextlib
import dataclasses
import functools
import json
import os
import types
import typing
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import _runtime
from ..core.errors import ConfigError
from .choices import Choice
from .counters import constants_line, encoded
from .explanations import explanation
from .snapshot import FORMAT_VERSION, KernelStats, Process, Snapshot
from .tables import as_html, as_text, counts_in, rows_of, specializations_in

if TYPE_CHECKING:
    from .advice.findings import Advice


def _plain(kernel: KernelStats) -> dict[str, Any]:
    """Constants become text, as in a native program's stats."""
    choices = [vars(c) | {"constants": constants_line(c.values)} for c in kernel.choices]
    listed = [dataclasses.asdict(each) for each in kernel.specializations]
    arguments = [dataclasses.asdict(each) for each in kernel.arguments]
    return vars(kernel) | {"arguments": arguments, "choices": choices, "specializations": listed}


def _encoded(*members: object) -> tuple[Any, ...]:
    return tuple(encoded(each) if isinstance(each, str) else each for each in members)


class Stats(Snapshot):
    """A snapshot: the totals, and in `kernels` the same counts by the name of each kernel."""

    def to_dict(self) -> dict[str, Any]:
        """As the stats file has it."""
        document = {
            "version": FORMAT_VERSION,
            **vars(self),
            "process": self.process and dataclasses.asdict(self.process),
            "kernels": {name: _plain(kernel) for name, kernel in self.kernels.items()},
            "merges": [dataclasses.asdict(each) for each in self.merges],
            "events": [event._asdict() for event in self.events],
        }
        return {name: value for name, value in document.items() if value or name != "merges"}

    def records(self) -> list[dict[str, Any]]:
        """One flat row for each specialization, as `pandas.DataFrame` takes them."""
        return rows_of(self)

    def table(self) -> str:
        """Of the specializations."""
        return as_text(specializations_in(self))

    def explain(self, kernel: object = None) -> str:
        """What was compiled and run, and what is worth folding, for a kernel, its name, or all."""
        return explanation(self, kernel)

    def advice(self) -> "dict[str, Advice]":
        """By kernel: the arguments that are worth folding, and the folded ones that are not."""
        from .advice.findings import advice_for  # which loads the model of IR

        return {name: advice_for(name, self) for name in self.kernels}

    def trace(self) -> dict[str, Any]:
        """The events in Chrome's trace format."""
        process = self.process or Process("", "", 0, None, None, 0.0, 0.0)
        rank = -1 if process.rank is None else process.rank
        about = _encoded(self.runtime, process.id, process.host, process.pid, rank, process.started)
        return dict(json.loads(_runtime.trace_json(*about, [_encoded(*e) for e in self.events])))

    def __repr__(self) -> str:
        return as_text(counts_in(self))

    def _repr_html_(self) -> str:
        return as_html(counts_in(self)) + as_html(specializations_in(self))


@functools.cache
def _reader(kind: Any, where: str) -> Callable[[Any], Any]:
    """Turns JSON into the class that an annotation names. Fields of later releases are left out."""
    origin, members = typing.get_origin(kind), typing.get_args(kind)
    if origin is types.UnionType:
        read_known = _reader(members[0], where)
        return lambda value: None if value is None else read_known(value)
    is_record = dataclasses.is_dataclass(kind) or hasattr(kind, "_fields")
    hints = typing.get_type_hints(kind) if is_record else {"": members[-1]} if members else {}
    readers = {name: _reader(hint, name or where) for name, hint in hints.items()}

    def read(value: Any) -> Any:
        if type(value) is kind or (kind, type(value)) == (Any, str):
            return value
        if (kind, type(value)) == (float, int):
            return float(value)
        if origin is list and isinstance(value, list):
            return [*map(readers[""], value)]
        if origin is dict and isinstance(value, dict):
            return {name: readers[""](item) for name, item in value.items()}
        if is_record and isinstance(value, dict):
            if kind is Choice:
                value = value | {"constants": value.get("values", {})}
            given = {name: each(value[name]) for name, each in readers.items() if name in value}
            with contextlib.suppress(TypeError):
                return kind(**given)
        raise ValueError(f"`{where}` is not as proteus-py writes it")

    return read


def stats_in(document: object) -> Stats:
    stats: Stats = _reader(Stats, "kernels")(document)
    return stats


def read(path: str | os.PathLike[str]) -> Stats:
    if not isinstance(path, str | os.PathLike):
        raise ConfigError(f"read_stats takes the path of a stats file, not {path!r}")
    try:
        document = json.loads(Path(path).read_bytes().decode(errors="replace"))
        version = document.get("version") if isinstance(document, dict) else None
        if type(version) is not int:
            raise ValueError("it has no version")
        if version > FORMAT_VERSION:
            raise ConfigError(
                f"{path} has stats of version {version}, and this release reads up to "
                f"{FORMAT_VERSION}; upgrade proteus-py"
            )
        return stats_in(document)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, OverflowError, RecursionError) as error:
        raise ConfigError(
            f"{path} is not a stats file ({error}); PROTEUS_STATS makes a program write one"
        ) from None
