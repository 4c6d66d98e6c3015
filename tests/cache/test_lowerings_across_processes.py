"""Programs that run again over one cache, after an edit, do what they do with an empty cache."""

import shutil
import textwrap

import pytest
from programs import run_program, write_program

# It ends the output with the number of lowerings.
COUNTING = """
import atexit
from proteus_py.dispatch import lowerings
from proteus_py.frontend import entry

lowered, lower = [], entry.lower
entry.lower = lambda *given: lowered.append(1) or lower(*given)
lowerings.is_as_imported = lambda: True  # also right after an edit of the package
atexit.register(lambda: print(len(lowered)))
"""


@pytest.fixture
def program(tmp_path):
    def write(source):
        path = write_program(tmp_path / "program.py", COUNTING + textwrap.dedent(source))
        return lambda *arguments: run_program(path, *arguments, IPYTHONDIR=tmp_path)

    return write


def test_a_notebook_with_an_edited_cell_and_a_reloaded_module(program, tmp_path):
    pytest.importorskip("IPython")
    run = program(r"""
        from IPython.core.interactiveshell import InteractiveShell

        def write(number, time):
            open("helpers.py", "w").write(f"def h(): return {number}")
            os.utime("helpers.py", (time, time))

        write(10, 1e9)
        for cell in [
            "%load_ext autoreload\n%autoreload 2\nimport proteus_py as pj\nfrom helpers import h",
            f"def g(): return {sys.argv[1]}",
            "f = pj.function(lambda x: x + g() + h())\nprint(f(0))",
            f"def g(): return {sys.argv[2]}",
            "print(f(0))\nimport sys; write(sys.argv[3], 2e9)",
            "print(f(0))",
        ]:
            shell = InteractiveShell.instance(user_ns={"write": write})
            shell.run_cell(cell, store_history=True).raise_error()
    """)
    assert run(1, 2, 20) == ["11", "12", "22", "3"]
    assert run(1, 2, 20) == ["11", "12", "22", "0"]
    assert run(3, 2, 30) == ["13", "12", "32", "2"]


def test_linked_files_and_loaded_functions_follow_their_edits(program, tmp_path, clangxx):
    run = program("""
        @pj.extern
        def number() -> int: ...

        @pj.extern(link="number.ll")
        def own() -> int: ...

        loaded = pj.load("loaded.cpp").loaded
        linked = pj.function(lambda: number(), link="number.ll")

        @pj.kernel
        def k(x, passed):
            x[0] = passed()

        x = np.zeros(1, int)
        for each in linked, own, loaded, lambda: loaded():
            k[1, 1](x, each)
            print(x[0])
        callers = lambda: linked(), lambda: own(), lambda: loaded()
        print(linked(), loaded(), *(pj.function(caller)() for caller in callers))
    """)
    (tmp_path / "loaded.cpp").write_text(
        '#include "n.h"\n[[clang::annotate("jit")]] long loaded() { return N; }'
    )
    for n in 1, 2:
        ir = "".join(f"define i64 @{name}() {{ ret i64 {n} }}\n" for name in ("number", "own"))
        (tmp_path / "number.ll").write_text(ir)
        (tmp_path / "n.h").write_text(f"#define N {n}")
        assert run()[:-1] == [str(n)] * 9


MERGING = """
    import helpers
    from proteus_py import raja

    pj.configure(jit="always")
    x, y, z = np.arange(9.0), np.zeros(9), np.zeros(9)
    with raja.merge_loops():
        for name in "plain", "again", "shifted", "constant", "failing", "printing":
            helper = getattr(helpers, name)
            def body(i):
                helper(x, y, z, i)
            raja.forall(raja.seq_exec, range(8), body)
    print(x, y, z, *pj.stats().merges)
    print(sorted((name, repr(k.arguments)) for name, k in pj.stats().kernels.items()))
"""
HELPERS = """
import proteus_py as pj
N = 2.0
scale = pj.function(lambda: N)
def plain(x, y, z, i): y[i] = x[i] + 1
def again(x, y, z, i): {}[i] = y[i] * 2
def shifted(x, y, z, i): x[i] = y[i + {}]
def constant(x, y, z, i): z[i] += {}()
def failing(x, y, z, i): assert {}
def printing(x, y, z, i): {}
"""


def test_loops_merge_alike_without_lowering(program, tmp_path, cache_dir):
    run = program(MERGING)

    def output(*parts):
        (tmp_path / "helpers.py").write_text(HELPERS.format(*parts))
        *words, lowered = run()
        return " ".join(words), int(lowered)

    before, after = ("z", 0, "float", "True", "pass"), ("x", 1, "scale", "x[i] >= 0", "print(i)")
    fresh, _ = output(*after)
    assert all(limit in fresh for limit in ("constant `N`", "may fail, at line 9", "prints"))
    warm, lowered = output(*after)
    assert warm == fresh and lowered == 2  # the loop that prints, to look at it and to run it
    shutil.rmtree(cache_dir)
    first, _ = output(*before)
    assert "(6 times)" in first and output(*before) == (first, 0)
    assert output(*after)[0] == fresh != first
