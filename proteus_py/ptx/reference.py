"""Keeps the machine code that the user's assembler made of a kernel, since it decides the rounding.

    cubins = [Cubin(data) for data in cubins_of_this_ptx]
    for kernel in module.kernels:
        reference = reference_for(module.excerpt(kernel.name), cubins, ptxas_options)

A build does this for every kernel, so it only copies bytes. The worker reads them.
"""

import itertools
import zlib
from collections import defaultdict
from collections.abc import Sequence

from ..core.elf import Elf, Symbol, symbols_in
from ..core.native import MachineCode, Reference
from .floats import is_approximate, is_unrounded
from .module import Module

_NEWER_FLAGS = 8  # the version of the ABI from which the architecture is the flags' second byte
_ASSEMBLERS_OWN = ("$__internal_", "$__cuda_")  # such as the slow path of a division
_FUNCTION = 2  # a type of symbol


class Cubin:
    """It raises ValueError if the file is damaged."""

    def __init__(self, data: bytes) -> None:
        elf = Elf(data)
        sections = elf.sections()
        self.architecture: int = elf.flags >> 8 * (elf.abi_version >= _NEWER_FLAGS) & 0xFF
        self._sections = {each.name: (number, each.body) for number, each in enumerate(sections)}
        self._helpers: dict[int, list[Symbol]] = defaultdict(list)
        for symbol in symbols_in(sections)[0]:
            if symbol.type == _FUNCTION and symbol.name.startswith(_ASSEMBLERS_OWN):
                self._helpers[symbol.section].append(symbol)

    def machine_code(self, module: Module) -> MachineCode | None:
        """Of the module's one kernel. What it calls lies within it, except in relocatable code."""
        kernel = module.kernels[0].name
        if f".text.{kernel}" not in self._sections:
            return None
        code, helpers = b"", list[tuple[int, int]]()
        for name in [kernel, *sorted(module.functions.keys() - {kernel})]:
            number, body = self._sections.get(f".text.{name}", (-1, b""))
            helpers += [(len(code) + each.start, each.size) for each in self._helpers[number]]
            code += body
        _, literals = self._sections.get(f".nv.constant2.{kernel}", (-1, b""))
        return MachineCode(self.architecture, zlib.compress(code, 1), literals, (*sorted(helpers),))


def _may_fuse(options: Sequence[str]) -> bool:
    words = [word.lstrip("-") for option in options for word in option.replace("=", " ").split()]
    given = [value for name, value in itertools.pairwise(words) if name == "fmad"]
    return given[-1:] != ["false"]


def reference_for(module: Module, cubins: Sequence[Cubin], options: Sequence[str]) -> Reference:
    """`module` is the excerpt of one kernel. `cubins` are those that were assembled from its PTX,
    if any were, and `options` is the assembler's command line, or any part that has its --fmad."""
    may_fuse = _may_fuse(options)
    may_choose = any(
        is_approximate(each) or (may_fuse and each.opcode == "mul" and is_unrounded(each))
        for function in module.functions.values()
        for each in function.instructions()
    )
    found = (cubin.machine_code(module) for cubin in (cubins if may_choose else ()))
    return Reference(may_fuse, tuple(filter(None, found)))
