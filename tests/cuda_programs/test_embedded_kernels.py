"""What the CUDA test programs carry and register, which can be seen without a GPU."""

import re
import shlex
from collections import Counter

import pytest
from cuda_builds import embedded_kernels
from pages import PAGES
from toolchains import proteus_cc

FEATURES = {
    **dict.fromkeys(("scalars", "pointers", "marked", "table", "reversed", "rounded"), 1),
    **dict.fromkeys(("object_by_pointer", "object_by_value", "hidden", "count", "shape_only"), 1),
    **dict.fromkeys(("bounded", "spacious", "accumulate", "talk", "apply_loop"), 1),
    "scaled": 3,
    "step": 2,
    "apply": 2,
    "namesake": 2,
}
SETS_FOLDED = re.compile(r"st\.global\.[bsu]32\s+\[%rd\d+\+128\], (\S+);")  # of Results
BOTH = pytest.mark.parametrize("compiler", ["clang", "nvcc"])


def says_that_it_is_folded(ptx):
    """Code that folds memory also has a body for other contents, and they may share the store."""
    return any(
        stored == "1" or re.search(rf"(mov|selp)\.b32\s+{stored}, (0, )?1\b", ptx)
        for stored in SETS_FOLDED.findall(ptx)
    )


def short_name(kernel):
    return kernel.code.name.partition("<")[0].rpartition(":")[2]


def named(kernels, name):
    return [kernel for kernel in kernels if short_name(kernel) == name]


@BOTH
def test_each_annotated_kernel_is_embedded_and_specializes(builder, specialize, compiler):
    built = builder.program(f"features-{compiler}")
    kernels = embedded_kernels(built.path)
    assert built.messages == ""
    assert Counter(map(short_name, kernels)) == FEATURES
    assert len({kernel.stub for kernel in kernels}) == len(kernels)
    for kernel in kernels:
        assert short_name(kernel) in kernel.stub.name
        compiled = specialize(kernel.code)
        assert compiled.binary.startswith(b"\x7fELF")
        assert says_that_it_is_folded(compiled.ptx), kernel.stub


def test_kernels_with_no_marks_fold_what_they_need(builder, specialize):
    built = builder.program("unmarked-nvcc")
    kernels = embedded_kernels(built.path)
    assert built.messages == ""
    assert sorted((short_name(k), *(fold.name for fold in k.code.folds)) for k in kernels) == [
        ("broadcast", "m", "divisor"),
        ("each", "body.in.extent[1]", "body.radius"),
        *[("each", "body.smooth.in.extent[1]", "body.smooth.radius")] * 2,
        ("from_constant",),
        ("from_pointer",),
        ("shift", "last"),
    ]
    for kernel in kernels:
        assert says_that_it_is_folded(specialize(kernel.code).ptx), kernel.stub


@BOTH
def test_static_namesakes_keep_their_own_code_and_variables(builder, specialize, compiler):
    namesakes = named(embedded_kernels(builder.program(f"features-{compiler}").path), "namesake")
    # The third file's has no annotation.
    assert [kernel.stub.module for kernel in namesakes] == [0, 1]
    for kernel, added in zip(namesakes, (100, 200), strict=True):
        assert [(v.module, "state" in v.name) for v in kernel.imports] == [(kernel.stub.module, 1)]
        assert str(0x01010101 + added) in specialize(kernel.code).ptx


@BOTH
def test_overloads_instances_and_lambdas_go_with_their_own_stubs(builder, specialize, compiler):
    kernels = embedded_kernels(builder.program(f"features-{compiler}").path)
    steps = {k.stub.name: k.code.folds[0].type.kind for k in named(kernels, "step")}
    assert steps == {"_ZN7physics4stepEiP7Results": "int", "_ZN7physics4stepEdP7Results": "float"}
    for kernel in named(kernels, "scaled"):
        type_, factor = re.search(r"scaledI(\w)Li(\d)", kernel.stub.name).groups()
        assert kernel.code.name == f"scaled<{ {'i': 'int', 'f': 'float'}[type_] }, {factor}>"
    is_second = re.compile(r"Ul\w+E0_")
    lambdas = {
        bool(is_second.search(k.stub.name)): k.code.folds[0].name for k in named(kernels, "apply")
    }
    assert lambdas == {False: "body.factor", True: "body.shift"}


@BOTH
def test_variables_are_the_programs_own_in_the_order_of_the_code(builder, compiler):
    (kernel,) = named(embedded_kernels(builder.program(f"features-{compiler}").path), "accumulate")
    # nvcc lets host code ask for the address of a constant table too.
    names = ("total", "coefficients", "offset", *["primes"] * (compiler == "nvcc"))
    assert len(kernel.imports) == len(names)
    for registered, imported in zip(kernel.imports, kernel.code.imports, strict=True):
        assert any(name in registered.name and name in imported for name in names)


@pytest.mark.parametrize(("compiler", "root"), [("clang", "sqrt.approx"), ("nvcc", "sqrt.rn")])
def test_square_roots_are_those_of_the_users_compiler(builder, specialize, compiler, root):
    (kernel,) = named(embedded_kernels(builder.program(f"features-{compiler}").path), "rounded")
    assert f"{root}.f32" in specialize(kernel.code).ptx


@pytest.mark.parametrize(
    ("toolchain", "architectures"),
    [("clang", ["sm_80", "sm_90"]), ("oldclang", ["sm_90"]), ("nvcc", ["sm_90"])],
)
def test_relocatable_kernels_reach_other_files(builder, specialize, toolchain, architectures):
    built = builder.program(f"linked-{toolchain}")
    kernels = embedded_kernels(built.path)
    assert built.messages == ""
    assert sorted(k.code.architecture for k in kernels) == sorted(architectures * 3)
    kernels = [kernel for kernel in kernels if kernel.code.architecture == "sm_90"]

    (caller,) = named(kernels, "caller")
    state, far_bias = sorted(caller.imports, key=lambda symbol: "bias" in symbol.name)
    assert state.name == "library_state"
    assert "call" not in specialize(caller.code).ptx

    first, second = sorted(named(kernels, "namesake"), key=lambda kernel: len(kernel.imports))
    assert first.stub != second.stub
    assert first.imports == (state,)
    (near_bias,) = set(second.imports) - {state}
    assert "bias" in near_bias.name
    assert "bias" in far_bias.name
    assert near_bias != far_bias


def test_a_link_without_the_wrapper_says_that_kernels_stay_generic(builder):
    builder.program("linked-nvcc")
    objects = [f"linked-nvcc-{name}.o" for name in ("linked", "library", "callee")]
    libs = shlex.split(proteus_cc("--libs").stdout.replace("-Wl,", "-Xlinker "))
    said = builder.run(*builder.nvcc, *objects, *libs, "-o", "unwrapped")
    assert said.count("warning: kernels that call other files stay generic") == 1


def test_relocatable_code_with_no_annotation_links_without_the_runtime(builder):
    builder.program("linked-nvcc")
    (builder.folder / "empty.c").write_text("int main(void) { return 0; }")
    assert builder.run(*builder.nvcc, "empty.c", "linked-nvcc-callee.o", "-o", "bare") == ""


def test_thrusts_kernel_is_specialized_for_a_lambda(builder, specialize):
    built = builder.program("thrust-nvcc")
    (kernel,) = embedded_kernels(built.path)
    assert built.messages == ""
    assert "for_each" in kernel.stub.name
    assert [fold.name.rpartition(".")[2] for fold in kernel.code.folds] == ["factor"]
    assert str(0x01010101) in specialize(kernel.code).ptx


def test_the_manuals_example_is_embedded_beside_a_kernel_that_cannot_be(builder):
    (example,) = re.findall(r"```cuda\n(.*?)```", PAGES["cuda"].text, re.DOTALL)
    unreachable = """static __device__ int calls;
        __global__ __attribute__((annotate("jit", 1))) void count(int n) { calls += n; }"""
    flags = ["-O0", "-Xcuda-ptxas", "--maxrregcount=48"]
    built = builder.from_text("smooth", example + unreachable, builder.clang, *flags)
    (kernel,) = embedded_kernels(built.path)
    assert (kernel.code.name, kernel.code.max_registers) == ("smooth", 48)
    (warning,) = built.messages.splitlines()
    assert warning.startswith(f"smooth.cu:{len(example.splitlines()) + 2}: warning: count stays")
    assert "variable calls" in warning
