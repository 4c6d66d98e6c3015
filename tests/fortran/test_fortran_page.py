"""The examples of docs/fortran.md run, and print what the page says."""

import re
from pathlib import Path

from toolchains import PATH, ROOT, run


def test_each_command_of_the_page_prints_what_follows_it(flang, command):
    page = (ROOT / "docs" / "fortran.md").read_text()
    for name, text in re.findall(r"```\w+\n[!#] (\S+)\n(.*?)```", page, re.DOTALL):
        Path(name).write_text(text)
    steps = re.findall(r"^\$ (.*)\n((?:[^$`].*\n)*)", page, re.MULTILINE)
    assert len(steps) == page.count("\n$ ") > 0
    for line, printed in steps:
        result = run("sh", "-c", line, PATH=f"{command.parent}:{PATH}")
        assert (result.stdout, result.stderr) == (printed, ""), line
