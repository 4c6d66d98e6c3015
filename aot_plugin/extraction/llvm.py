"""What extraction needs LLVM itself for."""

import llvmlite.binding as llvm

from proteus_py import ir
from proteus_py.core.errors import CompileError


def _parse(text: str) -> llvm.ModuleRef:
    # In a shared context, the names of types would depend on what was parsed before.
    try:
        module = llvm.parse_assembly(text, llvm.create_context())
        module.verify()
    except RuntimeError as error:
        raise CompileError(f"LLVM cannot read the code that clang wrote: {error}") from None
    return module


def to_bitcode(text: str) -> bytes:
    bitcode: bytes = _parse(text).as_bitcode()
    return bitcode


def upgraded(module: ir.Module) -> ir.Module:
    return ir.parse_module(str(_parse(ir.print_module(module))))


def simplify(excerpt: ir.Module) -> ir.Module:
    """The code with its calls inlined and its variables in registers, to see what it really does.
    It is only looked at: the specializer does best from code that no pass has touched.
    `excerpt` is changed too, and its functions' headers must not have been parsed."""
    for name, text in excerpt.attribute_groups.items():
        kept = ir.Attributes.parse(text) - ("noinline", "optnone")
        excerpt.attribute_groups[name] = kept.text or "mustprogress"  # a group cannot be empty
    module = _parse(ir.print_module(excerpt))
    llvm.initialize_all_targets()
    machine = llvm.Target.from_triple(module.triple).create_target_machine()
    options = llvm.create_pipeline_tuning_options(speed_level=1)
    options.loop_unrolling = options.loop_vectorization = options.slp_vectorization = False
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    return ir.parse_module(str(module))
