"""Every example of the manual runs. pages.py says how."""

import ast
import os
import re
import sys

import amd_gpus
import pytest
from pages import PAGES
from programs import run_program
from toolchains import PATH, ROOT, require, run

from proteus_py.cache.entries import RESULT

WITH_EXAMPLES = [name for name, page in PAGES.items() if page.program(True) or page.steps(True)]
FOR_A_GPU = [name for name in WITH_EXAMPLES if re.search(r"`\w+ gpu\n|gpu_avail", PAGES[name].text)]
NEED_CLANG = ["amd", "linking", "loading"]  # though no command names it


@pytest.fixture
def follow(request, tmp_path):
    def follow(name, on_gpu):
        page, path = PAGES[name], PATH
        if name in NEED_CLANG:
            require("clang++-22")
        if name == "amd":
            amd_gpus.hip_headers()
        if name == "cuda":
            path = f"{PATH}:{os.path.dirname(request.getfixturevalue('nvcc'))}"
        for library in re.findall(r"\b(?:torch|jax|cupy|mpi4py)\b", page.program(on_gpu)):
            pytest.importorskip(library)
        page.run(tmp_path, on_gpu, path)

    return follow


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_examples_of_a_page_run(name, follow):
    follow(name, on_gpu=False)


@pytest.mark.gpu
@pytest.mark.parametrize("name", FOR_A_GPU)
def test_the_examples_of_a_page_run_on_a_gpu(name, follow):
    follow(name, on_gpu=True)


@pytest.mark.parametrize("name", [n for n in FOR_A_GPU if "gpu_available" in PAGES[n].program()])
def test_what_a_page_would_launch_on_a_gpu_compiles(name, tmp_path, fake_library):
    """The driver only records, so the page's asserts are left out."""
    (tmp_path / "page.py").write_text(
        f"from fake_cuda import FakeDriver\ndriver = FakeDriver({str(fake_library)!r})\n"
        f"{PAGES[name].program()}print(len(driver.calls('launch')))"
    )
    printed = run(sys.executable, "-O", tmp_path / "page.py", PYTHONPATH=f"{ROOT}:{ROOT}/tests")
    assert int(printed.stdout.split()[-1]) > 0


@pytest.mark.parametrize("name", ["first-steps", "embedding", "loading"])
def test_examples_hold_when_the_cache_has_code_but_no_tuning_result(name, tmp_path, cache_dir):
    if name in NEED_CLANG:
        require("clang++-22")
    program = tmp_path / "page.py"
    program.write_text(f"{PAGES[name].program()}pj.wait()\nprint('done')")
    assert run_program(program, PROTEUS_JIT="auto")[-1] == "done"
    for path in list(cache_dir.rglob(f"*.{RESULT}")):
        path.unlink()
    assert run_program(program, PROTEUS_JIT="auto")[-1] == "done"


@pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
def test_no_example_escapes(page):
    assert "```" not in page.prose
    commands = "".join(line for line, _ in page.steps(True))
    for block in page.blocks:
        assert block.text.startswith("$ ") == (block.language == "console"), block.text
        if block.language == "python":
            ast.parse(block.text)
            assert not block.file or block.file in commands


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
