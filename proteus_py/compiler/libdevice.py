"""Links NVIDIA's math library into a kernel."""

import functools
import re
from typing import Any

import llvmlite.binding as llvm

from .bitcode import Library
from .passes import machine_for, undefined
from .targets import is_amd


@functools.cache
def _library(path: str) -> Library:
    with open(path, "rb") as file:
        return Library(file.read())


@functools.lru_cache(maxsize=64)
def _part(path: str, names: frozenset[str]) -> tuple[str, set[str]]:
    text, exported = _library(path).excerpt(names)
    # The same instruction, but LLVM knows of this one that it makes no NaN of a number.
    return re.sub(r"(call .*@llvm)\.nvvm\.fabs\.(f32|f64)\(", r"\1.fabs.\2(", text), exported


def link_libdevice(module: Any, path: str, target: str, context: Any, precise_sqrt: bool) -> None:
    """`precise_sqrt` is nvcc's default, and holds for the next optimization. For an AMD GPU,
    `path` is the folder of ROCm's libraries."""
    if is_amd(target):
        from .amd.device_libraries import link_device_libraries

        link_device_libraries(module, path, target, context)
        return
    llvm.set_option("proteus", f"-nvvm-reflect-add=__CUDA_PREC_SQRT={int(precise_sqrt)}")
    if names := frozenset(function.name for function in undefined(module, "__nv_")):
        text, exported = _part(path, names)
        part, machine = llvm.parse_assembly(text, context), machine_for(target)
        part.triple, part.data_layout = machine.triple, str(machine.target_data)
        module.link_in(part)
        for name in exported:
            module.get_function(name).linkage = "internal"
