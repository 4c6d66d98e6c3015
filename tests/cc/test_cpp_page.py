"""The examples of docs/cpp.md run, and print what the page says."""

import re
import shlex

from toolchains import PATH, PROTEUS_CC, ROOT, require, run


def test_each_command_prints_what_follows_it(clang, clangxx, tmp_path):
    require("cmake"), require("make")
    command = tmp_path / "bin" / "proteus-cc"
    command.parent.mkdir()
    command.write_text(f'#!/bin/sh\nexec {shlex.join(PROTEUS_CC)} "$@"\n')
    command.chmod(0o755)

    page = (ROOT / "docs" / "cpp.md").read_text()
    for name, text in re.findall(r"```\w+\n(?://|#) (\S+)\n(.*?)```", page, re.DOTALL):
        (tmp_path / name).write_text(text)
    steps = re.findall(r"^\$ (.*)\n((?:[^$`].*\n)*)", page, re.MULTILINE)
    assert len(steps) == page.count("\n$ ") > 0
    for line, printed in steps:
        result = run("sh", "-c", line, cwd=tmp_path, PATH=f"{command.parent}:{PATH}")
        assert (result.stdout, result.stderr) == (printed, ""), line
