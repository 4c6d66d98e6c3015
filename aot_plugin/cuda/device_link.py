"""Completes, at link time, the kernels that call device functions of other files.

Each relocatable object carries its DeviceParts in a section that the linker drops. When the whole
program is known, such a kernel is extracted with the IR of the files that it calls, and registered
by one more object, to which the others pass on the addresses that they learn.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from proteus_py import ir
from proteus_py.core.errors import ProteusError
from proteus_py.core.native import Declined, NativeCode
from proteus_py.core.packable import packable
from proteus_py.core.packing import pack, unpack

from ..messages import BuildError, unreadable, warn_placed
from ..toolchain.clang import find_clang
from .matching import Address, Unmatched, refusal, unregistered
from .registration import Variant, registration_object
from .side_run import NoDeviceCode, SideRun

if TYPE_CHECKING:
    from .layouts import Captures, Layouts

_STAY_GENERIC = "kernels that call other files stay generic"


@packable
@dataclass(frozen=True)
class DevicePart:
    """One file's device code for one architecture."""

    architecture: str
    modes: dict[str, Any]
    compressed_ir: bytes
    defines: tuple[str, ...]
    declares: tuple[str, ...]
    waiting: dict[str, Address]  # its kernels that could not be extracted alone
    variables: dict[str, Address | None]  # all that it defines
    captures: "Captures | None"
    max_registers: int = 0
    directives: dict[str, str] = field(default_factory=dict)  # of the waiting kernels

    @property
    def text(self) -> str:
        return zlib.decompress(self.compressed_ir).decode("latin-1")


def device_part(
    run: SideRun,
    module: ir.Module,
    waiting: dict[str, Address],
    variables: dict[str, Address | None],
    captures: "Captures | None",
) -> DevicePart:
    compressed = zlib.compress(ir.print_module(module).encode("latin-1"), 1)
    defines = tuple(each.name for each in module.definitions if each.is_strong)
    declares = tuple(each.name for each in module.functions if not each.is_defined)
    contents = (compressed, defines, declares, waiting, variables, captures)
    return DevicePart(run.architecture, run.modes, *contents, run.max_registers)


def as_built(code: NativeCode, build: SideRun | DevicePart) -> NativeCode:
    """With what the command line said, and the IR does not."""
    return replace(
        code, architecture=build.architecture, max_registers=build.max_registers, **build.modes
    )


def pack_parts(parts: Sequence[DevicePart]) -> bytes:
    return pack(tuple(parts))


def _called_by(first: DevicePart, parts: Sequence[DevicePart]) -> list[DevicePart]:
    """The files that `first` calls, directly or not. A function is left out if the linker has a
    choice of definitions, or if its math modes differ, since those hold for a whole kernel."""
    definers = defaultdict(list)
    for part in parts:
        if part.architecture == first.architecture:
            for name in part.defines:
                definers[name].append(part)
    needed = [first]
    for part in needed:
        for name in part.declares:
            found = definers[name]
            if len(found) == 1 and found[0].modes == first.modes and found[0] not in needed:
                needed.append(found[0])
    return needed[1:]


def _variable(symbol: str, parts: Sequence[DevicePart]) -> Address:
    owners = [part.variables[symbol] for part in parts if symbol in part.variables]
    if not owners and "." not in symbol:
        return Address(symbol, "linked")
    if len(owners) != 1 or owners[0] is None:
        raise unregistered(symbol)
    return owners[0]


def _layouts(parts: Sequence[DevicePart]) -> "Layouts | None":
    """None if clang built them all."""
    from ..extraction import llvm
    from .layouts import Layouts

    if all(part.captures is None for part in parts):
        return None
    captures = defaultdict[str, list[Sequence[str]]](list)
    for part in parts:
        for line, closures in (part.captures or {}).items():
            captures[line] += closures
    return Layouts(llvm.link([part.text for part in parts]), captures)


def _completed(
    part: DevicePart, parts: Sequence[DevicePart], warnings: list[str], declined: list[Declined]
) -> Iterator[tuple[Address, Variant]]:
    from ..extraction.functions import extract

    called = _called_by(part, parts)
    own, others = part.text, [other.text for other in called]
    try:
        kernels = extract(ir.parse_module(own), others, guess=part.waiting.__contains__)
        layouts = _layouts([part, *called])
    except Exception as fault:  # a wrong annotation would have ended the file's own compile
        reason = fault if isinstance(fault, ProteusError) else unreadable(fault)
        warnings.append(f"{_STAY_GENERIC}: {reason}")
        return
    for found in kernels:
        if found.symbol not in part.waiting:
            continue
        warnings += found.warnings
        if found.code is None:
            continue
        try:
            if layouts and (difference := layouts.difference(found.symbol)):
                raise Unmatched(difference)
            imports = tuple(_variable(symbol, [part, *called]) for symbol in found.imports)
        except Unmatched as reason:
            if found.is_guessed:
                declined.append(Declined(found.code.name, part.architecture, str(reason)))
            else:
                warnings.append(refusal(found, found.code.name, reason))
            continue
        code = replace(as_built(found.code, part), directives=part.directives.get(found.symbol, ""))
        yield part.waiting[found.symbol], Variant(code, imports)


def link_kernels(packed: Sequence[bytes], scratch: Path) -> Path | None:
    """One more object for the link, if any kernel has been waiting for it."""
    kernels = defaultdict[Address, list[Variant]](list)
    warnings: list[str] = []
    declined: list[Declined] = []
    added = reason = None
    try:
        parts = [part for data in packed for part in unpack(data, tuple)]
        for part in parts:
            for stub, variant in (
                _completed(part, parts, warnings, declined) if part.waiting else ()
            ):
                kernels[stub].append(variant)
        if kernels or declined:
            added = registration_object(kernels, declined, find_clang("proteus-cc"), scratch)
    except (ValueError, zlib.error):
        reason = "an object is damaged, or comes from a later release; build it again"
    except (NoDeviceCode, BuildError) as error:
        reason = str(error).replace("proteus-cc: error: ", "")
    if reason:
        warnings.append(f"{_STAY_GENERIC}: {reason}")
    for warning in dict.fromkeys(warnings):
        warn_placed(warning)
    return added
