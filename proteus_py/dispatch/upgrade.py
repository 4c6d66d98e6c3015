"""The full build of a kernel that runs on its quick one, in a program that may end too soon.

A compile cannot be resumed, and no worker outlives its program. So a run that ends first notes how
long it lasted, and later runs begin the build only once they have outlasted that.
"""

import hashlib
import time
from collections.abc import Callable

from ..cache.disk import disk_cache
from .background import background
from .specialization import Order

_MARGIN = 1.5  # runs of one length must not pass for longer ones
_TOLD = b" told"


class Upgrade:
    def __init__(self, order: Order) -> None:
        self._name, self._disk, self._start = order.job.code.name, disk_cache(), time.monotonic()
        self._key = hashlib.sha256(f"unfinished {order.key}".encode()).hexdigest()
        self._note = self._disk.load_result(self._key) or b""
        self._has_begun = self._has_ended = False

    @property
    def _too_short(self) -> float:
        """In seconds."""
        milliseconds = self._note.removesuffix(_TOLD)
        return int(milliseconds) / 1e3 if milliseconds.isdigit() else 0

    def run(self, build: Callable[[], None]) -> None:
        if not self._too_short or background.defer(_MARGIN * self._too_short):
            self._has_begun = True
            build()
            self._has_ended = True

    def note_exit(self) -> None:
        if self._has_ended:
            return
        if not self._too_short:
            self._disk.store_result(self._key, b"%d" % (1e3 * (time.monotonic() - self._start)))
        elif self._has_begun:
            # Runs have grown longer, and the next may finish if it begins at once.
            self._disk.store_result(self._key, b"0")
        elif not self._note.endswith(_TOLD):
            self._disk.store_result(self._key, self._note + _TOLD)
            background.note_failure(
                f"the upgrade of {self._name}",
                f"{self._name} runs on its quick build, since this program ends before the full "
                "one could; call pj.wait() at its end, or run it once under `proteus-py tune`",
            )
