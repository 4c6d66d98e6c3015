"""Completes, at link time, the kernels that call device functions of other files.

Each relocatable object carries its DeviceParts in a section that the linker drops. When the whole
program is known, such a kernel is extracted with the IR of the files that it calls, and registered
by one more object, to which the others pass on the addresses that they learn.
"""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from proteus_py.core.errors import ProteusError
from proteus_py.core.ir_syntax import NAME
from proteus_py.core.native import NativeCode
from proteus_py.core.packing import pack, packable, unpack

from ..clang import find_clang
from ..messages import BuildError, unreadable, warn_placed
from .matching import Address, Captures, Unmatched, check_captures, refusal, unregistered
from .registration import Variant, registration_object
from .side_run import NoDeviceCode, SideRun

_DEFINED = re.compile(rf"^define (?!internal|private|linkonce|weak|available)[^@]*@({NAME})", re.M)
_DECLARED = re.compile(rf"^declare [^@]*@({NAME})", re.M)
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
    captures: Captures | None
    max_registers: int = 0

    @property
    def ir(self) -> str:
        return zlib.decompress(self.compressed_ir).decode("latin-1")


def device_part(
    run: SideRun,
    ir: str,
    waiting: dict[str, Address],
    variables: dict[str, Address | None],
    captures: Captures | None,
) -> DevicePart:
    compressed = zlib.compress(ir.encode("latin-1"), 1)
    defines, declares = (tuple(pattern.findall(ir)) for pattern in (_DEFINED, _DECLARED))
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


def _completed(
    part: DevicePart, parts: Sequence[DevicePart], warnings: list[str]
) -> Iterator[tuple[Address, Variant]]:
    from ..extraction.unit import extract

    called = _called_by(part, parts)
    own, others = part.ir, [other.ir for other in called]
    try:
        kernels = extract(own, others, guess=part.waiting.__contains__)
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
            check_captures(found, part.captures)
            imports = tuple(_variable(symbol, [part, *called]) for symbol in found.imports)
        except Unmatched as reason:
            if not found.is_guessed:
                warnings.append(refusal(found, found.code.name, reason))
            continue
        yield part.waiting[found.symbol], Variant(as_built(found.code, part), imports)


def link_kernels(packed: Sequence[bytes], scratch: Path) -> Path | None:
    """One more object for the link, if any kernel has been waiting for it."""
    kernels = defaultdict[Address, list[Variant]](list)
    warnings: list[str] = []
    added = reason = None
    try:
        parts = [part for data in packed for part in unpack(data, tuple)]
        for part in parts:
            for stub, variant in _completed(part, parts, warnings) if part.waiting else ():
                kernels[stub].append(variant)
        if kernels:
            added = registration_object(kernels, find_clang("proteus-cc"), scratch)
    except (ValueError, zlib.error):
        reason = "an object is damaged, or comes from a later release; build it again"
    except (NoDeviceCode, BuildError) as error:
        reason = str(error).replace("proteus-cc: error: ", "")
    if reason:
        warnings.append(f"{_STAY_GENERIC}: {reason}")
    for warning in dict.fromkeys(warnings):
        warn_placed(warning)
    return added
