"""What the JIT has done in this process. What only a reader needs is imported when one asks."""

import contextlib
import dataclasses
import json
import os
import sys
import warnings
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from .. import _runtime
from ..core import at_exit
from ..core.config import settings
from ..core.effort import LEVELS
from ..core.errors import ConfigError, ProteusWarning
from ..dispatch import specializations
from ..dispatch.autotuner import Autotuner, finish, live_tuners
from ..inspection import merges
from ..inspection.choices import Choice
from ..inspection.counters import encoded, encoded_constants, sources_in_memory
from ..inspection.events import Event, timeline
from ..inspection.names import shown_name, users_own

if TYPE_CHECKING:
    from ..core.provenance import Provenance
    from ..inspection.stats import Stats


def _provenance(key: str) -> "Provenance | None":
    found = specializations._memory.values.get(key)
    return found._order.provenance() if found else None


def _choices() -> list[tuple[Autotuner, Choice]]:
    return [
        (tuner, dataclasses.replace(choice, constants=users_own(tuner.name, choice.constants)))
        for tuner in live_tuners()
        if (choice := tuner.choice)
    ]


def _document(
    choices: Iterable[tuple[Autotuner, Choice]], warn: Callable[[bytes], None] | None = None
) -> bytes:
    """With `warn`, the engine writes the files instead."""
    listed = []
    for tuner, choice in choices:
        # A quick build only stands in for the full one, and is never timed.
        builds = sorted(tuner.specializations, key=lambda each: -LEVELS.index(each.effort))
        profiles = [each._counters for each in builds]
        name = encoded(shown_name(tuner.name))
        listed.append((tuner, name, encoded_constants(choice.values), profiles))
    # At exit the script has lost its __file__.
    script = getattr(getattr(sys.modules.get("__main__"), "__loader__", None), "path", None)
    program = script if isinstance(script, str) else sys.executable
    path = os.fsencode(program) if program else None
    return _runtime.stats_json(path, listed, merges.as_json(), warn)


def stats() -> "Stats":
    """What has happened since the process started, or since `reset_stats`."""
    from ..inspection.stats import stats_in

    with contextlib.suppress(ConfigError):  # a launch reports it
        settings()
    choices = _choices()
    found = stats_in(json.loads(_document(choices)))
    # The document has only the text of constants, and this process has their values.
    for kernel in found.kernels.values():
        kernel.choices.clear()
    for tuner, choice in choices:
        if own := found.kernels.get(shown_name(tuner.name)):
            own.choices.append(choice)
    return found


def reset_stats() -> None:
    """Starts the counts and events of `stats` afresh. The caches keep what they hold."""
    _runtime.reset_stats()
    merges.reset()


def read_stats(path: str | os.PathLike[str]) -> "Stats":
    """The stats file of a Python or native program."""
    from ..inspection.stats import read

    return read(path)


def explain(kernel: object = None) -> str:
    """What was compiled and run, and what is worth folding, for one kernel, or its name, or all."""
    return stats().explain(kernel)


class Listening(contextlib.ExitStack):
    """`close()`, or the end of a `with` block, stops the listener."""


def listen(listener: Callable[[Event], object]) -> Listening:
    """Calls `listener` with each event, on the thread where it ends. It must not launch kernels."""
    if not callable(listener):
        raise ConfigError(f"a listener is a function that takes an event, not {listener!r}")
    timeline.listeners[token := object()] = listener
    listening = Listening()
    listening.callback(timeline.listeners.pop, token, None)
    return listening


def _warn(problem: bytes) -> None:
    warnings.warn(os.fsdecode(problem), ProteusWarning, stacklevel=1)


def _write_at_exit() -> None:
    with contextlib.suppress(ConfigError):  # a launch has reported it
        if settings().stats_file or settings().trace_file:
            finish()
            _document(_choices(), _warn)


sources_in_memory.append(_provenance)
at_exit.register(_write_at_exit)
