"""Runs the programs that embedding needs. Their failure costs a warning, and not the build."""

import re
import subprocess
from collections.abc import Sequence


class NoDeviceCode(Exception):
    """The file's kernels stay generic, for the reason given."""


def output_of(words: Sequence[str], failure: str) -> subprocess.CompletedProcess[str]:
    """Raises NoDeviceCode with `failure` and the program's first error."""
    try:
        run = subprocess.run(
            words, capture_output=True, input="", encoding="utf-8", errors="surrogateescape"
        )
    except OSError as error:
        raise NoDeviceCode(f"{failure} ({words[0]}: {error.strerror})") from None
    if run.returncode:
        lines = re.sub(r"\x1b\[[0-9;]*m", "", run.stderr).splitlines() or ["no message"]
        first = next((line for line in lines if "error" in line), lines[-1])
        # An editor or a build tool must not take the quotation for an error of this build.
        raise NoDeviceCode(f"{failure} ({re.sub(r'(fatal )?error: ', '', first)})")
    return run
