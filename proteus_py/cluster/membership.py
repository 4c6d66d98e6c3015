"""The job that this Python process shares its compiles with, and the hub that it started."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.descriptors import Descriptor, above_standard_streams

if TYPE_CHECKING:
    from .wire import Ticket

ticket: "Ticket | None" = None

# Plain descriptors, which stay open until the process is gone: MPI_Finalize, where the first rank
# waits for the others, comes after Python has cleaned up.
_lifelines: list[Descriptor] = []

_START_SECONDS = 120


def start_hub(address: str) -> str:
    """The line that proteus_py/share.py writes."""
    import socket  # every program imports this module, and few are MPI jobs
    import subprocess

    command = [sys.executable or "", "-S", "-P", str(Path(__file__).parents[1] / "share.py")]
    try:
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                subprocess.run(
                    [*command, address],
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                    timeout=_START_SECONDS,
                )
            ours.settimeout(_START_SECONDS)
            with ours.makefile() as lines:
                line = lines.readline().strip()
            _lifelines.append(Descriptor(above_standard_streams(ours.detach())))
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        return f"!cannot start the hub: {error}"
    return line or "!the hub ended with no answer"


def _leave_hubs_to_parent() -> None:
    while _lifelines:
        _lifelines.pop().close()


os.register_at_fork(after_in_child=_leave_hubs_to_parent)
