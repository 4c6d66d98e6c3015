"""`proteus-py report`: one HTML page from the stats files of a run."""

import argparse
import os
import sys
from pathlib import Path
from typing import Any

from ..core.errors import ConfigError
from .terminal import printable

_PROBLEMS_SHOWN, _DIFFS = 5, 8


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"must be 0 or more, not {text!r}")
    return int(text)


def declare(commands: Any) -> None:
    parser = commands.add_parser(
        "report",
        help="write an HTML page from stats files",
        description="Writes one self-contained page on what a run specialized, what that cost and "
        "gained, and what else is worth folding.",
    )
    parser.add_argument(
        "stats", nargs="+", metavar="STATS", help="a file that PROTEUS_STATS named, or a folder"
    )
    parser.add_argument(
        "-o", "--output", default="report.html", help="the page to write; by default report.html"
    )
    parser.add_argument(
        "--diffs",
        type=_count,
        default=_DIFFS,
        metavar="N",
        help=f"show the code of so many specializations; by default {_DIFFS}",
    )
    parser.add_argument(
        "--cache",
        action="append",
        metavar="FOLDER",
        help="a cache that has the run's code; by default those that the run used",
    )
    parser.set_defaults(run=_report)


def _report(options: argparse.Namespace) -> None:
    print(write_report(options.stats, options.output, options.diffs, options.cache))


def write_report(
    stats: list[str], output: str, most_diffs: int = _DIFFS, cache: list[str] | None = None
) -> str:
    """Returns a line that says what the page holds."""
    from .reporting import advice, diffs, merging, page, reading

    files = reading.files_in(stats)
    if os.path.realpath(output) in map(os.path.realpath, files):
        raise ConfigError(f"{output} is one of the stats files; name another output")
    run = merging.merge(files)
    for problem in run["problems"][:_PROBLEMS_SHOWN]:
        print(printable(f"proteus-py: left out: {problem}"), file=sys.stderr)
    caches = run.pop("caches")
    run["advice"] = advice.advice_for(run["kernels"], cache or caches)
    run["diffs"] = diffs.diffs_for(run["specializations"], cache or caches, most_diffs)
    try:
        Path(output).write_text(page.page_of(run), "ascii")
    except OSError as error:
        raise ConfigError(f"cannot write {output}: {error.strerror}") from None
    counts = {"files": len(files) - len(run["problems"]), "kernels": len(run["kernels"])}
    counts |= {"specializations": run["totals"]["specializations"]}
    counts |= {"diffs": sum(bool(each["stages"]) for each in run["diffs"])}
    said = (f"{count:,} {name[:-1] if count == 1 else name}" for name, count in counts.items())
    return printable(f"{output}: {', '.join(said)}")
