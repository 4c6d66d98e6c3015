"""The `--arch` option, which may be repeated and may be a list."""

import argparse


def declare(parser: argparse.ArgumentParser, meaning: str) -> None:
    parser.add_argument(
        "--arch",
        action="extend",
        type=lambda text: [word.strip() for word in text.split(",")],
        default=[],
        metavar="sm_80,sm_90",
        help=meaning,
    )
