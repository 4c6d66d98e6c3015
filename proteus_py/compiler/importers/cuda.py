"""Imports a kernel that `pj.load` has from CUDA source or LTO IR, by way of its PTX."""

import functools
import zlib
from dataclasses import replace

from ... import ptx
from ...core.cuda_kernel import CudaKernel, variable_symbol
from ...core.demangling import demangled
from ...core.errors import CompileError
from ...core.link_input import CUDA
from ...core.native import DEVICE_SERVICES, ENTRY
from ..backends.interface import Backend
from ..code import Code, Context
from ..cuda.addresses import with_generic_loads
from ..cuda.variables import open_variables, shared_in
from .ptx.importer import link_into, read_ptx
from .ptx.ssa import lifted
from .rounding.unassembled import pin_unassembled


@functools.lru_cache(maxsize=4)
def _parsed(compressed: bytes) -> ptx.Module:
    return ptx.parse_module(zlib.decompress(compressed).decode("latin-1"))


def _excerpt(kernel: CudaKernel, target: str) -> ptx.Module:
    """The symbol of a kernel that is private to its file differs from one build to another."""
    module, wanted = _parsed(kernel.module), demangled(kernel.symbol)
    found = next((each for each in module.kernels if demangled(each.name) == wanted), None)
    if not (entry := module.functions.get(kernel.symbol, found)):
        raise CompileError(f"{kernel.name} is not defined when its file is built for {target}")
    if tuple(each.size for each in entry.parameters) != kernel.argument_sizes:
        raise CompileError(
            f"{kernel.name} has other parameters for {target}; give -arch={target} in `flags`"
        )
    if len((excerpt := module.excerpt(entry.name)).kernels) > 1:
        raise CompileError(f"{kernel.name} launches a kernel; launch that from Python instead")
    return excerpt


def _values(kernel: CudaKernel, flag: str) -> list[str]:
    pairs = (each.lstrip("-").partition("=") for each in kernel.options)
    return [value for name, _, value in pairs if name == flag]


def described(kernel: CudaKernel, target: str) -> CudaKernel:
    """With its own PTX, and what a build under proteus-cc would have recorded of that."""
    excerpt = _excerpt(kernel, target)
    externals = [n for n, each in excerpt.functions.items() if each.linkage == "extern"]
    externals += open_variables(excerpt)
    # A variable's address has its own place in the table, and a constant's place stays empty.
    used = {n for n in shared_in(excerpt, kernel).values() if not kernel.variables[n].is_constant}
    imports = [variable_symbol(n) * (n in used) for n in range(len(kernel.variables) * bool(used))]
    # LTO IR does not record --fmad and its kin, so it gets the kernel's.
    link = [
        each if each.kind == CUDA else replace(each, options=kernel.options) for each in kernel.link
    ]
    return replace(
        kernel,
        symbol=excerpt.kernels[0].name,
        architecture=target,
        ptx=zlib.compress(str(excerpt).encode("latin-1"), 1),
        externals=tuple(name for name in externals if name not in DEVICE_SERVICES),
        imports=tuple(imports),
        link=tuple(link),
        directives=excerpt.kernels[0].directives,
        max_registers=int(["0", *_values(kernel, "maxrregcount")][-1]),
        cache_options=tuple(_values(kernel, "Xptxas")),
    )


def read_cuda(kernel: CudaKernel, backend: Backend, context: Context) -> Code:
    """Of what `described` gave, with the kernel as ENTRY."""
    module = pin_unassembled(read_ptx(kernel), kernel.options, kernel.max_registers, backend)
    if kernel.takes_copies:
        defined = (each for each in module.functions.values() if each.is_defined)
        module.functions |= {each.name: with_generic_loads(each) for each in defined}
    shared = shared_in(module, kernel)
    imports = [name for name in shared if module.variables[name].space == "global"]
    code = lifted(module, {kernel.symbol: ENTRY}, imports, kernel.name, context)
    for name, number in shared.items():
        variable = code.ir.globals[name]
        variable.rename(variable_symbol(number))
        if name not in imports:
            variable.linkage, variable.qualifiers = "external", ("externally_initialized",)
    link_into(code, kernel, backend)
    return code
