"""Builds a CUDA or HIP file, and embeds each kernel that can be specialized safely."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from proteus_py import ir
from proteus_py.core.elf import is_readable_elf
from proteus_py.core.errors import ProteusError
from proteus_py.core.native import Declined, NativeCode

from ..messages import BuildError, unreadable, warn_placed
from ..sources.unit import Unit
from ..toolchain.clang import find_clang
from .device_link import DevicePart, as_built, device_part, pack_parts
from .matching import Address, ClangMatcher, Matcher, NvccMatcher, Unmatched, refusal, variables_in
from .nvcc import Plan, nvcc_side_run, plan_of
from .registration import Variant, register
from .side_run import NoDeviceCode, SideRun, clang_side_runs, device_ir

if TYPE_CHECKING:
    from ..extraction.functions import Extracted

# A build system already fills the machine, and each run takes as much memory as a compile.
_SIDE_RUNS_AT_ONCE = 2
_ARCHITECTURE = ("--offload-arch", "--cuda-gpu-arch")


@dataclass(frozen=True)
class _Device:
    """What the side run found for one architecture."""

    run: SideRun
    module: ir.Module
    kernels: tuple["Extracted", ...]


def _read_device(run: SideRun, unit: Unit, is_annotated: bool, standalone: bool) -> _Device:
    module = device_ir(run, unit.scratch)
    if not is_annotated:
        return _Device(run, module, ())
    from ..extraction.functions import extract
    from .attributes import directives_in_ir

    def with_modes(found: "Extracted") -> "Extracted":
        code = found.code and replace(found.code, directives=declared.get(found.symbol, ""))
        return replace(found, code=code and as_built(code, run))

    try:
        declared = directives_in_ir(module) if standalone else {}
        kernels = extract(
            module, standalone=standalone, guess=lambda _: unit.is_guessed, declared=unit.declared()
        )
    except ProteusError:
        raise
    except Exception as fault:
        raise NoDeviceCode(unreadable(fault)) from None
    return _Device(run, module, tuple(map(with_modes, kernels)))


class _Embedding:
    """One file, from before the user's compiler starts until its object is complete."""

    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self.is_relocatable = unit.command.is_relocatable
        # A file without annotations is here only for the kernels of others that may call it.
        self.is_annotated = not self.is_relocatable or unit.is_annotated
        self.clang = unit.command.compiler[-1]
        self.plan: Plan | None = None
        self.has_given_up = False
        self.warnings: list[str] = []
        self.kernels = defaultdict[Address, list[Variant]](list)
        self.declined: list[Declined] = []
        self.parts: list[DevicePart] = []

    def give_up(self, reason: Exception) -> None:
        """One warning is enough, however many architectures fail."""
        if self.is_annotated and not self.has_given_up:
            self.has_given_up = True
            text = f"the kernels of this file stay generic: {reason}"
            self.warnings.append(f"{self.unit.first_place}: {text}")

    def start(self, pool: ThreadPoolExecutor) -> list[Future[_Device]]:
        unit = self.unit
        read = partial(_read_device, unit=unit, is_annotated=self.is_annotated, standalone=False)
        try:
            if self.is_relocatable and unit.source.language == "hip":
                raise NoDeviceCode("HIP's relocatable device code is not supported")
            if unit.command.family != "nvcc":
                return [pool.submit(read, run) for run in clang_side_runs(unit)]
            self.clang = find_clang(unit.first_place)
            self.plan = plan_of(unit)
        except NoDeviceCode as reason:
            self.give_up(reason)
            return []
        except BuildError:
            if self.is_annotated:
                raise
            return []
        translate = partial(nvcc_side_run, self.plan, clang=self.clang, unit=unit)
        return [pool.submit(lambda one: read(translate(one)), one) for one in self.plan.passes]

    def add(self, index: int, device: _Device, elf: bytes, owner: str) -> None:
        if not device.kernels and not self.is_relocatable:
            return
        if not is_readable_elf(elf) or b"\0.gnu.lto_" in elf:
            raise NoDeviceCode("its host code is left to the linker. Compile it without -flto")
        matcher: Matcher
        if self.plan:
            passes = self.plan.passes
            matcher = NvccMatcher(passes, passes[index], device.module, self.unit.scratch)
        else:
            matcher = ClangMatcher(elf, device.module)

        waiting, directives = {}, {}
        for found in device.kernels:
            if found.code is None and self.is_relocatable:
                with suppress(Unmatched):
                    directives[found.symbol] = matcher.directives(found)
                    waiting[found.symbol] = replace(matcher.kernel(found), owner=owner)
                    continue
            self.warnings += found.warnings
            if found.code is not None:
                self._add_kernel(found, found.code, matcher)
        if not self.is_relocatable:
            return

        variables: dict[str, Address | None] = dict.fromkeys(variables_in(device.module))
        for symbol in variables:
            with suppress(Unmatched):
                variables[symbol] = replace(matcher.variable(symbol), owner=owner)
        part = device_part(device.run, device.module, waiting, variables, matcher.captures)
        part = replace(part, directives=directives)
        if part.defines or waiting:
            self.parts.append(part)

    def _add_kernel(self, found: "Extracted", code: NativeCode, matcher: Matcher) -> None:
        try:
            stub, imports = matcher.kernel(found), tuple(map(matcher.variable, found.imports))
            code = replace(code, directives=matcher.directives(found))
        except Unmatched as reason:
            if found.is_guessed:
                self.declined.append(Declined(code.name, code.architecture, str(reason)))
            else:
                self.warnings.append(refusal(found, code.name, reason))
        else:
            self.kernels[stub].append(Variant(code, imports))

    def finish(self, devices: Sequence[Future[_Device]], output: Path) -> None:
        elf = output.read_bytes()
        owner = hashlib.sha256(elf).hexdigest()[:32]
        for index, device in enumerate(devices):
            try:
                self.add(index, device.result(), elf, owner)
            except NoDeviceCode as reason:
                self.give_up(reason)
        try:
            if self.kernels or self.declined or self.parts:
                part = (owner, pack_parts(self.parts)) if self.parts else None
                waits = any(each.waiting for each in self.parts)
                register(self.kernels, self.declined, part, waits, output, self.clang, self.unit)
        except NoDeviceCode as reason:
            self.give_up(reason)
        for warning in dict.fromkeys(self.warnings):
            warn_placed(warning)


def embed_kernels(unit: Unit, output: Path, build: Callable[[Sequence[str]], None]) -> None:
    """`build` runs the user's compiler with some more flags, and leaves the object at `output`."""
    embedding = _Embedding(unit)
    pool = ThreadPoolExecutor(_SIDE_RUNS_AT_ONCE)
    try:
        devices = embedding.start(pool)
        build(embedding.plan.extra_flags if embedding.plan else ())
        embedding.finish(devices, output)
    finally:
        pool.shutdown(cancel_futures=True)


def _for_own_gpus(unit: Unit) -> Unit:
    """One bundle may be for both makers' GPUs. Left to itself, clang builds HIP for an old one."""
    is_hip = unit.source.language == "hip"
    asked = [option for option in unit.command.options if option[0].startswith(_ARCHITECTURE)]
    foreign = [option for option in asked if ("gfx" in option[-1]) != is_hip]
    parts = [part for part in unit.command.parts if part not in foreign]
    if is_hip and foreign == asked:
        parts.append(("--offload-arch=gfx90a,gfx942",))
    return replace(unit, command=replace(unit.command, parts=tuple(parts)))


def device_code(unit: Unit) -> list[NativeCode]:
    """The kernels of a file for a bundle, for each architecture of a command of clang's."""
    try:
        runs = clang_side_runs(_for_own_gpus(unit), standalone=True)
        devices = [_read_device(run, unit, is_annotated=True, standalone=True) for run in runs]
    except NoDeviceCode as reason:
        raise BuildError(f"{unit.first_place}: error: {reason}") from None
    kernels = [found for device in devices for found in device.kernels]
    for warning in dict.fromkeys(warning for found in kernels for warning in found.warnings):
        warn_placed(warning)
    return [found.code for found in kernels if found.code]
