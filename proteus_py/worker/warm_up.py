"""Spends a new worker's idle time on what would make its first compile slow."""

from ..compiler.pipeline import compile_job
from ..compiler.targets import CPU
from ..core import abi
from ..core.job import Compiled, Fact, Job, KernelCode, Parameter, Shape

_IR = f"""
define void @{abi.BODY}(ptr %thread, ptr %x, i64 %count) alwaysinline convergent nounwind {{
entry:
  %slot = getelementptr inbounds i8, ptr %thread, i64 {abi.slot_offset("index.x")}
  %first = load i64, ptr %slot
  br label %loop
loop:
  %i = phi i64 [ %first, %entry ], [ %next, %loop ]
  %at = getelementptr inbounds float, ptr %x, i64 %i
  %old = load float, ptr %at
  %new = call float @proteus.math.exp.f32(float %old)
  store float %new, ptr %at
  %next = add nsw i64 %i, 1
  %again = icmp slt i64 %next, %count
  br i1 %again, label %loop, label %end
end:
  ret void
}}
declare float @proteus.math.exp.f32(float)
"""


def warm_up(target: str, linker: str, libraries: str) -> Compiled:
    code = KernelCode("warm_up", _IR, (Parameter("x", "ptr", 0), Parameter("n", "i64", 8)), 16)
    shape = Shape() if target == CPU else Shape(block=(32, 1, 1))
    return compile_job(Job(code, (Fact(), Fact()), shape, target), linker, libraries)
