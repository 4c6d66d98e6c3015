"""Under the interpreter, a debugger sees the user's lines."""

import os
import re
import subprocess
import sys

_DEBUGGED = """\
import numpy as np
import proteus_py as pj

@pj.kernel
def double(x):
    i = pj.grid(1)
    if i == 1:
        breakpoint()
    value = twice(x[i] + 0)
    pj.sync_threads()
    x[3 - i] = value

def twice(number):
    return number * 2

x = np.arange(4.0)
double[1, 4](x)
print("result", x.tolist())
"""


def debug(folder, commands, *options, hook=""):
    (script := folder / "debugged.py").write_text(_DEBUGGED)
    return subprocess.run(
        [sys.executable, *options, script],
        input="\n".join(commands) + "\n",
        env=os.environ | {"PROTEUS_INTERPRET": "1", "PYTHONBREAKPOINT": hook},
        capture_output=True,
        text=True,
        timeout=120,
        check=True,
    ).stdout


def test_pdb_stops_only_on_the_lines_of_a_kernel_and_in_every_thread(tmp_path):
    commands = ["p sorted(locals()), pj.thread_idx.x", "step", "step", "step", "tbreak 10"]
    commands += ["continue", "value = 50.0", "break 11, i == 3", "continue"]
    output = debug(tmp_path, [*commands, "p 'stopped', i, float(value)", "continue"])
    assert "(['i', 'x'], 1)" in output
    assert set(re.findall(r"> \S*/(\w+\.py)\(", output)) == {"debugged.py"}
    assert "debugged.py(14)twice()" in output
    assert "('stopped', 3, 6.0)" in output
    assert "result [6.0, 4.0, 50.0, 0.0]" in output


def test_a_debugger_that_is_already_running_finds_the_kernel(tmp_path):
    commands = ["tbreak 9, i == 2", "continue", "step", "p 'given', float(number)", "continue"]
    output = debug(tmp_path, commands, "-m", "pdb", hook="0")
    assert "('given', 2.0)" in output
    assert "result [6.0, 4.0, 2.0, 0.0]" in output
