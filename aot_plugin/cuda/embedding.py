"""Adds to the object of a CUDA or HIP file each kernel that can be specialized safely."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from proteus_py import ptx
from proteus_py.core.elf import is_readable_elf
from proteus_py.core.errors import ProteusError
from proteus_py.ptx.native_code import Incomplete, Refusal
from proteus_py.ptx.reference import Cubin

from ..messages import unreadable, warn_placed
from ..sources.unit import Unit
from .described import Described
from .device_code import DeviceCode
from .device_link import DevicePart, device_part, pack_parts
from .kernels import NOT_ASKED, Kernels, Program
from .registration import register
from .tools import NoDeviceCode


class Embedding:
    """One file, whose object the user's compiler leaves at `output`."""

    def __init__(self, unit: Unit, output: Path) -> None:
        self.unit, self._output = unit, output
        self.kernels = Kernels()
        self._is_relocatable = unit.command.is_relocatable
        # A file without annotations is here only for the kernels of others that may call it.
        self.is_annotated = not self._is_relocatable or unit.is_annotated
        self._has_given_up = False
        self._parts: list[DevicePart] = []

    @cached_property
    def elf(self) -> bytes:
        return self._output.read_bytes()

    @cached_property
    def _owner(self) -> str:
        return hashlib.sha256(self.elf).hexdigest()[:32]

    @contextmanager
    def trying(self) -> Iterator[None]:
        """Only a wrong annotation ends the build. One warning is enough, however much fails."""
        try:
            yield
        except ProteusError:
            raise
        except Exception as fault:
            if self.is_annotated and not self._has_given_up:
                self._has_given_up = True
                reason = fault if isinstance(fault, NoDeviceCode) else unreadable(fault)
                text = f"the kernels of this file stay generic: {reason}"
                self.kernels.warnings.append(f"{self.unit.first_place}: {text}")

    def check_object(self) -> None:
        if not is_readable_elf(self.elf) or b"\0.gnu.lto_" in self.elf:
            raise NoDeviceCode("its host code is left to the linker. Compile it without -flto")

    def add(
        self,
        code: DeviceCode,
        module: ptx.Module,
        described: Mapping[str, Described],
        opened: DeviceCode | None = None,
    ) -> None:
        """`opened` is the same code, with calls of the functions that link inputs define."""
        if described or self._is_relocatable:
            self.check_object()
        is_whole, waiting = not self._is_relocatable, {}
        built = Program(code, module, [Cubin(each) for each in code.cubins], is_whole)
        with_calls = opened and Program(opened, ptx.parse_module(opened.ptx), [], is_whole)
        for symbol, kernel in described.items():
            self.kernels.warnings += kernel.warnings
            try:
                if not (kernel.is_asked or self.unit.is_guessed):
                    raise Refusal(NOT_ASKED)
                program = with_calls if with_calls and with_calls.is_open(symbol) else built
                stub, variant = program.variant(symbol, kernel)
                self.kernels.variants[stub].append(variant)
            except Exception as fault:
                if isinstance(fault, Incomplete) and self._is_relocatable:
                    waiting[symbol] = kernel
                else:
                    self.kernels.decline(kernel, module.architecture, fault)
        if self._is_relocatable:
            code = code if opened is None else opened
            self._parts += device_part(code, module, waiting, self._owner)

    def finish(self, compiler: str) -> None:
        """`compiler` is one for C."""
        with self.trying():
            if self.kernels.variants or self.kernels.declined or self._parts:
                part = (self._owner, pack_parts(self._parts)) if self._parts else None
                waits = any(each.waiting for each in self._parts)
                register(self.kernels, part, waits, self._output, compiler, self.unit)
        for warning in dict.fromkeys(self.kernels.warnings):
            warn_placed(warning)
