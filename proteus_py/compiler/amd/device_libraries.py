"""Links the functions of the ROCm device libraries that a kernel calls."""

import functools
import re
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from ...core.errors import CompileError
from ..passes import machine_for, run, undefined
from ..targets import AMD_VERSIONS
from .dialect import ANY_DENORMALS
from .position import HIP_FUNCTIONS, hip_function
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
_CONTROL = re.compile(r"^@__oclc_(\w+) = external .*\bconstant (i\d+).*", re.MULTILINE)
_ATTRIBUTES = re.compile(r"^attributes #\d+ = \{ ", re.MULTILINE)
_NOTES = re.compile(r"^!(?:llvm|opencl)\..*", re.MULTILINE)

# A GPU only approximates these, where LLVM would compute them exactly from constants.
_APPROXIMATE = re.compile(
    r"^ *(%[\w.]+) = (?:(.*@llvm\.(?:amdgcn\.\w+|sin|cos|exp|exp2|exp10|log|log2|log10)"
    r"\.f\d+\([^,\n]*\).*)|(.*!fpmath .*))$",
    re.MULTILINE,
)


def _hidden(match: re.Match[str]) -> str:
    result, operation = match[1], match[2] or match[3]
    type_ = re.findall(r"(?<![%.\w])(?:half|float|double)\b", operation)[-1]
    if "<" in operation or '%"' in operation or "%hidden." in operation:
        return match[0]
    fences = {
        name: f"%hidden.{result[1:]}.{name[1:]}" for name in re.findall(r"%[\w.]+", operation)
    }
    lines = [
        f"{new} = call {type_} @llvm.arithmetic.fence({type_} {old})" for old, new in fences.items()
    ]
    operation = re.sub(r"%[\w.]+", lambda name: fences[name[0]], operation)
    return "\n".join([*lines, f"{result} = {operation}"])


def hide_operands(code: str) -> str:
    """Folding an argument must not change the answer, so a fence hides each operand's value."""
    return _APPROXIMATE.sub(_hidden, code)


@functools.lru_cache(maxsize=64)
def _part(path: Path, names: frozenset[str], target: str) -> str:
    machine, controls = machine_for(target), _CONTROLS | {"ISA_version": AMD_VERSIONS[target]}

    def define(match: re.Match[str]) -> str:
        if match[1] not in controls:
            raise CompileError(f"{path} is newer than this release knows; upgrade proteus-py")
        return (
            f"@__oclc_{match[1]} = internal addrspace(4) constant {match[2]} {controls[match[1]]}"
        )

    with llvm.create_context() as context:
        try:
            library = llvm.parse_bitcode(path.read_bytes(), context)
        except (OSError, RuntimeError) as error:
            raise CompileError(
                f"LLVM {llvm.llvm_version_info[0]} cannot read {path} ({str(error).strip()}); "
                "set ROCM_PATH to another installation of ROCm"
            ) from None
        with library:
            library.triple, library.data_layout = machine.triple, str(machine.target_data)
            for function in library.functions:
                if not function.is_declaration:
                    function.linkage = "external" if function.name in names else "internal"
            for variable in library.global_variables:
                if not variable.is_declaration and not variable.name.startswith("llvm."):
                    variable.linkage = "internal"
            run(library, machine, "global_dead_code_eliminate")
            text = _CONTROL.sub(define, _NOTES.sub("", str(library)))
    # A product and a sum that may fuse always do, whatever is known of them.
    text = re.sub(r"(call .*@llvm)\.fmuladd\.", r"\1.fma.", text)
    if "denormal-fp-math" not in text:  # newer libraries say so themselves
        text = _ATTRIBUTES.sub(rf"\g<0>{ANY_DENORMALS} ", text)
    return hide_operands(text)


def _position_functions(module: Any) -> str:
    """They stay calls, and keep their signatures, until the launch is folded into them."""
    return "\n".join(
        f"define i64 @{function.name}(i32 %axis) noinline nounwind willreturn memory(none) {{\n"
        + "\n".join([*hip_function(function.name, "%axis"), "}"])
        for function in undefined(module, "__ockl_get_")
        if function.name in HIP_FUNCTIONS
    )


def link_device_libraries(module: Any, folder: str, target: str, context: Any) -> None:
    if text := _position_functions(module):
        header = f'target datalayout = "{module.data_layout}"\ntarget triple = "{module.triple}"\n'
        module.link_in(llvm.parse_assembly(header + text, context))
    for library in LIBRARIES:
        if names := frozenset(f.name for f in undefined(module, _PREFIXES[library])):
            module.link_in(
                llvm.parse_assembly(_part(Path(folder, library), names, target), context)
            )
            for function in module.functions:
                if function.name in names and not function.is_declaration:
                    function.linkage = "internal"
