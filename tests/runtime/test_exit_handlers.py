"""A program's exit handlers run before ours, whenever it first uses the package."""

import json

import pytest
from programs import run_program, write_program

PROGRAM = """
import atexit

def scale(a, x):
    x[pj.grid(1)] *= a

def launch(a):
    kernel, x = pj.kernel(specialize="a")(scale), np.ones(4)
    kernel[1, 4](a, x)
    pj.wait()
    print(x.sum(), *(each.constants["a"] for each in kernel.specializations if each.constants))

atexit.register(launch, 3.0)
if sys.argv[1] == "before":
    launch(2.0)
"""


@pytest.mark.parametrize(
    ("first_use", "printed"),
    [("before", ["8.0", "2.0", "12.0", "3.0"]), ("at exit", ["12.0", "3.0"])],
)
def test_a_handler_from_before_the_first_use_is_served_and_counted(tmp_path, first_use, printed):
    program, stats = write_program(tmp_path / "late.py", PROGRAM), tmp_path / "stats.json"
    assert run_program(program, first_use, PROTEUS_JIT="tune", PROTEUS_STATS=stats) == printed
    assert json.loads(stats.read_text())["launches"] == len(printed) // 2
