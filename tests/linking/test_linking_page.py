"""The examples of docs/linking.md print what the page says."""

import re

from programs import run_program
from toolchains import PROTEUS_CC, ROOT, run

PAGE = (ROOT / "docs" / "linking.md").read_text()


def test_the_python_examples(clang, tmp_path):
    program = tmp_path / "page.py"
    program.write_text("".join(re.findall(r"^```python\n(.*?)^```", PAGE, re.DOTALL | re.M)))
    printed = re.findall(r"^print.*# (.*)", PAGE, re.M)
    assert run_program(program, PROTEUS_JIT="auto") == printed == ["8.0", "6.0"]


def test_the_c_example(clang, tmp_path):
    for name, text in re.findall(r"```c\n// (\S+)\n(.*?)```", PAGE, re.DOTALL):
        (tmp_path / name).write_text(text)
    steps = re.findall(r"^\$ (\S+) (.*)\n((?:[^$`].*\n)*)", PAGE, re.M)
    assert len(steps) == 3
    for program, words, printed in steps:
        start = PROTEUS_CC if program == "proteus-cc" else [program]
        result = run(*start, *words.split(), cwd=tmp_path, PROTEUS_JIT="auto")
        assert (result.stdout, result.stderr) == (printed, "")
