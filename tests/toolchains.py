"""The compilers that tests build with, and running what they build."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
INCLUDE = ROOT / "aot_plugin" / "include"
PROTEUS_CC = [sys.executable, "-m", "aot_plugin"]
PATH = os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", "")])


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def require(*names):
    """The first of these programs that is installed. Without one the test skips; in CI it fails."""
    for name in names:
        if path := shutil.which(name, path=PATH):
            return path
    if os.environ.get("TEST_REQUIRE_COMPILERS"):
        pytest.fail(f"needs {names[0]}, which CI must have", pytrace=False)
    pytest.skip(f"needs {names[0]}")


def run(*command, check=True, cwd=None, input=None, **variables):
    """Keywords in capitals are added to the environment."""
    paths = [str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = {**os.environ, "PATH": PATH, "PYTHONPATH": os.pathsep.join(paths), **variables}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # each compile would compile proteus-cc too
    result = subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        input=input or "",
        env={name: str(value) for name, value in environment.items()},
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=600,
    )
    if check and result.returncode:
        report = f"{result.args} ended with {result.returncode}\n{result.stdout}\n{result.stderr}"
        pytest.fail(report, pytrace=False)
    return result


def proteus_cc(*arguments, **options):
    return run(*PROTEUS_CC, *arguments, **options)


@dataclass(frozen=True)
class Outcome:
    stdout: str
    stderr: str
    stats: dict | None  # None if the program has no runtime


def run_program(*command, **options):
    """Runs under `always`, in the test's own cache, unless the keywords say otherwise."""
    with tempfile.TemporaryDirectory() as folder:
        stats = Path(folder, "stats.json")
        result = run(*command, **{"PROTEUS_JIT": "always", "PROTEUS_STATS": stats, **options})
        return Outcome(
            result.stdout, result.stderr, json.loads(stats.read_text()) if stats.exists() else None
        )
