"""Reading and changing the settings."""

from dataclasses import asdict
from typing import Any

from .. import _runtime
from ..compiler.pool import wait_for_workers
from ..core import config as declared
from ..core.errors import ConfigError
from ..dispatch.specializations import forget_all


def configure(**settings: Any) -> None:
    """Changes settings for the whole process. If one value is wrong, none is changed."""
    before = declared.settings()
    declared.update(settings)
    now = declared.settings()
    if (before.cache_dir, before.disk_cache) != (now.cache_dir, now.disk_cache):
        forget_all()  # so that the new cache gets its entries
    elif before != now:
        _runtime.drop_plans()


def wait(timeout: float | None = None) -> bool:
    """Waits for the compiles that are under way. Returns False if `timeout` seconds pass first."""
    return wait_for_workers(timeout)


class Config:
    """The settings in force, as attributes."""

    def __getattr__(self, name: str) -> Any:
        return getattr(declared.settings(), name)

    def __setattr__(self, name: str, value: object) -> None:
        raise ConfigError(f"pj.config is read-only; write pj.configure({name}={value!r})")

    def __dir__(self) -> list[str]:
        return [*self.to_dict(), "to_dict"]

    def to_dict(self) -> dict[str, Any]:
        return asdict(declared.settings())

    def __repr__(self) -> str:
        return repr(declared.settings())


config = Config()
