"""`pj.load` of CUDA source with no clang."""

import os
import pickle
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from toolchains import run, run_program

import proteus_py as pj
from proteus_py.cli import main
from proteus_py.dispatch.specializations import forget_all

X, Y, N = np.arange(64, dtype=np.float32), np.zeros(64, np.float32), np.zeros(4, np.int32)
SCALE = '__global__ __attribute__((annotate("jit", 1))) void scale(float a, float *x) { *x *= a; }'


def body(code):
    return code.ptx[code.ptx.index("{", code.ptx.index(".entry")) :]


@pytest.mark.parametrize("target", ["sm_90", "sm_120"])
def test_values_tables_and_the_launch_shape_become_constants(arguments_cu, target):
    lib = pj.load(arguments_cu)
    code = lib.saxpy.compile(3.0, X, Y, 64, grid=5, block=96, target=target)
    assert code.constants == {"a": 3.0} and (code.block, code.grid[0]) == ((96, 1, 1), 5)
    assert "0f40400000" in body(code) and " 480;" in body(code) and ".maxntid 96" in code.ptx
    assert not re.search(r"%ntid|%nctaid|\.local|call", code.ptx) and "ld.global.nc" in code.ptx
    code = lib.filter.compile(np.float32([2, 0, 0, 5, 0]), 5, X, Y, target=target)
    assert body(code).count("ld.global") == 2 and "bra" not in body(code)
    assert "0f40A00000" in body(code)
    assert pj.stats().compiles == 2 and code.binary.startswith(b"\x7fELF")


def test_the_generic_kernel_folds_nothing(arguments_cu):
    pj.configure(jit="off")
    code = pj.load(arguments_cu).saxpy.compile(3.0, X, Y, 64, grid=5, block=96, target="sm_90")
    assert code.constants == {} and "0f40400000" not in code.ptx
    assert "%ntid.x" in code.ptx and "%nctaid.x" in code.ptx and ".maxntid" not in code.ptx


def test_arguments_are_checked_against_the_declaration(arguments_cu):
    lib = pj.load(arguments_cu)
    assert lib.saxpy.__doc__ == "void saxpy(float a, const float *x, float *y, int n)"
    for kernel, arguments, words in [
        (lib.saxpy, (1, N, Y, 4), r"`x` is declared as const float \*, but is 1-d array of int32"),
        (lib.saxpy, (1, X, Y, 1 << 31), "`n` is annotated as int32"),
        (lib.saxpy, (1, X, np.broadcast_to(Y, 64), 4), "`y` is read-only"),
        (lib.saxpy, (1, X[::2], Y, 4), "`x` is a view with gaps"),
        (lib.affine, ((1, 2), N), r"of \(tag, scale, shift, steps, out\)"),
    ]:
        with pytest.raises(pj.LaunchError, match=words):
            kernel.compile(*arguments, target="sm_90")
    for target, words in [("cpu", "is a CUDA kernel"), ("gfx942", "load it as HIP")]:
        with pytest.raises(pj.CompileError, match=words):
            lib.saxpy.compile(1, X, Y, 4, target=target)


def test_templates_overloads_namespaces_and_macros_mean_what_they_do_in_cuda():
    source = r"""
    namespace outer { namespace {
    template <class T, int K> [[clang::annotate("jit", "{\"arg\":2}")]]
    __global__ void fill(T *x, T value, T unmarked) { *x = K * value, x[1] = unmarked; }
    }
    extern "C" __global__ void call(int *x) { *x = 4321; }
    }
    MARKED static __global__ void put(int *x, int value) { *x = value; }
    __global__ void put(float *x, float value) { *x = value; }
    #if 0
    __global__ void absent() {}
    #endif
    """
    flags = ['-DMARKED=__attribute__((annotate("jit", 2)))']
    lib = pj.load(source=source, instantiate=["outer::fill<int, 3>"], flags=flags)
    assert {*lib} == {"outer::fill<int, 3>", "call", "put(int *, int)", "put(float *, float)"}
    code = lib.outer.fill.compile(N, 1111, 5, target="sm_90")
    assert code.constants == {"value": 1111} and "3333" in body(code)
    assert "4321" in body(lib.call.compile(N, target="sm_90"))
    assert "777" in body(lib["put(int *, int)"].compile(N, 777, target="sm_90"))
    assert lib["put(float *, float)"].compile(X, 7, target="sm_90").constants == {}


def test_a_whole_program_loads_without_its_host_code():
    source = r"""#include <cmath>
    #include <cfloat>
    #include <cuda.h>
    #include <iostream>
    #include <vector>
    static std::vector<int> table{1, 2};
    constexpr int square(int x) { return x * x; }
    struct Pair {
        Pair() : a{1}, b{2} {}
      public:
        void print(std::string end) const { std::cout << "}" << end; }
        __device__ int sum() const { return a + b; }
        int32_t a, b;
    };
    template <class T> std::vector<T> make() { return {}; }
    __global__ void go(Pair p, float *x) { *x = square(p.sum()) * std::floor(M_PI + FLT_EPSILON); }
    int main() { float *x; cudaMalloc(&x, 4); go<<<1, 1>>>(Pair(), x); }
    """
    code = pj.load(source=source, specialize="p").go.compile((3, 4), X, target="sm_90")
    assert str(np.float32(49 * 3).view(np.int32)) in body(code)
    with pytest.raises(pj.CompileError, match=r'<source>\(16\): error: identifier "cube"'):
        pj.load(source=source.replace("= square", "= cube"))


def test_its_own_bounds_and_flags_are_kept():
    source = """
    __global__ void __launch_bounds__(__CUDA_ARCH__ >= 900 ? 512 : 128, 2) bounded() {}
    __global__ void mix(float *x) { x[0] = x[1] * x[2] + x[3]; }
    """
    lib = pj.load(source=source, flags=["-O3", "--fmad=false", "-maxrregcount=40"])
    for target, threads in [("sm_80", 128), ("sm_90", 512)]:
        ptx = lib.bounded.compile(block=64, target=target).ptx
        assert f".maxntid {threads}" in ptx and ".minnctapersm 2" in ptx
    ptx = lib.mix.compile(X, target="sm_90").ptx
    assert "mul.rn.f32" in ptx and "fma" not in ptx and ".maxnreg 40" in ptx


def test_constants_flow_into_a_linked_function():
    source = 'extern "C" __device__ int f(int); __global__ void k(int a, int *x) { *x = f(a); }'
    callee = pj.Source('extern "C" __device__ int f(int a) { return a * a; }')
    code = pj.load(source=source, specialize="a", link=[callee]).k.compile(111, N, target="sm_90")
    assert "12321" in body(code) and "call" not in body(code)
    with pytest.raises(pj.CompileError, match="k calls `f`, which no link input defines"):
        pj.load(source=source).k.compile(111, N, target="sm_90")


def test_bad_source_and_options_are_reported():
    for source, options, words in [
        ('#include "lost.h"\n' + SCALE, {}, r'(?s)<source>\(1\).*"lost.h".*with -I'),
        ("#include NAME\n" + SCALE, {"flags": ['-DNAME="/dev/null"']}, "name the header itself"),
        (SCALE, {"flags": ["-bogus"]}, "unrecognized option -bogus"),
        (SCALE, {"instantiate": ["nothing<int>"]}, '"nothing" is undefined'),
        (SCALE.replace("1", "3"), {}, "from 1 to 2, but this one has 3"),
        ("template <class T> __global__ void k(T) {}", {}, "has no kernel.*instantiate="),
    ]:
        with pytest.raises(pj.CompileError, match=words):
            pj.load(source=source, **options)
    with pytest.raises(pj.CompileError, match="needs clang"):
        pj.load(source=SCALE, compiler="clang")
    for options, words in [
        ({"specialize": ["b"]}, r"'b', which is no parameter of scale\(a, x\)"),
        ({"specialize": {"scale": 3}}, "3, which is no parameter"),
        ({"specialize": {"shift": ["a"]}}, "has only scale"),
        ({"compiler": "gcc"}, "'clang' or 'nvrtc'"),
        ({"compiler": "nvrtc", "language": "c"}, "only CUDA"),
    ]:
        with pytest.raises(pj.ConfigError, match=words):
            pj.load(source=SCALE, **options)
    stray = (
        "#include <proteus/JitInterface.h>\n__global__ void k(int n) { proteus::jit_arg(n + 1); }"
    )
    with pytest.warns(pj.ProteusWarning, match=r"jit_arg\(n \+ 1\) folds nothing"):
        pj.load(source=stray)
    with pytest.warns(pj.ProteusWarning, match=r"jit_arg\(\) folds nothing"):
        pj.load(source=stray.replace("n + 1", ""))


def test_a_second_process_compiles_nothing_until_a_header_changes(tmp_path):
    (folder := tmp_path / "größe #1" / "include" / "sub").mkdir(parents=True)
    (folder / "outer.h").write_text('#pragma once\n#include "../factor.h"')
    (header := folder.parent / "factor.h").write_text("#define FACTOR 1000")
    (path := folder.parents[1] / "a.cu").write_text(
        "#include <sub/outer.h>\n__global__ void k(int n, int *x) { *x = FACTOR * n; }"
    )
    load = f"pj.load({str(path)!r}, flags=['-I', {str(folder.parent)!r}], specialize='n')"
    call = f"{load}.k.compile(7, np.int32([0]), target='sm_90').ptx"
    assert "7000;" in eval(call)
    script = f"import numpy as np, proteus_py as pj; print({call})"
    second = run_program(sys.executable, "-c", script, PROTEUS_FORBID_COMPILE=1, PATH="")
    assert "7000;" in second.stdout and second.stats["disk_hits"] == 1
    header.write_text("#define FACTOR 2000")
    assert "14000;" in eval(call) and pj.stats().compiles == 2


def test_a_recording_and_a_pickle_need_no_source(tmp_path):
    pj.configure(record_dir=tmp_path / "recording")
    scale = pickle.loads(pickle.dumps(pj.load(source=SCALE).scale))
    scale.compile(0.625, X, target="sm_90")
    words = "cache", "warm", tmp_path / "recording", "-o", tmp_path / "layer", "--arch", "sm_80"
    run(sys.executable, "-m", "proteus_py", *words)
    forget_all()
    pj.configure(
        cache_dir=tmp_path / "empty", cache_layers=[tmp_path / "layer"], forbid_compile=True
    )
    code = scale.compile(0.625, X, target="sm_80")
    assert code.origin == "disk" and "0f3F200000" in code.ptx


def test_a_bundle_is_built_and_precompiled(tmp_path):
    (tmp_path / "a.cu").write_text(SCALE)
    assert not main(["build", f"{tmp_path}/a.cu", "-o", f"{tmp_path}/a.pjb", "--arch", "sm_80"])
    scale = pj.load(tmp_path / "a.pjb").scale
    assert "0f3EC00000" in scale.compile(0.375, X, target="sm_90").ptx
    assert [build.target for build in scale._builds] == ["sm_80"]


@pytest.mark.own_process
def test_by_default_its_candidates_are_measured(fake_driver):
    pj.configure(jit="auto")
    scale, x = pj.load(source=SCALE).scale, pj.to_device(X)
    for _ in range(200):
        scale[1, 32](1.5, x)
        pj.wait()
    launched = {code.candidate: code for code in scale.specializations if code.launches}
    assert "0f3FC00000" in launched["folded"].ptx and "0f3FC00000" not in launched["generic"].ptx
    assert pj.stats().launches == len(fake_driver.calls("launch")) == 200


def test_a_candidate_can_be_pinned():
    pj.configure(candidate="registers=32")
    assert ".maxnreg 32" in pj.load(source=SCALE).scale.compile(2, X, target="sm_90").ptx


def test_no_worker_loads_the_driver(workers, fake_library, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", os.path.dirname(fake_library))
    code = pj.load(source=SCALE, compiler="nvrtc").scale.compile(0.875, X, target="sm_90")
    mapped = "".join(Path(f"/proc/{worker}/maps").read_text() for worker in workers())
    assert code.origin == "compiled" and "libnvrtc" in mapped and "libnvJitLink" in mapped
    assert "libcuda." not in mapped
