"""Completes, at link time, the kernels that call device functions of other files.

Each relocatable object carries its DeviceParts in a section that the linker drops. When the whole
program is known, such a kernel is taken from the joined PTX of the files that it needs, and is
registered by one more object, to which the others pass on the addresses that they learn.
"""

import shutil
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from proteus_py import ptx
from proteus_py.core.packable import packable
from proteus_py.core.packing import pack, unpack
from proteus_py.ptx.linking import join
from proteus_py.ptx.native_code import Refusal
from proteus_py.ptx.reference import Cubin

from ..messages import BuildError, warn_placed
from ..toolchain.clang import find_clang
from .described import Described
from .device_code import DeviceCode
from .kernels import Kernels, Program
from .registration import registration_object
from .tools import NoDeviceCode

packable(Described)


@packable
@dataclass(frozen=True, eq=False)
class DevicePart:
    """One file's device code for one architecture."""

    architecture: str
    compressed: bytes  # a packed DeviceCode
    defines: tuple[str, ...]  # what other files may name, kernels aside
    waiting: dict[str, Described]  # its kernels that could not be taken from it alone


def device_part(
    code: DeviceCode, module: ptx.Module, waiting: dict[str, Described], owner: str
) -> list[DevicePart]:
    """None if no link can need it. `owner` names the object."""
    functions = (each for each in module.functions.values() if not each.is_kernel)
    symbols: list[ptx.Function | ptx.Variable] = [*functions, *module.variables.values()]
    defines = tuple(each.name for each in symbols if each.linkage not in ("", "extern"))
    if not (defines or waiting):
        return []
    owned = {name: replace(each, owner=owner) for name, each in code.addresses.items()}
    compressed = zlib.compress(pack(replace(code, addresses=owned)), 1)
    return [DevicePart(module.architecture, compressed, defines, waiting)]


def pack_parts(parts: Sequence[DevicePart]) -> bytes:
    return pack(tuple(parts))


@dataclass(frozen=True, eq=False)
class _File:
    code: DeviceCode
    module: ptx.Module
    cubins: list[Cubin]


def _opened(part: DevicePart) -> _File:
    code = unpack(zlib.decompress(part.compressed), DeviceCode)
    return _File(code, ptx.parse_module(code.ptx), [Cubin(each) for each in code.cubins])


def _joined(files: Sequence[_File]) -> Program:
    """For the kernels of the first."""
    first = files[0].code
    meanings = {(f.code.assembler.cache_options, f.code.assembler.fusing) for f in files}
    if len(meanings) > 1:
        raise Refusal(
            "it calls a file that has another --fmad, or another cache option of ptxas. Give both "
            "files the same"
        )
    module, origins = join([each.module for each in files])
    addresses = {
        name: files[number].code.addresses[own]
        for name, (number, own) in origins.items()
        if own in files[number].code.addresses
    }
    code = replace(
        first,
        addresses=addresses,
        is_left_to_linker=any(each.code.is_left_to_linker for each in files),
        externals=tuple(name for each in files for name in each.code.externals),
    )
    return Program(code, module, Cubin.joined([f.cubins for f in files], origins), is_whole=True)


class _Link:
    def __init__(self, parts: Sequence[DevicePart]) -> None:
        self.kernels = Kernels()
        self._file, self._program = cache(_opened), cache(_joined)
        self._definers: Mapping[tuple[str, str], list[DevicePart]] = defaultdict(list)
        for part in parts:
            for name in part.defines:
                self._definers[part.architecture, name].append(part)

    def _needed_by(self, first: DevicePart, symbol: str) -> tuple[_File, ...]:
        """The files that the kernel reaches, and all that could write a variable of theirs."""
        pending, needed = [(first, symbol)], {first: None}
        for part, start in pending:
            file = self._file(part)
            for name in file.module.reached_from(start) if start in file.module.functions else ():
                found = file.module.functions.get(name) or file.module.variables[name]
                is_variable = isinstance(found, ptx.Variable)
                if not found.linkage or not (found.linkage == "extern" or is_variable):
                    continue
                definers = self._definers[part.architecture, name]
                if is_variable and name in file.code.addresses:
                    continue
                if not is_variable:
                    definers = self._chosen(name, definers)
                    pending += [(each, name) for each in definers if (each, name) not in pending]
                needed.update(dict.fromkeys(definers))
        return tuple(map(self._file, needed))

    def _chosen(self, name: str, definers: list[DevicePart]) -> list[DevicePart]:
        """Members of archives may define one function, and only the linker knows its choice."""
        found = ((part, self._file(part).module.functions.get(name)) for part in definers)
        strong = [part for part, each in found if not each or each.linkage == "visible"]
        if len(strong) > 1:
            raise Refusal(f"it calls '{name}', which several of the linked files define")
        return strong or definers[:1]

    def complete(self, part: DevicePart) -> None:
        for symbol, kernel in part.waiting.items():
            try:
                stub, variant = self._program(self._needed_by(part, symbol)).variant(symbol, kernel)
                self.kernels.variants[stub].append(variant)
            except Exception as fault:
                self.kernels.decline(kernel, part.architecture, fault)


def link_kernels(packed: Sequence[bytes], scratch: Path) -> Path | None:
    """One more object for the link, if any kernel has been waiting for it."""
    added, warnings, reason = None, [], ""
    try:
        parts = [part for data in packed for part in unpack(data, tuple)]
        link = _Link(parts)
        for part in parts:
            link.complete(part)
        warnings = link.kernels.warnings
        if link.kernels.variants or link.kernels.declined:
            compiler = shutil.which("cc") or shutil.which("gcc") or find_clang("proteus-cc")
            added = registration_object(link.kernels, compiler, scratch)
    except ValueError:
        reason = "an object is damaged, or comes from a later release; build it again"
    except (NoDeviceCode, BuildError) as error:
        reason = str(error).replace("proteus-cc: error: ", "")
    if reason:
        warnings.append(f"kernels that call other files stay generic: {reason}")
    for warning in dict.fromkeys(warnings):
        warn_placed(warning)
    return added
