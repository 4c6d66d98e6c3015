"""The options of `proteus-py tune`, which `tuning.py` carries out."""

import argparse
from typing import Any

from ..core.config import settings
from ..core.errors import ConfigError


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"must be 1 or more, not {text!r}")
    return int(text)


def declare(commands: Any) -> None:
    parser = commands.add_parser(
        "tune",
        usage="%(prog)s [-h] [--runs N] [--trial] -- COMMAND [ARGUMENT ...]",
        help="find the fastest code for a program's kernels ahead of time",
        description="Runs a Python or native program until the fastest code for each of its "
        "kernels is known, which on a GPU usually takes one run. Later runs start with that code. "
        "It also says which other arguments are worth folding.",
    )
    parser.add_argument(
        "--runs", type=_count, default=40, metavar="N", help="give up after N runs (40)"
    )
    parser.add_argument(
        "--trial",
        action="store_true",
        help="then run a Python program again, to measure what the advice would gain",
    )
    parser.set_defaults(run=_tune)


def check_cache() -> None:
    if not (settings().disk_cache and settings().cache_dir and settings().cache_max_bytes):
        raise ConfigError("tuning keeps its results in the disk cache, which is off")


def _tune(options: argparse.Namespace) -> None:
    if not options.after_dashes:
        raise ConfigError("name the program after --, as in `proteus-py tune -- python app.py`")
    check_cache()
    from .tuning import tune

    tune(options.after_dashes, options.runs, options.trial)
