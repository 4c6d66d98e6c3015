"""The `proteus-py` command."""

import argparse
import os
import sys
from collections.abc import Sequence

from ..core.errors import ProteusError
from ..core.version import __version__
from . import build, cache, tune


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="proteus-py", description="The tools of proteus-py.")
    parser.add_argument("--version", action="version", version=f"proteus-py {__version__}")
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    build.declare(commands)
    cache.declare(commands)
    tune.declare(commands)
    words = list(sys.argv[1:] if arguments is None else arguments)
    end = words.index("--") if "--" in words else len(words)
    options = parser.parse_args(words[:end])
    options.after_dashes = words[end + 1 :]
    try:
        options.run(options)
    except ProteusError as error:
        print(f"proteus-py: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # as in `| head`; Python would fail again when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return 0
