"""The CPU behind the interface of a back end."""

from collections.abc import Mapping
from typing import Any

import llvmlite.binding as llvm

from .... import ir
from ....core.job import Compiled, Job
from ...code import Code
from ...elementary import has_formula
from ...kernel import Kernel
from ...optimizer import inline_marked, tidy
from ...stage_timer import end_stage
from ..interface import PROCESSOR_ATTRIBUTES, Backend, Product
from . import operations, vector_math
from .atomics import has_shared_atomics, lower_shared_atomics, mark_shared_atomics
from .axes import order_axes
from .combining import combine_updates
from .entry import cpu_entry
from .gangs.blocks import define_block
from .gangs.strided_rows import define_strided_row
from .names import BLOCK, ROW, THREAD
from .prefetch import HINTS, add_prefetches
from .rows import define_row


def _passes_wide_vectors(module: ir.Module) -> bool:
    layout = ir.DataLayout(module)
    return any(
        type_.kind == "vector" and layout.stored_size(type_) > 16
        for function in module.functions
        if not function.intrinsic
        for outer in (function.result, *(each.type for each in function.parameters))
        for type_ in (outer, *outer.elements)
    )


class Cpu(Backend):
    is_gpu = False
    kept_apart = (THREAD,)

    def create_machine(self, level: int) -> Any:
        llvm.initialize_native_asmparser()  # for the inline assembly of C code
        name, features = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
        target = llvm.Target.from_triple(llvm.get_process_triple())
        return target.create_target_machine(name, features, level, "pic", "small")

    def launcher(self, job: Job, attributes: ir.Attributes) -> str:
        return cpu_entry(job)

    def operations(self, has_log: bool) -> tuple[Mapping[str, str], str]:
        return operations.BODIES, operations.SERVICES

    def math_function(self, name: str, bits: int, is_fast: bool = False) -> str:
        return vector_math.symbol_of(name, bits) if has_formula(name) else name + "f" * (bits == 32)

    def link_math(self, code: Code, precise_sqrt: bool) -> None:
        """The loader finds libm's functions, and `finish` defines ours."""
        if code.undefined(vector_math.PREFIX):
            vector_math.offer_vector_forms(code.ir)

    def has_fma(self, function: ir.Function) -> bool:
        features = function.attributes.get("target-features", "").split(",")
        is_x86 = function.module.triple.startswith("x86_64")
        return not is_x86 or "+fma" in features or "+fma4" in features

    def fuses(self, product: Product) -> bool:
        return product.is_in_same_block and product.uses == 1

    def settle_native(self, module: ir.Module) -> None:
        """Adds all that this CPU has to what each function was built for, unless that would move
        arguments to other registers, or fuse the operations of -frounding-math."""
        intrinsics = {function.intrinsic for function in module.functions}
        if _passes_wide_vectors(module) or "llvm.experimental.constrained.fmuladd" in intrinsics:
            return
        processor = ir.Attributes.string("target-cpu", llvm.get_host_cpu_name())
        for function in module.definitions:
            own = function.attributes.get("target-features")
            features = ",".join(filter(None, [llvm.get_host_cpu_features().flatten(), own]))
            function.attributes -= PROCESSOR_ATTRIBUTES
            function.attributes += processor + ir.Attributes.string("target-features", features)

    def prepare(self, kernel: Kernel) -> None:
        """One thread is simplified as a function of its index, and put in loops over threads."""
        undefined = kernel.code.undefined("cpu.")
        if BLOCK in undefined:
            tidy(kernel.code)
            thread = kernel.code.ir.function(THREAD)
            assert thread
            mark_shared_atomics(thread)
            define_block(kernel)
        elif ROW in undefined:
            tidy(kernel.code)
            order_axes(kernel.code.ir)
            if not define_strided_row(kernel):
                define_row(kernel.code.ir, ROW, THREAD)
                inline_marked(kernel.code)

    def finish(self, code: Code) -> None:
        if any(code.view.metadata.label(node) in HINTS for node in code.view.metadata):
            add_prefetches(code.ir)
        combine_updates(code)
        if has_shared_atomics(code.view):
            lower_shared_atomics(code.ir)
        if code.undefined(vector_math.PREFIX):
            vector_math.define_forms(code)

    def emit(self, kernel: Kernel) -> Compiled:
        text = str(kernel.code)
        binary = self.machine(kernel.tuning.effort).emit_object(kernel.code.llvm)
        end_stage("emit")
        return Compiled(binary, text)


BACKEND = Cpu
