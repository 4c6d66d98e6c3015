"""HIP kernels: loaded from Python, and in a program that proteus-cc builds."""

import json
import re
from pathlib import Path

import amd_gpus
import numpy as np
import pytest
from amd_gpus import SOURCES
from toolchains import proteus_cc, run, run_program

import proteus_py as pj
from proteus_py.core.bundle import read_bundle
from proteus_py.core.precompiled import Precompiled

X = np.ones(256, np.float32)


def test_loaded_kernels_fold_values_structs_tables_and_shared_arrays(clang, opened):
    kernels = pj.load(SOURCES / "kernels.hip", flags=[amd_gpus.hip_headers()])
    line = kernels.line.compile(1234, (2.5, 77), X, X.copy(), grid=3, block=64, target="gfx942")
    code = opened(line)
    assert line.constants == {"n": 1234, "l": (2.5, 77)}
    assert "0x429a0000" in code.instructions and "0xc0" in code.instructions  # 77.0, and 3 * 64
    assert not any(kind.startswith("hidden") for _, _, kind in code.arguments)

    x = np.ones(64)
    code = opened(kernels.total.compile(64, x, x.copy(), grid=1, block=64, target="gfx90a"))
    assert code["group_segment_fixed_size"] == 512 and not code.undefined
    assert code.instructions.count("ds_bpermute_b32") == 12  # six steps span 64 lanes

    weights = np.array([0.3, 7, 9], np.float32)
    code = opened(kernels.weigh.compile(weights, 3, X, grid=1, block=64, target="gfx942"))
    assert "0x3e99999a" in code.instructions and not code.undefined
    assert "hidden_hostcall_buffer" in [kind for _, _, kind in code.arguments]  # for printf
    with pytest.raises(pj.CompileError, match="built for gfx90a, gfx942"):
        kernels.total.compile(64, x, x.copy(), grid=1, block=64, target="sm_90")


def test_a_bundle_for_both_makers_has_precompiled_code_for_each_and_takes_inline_assembly(
    clang, tmp_path
):
    source = tmp_path / "twice.hip"
    source.write_text(
        """__attribute__((global, annotate("jit", 1))) void twice(int n, int *x) {
            asm("v_add_u32 %0, %1, %1" : "=v"(*x) : "v"(n));
        }"""
    )
    typed = SOURCES.parent / "loading/sources/typed_kernels.py"
    bundle, flags = tmp_path / "all.pjb", ["--arch", "gfx942:xnack-,sm_90", "--", "-nogpuinc"]
    run("proteus-py", "build", source, typed, "-o", bundle, *flags)
    stored = read_bundle(bundle.read_bytes(), "")
    built = {(b.name, b.target): b.cubin for b in stored if isinstance(b, Precompiled)}
    assert {target for name, target in built if name != "twice"} == {"gfx942", "sm_90"}
    assert ("twice", "sm_90") not in built
    code = amd_gpus.CodeObject(built["twice", "gfx942"], tmp_path)
    assert re.search(r"v_add_u32\w* v\d+, (v\d+), \1", code.instructions)


def test_a_program_launches_specializations_in_place_of_its_kernels(clangxx, rocm, tmp_path):
    # Debian's ROCm is older than gfx942, so the program's own build is told which files to link.
    controls = "daz_opt_off", "unsafe_math_off", "finite_only_off", "correctly_rounded_sqrt_on"
    controls += "wavefrontsize64_on", "isa_version_90a", "abi_version_500"
    folder = Path(rocm[1]).parent
    libraries = [*map(Path, rocm[1:]), *(folder / f"oclc_{name}.bc" for name in controls)]
    flags = [f"--hip-device-lib={library.name}" for library in libraries if library.exists()]
    flags += [f"--hip-device-lib-path={folder}", "-D__AMDGCN_WAVEFRONT_SIZE=64"]
    flags += [amd_gpus.hip_headers(), "--offload-arch=gfx942", "-O2"]
    built = proteus_cc(clangxx, *flags, "-c", SOURCES / "program.hip", "-o", tmp_path / "program.o")
    assert not built.stderr
    fake = amd_gpus.build_fake(tmp_path)
    program, journal, layer = tmp_path / "program", tmp_path / "journal", tmp_path / "loaded"
    proteus_cc(clangxx, tmp_path / "program.o", fake, f"-Wl,-rpath,{tmp_path}", "-o", program)

    layer.mkdir()
    outcome = run_program(program, FAKE_HIP_JOURNAL=journal, FAKE_HIP_IMAGES=layer)
    calls = [json.loads(line) for line in journal.read_text().splitlines()]
    launches = [call for call in calls if "launch" in call["call"]]
    # The last three are generic: one writes to its folded array, one is captured in a graph, and
    # one is on another architecture.
    assert [call.get("function") for call in launches] == [0, 0, 1, 2, 3, None, None, None]
    assert [call["stream"] for call in launches] == [0xA00000] * 3 + [0, 0, 0, 0xA00000, 0]
    assert (launches[2]["parameters"], launches[2]["grid"]) == ("63000000", [3, 1, 1])
    assert launches[4]["imported"] == int(outcome.stdout)
    assert outcome.stderr.count("\n") == 1 and "no code for gfx90a" in outcome.stderr
    assert (outcome.stats["compiles"], outcome.stats["fallbacks"]) == (4, 3)

    def loaded(number):
        return amd_gpus.CodeObject((layer / str(number)).read_bytes(), tmp_path)

    line, weigh, each = (0, "0x429a0000"), (2, "0x40a00000"), (3, "0x40d00000")  # 77, 5 and 6.5
    assert all(constant in loaded(number).instructions for number, constant in (line, weigh, each))
    pointers = [(16, 8, "global_buffer"), (24, 8, "global_buffer")]
    assert loaded(0).arguments == [(0, 4, "by_value"), (4, 8, "by_value"), *pointers]
    assert [loaded(number)["max_flat_workgroup_size"] for number in (0, 2)] == [64, 128]
