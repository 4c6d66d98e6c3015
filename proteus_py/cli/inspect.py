"""`proteus-py inspect`: says what a bundle, a binary or a cache entry holds."""

import argparse
from typing import Any

_STAGES = ("unoptimized", "ir", "ptx", "sass", "assembly")


def declare(commands: Any) -> None:
    parser = commands.add_parser(
        "inspect",
        help="show what a bundle, a program or a cache entry holds",
        description="Summarizes a file or a cache entry, or shows its code. It runs none of it.",
        epilog=f"The stages are {', '.join(_STAGES)}.",
    )
    parser.add_argument(
        "subject",
        metavar="FILE|KEY",
        help="a bundle, executable, library, object file or cache entry, or the first digits of an "
        "entry's key, which `proteus-py cache list` shows",
    )
    stage = {"nargs": "?", "const": "", "choices": ("", *_STAGES), "metavar": "STAGE"}
    shows = parser.add_mutually_exclusive_group()
    shows.add_argument("--text", **stage, help="print the code; by default PTX, or else IR")
    shows.add_argument("--diff", **stage, help="print how it differs from the generic kernel")
    parser.add_argument("--against", metavar="FILE|KEY", help="diff against this entry instead")
    parser.add_argument("--generic", action="store_true", help="print the generic kernel's text")
    parser.add_argument("-y", "--side-by-side", action="store_true", help="diff in two columns")
    parser.add_argument("--full", action="store_true", help="leave no line out of a diff")
    parser.add_argument(
        "--name", help="show only the kernels and functions whose name contains this"
    )
    parser.add_argument(
        "--cache",
        action="append",
        metavar="FOLDER",
        help="a cache to look in; by default those of the settings",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> None:
    from .inspecting import inspect

    inspect(options)
