"""What a type checker makes of a user's program."""

import shutil
from dataclasses import fields
from pathlib import Path
from typing import get_args

import pytest
from programs import run_program
from toolchains import ROOT, run

from proteus_py.api import options
from proteus_py.core.config import JIT_MODES, Settings
from proteus_py.core.effort import AUTO, LEVELS
from proteus_py.frontend.source.routine import Options

PROGRAM = Path(__file__).with_name("program.py")


def test_mypy_accepts_the_program_and_finds_each_mistake(tmp_path):
    """On PYTHONPATH the package counts as installed, so it needs its py.typed."""
    pytest.importorskip("mypy")
    shutil.copy(PROGRAM, tmp_path)
    flags = ["--strict", "--config-file=", "--cache-dir=/dev/null"]
    checked = run("python", "-m", "mypy", *flags, "program.py", cwd=tmp_path, PYTHONPATH=ROOT)
    assert checked.stdout.startswith("Success")


def test_the_program_runs():
    assert run_program(PROGRAM) == ["1", "3.0", "16.0", "2", "always"]


def test_the_declared_keywords_are_those_that_are_taken():
    assert set(options.Changes.__annotations__) == {each.name for each in fields(Settings)}
    own = {"specialize", "jit", "device", "effort"}
    assert set(options.KernelOptions.__annotations__) == own | set(vars(Options()))
    assert get_args(options.Mode) == JIT_MODES
    assert get_args(options.Effort) == (AUTO, *LEVELS)
