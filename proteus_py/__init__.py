"""Just-in-time specialization of GPU and CPU kernels on their run-time values.

Importing it neither initializes CUDA nor loads LLVM. Even NumPy waits for the first use of a public
name, since compile workers and proteus-cc need only inner modules and have to start quickly.
"""

# ruff: noqa: F403, F405
import typing as _typing

if _typing.TYPE_CHECKING:
    from .api import *
else:
    from importlib import import_module as _import_module
    from importlib.machinery import PathFinder as _PathFinder

    _import_module(".core.at_exit", __name__)

    def _extension():
        try:
            return _import_module("._runtime", __name__)
        except ModuleNotFoundError as error:
            if error.name != f"{__name__}._runtime":
                raise
            raise ImportError(
                f"{__path__[0]} has no extension module for this Python. In a checkout, the source "
                "hides the installed package: start Python in another folder, or install with "
                "`pip install -e .`"
            ) from None

    def _load_public_names():
        _extension()
        api = _import_module(".api", __name__)
        loaded = {name: value for name, value in vars(api).items() if name in api.__all__}
        globals().update(loaded, __all__=api.__all__)
        return api.__all__

    # A type checker that saw this would take any misspelled name.
    def __getattr__(name):
        if name == "_runtime":
            return _extension()
        if name == "__all__":
            return _load_public_names()
        if name in globals().get("__all__", ()):  # one that `api` itself loads on first use
            return getattr(globals()["api"], name)
        if not name.startswith("_") and _PathFinder.find_spec(name, __path__):
            return _import_module(f".{name}", __name__)  # `from . import module` asks here first
        if (name == "__version__" or not name.startswith("_")) and name in _load_public_names():
            return getattr(globals()["api"], name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return list({*_load_public_names(), *globals()})
