"""The examples of docs/commands.md run, and print what the page says. There, ... is any text."""

import re

from programs import run_program
from toolchains import ROOT, run

PAGE = (ROOT / "docs" / "commands.md").read_text()


def test_each_command_prints_what_follows_it(clang, tmp_path):
    (tmp_path / "power.c").write_text(re.search(r"```c\n(.*?)```", PAGE, re.DOTALL)[1])
    steps = re.findall(r"^\$ (.*)\n((?:[^$`].*\n)*)", PAGE, re.MULTILINE)
    assert len(steps) == PAGE.count("\n$ ") > 0
    for line, printed in steps:
        pattern = ".*".join(map(re.escape, re.sub(" +", " ", printed).split("...")))
        found = re.sub(" +", " ", run("sh", "-c", line, cwd=tmp_path).stdout)
        assert re.fullmatch(pattern, found, re.DOTALL), found


def test_the_python_example_runs(tmp_path):
    (tmp_path / "page.py").write_text(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1])
    assert "buckets=64" in run_program(tmp_path / "page.py")
