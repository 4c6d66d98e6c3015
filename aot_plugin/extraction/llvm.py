"""What extraction needs LLVM itself for."""

import re
from collections.abc import Sequence

import llvmlite.binding as llvm

from proteus_py.core.errors import CompileError

from .ir_text import Module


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


def link(texts: Sequence[str]) -> str:
    context = llvm.create_context()
    try:
        first, *others = (llvm.parse_assembly(text, context) for text in texts)
        for other in others:
            first.link_in(other)
    except RuntimeError as error:
        raise CompileError(
            f"LLVM cannot join their device code ({str(error).strip()}); compile the files with "
            "the same math flags"
        ) from None
    return str(first)


def simplify(text: str) -> Module:
    """The code with its calls inlined and its variables in registers, to see what it really does.
    It is only looked at: the specializer does best from code that no pass has touched."""
    groups = re.compile(r"^attributes .*", re.M)
    module = _parse(
        groups.sub(lambda g: re.sub(r" (?:noinline|optnone)\b", " mustprogress", g[0]), text)
    )
    llvm.initialize_all_targets()
    machine = llvm.Target.from_triple(module.triple).create_target_machine()
    options = llvm.create_pipeline_tuning_options(speed_level=1)
    options.loop_unrolling = options.loop_vectorization = options.slp_vectorization = False
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    return Module(str(module))
