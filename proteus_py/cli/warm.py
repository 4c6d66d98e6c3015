"""`proteus-py cache warm`: compiles what was recorded."""

import argparse
import json
from dataclasses import asdict
from typing import Any

from ..cache.warming import warm
from . import architectures
from .progress import progress


def declare(actions: Any) -> None:
    meaning = "compile the kernels that earlier runs have recorded, which needs no GPU"
    parser = actions.add_parser("warm", help=meaning, description=f"C{meaning[1:]}.")
    parser.add_argument(
        "recordings", nargs="+", metavar="RECORDING", help="a folder that PROTEUS_RECORD_DIR named"
    )
    parser.add_argument(
        "-o",
        "--output",
        metavar="FOLDER",
        help="write a cache there that all users can read; by default your own cache is filled",
    )
    architectures.declare(parser, "GPUs to compile for, besides those recorded")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.set_defaults(run=_warm)


def _warm(options: argparse.Namespace) -> None:
    done = warm(
        options.recordings, options.output, arch=options.arch, progress=progress("compiling")
    )
    summary = f"{done.compiled:,} compiled, {done.present:,} there already"
    print(json.dumps(asdict(done), indent=2) if options.json else summary)
