"""Links NVIDIA's math library into a kernel."""

import functools

import llvmlite.binding as llvm

from .... import ir
from ...code import Code
from .bitcode_library import Library


@functools.cache
def _library(path: str) -> Library:
    with open(path, "rb") as file:
        return Library(file.read())


@functools.lru_cache(maxsize=64)
def _part(path: str, names: frozenset[str]) -> tuple[str, list[str]]:
    module = _library(path).excerpt(names)
    exported = [each.name for each in module.definitions if not each.is_local]
    # The same instruction, but LLVM knows of this one that it makes no NaN of a number.
    for function in module.functions:
        if function.intrinsic == "llvm.nvvm.fabs":
            module.merge(function, function.name.replace(".nvvm", ""))
    return ir.print_module(module), exported


def link_libdevice(code: Code, path: str, precise_sqrt: bool) -> None:
    """`precise_sqrt` is nvcc's default, and holds for the next optimization."""
    llvm.set_option("proteus", f"-nvvm-reflect-add=__CUDA_PREC_SQRT={int(precise_sqrt)}")
    if names := frozenset(code.undefined("__nv_")):
        text, exported = _part(path, names)
        code.link(Code(code.context, text))
        for name in exported:
            code.llvm.get_function(name).linkage = "internal"
