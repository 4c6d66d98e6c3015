"""Runs a Python program in a new process, with the test's cache."""

import os
import subprocess
import sys
import textwrap

PRELUDE = "import os, sys\nimport numpy as np\nimport proteus_py as pj\n"


def write_program(path, source):
    path.parent.mkdir(exist_ok=True)
    path.write_text(PRELUDE + textwrap.dedent(source))
    return path


def start_program(path, *arguments, **variables):
    return subprocess.Popen(
        [sys.executable, "-B", path, *map(str, arguments)],
        cwd=path.parent,
        env={**os.environ, **{name: str(value) for name, value in variables.items()}},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output_of(process):
    """The words that it prints. It must succeed, and have nothing to warn of."""
    with process:
        try:
            printed, errors = process.communicate(timeout=120)
        finally:
            process.kill()
    assert (process.returncode, errors) == (0, ""), errors
    return printed.split()


def run_program(path, *arguments, **variables):
    return output_of(start_program(path, *arguments, **variables))


def children():
    """The numbers of this process's children."""
    found = []
    for name in filter(str.isdecimal, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat") as status:
                state, parent = status.read().rpartition(")")[2].split()[:2]
        except OSError:
            continue
        if int(parent) == os.getpid() and state != "Z":
            found.append(int(name))
    return found
