"""A CppJitModule for HIP, on the recording HIP."""

import json

import amd_gpus
from toolchains import proteus_cc, run_program


def test_a_module_launches_its_kernels_and_instances(clangxx, tmp_path):
    fake, program, journal = (
        amd_gpus.build_fake(tmp_path),
        tmp_path / "module",
        tmp_path / "journal",
    )
    proteus_cc(
        clangxx, amd_gpus.SOURCES / "module.cpp", fake, f"-Wl,-rpath,{tmp_path}", "-o", program
    )
    variables = {"FAKE_HIP_JOURNAL": journal, "FAKE_HIP_IMAGES": tmp_path}
    outcome = run_program(program, amd_gpus.hip_headers(), **variables)
    calls = [json.loads(line) for line in journal.read_text().splitlines()]
    launches = [(c["function"], c["grid"], c["parameters"]) for c in calls if c["call"] == "launch"]
    assert launches == [(1, [2, 1, 1], "4d000000"), (3, [1, 1, 1], "00000040")]
    assert not outcome.stderr and "scale<3, float>" in outcome.stats["kernels"]
    for number, constant in (("1", "0x4d"), ("2", "0x40400000")):
        code = amd_gpus.CodeObject((tmp_path / number).read_bytes(), tmp_path)
        assert constant in code.instructions

    for part, is_bounded in (("DIMS", True), ("LAUNCH_BOUNDS", False)):
        variables = {f"PROTEUS_SPECIALIZE_{part}": 0, "PROTEUS_TRACE_OUTPUT": "ir-dump"}
        outcome = run_program(program, amd_gpus.hip_headers(), **variables)
        assert "store i32 77" in outcome.stderr and not outcome.stats["fallbacks"]
        assert ('"amdgpu-flat-work-group-size"="64,64"' in outcome.stderr) == is_bounded
