"""PTX to cubin, by nvJitLink. It is called directly since a worker's start is on the clock of
the first launch, and importing cuda.bindings would take longer than the link."""

import contextlib
import ctypes
import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..core.errors import CompileError
from .envelope import envelope, load_nvvm

_INPUT_PTX, _INPUT_LTO_IR = 2, 3


@dataclass(frozen=True)
class Linked:
    cubin: bytes
    registers: int
    spill_bytes: int
    shared_bytes: int


class JitLink:
    def __init__(self, path: str, libdevice: str | None = None) -> None:
        self._library = ctypes.CDLL(path)
        self._nvvm = load_nvvm(libdevice) if libdevice else None

    def _call(self, name: str, *arguments: object) -> bool:
        return bool(getattr(self._library, "nvJitLink" + name)(*arguments) == 0)

    def version(self) -> str:
        major, minor = ctypes.c_uint(), ctypes.c_uint()
        self._call("Version", ctypes.byref(major), ctypes.byref(minor))
        return f"{major.value}.{minor.value}"

    def _fetch(self, handle: ctypes.c_void_p, what: str) -> bytes:
        size = ctypes.c_size_t()
        self._call(f"Get{what}Size", handle, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value + 1)
        self._call(f"Get{what}", handle, buffer)
        return buffer.raw[: size.value]

    def _log(self, handle: ctypes.c_void_p, what: str) -> str:
        return self._fetch(handle, what).rstrip(b"\0").decode(errors="replace")

    def link(self, ptx: str, target: str, options: Sequence[str] = ()) -> Linked:
        if self._nvvm and (wrapped := envelope(self._nvvm, ptx, target)):
            # nvJitLink refuses what a newer libNVVM has made.
            with contextlib.suppress(CompileError):
                return self._link(_INPUT_LTO_IR, wrapped, target, ["-lto", *options])
        return self._link(_INPUT_PTX, ptx.encode() + b"\0", target, options)

    def _link(self, kind: int, data: bytes, target: str, options: Sequence[str]) -> Linked:
        # Its own cache would answer with no log, and the log has the registers.
        flags = [flag.encode() for flag in (f"-arch={target}", "-verbose", "-no-cache", *options)]
        handle = ctypes.c_void_p()
        try:
            if not (
                self._call(
                    "Create",
                    ctypes.byref(handle),
                    len(flags),
                    (ctypes.c_char_p * len(flags))(*flags),
                )
                and self._call("AddData", handle, kind, data, ctypes.c_size_t(len(data)), b"kernel")
                and self._call("Complete", handle)
            ):
                why = self._log(handle, "ErrorLog") if handle else "it does not know the target"
                raise CompileError(f"nvJitLink {self.version()} cannot build for {target}: {why}")
            log = self._log(handle, "InfoLog")
            return Linked(
                self._fetch(handle, "LinkedCubin"),
                _largest(r"[Uu]sed (\d+) registers", log),
                _largest(r"(\d+) bytes spill stores", log),
                _largest(r"(\d+) bytes smem", log),
            )
        finally:
            if handle:
                self._call("Destroy", ctypes.byref(handle))


def _largest(pattern: str, log: str) -> int:
    return max(map(int, re.findall(pattern, log)), default=0)
