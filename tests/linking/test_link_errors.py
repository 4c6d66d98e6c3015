"""Whatever is wrong with a link is said in the user's terms."""

import numpy as np
import pytest
from toolchains import run

import proteus_py as pj
from kernels.benchmarks.linking import BUILDS, CALLER, PORTABLE_IR, power

ARGUMENTS = 2.0, 3.0, np.zeros(1)


def calling(declared, *arguments):
    @pj.kernel
    def caller():
        declared(*arguments)

    return caller


@pytest.mark.parametrize("target", ["cpu", "sm_90"])
def test_an_undefined_function_is_named_with_what_was_searched(tmp_path, target):
    (tmp_path / "other.ll").write_text(PORTABLE_IR.replace("@func", "@funk"))
    (tmp_path / "far.ll").write_text('target triple = "riscv64-unknown-linux"\n' + PORTABLE_IR)
    with pytest.raises(pj.CompileError) as raised:
        power.linked_with(tmp_path / "other.ll", tmp_path / "far.ll").compile(
            *ARGUMENTS, target=target
        )
    first, *notes = str(raised.value).splitlines()
    assert "power calls `func`" in first
    assert "linking.py, line" in first
    assert notes == [
        f"  {tmp_path}/other.ll defines funk",
        f"  {tmp_path}/far.ll is for riscv64-unknown-linux",
    ]


def test_what_an_input_leaves_undefined_is_named():
    source = "__device__ double lost(); __device__ double func(double, double) { return lost(); }"
    with pytest.raises(pj.CompileError, match=r"link\[0\] of power calls `lost`"):
        power.linked_with(pj.Source(source)).compile(*ARGUMENTS, target="sm_90")


@pytest.mark.parametrize(
    "source",
    [
        "__constant__ double scale; __device__ double func(double a, double) { return a * scale; }",
        """@scale = addrspace(4) externally_initialized constant double 0.0
        define double @func(double %a, double %b) {
          %r = load double, ptr addrspace(4) @scale
          ret double %r
        }""",
    ],
    ids=["cuda", "ir"],
)
def test_a_device_variable_that_nothing_could_set_is_refused(source):
    with pytest.raises(pj.CompileError, match="needs the variable `scale`"):
        power.linked_with(pj.Source(source)).compile(*ARGUMENTS, target="sm_90")


def test_a_cuda_kernel_names_what_it_lacks():
    kernel = pj.load(source=CALLER, compiler="nvrtc").power
    with pytest.raises(pj.CompileError, match="power calls `func`, which no link input defines"):
        kernel.compile(*ARGUMENTS, target="sm_90")


@pytest.mark.parametrize("name", ["func.cubin", "func.ptx", "func.ltoir"])
def test_code_for_a_later_gpu_is_passed_over(inputs, name):
    target, paths = inputs
    if target == "sm_75":
        pytest.skip("there is no earlier GPU")
    with pytest.raises(pj.CompileError, match=f"{name} is for {target}"):
        power.linked_with(paths[name]).compile(*ARGUMENTS, target="sm_75")


@pytest.mark.parametrize("name", ["func.ll", "func.cu", *BUILDS])
def test_every_kind_of_input_has_its_sizes_compared(inputs, name):
    @pj.extern(link=inputs[1][name])
    def func(a: float, b: pj.f32) -> float: ...

    wanted = rf"calls func\(float64, float32\) -> float64, but \S*{name} defines func\("
    with pytest.raises(pj.CompileError, match=wanted + ".*test_link_errors.py, line"):
        calling(func, 1, 2).compile(target=inputs[0])


@pytest.mark.parametrize(
    ("definition", "found"),
    [
        ('extern "C" __device__ long long f(const float *x, int n)', r"\) -> int64"),
        ('extern "C" __device__ double f(const double *x, int n)', r"f\(float64\*, int32\)"),
        ("__device__ double f(const float *x, float n)", r"f\(float32\*, float32\)"),
        ("__device__ double f(float *x, float *y, const float *z)", r"f\((float32\*,? ?){3}\)"),
    ],
)
def test_source_has_its_whole_types_compared(definition, found):
    @pj.extern(link=pj.Source(definition + " { return 0; }"))
    def f(x: pj.Array[pj.f32], n: pj.i32) -> float: ...

    @pj.kernel
    def caller(x):
        x[0] = f(x, 1)

    with pytest.raises(pj.CompileError, match=f"defines .*{found}"):
        caller.compile(np.zeros(1, "f"), target="sm_90")


def test_lto_ir_of_another_cuda_is_refused(inputs):
    target, paths = inputs
    data = paths["func.ltoir"].read_bytes()
    of_cuda_12_9 = data[:4] + bytes([1, 0x40, 2, 0x5D]) + data[8:]
    with pytest.raises(pj.CompileError, match="LTO IR of CUDA 12 or earlier"):
        power.linked_with(of_cuda_12_9)
    fatbin = bytearray(paths["func-lto.fatbin"].read_bytes())
    fatbin[40:44] = 0x40, 0, 1, 0  # as nvFatbin 12.9 writes it
    with pytest.raises(pj.CompileError, match="holds LTO IR of CUDA 12 or earlier"):
        power.linked_with(fatbin)
    with pytest.raises(pj.CompileError, match="LTO IR must come from nvJitLink's major"):
        power.linked_with(data[:4] + bytes([2, 0, 3, 0]) + data[8:]).compile(
            *ARGUMENTS, target=target
        )


@pytest.mark.parametrize("name", ["func.ll", "func.cu", "func.ptx", "func.cubin", "func.fatbin"])
def test_an_input_that_is_cut_short_is_named(inputs, tmp_path, name):
    data = inputs[1][name].read_bytes()
    (tmp_path / name).write_bytes(data[: len(data) // 2])
    with pytest.raises(pj.CompileError, match=name):
        power.linked_with(tmp_path / name).compile(*ARGUMENTS, target=inputs[0])


def test_sizes_that_do_not_add_up_never_reach_nvjitlink(inputs, nvcc, tmp_path):
    """It would never return from an entry of no size, or from zeros beyond the end."""
    paths = inputs[1]
    run(nvcc, "-dc", paths["func.cu"], "-o", tmp_path / "func.o")
    run("ar", "rc", tmp_path / "func.a", tmp_path / "func.o")
    for path in (paths["func.fatbin"], tmp_path / "func.o", tmp_path / "func.a"):
        data = path.read_bytes()
        entry = data.index(b"\x50\xed\x55\xba") + 16
        power.linked_with(data)
        for damaged in (data[:-4], data[:30], data[:entry] + bytes(64) + data[entry + 64 :]):
            with pytest.raises(pj.CompileError, match="is cut short or damaged"):
                power.linked_with(damaged)


@pytest.mark.parametrize(
    ("given", "error", "words"),
    [
        ("missing.cu", pj.CompileError, "cannot link missing.cu: No such file"),
        (".", pj.CompileError, "not a file"),
        (b"", pj.CompileError, "is empty"),
        (b"\1\0\2", pj.CompileError, "of no kind that can be linked"),
        (b"\x7fELF" + bytes(60), pj.CompileError, "no relocatable device code"),
        (b"\x7fELF" + bytes(12) + b"\2\0\xbe" + bytes(45), pj.CompileError, "with -rdc=true"),
        (b"\x7fELF" + bytes(12) + b"\1\0\xbe\0", pj.CompileError, "cut short"),
        ("double f() { return 1; }", pj.ConfigError, r"give code as pj.Source"),
        (3, pj.ConfigError, r"link\[0\] of <lambda> must be a path, bytes or a pj.Source"),
        (pj.Source(PORTABLE_IR, flags="-DX"), pj.ConfigError, "takes no flags"),
    ],
)
def test_a_bad_input_is_refused_where_it_is_given(given, error, words):
    with pytest.raises(error, match=words):
        pj.kernel(lambda: None, link=[given])


def test_a_declaration_needs_the_types_of_c():
    def untyped(a, b: float) -> float: ...
    def silent(a: float): ...
    def halved(a: pj.f16) -> None: ...
    def fine(a: float) -> None: ...

    for function, options, words in [
        (untyped, {}, "`a` needs a type"),
        (silent, {}, "the result needs a type"),
        (halved, {}, "`a` needs a type"),
        (fine, {"symbol": "a b"}, "no C name"),
        (fine, {"read_only": ["a"]}, "no array parameter"),
        (fine, {"inline": True}, "no option `inline`"),
    ]:
        with pytest.raises(pj.ConfigError, match=words):
            pj.extern(function, **options)


def test_a_call_is_checked_against_the_declaration():
    @pj.extern
    def f(n: pj.i8) -> float: ...

    for arguments, words in [((1.5,), "declared as int8"), ((), "missing"), ((300,), "300")]:
        with pytest.raises(pj.CompileError, match=f"(?s){words}.*test_link_errors.py"):
            calling(f, *arguments).compile()


def test_the_interpreter_says_that_it_cannot_call_one():
    pj.configure(interpret=True)
    with pytest.raises(pj.LaunchError, match=r"only compiled code can call it.*`interpret` off"):
        power.linked_with(PORTABLE_IR.encode())[1, 1](*ARGUMENTS)
