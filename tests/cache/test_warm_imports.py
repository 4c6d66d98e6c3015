"""Every start pays for what it imports, so one that finds its code imports no more than it uses."""

from programs import run_program, write_program

PROGRAM = """
@pj.kernel(specialize="a")
def scale(a, x):
    x[pj.grid(1)] *= a

x = np.ones(4)
scale[1, 4](3.0, x)
print(scale.specializations[0].origin, x.sum(), *sys.modules)
"""
FOR_COMPILING = {"proteus_py.frontend.entry", "proteus_py.worker.protocol"}
SELDOM_NEEDED = {
    *("bdb", "difflib", "llvmlite.binding", "llvmlite.ir", "socket", "subprocess"),
    *("proteus_py.api.loading", "proteus_py.cache.upkeep", "proteus_py.frontend.interpreter.run"),
}


def test_a_launch_imports_only_what_it_uses(tmp_path):
    program = write_program(tmp_path / "scaling.py", PROGRAM)
    (plain := tmp_path / "plain.py").write_text("import numpy, sys; print(*sys.modules)")
    anyway = set(run_program(plain))
    origin, total, *cold = run_program(program)
    assert (origin, total) == ("compiled", "12.0")
    assert set(cold) >= FOR_COMPILING
    assert set(cold) & SELDOM_NEEDED <= anyway
    origin, total, *warm = run_program(program)
    assert (origin, total) == ("disk", "12.0")
    assert set(warm) & (FOR_COMPILING | SELDOM_NEEDED) <= anyway
