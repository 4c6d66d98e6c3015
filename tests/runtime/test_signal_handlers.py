"""Python runs a signal handler in the middle of a compile, and the handler may launch kernels."""

import pytest
from programs import run_program, write_program

PROGRAM = """
import signal
from proteus_py import _runtime

@pj.kernel(specialize="a")
def scale(a, x):
    x[pj.grid(1)] *= a

@pj.kernel(specialize="a")
def shift(a, x):
    x[pj.grid(1)] += a

def launch(kernel, a=3.0):
    kernel[1, 4](a, x := np.ones(4))
    print(x.sum())

def handle(*_):
    for a in (3.0, 5.0):
        launch(globals()[sys.argv[1]], a)

def ask_and_signal(*arguments):
    *request, in_background, meanwhile = arguments
    if in_background:
        return ask_worker(*arguments)
    _runtime.ask_worker = ask_worker
    return ask_worker(*request, False, lambda: (meanwhile(), signal.raise_signal(signal.SIGUSR1)))

ask_worker, _runtime.ask_worker = _runtime.ask_worker, ask_and_signal
signal.signal(signal.SIGUSR1, handle)
launch(scale)
launch(globals()[sys.argv[1]])
print(pj.stats().launches)
"""


@pytest.mark.parametrize("mode", ["auto", "always"])
@pytest.mark.parametrize(
    ("kernel", "totals"), [("scale", ["12.0", "20.0"]), ("shift", ["16.0", "24.0"])]
)
def test_a_handler_does_not_wait_for_the_compile_it_interrupted(tmp_path, mode, kernel, totals):
    program = write_program(tmp_path / "interrupted.py", PROGRAM)
    printed = run_program(program, kernel, PROTEUS_JIT=mode, PROTEUS_COMPILE_THREADS=1)
    assert printed == [*totals, "12.0", totals[0], "4"]
