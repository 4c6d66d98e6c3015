"""A warm start finds its key without lowering, and never finds code that has gone stale."""

import ctypes
import importlib.util
import linecache
import math
import os
import re
import shutil
import sys
import textwrap
import time
import types
from pathlib import Path

import numpy as np
import pytest
from programs import run_program, write_program

import proteus_py as pj
from proteus_py import raja
from proteus_py.cache.disk import disk_cache
from proteus_py.dispatch import installation, lowerings
from proteus_py.frontend import entry

HEAD = """
import dataclasses, enum, functools, math, types, typing
import numpy as np
import proteus_py as pj
"""


@pytest.fixture(autouse=True)
def lowered(monkeypatch):
    """The names of the kernels that were lowered."""
    names, lower = [], entry.lower

    def counting(routine, *rest):
        names.append(routine.function.__name__)
        return lower(routine, *rest)

    monkeypatch.setattr(entry, "lower", counting)
    monkeypatch.setattr(lowerings, "is_as_imported", lambda: True)  # also right after an edit
    return names


@pytest.fixture
def load(tmp_path):
    """Runs a file as a new process would: all its objects are new. `V` is given from outside."""

    def run(text, value=None, name="program"):
        (path := tmp_path / f"{name}.py").write_text(text := HEAD + textwrap.dedent(text))
        linecache.clearcache()
        module = types.ModuleType(name)
        module.V = value
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(sys.modules, name, module)
            exec(compile(text, path, "exec"), vars(module))
        return module

    return run


def function_of(expression, setup):
    return f"{textwrap.dedent(setup)}\n@pj.function\ndef f(x):\n    return x + {expression}\n"


# The text stays the same, and only the value of V differs: first 1 and then 2, as must the result.
WAYS = {
    "a global": ("N", "N = V"),
    "a tuple": ("T[1][0]", "T = 0, (V,)"),
    "a list": ("len(L)", "L = [0] * V"),
    "a set": ("sum(S)", "S = {V}"),
    "an array": ("A[x]", "A = np.array([V])"),
    "an array's shape": ("A.shape[0]", "A = np.zeros(2).reshape(V, -1)"),
    "a dtype": ("D.itemsize", "D = np.dtype(f'i{V}')"),
    "a record": ("R.a", "R = np.array([(V,)], [('a', 'i8')])[0]"),
    "an entry": ("D['a']", "D = {'a': V}"),
    "a dict's size": ("len(D)", "D = dict.fromkeys(range(V))"),
    "an attribute": ("C.inner.n", "C = types.SimpleNamespace(inner=types.SimpleNamespace(n=V))"),
    "a property": ("c.n", "class C:\n    n = property(lambda _: V)\nc = C()"),
    "a class's attribute": ("C.n", "class B:\n    n = V\nclass C(B): pass"),
    "a module's attribute": ("m.n", "m = types.ModuleType('m'); m.n = V"),
    "a cell": ("g()", "g = (lambda n: lambda: n)(V)"),
    "a helper's global": ("g()", "def g(): return V"),
    "a default": ("g()", "def g(n=V): return n"),
    "a keyword's default": ("g()", "def g(*, n=V): return n"),
    "which helper": ("g()", "g = [lambda: 1, lambda: 2][V - 1]"),
    "which function of math": ("int(g(1.5))", "g = [math.floor, math.ceil][V - 1]"),
    "a name that hides a builtin": ("abs(1)", "if V == 2: abs = lambda n: 2"),
    "a partial": ("g()", "g = functools.partial(lambda a, b: a * b, V, b=1)"),
    "a partial's keyword": ("g()", "g = functools.partial(lambda a, b: a * b, 1, b=V)"),
    "an annotation": ("g(1)", "def g(n: [np.int8, np.int16][V - 1]): return n.dtype.itemsize"),
    "a helper's option": ("g()", "g = pj.function(lambda: 1 + pj.debugging(), debug=V == 2)"),
    "a field": ("p.a", "p = dataclasses.make_dataclass('P', 'a', frozen=True)(V)"),
    "a field's default": ("P().a", "class P(typing.NamedTuple):\n    a: int = V"),
    "the order of fields": (
        "P(1, 2).a",
        "P = typing.NamedTuple('P', [(n, int) for n in ['ab', 'ba'][V - 1]])",
    ),
    "which fields compare": (
        "1 + (P(1, 2) == P(1, 3))",
        """
        @dataclasses.dataclass(frozen=True)
        class P:
            a: int
            b: int = dataclasses.field(compare=V == 1)
        """,
    ),
    "a method that was absent": (
        "len(P(0))",
        "class P(typing.NamedTuple):\n    a: int\nif V == 2: P.__len__ = lambda _: 2",
    ),
    "a base": (
        "1 + isinstance(c, B)",
        "class B: pass\nclass C([object, B][V - 1]): pass\nc = C()",
    ),
    "an enum's value": ("E.a.value", "class E(enum.Enum):\n    a = V"),
    "an enum's size": ("len(E)", "E = enum.Enum('E', ['a', 'a b'][V - 1])"),
    "an object's dtype": ("c.dtype.itemsize", "c = types.SimpleNamespace(dtype=np.dtype(f'i{V}'))"),
    "an object's item": ("c['a']", "class C:\n    __getitem__ = lambda *_: V\nc = C()"),
    "a class's full name": (
        "len(f'{C}') - 17",
        "class C: pass\nC.__qualname__ = 'C' * (V - 1)",
    ),
    "a partial that copied a function's attributes": (
        "g()",
        "h = pj.function(lambda n=7: n)\ng = functools.update_wrapper(functools.partial(h, V), h)",
    ),
    "an inner function's annotation": (
        "g()",
        "T = [np.int8, np.int16][V - 1]\ndef g():\n    def h(n: T): return n.dtype.itemsize\n"
        "    return h(1)",
    ),
    "an enum's other values": (
        "E(0).value",
        "E = enum.Enum('E', 'a b')\nE._value2member_map_[0] = E(V)",
    ),
    "the identity of NumPy's strings": (
        "1 + (a is b)",
        "a = np.str_('text'); b = [np.str_('text'), a][V - 1]",
    ),
    "an identity": ("1 + (a is b)", "class C: pass\na = C(); b = [C(), a][V - 1]"),
}
# Lowering would have Python run the user's code, or ask what no log repeats.
NOT_KEPT = {
    "a truth": ("1 + bool(c)", "class C:\n    __bool__ = lambda _: V == 2\nc = C()"),
    "a factory": (
        "P().a",
        """
        @dataclasses.dataclass(frozen=True)
        class P:
            a: int = dataclasses.field(default_factory=lambda: V)
        """,
    ),
    "an enum's hook": (
        "E(0).value",
        "class E(enum.Enum):\n    a, b = 1, 2\n    _missing_ = classmethod(lambda E, _: E(V))",
    ),
    "a hook of an enum's base": (
        "1 + bool(E.a)",
        "class B:\n    __bool__ = lambda _: V == 2\nclass E(B, enum.Enum):\n    a = 1",
    ),
    "a decorated hook of an enum": (
        "1 + bool(E.a)",
        "class E(enum.Enum):\n    a = 1\n    __bool__ = functools.partialmethod(lambda _: V == 2)",
    ),
    "an object's text": ("len(f'{c}') - 14", "c = types.SimpleNamespace(n=10**V // 10)\nc.n *= 10"),
    "a record's text": (
        "len(f'{p}')",
        "class P(typing.NamedTuple):\n    a: int\n    __repr__ = lambda _: 'x' * V\np = P(0)",
    ),
    "a union": ("1 + isinstance(x, U)", "U = typing.Union[str, [float, int][V - 1]]"),
    "a dtype's fields": ("np.dtype(D).itemsize", "D = {'names': ['a'], 'formats': [f'i{V}']}"),
    "an object as a dtype": (
        "np.dtype(m).itemsize",
        "m = types.ModuleType('m'); m.dtype = np.dtype(f'i{V}')",
    ),
    "an object beside a dtype": (
        "1 + (np.dtype('i2') == m)",
        "m = types.ModuleType('m'); m.dtype = np.dtype(f'i{V}')",
    ),
    "an attribute in an inner function's annotation": (
        "g()",
        """
        c = types.SimpleNamespace(T=[np.int8, np.int16][V - 1])
        def g():
            def h(n: c.T): return n.dtype.itemsize
            return h(1)
        """,
    ),
    "a proxy": (
        "n",
        """
        class P:
            __class__, __float__ = property(lambda _: float), lambda _: float(V)
        n = P()
        """,
    ),
    "a module's hook": (
        "1 + bool(m)",
        "class M(types.ModuleType):\n    __bool__ = lambda _: V == 2\nm = M('m')",
    ),
    "an object as an enum's value": (
        "E(c).value",
        """
        E = enum.Enum('E', 'a b')
        class C:
            __hash__, __eq__ = lambda _: V, lambda _, n: n == V
        c = C()
        """,
    ),
    "an enum of objects": (
        "1 + (E(0) is E.b)",
        """
        class C:
            __hash__, __eq__ = lambda _: 0, lambda c, other: type(other) is int and c.n == V
        a, b = C(), C()
        a.n, b.n = 1, 2
        E = enum.Enum('E', {'a': a, 'b': b})
        """,
    ),
    "a class's signature": (
        "P().a",
        """
        import inspect
        class P(typing.NamedTuple):
            a: int = 0
        P.__signature__ = inspect.signature(lambda a=V: None)
        """,
    ),
    "what NumPy reads": ("np.dtype(C).itemsize", "class C:\n    dtype = np.dtype(f'i{V}')"),
}


@pytest.mark.parametrize("way", [*WAYS, *NOT_KEPT])
def test_what_a_kernel_reads_is_never_stale(load, lowered, way):
    text = function_of(*(WAYS | NOT_KEPT)[way])
    assert [load(text, value).f(0) for value in (1, 2, 1, 2)] == [1, 2, 1, 2]
    assert len(lowered) == (2 if way in WAYS else 4)


@pytest.mark.parametrize(
    ("way", "change"),
    [
        ("a global", "N = 5"),
        ("a list", "L += [0] * 4"),
        ("an array", "A[0] = 5"),
        ("an entry", "D['a'] = 5"),
        ("an attribute", "C.inner.n = 5"),
        ("a cell", "g.__closure__[0].cell_contents = 5"),
        ("a default", "g.__defaults__ = (5,)"),
        ("a name that hides a builtin", "abs = functools.partial(max, 5)"),
    ],
)
def test_a_kernel_that_was_not_lowered_sees_later_changes(load, lowered, way, change):
    text = function_of(*WAYS[way])
    load(text, 1).f(0)
    module = load(text, 1)
    assert (module.f(0), len(lowered)) == (1, 1)
    exec(change, vars(module))
    assert module.f(0) == 5


@pytest.mark.parametrize("read", ["c.n", "c['n']", "c.other"])
def test_code_that_lowering_would_not_run_is_not_run(load, read):
    setup = """
        calls = []
        class C:
            __getitem__ = __getattr__ = lambda _, name: calls.append(name) or 1
            n = property(lambda _: calls.append("n") or 1)
        c = C()
    """
    text = function_of(f"(1 if c is None else {read} if V else 5)", setup)
    assert load(text, True).f(0) == 1
    module = load(text, False)
    assert module.f(0) == 5
    assert not {"n", "other"} & set(module.calls)


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="names a mode by its number")
def test_constants_that_were_rounded_in_another_mode_are_not_kept(load):
    text, set_rounding = function_of("1.0 / V", ""), ctypes.CDLL("libm.so.6").fesetround
    try:
        set_rounding(0x800)  # upward
        upward = load(text, 3).f(0.0)
    finally:
        set_rounding(0)
    assert upward > load(text, 3).f(0.0) == 1 / 3


def test_a_constant_follows_the_c_library(load, lowered, monkeypatch):
    text = function_of("2.0**0.5", "")
    assert load(text).f(0.0) == load(text).f(0.0) == 2.0**0.5
    monkeypatch.setattr(math, "pow", lambda a, b: 9.0)
    assert ([load(text).f(0.0), load(text).f(0.0)], len(lowered)) == ([9, 9], 2)


def test_the_front_end_uses_nothing_that_its_key_leaves_out():
    """The interpreter does, but nothing that it lowers is kept."""
    package, imported = Path(installation.PACKAGE), set()
    for path in (*package.glob("frontend/**/*.py"), *package.glob("raja/**/*.py")):
        home = ".".join(path.relative_to(package.parent).parts[:-1])
        for name in re.findall(r"^ *from ([\w.]+) import", path.read_text(), re.MULTILINE):
            if path.parent.name != "interpreter":
                imported.add(importlib.util.resolve_name(name, home))
    beyond = {name for name in imported if re.match(r"proteus_py\.(compiler|ptx|cli)\b", name)}
    assert beyond == {"proteus_py.compiler.toolchain"}  # it only asks whether LLVM is there


@pytest.mark.parametrize("is_warm", [False, True])
def test_a_decorated_helper_that_is_given_other_code_is_followed(load, is_warm):
    text = function_of("g()", "g = pj.function(lambda: 1)")
    if is_warm:
        load(text).f(0)
    module = load(text)
    assert module.f(0) == 1
    module.g.py_func.__code__ = load("g = lambda: 2", name="other").g.__code__
    assert module.f(0) == 2


def test_an_object_that_copied_a_functions_attributes_is_not_taken_for_it(load):
    setup = """
        class Twice:
            def __init__(self, function): functools.update_wrapper(self, function)
            def __call__(self): return 2 * self.__wrapped__()
        g = Twice(pj.function(lambda: 1))
    """
    with pytest.raises(pj.CompileError, match="cannot call"):
        load(function_of("g()", setup)).f(0)


@pytest.mark.parametrize(
    "entry",
    [
        {},
        {"lists": 1, "names": 1},
        {"lists": [1, [1], [["item", 99, []]], [["answer", 0, []]]], "names": [1, 2], "code": 1},
    ],
)
def test_an_entry_of_another_shape_is_replaced(load, lowered, cache_dir, entry):
    text = function_of(*WAYS["a property"])
    installation.installation.cache_clear()
    load(text, 1).f(0)
    for path in list(cache_dir.rglob("*.pjl")):
        disk_cache().write(path.stem, "pjl", entry)
    installation.installation.cache_clear()
    assert ([load(text, 1).f(0), load(text, 1).f(0)], len(lowered)) == ([1, 1], 2)


def test_a_replaced_function_of_a_library_is_seen(load, monkeypatch):
    text = function_of("math.floor(1.5)", "")
    assert load(text).f(0) == 1
    monkeypatch.setattr(math, "floor", math.ceil)
    assert load(text).f(0) == 2


@pytest.mark.parametrize(("owner", "name"), [(raja.View, "position"), (pj, "i64")])
def test_a_replaced_part_of_our_interface_is_seen_where_a_layer_calls_it(
    load, lowered, monkeypatch, owner, name
):
    view = raja.View(np.array([1, 2]), (2,))

    def result():
        return load("f = pj.function(lambda view: view[0])").f(view)

    assert ([result(), result()], len(lowered)) == ([1, 1], 1)
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, lambda *_: 1)
        assert result() == 2
    assert result() == 1


def test_numpy_s_error_state_does_not_decide_what_compiles(load):
    with np.errstate(all="raise"):
        assert load(function_of("np.float32('1e50')", "")).f(0) == math.inf


def test_a_dtype_s_metadata_is_seen(load):
    text = function_of("(D.metadata is None)", "D = np.dtype([('a', 'i8')], **V)")
    assert [load(text, given).f(0) for given in ({}, {"metadata": {"unit": "m"}}, {})] == [1, 0, 1]


def test_a_class_that_is_registered_as_a_number_is_seen(load):
    text = function_of("(x == c)", "import numbers\nclass C: pass\nc = C()")
    text += "if V: numbers.Number.register(C)"
    assert load(text, False).f(0) == 0
    with pytest.raises(pj.CompileError, match="cannot compare"):
        load(text, True).f(0)


def test_a_replaced_value_that_only_our_routines_read_is_seen(load, lowered, monkeypatch):
    text = function_of("np.sinc(x)", "")
    with monkeypatch.context() as patch:
        patch.setattr(math, "pi", math.pi / 2)
        assert load(text).f(1.0) == pytest.approx(1 + 2 / math.pi / 2)
    assert load(text).f(1.0) == load(text).f(1.0) == pytest.approx(1)
    assert len(lowered) == 2


def test_a_function_that_is_replaced_before_the_first_launch_keeps_its_own_meaning(tmp_path):
    source = """
        import math

        f, g = pj.function(lambda x: math.sin(x)), pj.function(lambda x: math.sin(x))
        math.sin, sin = (lambda x: x + 7), math.sin
        print(f(0.0))
        math.sin = sin
        print(g(0.0))
    """
    assert run_program(write_program(tmp_path / "mocks.py", source)) == ["7.0", "0.0"]


def test_an_edit_is_seen_in_a_kernel_and_in_its_helper(load):
    def result(own, helper):
        other = load(f"def g(): return {helper}", name="other")
        return load(function_of(f"{own} + V.g()", ""), other).f(0)

    assert [result(10, 1), result(20, 1), result(20, 2), result(10, 1)] == [11, 21, 22, 11]


def test_an_edit_that_leaves_the_bytecode_alone_is_seen(load):
    text = "@pj.function\ndef f(x):\n    if 0: raise ValueError('{0}')\n    assert x  # {0}"
    for word in "one", "two":
        with pytest.raises(pj.LaunchError, match=f"assert x  # {word}"):
            load(text.format(word)).f(0)


def test_a_function_that_is_passed_is_never_stale(load, lowered):
    text = "f = pj.function(lambda g, x=0: g() + x); gs = (lambda: 1), (lambda: 2)"
    results = [(module := load(text)).f(module.gs[n]) for n in (0, 1, 0, 1)]
    assert (results, len(lowered)) == ([1, 2, 1, 2], 2)


def test_types_options_and_settings_have_their_own_lowerings(load, lowered):
    text = """
        @pj.kernel(fuse=V, specialize="n")
        def k(n, x):
            own = pj.local_array(n, x.dtype)
            own[0] = x[0] * x[1] + x[2]
            x[0] = own[0] + len(own)
    """

    def codes():
        for fuse, n, dtype, line_info in [
            *((False, 1, "f", False), (True, 1, "f", False), (False, 2, "f", False)),
            *((False, 1, "d", False), (False, 1, "f", True)),
        ]:
            pj.configure(line_info=line_info)
            yield load(text, fuse).k.compile(n, np.zeros(3, dtype), target="sm_90").key

    first = list(codes())
    lowered.clear()
    assert (list(codes()), len(set(first)), lowered) == (first, 5, [])


def test_errors_read_the_same_without_lowering(load, lowered):
    text = """
        table = np.ones(2)

        @pj.kernel
        def k(x):
            assert x[0] > 0, "a sign"
            x[1] = table[pj.grid(1)]
    """

    def errors():
        module, fixed = load(text), np.ones(2)
        fixed.flags.writeable = False
        for array in np.zeros(2), module.table, fixed:
            with pytest.raises(pj.LaunchError) as caught:
                module.k[1, 1](array)
            yield str(caught.value)

    first = list(errors())
    lowered.clear()
    assert (list(errors()), lowered) == (first, [])
    assert all("^^" in text for text in first)


def test_a_cell_that_an_annotation_found_empty_is_looked_at_again(load):
    setup = """
        def make():
            def g():
                def h(n: T): return 2 if isinstance(n, np.int8) else 1
                return h(1)
            if V == 2: T = np.int8
            return g
        g = make()
    """
    assert [load(function_of("g()", setup), value).f(0) for value in (1, 2, 1)] == [1, 2, 1]


def test_a_portable_loop_is_kept(load, lowered):
    text = """
        from proteus_py import raja

        x = np.zeros(2)
        def body(i: int):
            x[i] = V
        raja.forall(raja.seq_exec, range(2), body)
    """
    assert [list(load(text, value).x) for value in (1, 2, 1)] == [[1, 1], [2, 2], [1, 1]]
    assert len(lowered) == 1


def test_a_kernel_that_prints_still_does(load, capsys):
    for value in 1, 1, 2:
        load("f = pj.function(lambda x: print(x, V))", value).f(7)
    assert capsys.readouterr().out == "7 1\n7 1\n7 2\n"


def test_a_file_that_was_edited_after_its_import_leaves_nothing_behind(load, lowered):
    other = load("def g(): return 1", name="other")
    assert load(function_of("V.g()", ""), other).f(0) == 1
    edited = load("def g(): return 2", name="other")
    assert load(function_of("V.g()", ""), other).f(0) == 1
    assert load(function_of("V.g()", ""), edited).f(0) == 2


PROGRAM = """
from proteus_py.dispatch import installation

assert installation.PACKAGE == os.path.abspath("proteus_py")
installation._COARSEST_TICK = float(sys.argv[1])

@pj.function
def f(x):
    assert x
    return min(x, 5)

try:
    print(f(int(sys.argv[2])))
except pj.LaunchError:
    print("failed")
print("proteus_py.frontend.entry" in sys.modules, f.specializations[0].origin)
"""


def test_a_change_of_this_package_is_seen(tmp_path):
    package = shutil.copytree(Path(pj.__file__).parent, tmp_path / "proteus_py")
    shutil.copy(pj._runtime.__file__, package)
    # An editable install would be found first.
    hide = "import sys; sys.meta_path[:] = [f for f in sys.meta_path if 'skbc' not in f.__module__]"
    program = write_program(tmp_path / "program.py", PROGRAM)
    program.write_text(f"{hide}\n{program.read_text()}")

    def edit(name, old, new):
        """It keeps the size and the time, as an archive or a store of packages may."""
        path, before = package / name, (package / name).stat()
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        shutil.rmtree(path.with_name("__pycache__"), ignore_errors=True)
        time.sleep(0.02)

    assert run_program(program, 1e6, 7) == ["5", "True", "compiled"]  # too fresh to be trusted
    assert run_program(program, 0, 7) == ["5", "True", "disk"]
    assert run_program(program, 0, 0) == ["failed", "False", "disk"]
    edit("frontend/intrinsics/builtins.py", '_extreme, "<"', '_extreme, ">"')
    assert run_program(program, 0, 7) == ["7", "True", "compiled"]
    edit("compiler/levels.py", "What each", "what each")
    assert run_program(program, 0, 7) == ["7", "False", "compiled"]


def test_assertions_go_with_python_s_flag(load, monkeypatch):
    text = "@pj.function\ndef f(x):\n    assert x\n    return 1"
    with pytest.raises(pj.LaunchError):
        load(text).f(0)
    flags = {name: getattr(sys.flags, name) for name in dir(sys.flags) if name[0] != "_"}
    monkeypatch.setattr(sys, "flags", types.SimpleNamespace(**flags | {"optimize": 1}))
    assert load(text).f(0) == 1
