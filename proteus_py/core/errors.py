"""The errors and the warning that users see."""


class ProteusError(Exception):
    """The base of every error that proteus-py raises."""


class CompileError(ProteusError):
    """A kernel cannot be compiled."""


class LaunchError(ProteusError):
    """A launch is not possible as asked, or the kernel failed while it ran."""


class CacheError(ProteusError):
    """The disk cache cannot be used as configured."""


class ConfigError(ProteusError):
    """A setting or a decorator's option has no such value."""


class ProteusWarning(RuntimeWarning):
    """Something went wrong that changes no result."""
