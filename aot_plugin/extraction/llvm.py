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


def machine_for(triple: str) -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    return llvm.Target.from_triple(triple).create_target_machine("", "", 3, "pic", "small")


def _optimize(module: llvm.ModuleRef, machine: llvm.TargetMachine, level: int) -> None:
    options = llvm.create_pipeline_tuning_options(speed_level=level)
    options.loop_unrolling = options.loop_vectorization = options.slp_vectorization = level > 1
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)


def simplify(excerpt: ir.Module) -> ir.Module:
    """The code with its calls inlined and its variables in registers, to see what it really does.
    It is only looked at: the specializer does best from code that no pass has touched.
    `excerpt` is changed too, and its functions' headers must not have been parsed."""
    for name, text in excerpt.attribute_groups.items():
        kept = ir.Attributes.parse(text) - ("noinline", "optnone")
        excerpt.attribute_groups[name] = kept.text or "mustprogress"  # a group cannot be empty
    module = _parse(ir.print_module(excerpt))
    _optimize(module, machine_for(module.triple), 1)
    return ir.parse_module(str(module))


def to_object(text: str) -> tuple[bytes, str, tuple[str, ...]]:
    """The host's machine code, its optimized IR, and the symbols that it uses and does not define.
    Each function is for the processor that its attributes name, as under clang."""
    module = _parse(text)
    machine = machine_for(module.triple)
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    _optimize(module, machine, 3)
    declared = (
        each for each in (*module.functions, *module.global_variables) if each.is_declaration
    )
    imports = tuple(each.name for each in declared if not each.name.startswith("llvm."))
    optimized = str(module)
    return machine.emit_object(module), optimized, imports
