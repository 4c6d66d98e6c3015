"""`proteus-py doctor`: says what works on this machine, and how to mend what does not."""

import argparse
import json
import platform
import sys
import textwrap
from typing import TYPE_CHECKING, Any

from ..core.errors import ConfigError, ProteusError
from ..core.version import __version__
from .terminal import printable

if TYPE_CHECKING:
    from .examining import Finding

_INDENT = 21


def declare(commands: Any) -> None:
    parser = commands.add_parser(
        "doctor",
        help="check this machine, and say how to fix what is wrong",
        description="Checks each part that proteus-py uses, and compiles and runs a small kernel. "
        "The status is 1 if a part has failed. One that is optional may be absent.",
    )
    parser.add_argument(
        "parts",
        nargs="*",
        metavar="PART",
        help="check only these parts, and fail if one of them is absent",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.set_defaults(run=_doctor)


def _print(part: str, finding: "Finding") -> None:
    lines = [f"{finding.status:8} {part:11} {finding.detail}"]
    lines += [f"remedy: {finding.remedy}"] if finding.remedy else []
    first, _, rest = printable("\n".join(lines)).partition("\n")
    print(f"{first}\n{textwrap.indent(rest, ' ' * _INDENT)}".rstrip(), flush=True)


def _doctor(options: argparse.Namespace) -> None:
    from .checks import CHECKS
    from .examining import FAILED, OK, WARNING, examine

    for part in options.parts:
        if part not in CHECKS:
            raise ConfigError(f"there is no part `{part}`; there are {', '.join(CHECKS)}")
    python, system = platform.python_version(), f"{platform.system()} {platform.machine()}"
    if not options.json:
        print(f"proteus-py {__version__}, Python {python} ({sys.executable}), {system}\n")
    parts, bad = {}, []
    for part, finding in examine(CHECKS, options.parts or CHECKS):
        parts[part] = finding._asdict()
        is_missed = part in options.parts and finding.status not in (OK, WARNING)
        if finding.status == FAILED or is_missed:
            bad.append(part)
        if not options.json:
            _print(part, finding)
    if options.json:
        about = {"version": 1, "release": __version__, "python": python, "system": system}
        print(json.dumps({**about, "ok": not bad, "parts": parts}, indent=2), flush=True)
    if bad:
        raise ProteusError(f"these parts are not working: {', '.join(bad)}")
