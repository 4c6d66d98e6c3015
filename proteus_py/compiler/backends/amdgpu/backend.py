"""AMD's GPUs behind the interface of a back end."""

import math
from collections.abc import Mapping
from typing import Any

import llvmlite.binding as llvm

from .... import ir
from ....core.errors import CompileError
from ....core.job import Compiled, Job, Shape
from ....core.native import NativeCode
from ...code import Code, Context
from ...kernel import Kernel
from ..arguments import shared_layout
from ..gpu_entry import Dialect, gpu_entry
from ..interface import Backend, Product
from . import dialect, hip_kernels, operations
from .code_object import BLOCK_SIZES, emit_code_object
from .device_libraries import hide_operands, link_device_libraries
from .position import readers

# HIP knows a pointer by its address space.
_DIALECT = Dialect(
    "amdgpu_kernel", "read", "ptr addrspace(4) byref({}) align 1", dialect.GLOBAL.text, readers()
)
_MOST_SHARED = 64 << 10


class Amdgpu(Backend):
    def create_machine(self, level: int) -> Any:
        target = llvm.Target.from_triple("amdgcn-amd-amdhsa")
        return target.create_target_machine(self.target, "", level, "pic", "small")

    def adopt(self, text: str, context: Context) -> Code:
        code = super().adopt(text, context)
        dialect.respell(code.ir)
        return code

    def launcher(self, job: Job, attributes: ir.Attributes) -> str:
        if (size := shared_layout(job)[1]) > _MOST_SHARED:
            raise CompileError(
                f"{job.code.name} has {size} bytes of shared arrays, and {job.target} gives a "
                f"block {_MOST_SHARED}; make them smaller"
            )
        return gpu_entry(job, _DIALECT, f'"uniform-work-group-size"="true" {attributes}')

    def operations(self, has_log: bool) -> tuple[Mapping[str, str], str]:
        return operations.BODIES_WITH_LOG if has_log else operations.BODIES, operations.SERVICES

    def math_function(self, name: str, bits: int, is_fast: bool = False) -> str:
        return f"__ocml_{name}_f{bits}"

    def open_native(self, entry: ir.Function, code: NativeCode) -> None:
        super().open_native(entry, code)
        hip_kernels.as_function(entry)

    def link_math(self, code: Code, precise_sqrt: bool) -> None:
        link_device_libraries(code, self.libraries, self.target)

    def fuses(self, product: Product) -> bool:
        return product.is_in_same_block

    def settle_native(self, module: ir.Module) -> None:
        hide_operands(module)

    def fold_launch(self, module: ir.Module, shape: Shape) -> None:
        hip_kernels.fold_launch(module, shape)

    def prepare(self, kernel: Kernel) -> None:
        entry = kernel.code.ir.function(kernel.entry)
        assert entry
        if not entry.is_kernel:
            hip_kernels.as_kernel(entry)
        # The fewer threads a block may have, the more registers each may take. The user's own
        # bounds were tuned, and make a launch that exceeds them fail.
        own = entry.attributes.get(BLOCK_SIZES, "1,1024").replace(" ", "")
        if own == "1,1024":
            threads = math.prod(kernel.shape.block or ())
            sizes = f"{threads},{threads}" if kernel.shape.block else own
            entry.attributes += ir.Attributes.string(BLOCK_SIZES, sizes)
        dialect.return_on_failure(entry)
        dialect.move_tables_to_constant_memory(entry.module)

    def emit(self, kernel: Kernel) -> Compiled:
        return emit_code_object(
            kernel, self.machine(kernel.tuning.effort), self.target, self.libraries
        )


BACKEND = Amdgpu
