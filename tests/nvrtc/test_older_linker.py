"""An nvJitLink that is older than NVRTC cannot inline linked CUDA, and the user is told."""

from dataclasses import replace

import pytest

from proteus_py.compiler.backends.nvptx.jitlink import JitLink
from proteus_py.compiler.cuda import survey
from proteus_py.compiler.toolchain import cuda_tools
from proteus_py.core.cuda_kernel import CudaSurvey
from proteus_py.core.cuda_source import CudaSource


@pytest.mark.parametrize("is_older", [False, True])
@pytest.mark.parametrize("ending", [";", "{ return 1; }"])
def test_only_source_that_is_left_to_link_gets_a_warning(monkeypatch, is_older, ending):
    translate = survey.translate

    def of_a_later_release(*arguments, lto=True, **more):
        made = translate(*arguments, lto=lto, **more)
        return replace(made, code=made.code[:5] + b"\xf0\x02\xf0" + made.code[8:]) if lto else made

    if is_older:
        monkeypatch.setattr(survey, "translate", of_a_later_release)
    source = CudaSource(
        "k", f"__device__ int f() {ending} __global__ void k(int *x) {{ *x = f(); }}"
    )
    found = survey.find_kernels(CudaSurvey("k", source, b"", (), "sm_90"), JitLink(*cuda_tools()))
    assert any("older than NVRTC" in w for w in found.warnings) == (is_older and ending == ";")
