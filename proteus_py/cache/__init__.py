"""Compiled code by key: in memory, then on disk. The names here are public, as `pj.cache`."""

from .upkeep import Entry, Info, Removal, Verification, clear, info, prune, verify
from .upkeep import entries as list

__all__ = ["Entry", "Info", "Removal", "Verification", "clear", "info", "list", "prune", "verify"]
