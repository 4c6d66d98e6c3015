import re
from pathlib import Path

import pytest
from programs import run_program

ROOT = Path(__file__).parents[1]
PAGES = ["first-steps", "language", "launching", "library", "numbers", "settings"]
PAGES += ["auto", "clusters", "embedding", "raja"]


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in PAGES)])
def test_the_examples_of_a_page_run_in_order(page, tmp_path):
    examples = re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.M)
    optional = re.compile(r"^import (torch|cupy)", re.M)
    program = tmp_path / "page.py"
    program.write_text("".join(e for e in examples if not optional.match(e)) + "print('done')")
    assert examples
    assert run_program(program, PROTEUS_JIT="auto")[-1] == "done"


def test_the_demo_compares_two_compiles_and_then_finds_both_on_disk(tmp_path):
    program = tmp_path / "demo.py"
    program.write_text(
        f"import sys\nsys.path.append({str(ROOT)!r})\nfrom kernels.demo import main\nmain()"
    )
    for compiles, disk_hits in ("20", "02"):
        words = run_program(program)
        totals = words[words.index("total") + 1 :]
        assert {"generic", "specialized"} <= set(words)
        assert (totals[1], totals[3]) == (compiles, disk_hits)
