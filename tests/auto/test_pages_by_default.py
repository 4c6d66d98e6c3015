"""The manual's examples hold in the default mode, whatever earlier runs have left in the cache."""

import re

import pytest
from programs import run_program
from toolchains import ROOT, proteus_cc, require, run

from proteus_py.cache.entries import VERDICT


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


@pytest.mark.parametrize("name", ["first-steps", "embedding", "loading"])
def test_examples_run_with_an_empty_cache_and_with_code_but_no_verdict(name, tmp_path, cache_dir):
    if name == "loading":
        require("clang++-22")
    program = tmp_path / "page.py"
    examples = re.findall(r"^```python\n(.*?)^```", page(name), re.DOTALL | re.MULTILINE)
    program.write_text("".join(examples) + "pj.wait()\nprint('done')")
    assert run_program(program)[-1] == "done"
    for path in list(cache_dir.rglob(f"*.{VERDICT}")):
        path.unlink()
    assert run_program(program)[-1] == "done"


def test_the_first_c_program_prints_what_its_page_says(clang, tmp_path):
    text = page("cpp")
    (tmp_path / "power.c").write_text(re.search(r"```c\n(.*?)```", text, re.DOTALL)[1])
    proteus_cc(clang, "-O2", "power.c", "-o", "power", cwd=tmp_path)
    steps = re.findall(r"^\$ (.*stats\.json.*)\n(.*\n)", text, re.MULTILINE)[:2]
    printed = [run("sh", "-c", line, cwd=tmp_path).stdout for line, _ in steps]
    assert printed == [expected for _, expected in steps] != []
