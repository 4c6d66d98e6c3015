"""A Python program and a native one that use the disk cache alike, and entries to put in one."""

import contextlib
import hashlib
import os
import warnings
from dataclasses import dataclass

import pytest
from toolchains import run_program

import proteus_py as pj
from proteus_py.cache.disk import cache_at
from proteus_py.core.job import Compiled

STRANGER, FRIEND, TEAM = 54321, 54322, 54000

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to make another's files")


def key_of(number):
    return hashlib.sha256(str(number).encode()).hexdigest()


def code_of(number, size=100):
    return Compiled(str(number).encode().ljust(size), "")


def code_files(folder):
    return sorted(folder.glob("*/*.pjc"))


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in (folder, *folder.rglob("*"))}


@contextlib.contextmanager
def acting_as(user, group):
    before = os.getegid()
    os.setegid(group)
    os.seteuid(user)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(before)


@dataclass(frozen=True)
class Run:
    compiles: int = 0
    disk_hits: int = 0
    warnings: tuple = ()
    error: str = ""


@pj.function(specialize="n")
def scale(n, factor):
    return n * factor


def in_python(*numbers, **settings):
    """As a new process would, with nothing in memory."""
    before = pj.config.to_dict()
    cache_at.cache_clear()
    pj.configure(disk_cache=False)
    pj.configure(**{**before, **settings})
    pj.reset_stats()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", pj.ProteusWarning)
        try:
            assert [scale(n, 3) for n in numbers] == [3 * n for n in numbers]
        except pj.CacheError as error:
            return Run(error=str(error))
        finally:
            pj.configure(**before)
    return Run(pj.stats().compiles, pj.stats().disk_hits, tuple(str(w.message) for w in caught))


def natively(program, *numbers, **settings):
    variables = {
        name if name.isupper() else f"PROTEUS_{name.upper()}": value
        for name, value in settings.items()
    }
    outcome = run_program(program, *numbers, check=False, **variables)
    if outcome.stderr.startswith("proteus: error: "):
        assert not outcome.stdout
        return Run(error=outcome.stderr)
    assert outcome.stdout.split() == [str(3 * n) for n in numbers]
    stats = outcome.stats
    return Run(stats["compiles"], stats["disk_hits"], tuple(outcome.stderr.splitlines()))
