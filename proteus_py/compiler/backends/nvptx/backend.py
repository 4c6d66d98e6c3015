"""NVIDIA's GPUs behind the interface of a back end."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import llvmlite.binding as llvm

from .... import ir
from ....core.effort import HIGH
from ....core.errors import CompileError
from ....core.job import Compiled, Job, Shape
from ....core.link_input import LinkInput
from ...analysis.accesses import REGISTER_READER
from ...code import Code
from ...kernel import Kernel
from ...levels import LEVELS
from ...passes.arranging import arrange
from ...passes.pragmas import keep_rolled, unroll_again
from ...stage_timer import end_stage
from ...targets import MOST_STATIC_SHARED, PTX_VERSIONS
from ..arguments import shared_layout
from ..gpu_entry import Dialect, gpu_entry
from ..interface import Backend, Product
from . import launch_sizes, operations
from .approximations import hide_operands, needs_full_effort
from .comparer import comparer
from .directives import Bounds, overlapping, with_directives
from .errata import avoid_errata
from .failures import defer_failures, share_failures
from .instructions import select_instructions
from .jitlink import linker_at
from .libdevice import link_libdevice
from .slow_divisions import divide_by_constants, hoist_loads
from .struct_parameters import pass_structs_as_values

_DIALECT = Dialect("ptx_kernel", REGISTER_READER, gap="{}")
_FIRST_TO_SPILL_TO_SHARED = 13, 0
_FIRST_TO_OVERLAP = 90  # the architecture that brought programmatic dependent launch

# The functions of floats that nvcc's --use_fast_math replaces.
_APPROXIMATED = {"sin", "cos", "tan", "tanh", "exp", "log", "log2", "log10", "pow"}


class Nvptx(Backend):
    fuses_libraries = guards_tables = True

    def create_machine(self, level: int) -> Any:
        # Addresses in shared memory have 32 bits, as in nvcc's PTX, and so wrap in the same way.
        llvm.set_option("proteus", "-nvptx-short-ptr")
        target = llvm.Target.from_triple("nvptx64-nvidia-cuda")
        return target.create_target_machine(self.target, f"+ptx{PTX_VERSIONS[self.target]}", level)

    def extra_shared_bytes(self, job: Job) -> int:
        size = shared_layout(job)[1]
        return size if size > MOST_STATIC_SHARED else 0

    def launcher(self, job: Job, attributes: ir.Attributes) -> str:
        return gpu_entry(job, _DIALECT, attributes.text, self.extra_shared_bytes(job))

    def operations(self, has_log: bool) -> tuple[Mapping[str, str], str]:
        return operations.BODIES_WITH_LOG if has_log else operations.BODIES, operations.SERVICES

    def math_function(self, name: str, bits: int, is_fast: bool = False) -> str:
        is_approximate = is_fast and bits == 32 and name in _APPROXIMATED
        return f"__nv_{'fast_' * is_approximate}{name}{'f' * (bits == 32)}"

    def link_math(self, code: Code, precise_sqrt: bool) -> None:
        link_libdevice(code, self.libraries, precise_sqrt)

    def fuses(self, product: Product) -> bool:
        """LLVM fuses within a block, and the assembler any product that is only ever added."""
        is_only_added = product.uses == product.uses_by_sums
        return is_only_added or product.is_in_same_block

    def fold_launch(self, module: ir.Module, shape: Shape) -> None:
        launch_sizes.fold_launch(module, shape)

    def arrange(self, kernel: Kernel) -> None:
        arrange(kernel, self._number >= _FIRST_TO_OVERLAP)

    @property
    def _number(self) -> int:
        return int(self.target.removeprefix("sm_").rstrip("af"))

    def prepare(self, kernel: Kernel) -> None:
        tuning = kernel.tuning
        unrolls = tuning.unroll != "less" and LEVELS[tuning.effort].most_unrolled is None
        if tuning.unroll == "more":
            unroll_again(kernel.code.ir)
        if not kernel.code.has_function("__assertfail"):
            return
        for function in kernel.code.ir.definitions:
            defer_failures(function, unrolls)

    def finish(self, code: Code) -> None:
        pass_structs_as_values(code)
        keep_rolled(code.ir)
        for function in code.ir.definitions:
            hoist_loads(function)
            divide_by_constants(function)
            select_instructions(function)
            share_failures(function)

    def emit(self, kernel: Kernel) -> Compiled:
        tuning, declared, cubins = kernel.tuning, kernel.declared, list[LinkInput]()
        if kernel.links:
            from ...linking.machine_code import cubins_for  # most workers never need it

            cubins = cubins_for(kernel.code, kernel.links, self)
        text = str(kernel.code)
        ptx = self.machine(tuning.effort).emit_assembly(kernel.code.llvm)
        if kernel.geometry.extra_shared_bytes and ptx.count(".extern .shared") > 1:
            raise CompileError(
                f"{kernel.name} has over 48 KiB of shared arrays, which lie where the code that it "
                "calls takes its `extern __shared__` array to be; pass that code a pj.shared_array "
                "instead"
            )
        ptx = avoid_errata(ptx)
        level = LEVELS[HIGH if needs_full_effort(ptx) else tuning.effort]
        bounds = Bounds(declared.directives, kernel.shape.block, declared.max_registers)
        linker = linker_at(self.linker, self.libraries)
        tuning = (
            tuning if linker.release >= _FIRST_TO_SPILL_TO_SHARED else replace(tuning, spill="")
        )
        ptx = with_directives(ptx if kernel.fastmath else hide_operands(ptx), tuning, bounds)
        ptx = overlapping(ptx) if kernel.geometry.overlaps else ptx
        end_stage("emit", ptx)
        options = [*level.link_options, *["-lineinfo"] * kernel.line_info]
        options += [f"-Xptxas={option}" for option in declared.cache_options]
        options += [f"-Xptxas=--register-usage-level={tuning.usage}"] * bool(tuning.usage)
        linked = linker.link(ptx, self.target, options, cubins)
        is_checked = kernel.behaviour.needs_check and not kernel.behaviour.obstacle
        compares = comparer(self.linker, self.libraries, self.target) if is_checked else b""
        end_stage("assemble")
        sizes = linked.registers, linked.spill_bytes, linked.shared_bytes
        stack = linked.stack_bytes
        return Compiled(linked.cubin, text, ptx, *sizes, stack_bytes=stack, comparer=compares)


BACKEND = Nvptx
