"""Chooses the tool that builds a module's text."""

import os
import time
from dataclasses import replace

from ...compiler.targets import CPU, NVPTX, family_of
from ...core.errors import CompileError
from ...core.job import Compiled
from ...core.module import BuiltModule, ModuleFunction, ModuleText
from ...core.native import CType
from ...core.packing import pack
from ..c_types import spelled


def _outline(type_: CType) -> CType:
    """All that a program compares with its own types."""
    element = type_.element and CType(type_.element.kind, type_.element.size)
    return CType(type_.kind, type_.size, spelled(type_), element)


def _declared(function: ModuleFunction) -> ModuleFunction:
    result, *parameters = types = tuple(map(_outline, function.types))
    declaration = f"{result.name} {function.name}({', '.join(each.name for each in parameters)})"
    return replace(function, types=types, declaration=declaration)


def _build(module: ModuleText, tools: tuple[str, str]) -> BuiltModule:
    if family_of(module.target) is NVPTX and not module.is_ir:
        from .nvrtc import for_cuda

        return for_cuda(module, tools)
    from .clang import for_gpu, for_host

    return for_host(module) if module.target == CPU else for_gpu(module, tools)


def built_module(module: ModuleText, linker: str, libraries: str) -> Compiled:
    """Its `binary` is a packed BuiltModule."""
    start = time.perf_counter()
    try:
        os.chdir(module.folder or b"/")
    except OSError as error:
        raise CompileError(f"cannot enter the program's working folder: {error}") from None
    built = _build(module, (linker, libraries))
    binary = pack(replace(built, functions=tuple(map(_declared, built.functions)), ir=""))
    return Compiled(binary, built.ir, seconds=time.perf_counter() - start)
