"""Links the functions of the ROCm device libraries that a kernel calls."""

import contextlib
import functools
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from .... import ir
from ....core.errors import CompileError
from ....core.job import Shape
from ....ir import Builder, Call, Instruction, Module
from ...code import Code, Context
from ...targets import AMD_VERSIONS
from .dialect import ANY_DENORMALS
from .hip_kernels import position_function
from .position import HIP_FUNCTIONS
from .rocm import LIBRARIES

_PREFIXES = {"hip.bc": "__atomic_work_item_fence", "ocml.bc": "__ocml_", "ockl.bc": "__ockl_"}

# The libraries branch on these. They ask for results as exact as the libraries can give.
_CONTROLS = {
    "ABI_version": 500,
    "correctly_rounded_sqrt32": 1,
    "daz_opt": 0,
    "finite_only_opt": 0,
    "unsafe_math_opt": 0,
    "wavefrontsize64": 1,
    "wavefrontsize_log2": 6,
}
FENCE = "llvm.arithmetic.fence"
_APPROXIMATE = {f"llvm.{n}" for n in ("sin", "cos", "exp", "exp2", "exp10", "log", "log2", "log10")}


def _is_approximate(each: Instruction) -> bool:
    """A GPU only approximates these, where LLVM would compute them exactly from constants."""
    is_listed = each.operation in _APPROXIMATE or each.operation.startswith("llvm.amdgcn.")
    return "fpmath" in each.metadata or (is_listed and len(each.operands) == 2)


def hide_operands(module: Module) -> None:
    """Folding an argument must not change the answer, so a fence hides each operand's value."""
    for function in module.definitions:
        for each in filter(_is_approximate, function.instructions()):
            for operand in dict.fromkeys(each.operands):
                is_hidden = isinstance(operand, Call) and operand.operation == FENCE
                if operand.type.kind == "float" and not (
                    is_hidden or isinstance(operand, ir.Constant)
                ):
                    fence = Builder.before(module, each).intrinsic(FENCE, operand.type, operand)
                    each.replace_operand(operand, fence)


def _define_controls(module: Module, path: Path, target: str) -> None:
    controls = _CONTROLS | {"ISA_version": AMD_VERSIONS[target]}
    for variable in module.variables:
        if variable.name.startswith("__oclc_") and not variable.is_defined:
            if (value := controls.get(variable.name.removeprefix("__oclc_"))) is None:
                raise CompileError(f"{path} is newer than this release knows; upgrade proteus-py")
            variable.linkage, variable.qualifiers = "internal", ()
            variable.initializer = ir.integer(variable.value_type, value)


@functools.lru_cache(maxsize=64)
def _part(path: Path, names: frozenset[str], target: str, machine: Any) -> str:
    with contextlib.closing(Context(machine, is_gpu=True)) as context:
        try:
            library = Code(context, path.read_bytes())
        except (OSError, RuntimeError) as error:
            raise CompileError(
                f"LLVM {llvm.llvm_version_info[0]} cannot read {path} ({str(error).strip()}); "
                "set ROCM_PATH to another installation of ROCm"
            ) from None
        library.llvm.triple, library.llvm.data_layout = machine.triple, str(machine.target_data)
        for function in library.llvm.functions:
            if function.name in names and not function.is_declaration:
                function.linkage = "external"
        library.internalize(names)
        library.run("global_dead_code_eliminate")
        module = library.view
    for name in [name for name in module.metadata if not name[1].isdigit()]:
        del module.metadata[name]
    _define_controls(module, path, target)
    for function in module.functions:
        if function.intrinsic == "llvm.fmuladd":  # they then always fuse, whatever is known
            module.merge(function, function.name.replace("fmuladd", "fma"))
        elif function.is_defined and "denormal-fp-math" not in function.attributes:
            function.attributes += ANY_DENORMALS  # newer libraries say so themselves
    hide_operands(module)
    return ir.print_module(module)


def link_device_libraries(code: Code, folder: str, target: str) -> None:
    context = code.context
    # These stay calls, and keep their signatures, until the launch is folded into them.
    opaque = "noinline nounwind willreturn memory(none)"
    for name in [name for name in code.undefined() if name in HIP_FUNCTIONS]:
        code.link(Code(context, context.targeted(position_function(name, opaque, Shape()))))
    for library in LIBRARIES:
        if names := frozenset(code.undefined(_PREFIXES[library])):
            code.link(Code(context, _part(Path(folder, library), names, target, context.machine)))
            for function in code.llvm.functions:
                if function.name in names and not function.is_declaration:
                    function.linkage = "internal"
