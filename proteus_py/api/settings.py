"""Reading and changing the settings."""

import math
import numbers
import threading
import time
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, Unpack

from .. import _runtime
from ..core import config as declared
from ..core.errors import ConfigError
from ..dispatch import head_start
from ..dispatch.autotuner import forget_tuners
from ..dispatch.background import background
from ..dispatch.specializations import forget_all
from ..dispatch.watching import watchers
from ..inspection.events import timeline
from ..worker.client import wait_for_workers

if TYPE_CHECKING:
    from ..core.config import Settings as _Attributes
    from .options import Changes
else:
    _Attributes = object

_CACHE_PLACES = ("cache_dir", "cache_layers", "disk_cache")


def configure(**settings: "Unpack[Changes]") -> None:
    """Changes settings for the whole process. If one value is wrong, none is changed."""
    before = declared.settings()
    declared.update(dict(settings))
    now = declared.settings()
    head_start.at_new_settings()
    if any(getattr(before, name) != getattr(now, name) for name in _CACHE_PLACES):
        forget_tuners()  # so that the new cache gets its entries
        watchers.clear()
        background.forget_failures()
        forget_all()
    elif before != now:
        _runtime.drop_plans()


def wait(timeout: float | None = None) -> bool:
    """Waits for the compiles that are under way. Returns False if `timeout` seconds pass first."""
    timeline.refuse_listener("wait for compiles")
    if timeout is not None:
        if not isinstance(timeout, numbers.Real) or math.isnan(timeout):
            raise ConfigError(f"wait takes a number of seconds, or None, not {timeout!r}")
        timeout = None if timeout > threading.TIMEOUT_MAX else float(timeout)
    start = time.monotonic()
    is_done = background.wait(timeout) and wait_for_workers(
        None if timeout is None else max(0, start + timeout - time.monotonic())
    )
    background.show_failures()
    return is_done


class Config(_Attributes):
    """The settings in force, as attributes."""

    def __init__(self) -> None:
        """It holds no values of its own."""

    if not TYPE_CHECKING:  # which would then take any name

        def __getattr__(self, name):
            return getattr(declared.settings(), name)

        def __setattr__(self, name, value):
            raise ConfigError(f"pj.config is read-only; write pj.configure({name}={value!r})")

    def __dir__(self) -> list[str]:
        return [*self.to_dict(), "to_dict"]

    def to_dict(self) -> dict[str, Any]:
        return asdict(declared.settings())

    def __repr__(self) -> str:
        return repr(declared.settings())


config = Config()
