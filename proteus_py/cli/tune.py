"""`proteus-py tune`: runs a program until each of its kernels has a winner."""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from ..core.candidate import GENERIC
from ..core.config import environment_for, settings
from ..core.errors import ConfigError, LaunchError
from ..inspection.text_table import text_table

# The stats of each choice, by its kernel and its number there.
_Choices = dict[tuple[str, int], dict[str, Any]]


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"must be 1 or more, not {text!r}")
    return int(text)


def declare(commands: Any) -> None:
    parser = commands.add_parser(
        "tune",
        usage="%(prog)s [-h] [--runs N] -- COMMAND [ARGUMENT ...]",
        help="find the fastest code for a program's kernels ahead of time",
        description="Runs a Python or native program, again and again, until each of its kernels "
        "has settled on a candidate. Later runs start on the winners.",
    )
    parser.add_argument(
        "--runs", type=_count, default=40, metavar="N", help="the most runs; by default 40"
    )
    parser.set_defaults(run=_tune)


def _run(command: list[str], stats: Path) -> _Choices:
    variables = environment_for(jit="tune", candidate=None, stats_file=stats)
    try:
        status = subprocess.run(command, env=variables).returncode
    except OSError as error:
        raise LaunchError(f"cannot run {command[0]}: {error.strerror}") from None
    if status:
        raise LaunchError(f"{command[0]} ended with status {status}, so tuning stops")
    kernels: dict[str, Any] = {}
    for path in sorted(stats.parent.glob("*.json")):  # a library in Python writes a second one
        with contextlib.suppress(OSError, ValueError):
            # Of several processes the last to end writes, perhaps over a longer text.
            kernels |= json.JSONDecoder().raw_decode(path.read_text(errors="replace"))[0]["kernels"]
        path.unlink()
    if not any(kernel.get("choices") for kernel in kernels.values()):
        raise LaunchError(
            f"{command[0]} left nothing to tune: it has to launch a kernel, exit normally, "
            "and leave the settings jit, candidate and stats_file alone"
        )
    return {
        (name, number): choice
        for name, kernel in kernels.items()
        for number, choice in enumerate(kernel["choices"])
    }


def _table(choices: _Choices) -> str:
    rows = [["kernel", "winner", "µs", "speed-up", "constants"]]
    for (name, _), choice in choices.items():
        seconds, generic = (choice["seconds"].get(n) for n in (choice["winner"], GENERIC))
        rows.append(
            [
                name,
                choice["winner"] + ("" if choice["settled"] else " (so far)"),
                f"{1e6 * seconds:.1f}" if seconds else "",
                f"{generic / seconds:.2f}" if seconds and generic else "",
                str(choice["constants"]),
            ]
        )
    return text_table(rows)


def _open_among(choices: _Choices) -> list[tuple[str, str]]:
    return [(name, str(c["constants"])) for (name, _), c in choices.items() if not c["settled"]]


def check_cache() -> None:
    if not (settings().disk_cache and settings().cache_dir and settings().cache_max_bytes):
        raise ConfigError("the winners are kept in the disk cache, which is off")


def _tune(options: argparse.Namespace) -> None:
    if not options.after_dashes:
        raise ConfigError("name the program after --, as in `proteus-py tune -- python app.py`")
    check_cache()
    start = None
    with contextlib.suppress(OSError):  # each run reads a redirected file from the same place
        start = os.lseek(0, 0, os.SEEK_CUR)
    before: list[tuple[str, str]] = []
    remedy = "run this again, or raise --runs"
    with tempfile.TemporaryDirectory(prefix="proteus-py-") as folder:
        for run in range(1, options.runs + 1):
            if start is not None:
                os.lseek(0, start, os.SEEK_SET)
            choices = _run(options.after_dashes, Path(folder, "stats.json"))
            unsettled = _open_among(choices)
            settled = len(choices) - len(unsettled)
            print(f"proteus-py: run {run}: {settled} of {len(choices)} settled", file=sys.stderr)
            if before and unsettled and not set(before) & set(unsettled):
                remedy = "their constants differ from run to run, so they are better not folded"
                break
            if not (before := unsettled):
                break
    print(_table(choices))
    if unsettled:
        raise LaunchError(f"{len(unsettled)} of {len(choices)} have not settled; {remedy}")
