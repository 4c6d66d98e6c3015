"""`pj.load` of sources and IR, and `proteus-py build`."""

import gc
import subprocess
import weakref

import numpy as np
import pytest
from toolchains import run

import proteus_py as pj
from proteus_py import _runtime
from proteus_py.cli import main
from proteus_py.core.packing import pack, unpack

TWICE = '__attribute__((annotate("jit", 1))) int times(int n, int *x) { return FACTOR * n * *x; }'


def test_a_source_is_compiled_again_only_when_a_file_that_it_read_changes(
    clang, tmp_path, monkeypatch
):
    (folder := tmp_path / "größe #1").mkdir()
    (folder / "factor.h").write_text("#define FACTOR 2")
    (folder / "a.c").write_text(f'#include "factor.h"\n{TWICE}')
    assert pj.load(folder / "a.c").times(3, np.int32([5])) == 30
    (folder / "factor.h").write_text("#define FACTOR 4")
    assert pj.load(folder / "a.c").times(3, np.int32([5])) == 60
    monkeypatch.delattr(subprocess, "run")
    assert pj.load(folder / "a.c").times(3, np.int32([5])) == 60


@pytest.mark.parametrize(("name", "flags"), [("a.ll", ["-S", "-O2"]), ("a.bc", ["-c", "-g"])])
def test_ir_is_loaded_however_it_was_built(clang, tmp_path, name, flags):
    (tmp_path / "a.c").write_text(TWICE + "\ndouble half(double x) { return x / 2; }")
    run(clang, *flags, "-DFACTOR=2", "-emit-llvm", "a.c", "-o", name, cwd=tmp_path)
    bundle = pj.load(tmp_path / name)
    assert bundle.times(3, np.int32([5])) == 30 and bundle.half(3) == 1.5
    assert list(bundle.times.specializations[0].constants.values()) == [3]


def test_templates_in_a_string_are_instantiated(clangxx):
    source = """
    template <class T, unsigned N> __attribute__((annotate("jit", 1))) T power(T x) {
        T result = START;
        for (unsigned i = 0; i < N; i++) result *= x;
        return result;
    }"""
    names = ["power<double, 2>", "power<unsigned,5>"]
    bundle = pj.load(source=source, instantiate=names, flags=["-DSTART=1"])
    assert (bundle[names[0]](1.5), bundle[names[1]](2)) == (2.25, 32)


def test_a_cuda_template_in_a_string_is_instantiated(clangxx, nvcc):
    source = """
    template <class T> __attribute__((annotate("jit", 2))) __global__ void fill(T *x, T value) {
        x[threadIdx.x] = value;
    }"""
    options = {"flags": ["--offload-arch=sm_80"], "compiler": "clang"}
    fill = pj.load(source=source, instantiate=["fill<short>"], **options).fill
    assert "1234" in fill.compile(np.zeros(4, np.int16), 1234, target="sm_90").ptx
    with pytest.raises(pj.CompileError, match=r"built for sm_80.*--offload-arch=sm_75"):
        fill.compile(np.zeros(4, np.int16), 1234, target="sm_75")


@pytest.fixture
def hopper_fill(clangxx, nvcc):
    source = """
    __attribute__((annotate("jit", 2))) __global__ void fill(int *x, int value) {
        asm volatile("wgmma.fence.sync.aligned;");
        x[threadIdx.x] = value;
    }"""
    return pj.load(source=source, flags=["--offload-arch=sm_90a"], compiler="clang").fill


def test_a_kernel_that_clang_built_for_sm_90a_compiles_for_its_gpu(hopper_fill):
    ptx = hopper_fill.compile(np.zeros(4, np.int32), 1234, target="sm_90").ptx
    assert ".target sm_90a" in ptx and "wgmma.fence" in ptx and "1234" in ptx
    with pytest.raises(pj.CompileError, match=r"built for sm_90a.*--offload-arch=sm_100"):
        hopper_fill.compile(np.zeros(4, np.int32), 1234, target="sm_100")


@pytest.mark.gpu
def test_a_kernel_that_clang_built_for_sm_90a_runs_on_hopper(hopper_fill):
    if _runtime.target(0) != "sm_90":
        pytest.skip("needs a Hopper GPU")
    x = pj.to_device(np.zeros(128, np.int32))
    hopper_fill[1, 128](x, 1234)
    assert (x.to_host() == 1234).all()
    assert hopper_fill.specializations[0].constants == {"value": 1234}


def test_a_load_imports_nothing_from_the_working_folder(clang, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("types", "warnings", "runpy"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('shadowed')")
    source = '__attribute__((annotate("jit", 1))) int next(int a) { return a + 1; }'
    assert pj.load(source=source, language="c").next(1) == 2


def test_what_was_loaded_is_freed_with_its_last_reference(version_1):
    bundle = pj.load(version_1)
    routines = [weakref.ref(bundle[name]._routine) for name in bundle]
    del bundle
    gc.collect()
    assert routines and not any(routine() for routine in routines)


def test_clangs_errors_and_code_with_state_are_reported(clang):
    with pytest.raises(pj.CompileError, match=r":2:\d+: error: .*'missing'"):
        pj.load(source="\nint f() { return missing; }", language="c")
    counter = '__attribute__((annotate("jit"))) int next() { static int n; return n++; }'
    with pytest.raises(pj.CompileError, match="next uses a static variable"):
        pj.load(source=counter, language="c").next()


def test_bad_bundles_and_options_are_reported(version_1, tmp_path):
    data, path = version_1.read_bytes(), tmp_path / "bad.pjb"
    for contents, words in [
        (b"", "not a bundle"),
        (data[: len(data) // 2], "damaged"),
        (data[:-9] + b"x" + data[-8:], "damaged"),
        (pack(unpack(data, dict) | {"version": 99}), "upgrade"),
    ]:
        path.write_bytes(contents)
        with pytest.raises(pj.CompileError, match=words):
            pj.load(path)
    for missing in (tmp_path / "none.cu", tmp_path):
        with pytest.raises(pj.CompileError, match="cannot load"):
            pj.load(missing)
    for options in (
        {},
        {"path": 3},
        {"path": version_1, "source": ""},
        {"path": version_1, "flags": ["-O1"]},
        {"source": "", "language": "rust"},
        {"source": "", "instantiate": [int]},
    ):
        with pytest.raises(pj.ConfigError):
            pj.load(**options)


def test_a_module_of_typed_kernels_is_built(proteus_py_command, sources, tmp_path):
    built = proteus_py_command("build", sources / "typed_kernels.py", cwd=tmp_path)
    assert built.stdout == "typed_kernels.pjb: smooth, transpose, divide\n"
    x, out = np.float32([1, 2, 3]), np.zeros(3, np.float32)
    pj.load(tmp_path / "typed_kernels.pjb").smooth.forall(3)(0, np.float32([2]), x, out)
    np.testing.assert_array_equal(out, 0.5 + 2 * x)


def test_a_module_that_cannot_be_built_is_reported(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    start = "import proteus_py as pj\n"
    sized = "@pj.kernel(specialize='n')\ndef k(n: int):\n    pj.shared_array(n, pj.f32)"
    picks = (
        "import enum\nSide = enum.Enum('Side', {'LEFT': 'l', 'RIGHT': 'r'})\n"
        "@pj.function\ndef f(x: float): return Side.LEFT if x < 0 else Side.RIGHT"
    )
    for number, (text, words) in enumerate(
        [
            ("@pj.kernel\ndef k(n: int, x: pj.Array[pj.f32]): pass", ":2: `x` of k has no full"),
            (sized, "depends on the launch"),
            (picks, "member of Side, whose values are not ints"),
            ("", "has no kernel"),
            ("1 / 0", "ZeroDivisionError"),
            ("raise SystemExit(0)", "SystemExit"),
        ]
    ):
        (tmp_path / f"unbuildable{number}.py").write_text(start + text)
        assert main(["build", f"unbuildable{number}.py"]) == 1
        assert words in capsys.readouterr().err
    assert not list(tmp_path.glob("*.pjb"))


def test_a_bundle_is_not_written_over_its_source(sources, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (source := tmp_path / "kept.py").write_text(text := (sources / "typed_kernels.py").read_text())
    assert main(["build", "kept.py", "-o", str(source)]) == 1
    assert "is one of the inputs" in capsys.readouterr().err and source.read_text() == text
    assert main(["build", "."]) == 1 and "is a folder" in capsys.readouterr().err


def test_a_table_that_load_names_is_folded_beside_what_is_guessed(proteus_py_command, tmp_path):
    (tmp_path / "guessing.py").write_text(
        "import proteus_py as pj\n@pj.kernel(specialize='auto')\n"
        "def pick(table: pj.Array[pj.f64, 1], x: pj.Array[pj.f64, 1]):\n    x[0] = table[1]"
    )
    proteus_py_command("build", "guessing.py", cwd=tmp_path)
    pick = pj.load(tmp_path / "guessing.pjb", specialize=["table"]).pick
    table = np.arange(600.0)  # too large to be guessed
    np.testing.assert_array_equal(pick.compile(table, np.zeros(1)).constants["table"], table)


def test_an_array_that_is_folded_in_part_can_be_written_elsewhere(clangxx):
    source = """#include <proteus/JitInterface.h>
    struct State { int step, total; };
    void advance(State *state) { proteus::jit_arg(state->step); state->total += state->step; }"""
    state = np.int32([3, 10])
    pj.load(source=source).advance(state)
    assert state[1] == 13


def test_complex_numbers_pass_both_ways(clangxx):
    lib = pj.load(
        source="""
        #include <complex>
        using single = std::complex<float>;
        __attribute__((annotate("jit", 1)))
        std::complex<double> blend(std::complex<double> z, single w, single *out) {
            *out = w + single(1, 2);
            return z + std::complex<double>(w);
        }
        __attribute__((annotate("jit"))) char first(const char *text) { return *text; }
        """
    )
    out = np.zeros(1, np.complex64)
    assert lib.blend(0.1 - 2j, np.complex64(3 + 5j), out) == 3.1 + 3j and out[0] == 4 + 7j
    assert lib.blend(1, 2.5, out) == 3.5
    assert lib.blend.specializations[0].constants == {"z": 0.1 - 2j}
    with pytest.raises(pj.LaunchError, match="pass a Python complex or a complex128"):
        lib.blend((1, 2), 0, out)
    with pytest.raises(pj.LaunchError, match=r"np\.frombuffer"):
        lib.first("text")
    assert lib.first(np.frombuffer(b"text\0", np.int8)) == ord("t")


def test_cuda_whose_marks_are_in_a_header_that_only_clang_finds_goes_to_clang(
    clangxx, nvcc, tmp_path
):
    (tmp_path / "marks.h").write_text('#define FOLD __attribute__((annotate("jit", 1)))')
    source = '#include "marks.h"\nFOLD __global__ void put(int n, int *x) { *x = n; }'
    put = pj.load(source=source, flags=[f"-iquote{tmp_path}"]).put
    assert put.compile(7, np.zeros(1, np.int32), target="sm_90").constants == {"n": 7}
