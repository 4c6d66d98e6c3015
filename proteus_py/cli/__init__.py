"""The `proteus-py` command."""

import argparse
import atexit
import contextlib
import importlib
import os
import sys
from collections.abc import Sequence

from ..core.errors import ConfigError, ProteusError
from ..core.version import __version__
from .terminal import printable

_COMMANDS = ("run", "doctor", "inspect", "report", "build", "cache", "tune")


def _write_no_stats() -> None:
    from ..core.config import update

    with contextlib.suppress(ConfigError):
        update({"stats_file": None, "trace_file": None})


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="proteus-py", description="The tools of proteus-py.")
    parser.add_argument("--version", action="version", version=f"proteus-py {__version__}")
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    words = list(sys.argv[1:] if arguments is None else arguments)
    for name in words[:1] if words[:1] == ["run"] else _COMMANDS:  # which has to start quickly
        importlib.import_module(f".{name}", __name__).declare(commands)
    # For the other commands, "--" only ends the options.
    passes_on = "--" in words and words[0] in ("build", "run", "tune")
    end = words.index("--") if passes_on else len(words)
    options = parser.parse_args(words[:end])
    options.after_dashes = words[end + 1 :]
    # The variable may still be set for the run that is being looked at, whose file must stay.
    atexit.register(_write_no_stats)
    try:
        options.run(options)
    except ProteusError as error:
        print(printable(f"proteus-py: {error}"), file=sys.stderr)
        return 1
    except BrokenPipeError:  # as in `| head`; Python would fail again when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
