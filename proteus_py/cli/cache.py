"""`proteus-py cache`: looks at the disk cache, and cleans it."""

import argparse
import json
import re
import time
from dataclasses import asdict
from typing import Any

from ..cache import upkeep
from ..core.errors import CacheError
from . import warm
from .progress import progress
from .terminal import kind_shown, printable, size


def declare(commands: Any) -> None:
    parser = commands.add_parser("cache", help="look at the disk cache, clean it or warm it")
    actions = parser.add_subparsers(title="actions", required=True, metavar="ACTION")

    def action(name: str, run: object, meaning: str) -> Any:
        added = actions.add_parser(name, help=meaning, description=meaning.capitalize() + ".")
        added.add_argument(
            "folder", nargs="?", help="the cache's folder; by default the setting cache_dir"
        )
        added.add_argument("--json", action="store_true", help="print JSON")
        added.set_defaults(run=run)
        return added

    action("info", _info, "say where the cache is and how much it holds")
    action("list", _list, "list the entries, starting with the one that was used last")
    verify = action("verify", _verify, "check each entry's owner, checksum and key")
    verify.add_argument("--remove", action="store_true", help="remove the entries that fail")
    prune = action("prune", _prune, "remove the entries that were used longest ago")
    prune.add_argument(
        "--max-bytes",
        type=_bytes,
        metavar="SIZE",
        help="shrink it to this size, such as 500M; by default to the setting cache_max_bytes",
    )
    prune.add_argument(
        "--unused-days",
        type=float,
        metavar="DAYS",
        help="also remove all that were not used for this long",
    )
    action("clear", _clear, "remove all of the cache's own files")
    warm.declare(actions)


def _bytes(text: str) -> int:
    if not (match := re.fullmatch(r"(\d{1,30}(?:\.\d+)?) ?(?:([KMGT])I?)?B?", text.upper())):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size, such as 4096, 500M or 1.5G")
    return int(float(match[1]) * 1024 ** "BKMGT".index(match[2] or "B"))


def _show(options: argparse.Namespace, result: Any, *lines: str) -> None:
    text = json.dumps(result, default=asdict, indent=2) if options.json else "\n".join(lines)
    print(printable(text))


def _info(options: argparse.Namespace) -> None:
    info = upkeep.info(options.folder, progress=progress("measuring"))
    _show(
        options,
        info,
        f"folder    {info.folder}",
        f"entries   {info.entries:,}",
        f"results   {info.verdicts:,} (of tuning)",
        f"size      {size(info.bytes)} of {size(info.max_bytes)}",
        *(f"layer     {layer}" for layer in info.layers),
    )


def _list(options: argparse.Namespace) -> None:
    entries = upkeep.entries(options.folder, progress=progress("reading"))
    row = "{:12.12}  {:16}  {:>10}  {:9}  {:7}  {}".format
    lines = [row("key", "last used", "size", "kind", "target", "name")]
    for entry in entries:
        used = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.used))
        name = f"({entry.problem})" if entry.problem else entry.name
        kind = kind_shown(entry.kind)
        lines.append(row(entry.key, used, size(entry.bytes), kind, entry.target, name))
    _show(options, entries, *(line.rstrip() for line in lines))


def _verify(options: argparse.Namespace) -> None:
    result = upkeep.verify(options.folder, remove=options.remove, progress=progress("verifying"))
    _show(
        options,
        result,
        *(f"{entry.path}: {entry.problem}" for entry in result.problems),
        f"{result.checked:,} checked, {len(result.problems):,} bad, {result.removed:,} removed",
    )
    if result.removed < len(result.problems):
        remedy = "they could not all be removed" if options.remove else "--remove deletes them"
        raise CacheError(f"the cache has bad entries; {remedy}")


def _show_removal(options: argparse.Namespace, removal: upkeep.Removal) -> None:
    files = "1 file" if removal.files == 1 else f"{removal.files:,} files"
    _show(options, removal, f"removed {files}, {size(removal.bytes)}")


def _prune(options: argparse.Namespace) -> None:
    limits = {"max_bytes": options.max_bytes, "unused_days": options.unused_days}
    _show_removal(options, upkeep.prune(options.folder, **limits, progress=progress("pruning")))


def _clear(options: argparse.Namespace) -> None:
    _show_removal(options, upkeep.clear(options.folder, progress=progress("clearing")))
