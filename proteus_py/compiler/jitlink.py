"""PTX to cubin, by nvJitLink. It is called directly since a worker's start is on the clock of
the first launch, and importing cuda.bindings would take longer than the link."""

import ctypes
import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..core.errors import CompileError

_INPUT_PTX = 2


@dataclass(frozen=True)
class Linked:
    cubin: bytes
    registers: int
    spill_bytes: int


class JitLink:
    def __init__(self, path: str) -> None:
        self._library = ctypes.CDLL(path)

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
        # Its own cache would answer with no log, and the log has the registers.
        flags = [flag.encode() for flag in (f"-arch={target}", "-verbose", "-no-cache", *options)]
        handle, text = ctypes.c_void_p(), ptx.encode() + b"\0"
        try:
            if not (
                self._call(
                    "Create",
                    ctypes.byref(handle),
                    len(flags),
                    (ctypes.c_char_p * len(flags))(*flags),
                )
                and self._call(
                    "AddData", handle, _INPUT_PTX, text, ctypes.c_size_t(len(text)), b"kernel.ptx"
                )
                and self._call("Complete", handle)
            ):
                why = self._log(handle, "ErrorLog") if handle else "it does not know the target"
                raise CompileError(f"nvJitLink {self.version()} cannot build for {target}: {why}")
            log = self._log(handle, "InfoLog")
            return Linked(
                self._fetch(handle, "LinkedCubin"),
                _largest(r"[Uu]sed (\d+) registers", log),
                _largest(r"(\d+) bytes spill stores", log),
            )
        finally:
            if handle:
                self._call("Destroy", ctypes.byref(handle))


def _largest(pattern: str, log: str) -> int:
    return max(map(int, re.findall(pattern, log)), default=0)
