"""Kernels work wherever their text can be had, and never run text other than what was loaded."""

import importlib.util
import linecache
import os
import pty
import subprocess
import sys
import zipapp

import numpy as np
import pytest

import proteus_py as pj

PROGRAM = """\
import math, numpy as np, proteus_py as pj
def helper(v):
    return math.sqrt(v) + 1

@pj.kernel
def kernel(f, x):
    x[0] = f(helper(x[0]))

x = np.full(1, 16.0)
kernel[1, 1](lambda v: 3 * v, x)
print("result", x[0])
"""


def python(*arguments, **options):
    path = os.pathsep.join([os.path.dirname(pj.__path__[0]), os.environ.get("PYTHONPATH", "")])
    environment = os.environ | {"PYTHONPATH": path} | options.pop("env", {})
    ran = subprocess.run(
        [sys.executable, *arguments],
        capture_output=True,
        text=True,
        timeout=120,
        env=environment,
        **options,
    )
    return ran.stdout + ran.stderr


def test_a_zipapp(tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/program.py").write_text(PROGRAM)
    (tmp_path / "app/other.py").write_text("def double(v):\n    return 2 * v\n")
    (tmp_path / "app/__main__.py").write_text(
        "from program import *\nimport other\nkernel[1, 1](other.double, x + 1)\nprint('end')"
    )
    zipapp.create_archive(tmp_path / "app", tmp_path / "app.pyz", compressed=True)
    assert python(tmp_path / "app.pyz") == "result 15.0\nend\n"


def test_a_command_line():
    assert python("-c", PROGRAM, "an argument") == "result 15.0\n"


def test_python_s_optimize_flag_removes_assertions():
    program = PROGRAM.replace("    return math", "    assert v < 0\n    return math")
    assert python("-O", "-c", program) == "result 15.0\n"


@pytest.mark.gpu
def test_a_plain_assertion_is_a_device_assert():
    program = PROGRAM.replace("    return math", "    assert v < 0, 'too high'\n    return math")
    program = program.replace("np.full(1, 16.0)", "pj.to_device(np.full(1, 16.0))")
    output = python("-c", program.replace('"result", x[0]', '"result", x.to_host()'))
    assert "assertion `v < 0` failed: too high" in output
    assert "LaunchError" in output


def test_cells_of_ipython(tmp_path):
    pytest.importorskip("IPython")
    cells = [
        "from __future__ import annotations\n%precision 3",
        PROGRAM,
        "%cd -q .\nimport asyncio\nawait asyncio.sleep(0)\ndef helper(v):\n    return -v\n",
        "kernel[1, 1](abs if 0 else lambda v: v + 1, x); print('then', x[0])",
    ]
    script = (
        "from IPython.core.interactiveshell import InteractiveShell\n"
        f"for cell in {cells!r}: InteractiveShell.instance().run_cell(cell, store_history=True)"
    )
    (tmp_path / "notebook.py").write_text(script)
    output = python(tmp_path / "notebook.py", env={"IPYTHONDIR": str(tmp_path)})
    assert "result 15.0\nthen -14.0\n" in output


def test_the_prompt_at_a_terminal(tmp_path):
    pytest.importorskip("readline")
    ours, theirs = pty.openpty()
    os.write(ours, f"{PROGRAM}open('out', 'w').write(str(x[0]))\nexit()\n".encode())
    path = os.path.dirname(pj.__path__[0])
    settings = {"HOME": str(tmp_path), "TERM": "dumb", "PYTHON_BASIC_REPL": "1", "PYTHONPATH": path}
    try:
        subprocess.run(
            [sys.executable, "-q"],
            stdin=theirs,
            stdout=theirs,
            stderr=subprocess.DEVNULL,
            cwd=tmp_path,
            env=os.environ | settings,
            timeout=120,
            check=True,
        )
    finally:
        os.close(ours)
        os.close(theirs)
    assert (tmp_path / "out").read_text() == "15.0"


def test_exec_is_refused_with_a_remedy_that_works(capsys):
    with pytest.raises(pj.ProteusError, match=r"(?s)source of `.*` is not available.*linecache"):
        exec(PROGRAM, {})
    linecache.cache["<made>"] = (len(PROGRAM), None, PROGRAM.splitlines(True), "<made>")
    exec(compile(PROGRAM, "<made>", "exec"), {})
    assert capsys.readouterr().out == "result 15.0\n"


def load(path, text):
    path.write_text(text)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    exec(compile(text, str(path), "exec"), vars(module))
    return module


HELPER = """\
def helper(a, b):
    if a < b:
        a = a * 2.0
    b = b + 1
    return a - b
"""
EDITS = {
    "constant": ("2.0", "3.0"),
    "type": ("2.0", "2"),
    "operands": ("a - b", "b - a"),
    "negation": ("if a", "if not a"),
    "indentation": ("    b = b", "        b = b"),
    "parameters": ("(a, b)", "(b, a)"),
    "syntax": ("a < b:", "a < b"),
    "removal": (HELPER, "pass\n"),
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_a_function_whose_only_text_was_edited_is_refused(tmp_path, edit):
    helper = load(tmp_path / "edited.py", HELPER).helper
    (tmp_path / "edited.py").write_text(HELPER.replace(*edit))
    with pytest.raises(pj.CompileError, match=r"(?s)`helper` .* has changed.*Reload"):
        pj.function(lambda a: helper(a, 5))(1)


def test_an_edit_elsewhere_in_the_file_does_no_harm(tmp_path):
    helper = load(tmp_path / "edited.py", HELPER).helper
    (tmp_path / "edited.py").write_text("def helper(a, b): return 0\n\n" + HELPER)
    assert pj.function(lambda a: helper(a, 5))(1) == helper(1, 5)


def test_a_file_with_a_kernel_runs_as_it_was_loaded(tmp_path):
    text = f"import proteus_py as pj\n{HELPER}@pj.function\ndef f(a): return helper(a, 5) + 1\n"
    module = load(tmp_path / "edited.py", text)
    edited = text.replace("a - b", "b - a").replace("5) + 1", "5) + 100")
    reloaded = load(tmp_path / "edited.py", edited)
    assert (module.f(1), reloaded.f(1)) == (-3, 104)


def test_tabs_encodings_and_names_beyond_ascii(tmp_path):
    text = (
        "# coding: latin-1\nclass Größe:\n\tdef länge(x):\n\t\t'''a\nb'''\n\t\tx[0] = len('é\f')\n"
    )
    (tmp_path / "größe.py").write_bytes(text.replace("\n", "\r\n").encode("latin-1"))
    spec = importlib.util.spec_from_file_location("größe", tmp_path / "größe.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    kernel, x = pj.kernel(module.Größe.länge), np.zeros(1)
    kernel[1, 1](x)
    assert x[0] == 2
    pj.configure(line_info=True)
    assert kernel.compile(x, target="sm_90").binary
