"""Keeps the machine code that the user's assembler made of a kernel, since it decides the rounding.

    cubins = [Cubin(data) for data in cubins_of_this_ptx]
    for kernel in module.kernels:
        reference = reference_for(module.excerpt(kernel.name), cubins, ptxas_options)

A build does this for every kernel, so it only copies bytes. The worker reads them.
"""

import copy
import itertools
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..core.elf import Elf, Symbol, symbols_in
from ..core.native import MachineCode, Reference
from .floats import is_approximate, is_unrounded
from .module import Module

_NEWER_FLAGS = 8  # the version of the ABI from which the architecture is the flags' second byte
_ASSEMBLERS_OWN = ("$__internal_", "$__cuda_")  # such as the slow path of a division
_FUNCTION = 2  # a type of symbol


class _Function(NamedTuple):
    code: bytes = b""
    helpers: Sequence[Symbol] = ()
    literals: bytes = b""


class Cubin:
    """It raises ValueError if the file is damaged."""

    def __init__(self, data: bytes) -> None:
        elf = Elf(data)
        sections = elf.sections()
        self.architecture: int = elf.flags >> 8 * (elf.abi_version >= _NEWER_FLAGS) & 0xFF
        bodies = {each.name: each.body for each in sections}
        helpers: dict[int, list[Symbol]] = defaultdict(list)
        for symbol in symbols_in(sections)[0]:
            if symbol.type == _FUNCTION and symbol.name.startswith(_ASSEMBLERS_OWN):
                helpers[symbol.section].append(symbol)
        self._functions = {
            name: _Function(each.body, helpers[number], bodies.get(f".nv.constant2.{name}", b""))
            for number, each in enumerate(sections)
            if (name := each.name.removeprefix(".text.")) != each.name
        }

    @staticmethod
    def joined(
        files: Sequence[Sequence["Cubin"]], origins: Mapping[str, tuple[int, str]]
    ) -> list["Cubin"]:
        """One for each architecture that all the files have. `origins` are from `linking.join`."""
        by_architecture = [{each.architecture: each for each in cubins} for cubins in files]
        found = []
        for first in files[0]:
            if all(first.architecture in each for each in by_architecture):
                own = [each[first.architecture]._functions for each in by_architecture]
                found.append(whole := copy.copy(first))
                whole._functions = {
                    name: own[number][old]
                    for name, (number, old) in origins.items()
                    if old in own[number]
                }
        return found

    def machine_code(self, module: Module) -> MachineCode | None:
        """Of the module's one kernel. What it calls lies within it, except in relocatable code."""
        kernel = module.kernels[0].name
        if kernel not in self._functions:
            return None
        code, helpers = b"", list[tuple[int, int]]()
        # This order does not depend on names, which an embedded excerpt spells in its own way.
        for name in module.reached_from(kernel):
            function = self._functions.get(name, _Function())
            helpers += [(len(code) + each.start, each.size) for each in function.helpers]
            code += function.code
        literals = self._functions[kernel].literals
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
