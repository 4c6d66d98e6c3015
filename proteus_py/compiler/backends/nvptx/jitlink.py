"""Makes cubins with nvJitLink. It is called directly since a worker's start is on the clock of
the first launch, and importing cuda.bindings would take longer than the link."""

import contextlib
import ctypes
import functools
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from ....core.errors import CompileError
from ....core.frozen import frozen
from ....core.link_input import ARCHIVE, CUBIN, FATBIN, LTO_IR, OBJECT, PTX, LinkInput
from ...targets import ptx_for_cuda_12
from .envelope import backdated_envelope, envelope, load_nvvm

_T = TypeVar("_T")
_INPUT_TYPES = {CUBIN: 1, PTX: 2, LTO_IR: 3, FATBIN: 4, OBJECT: 5, ARCHIVE: 6}
_EMPTY_PTX = ".version 8.5\n.target sm_90\n.address_size 64\n.visible .entry k() { ret; }"
_FIRST_TO_CACHE = 12, 5
TOO_NEW = "may need newer version of nvJitLink"
UPGRADE = "pip install --upgrade 'nvidia-nvjitlink>=13,<14' 'nvidia-nvvm>=13,<14'"


@frozen
class Linked:
    cubin: bytes
    registers: int
    spill_bytes: int
    shared_bytes: int
    stack_bytes: int


class JitLink:
    def __init__(self, path: str, libdevice: str | None = None) -> None:
        self._library = ctypes.CDLL(path)
        self._nvvm = load_nvvm(libdevice) if libdevice else None
        self._is_older = False  # than libNVVM
        major, minor = ctypes.c_uint(), ctypes.c_uint()
        self._call("Version", ctypes.byref(major), ctypes.byref(minor))
        self.release = major.value, minor.value

    def _call(self, name: str, *arguments: object) -> bool:
        return bool(getattr(self._library, "nvJitLink" + name)(*arguments) == 0)

    def version(self) -> str:
        return "{}.{}".format(*self.release)

    def _fetch(self, handle: ctypes.c_void_p, what: str) -> bytes:
        size = ctypes.c_size_t()
        self._call(f"Get{what}Size", handle, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value + 1)
        self._call(f"Get{what}", handle, buffer)
        return buffer.raw[: size.value]

    def _log(self, handle: ctypes.c_void_p, what: str) -> str:
        return self._fetch(handle, what).rstrip(b"\0").decode(errors="replace")

    def _enveloped(
        self, use: Callable[[LinkInput], _T], ptx: str, target: str, keep: Sequence[str] = ()
    ) -> _T:
        if self._nvvm and not self._is_older and (made := envelope(self._nvvm, ptx, target, keep)):
            try:
                return use(LinkInput(LTO_IR, made))
            except CompileError as error:
                if TOO_NEW not in str(error):
                    raise
        if not (older := self._nvvm and backdated_envelope(self._nvvm, ptx, self.release[0], keep)):
            raise CompileError(f"this needs the libNVVM of CUDA {self.release[0]}: {UPGRADE}")
        result = use(LinkInput(LTO_IR, older))
        self._is_older = True
        return result

    def link(
        self, ptx: str, target: str, options: Sequence[str] = (), others: Sequence[LinkInput] = ()
    ) -> Linked:
        """The kernel in `ptx`, with whatever it calls in `others`."""
        if not others and self._nvvm:
            return self._enveloped(lambda it: self.link_inputs([it], target, options), ptx, target)
        return self.link_inputs([LinkInput(PTX, ptx.encode()), *others], target, options)

    def link_inputs(
        self, inputs: Sequence[LinkInput], target: str, options: Sequence[str] = ()
    ) -> Linked:
        """A cubin. Inputs that are LTO IR are optimized together."""
        lto = ["-lto"] if any(each.kind == LTO_IR for each in inputs) else []
        with self._linked(inputs, target, [*lto, *options]) as handle:
            log = self._log(handle, "InfoLog")
            return Linked(
                self._fetch(handle, "LinkedCubin"),
                _largest(r"[Uu]sed (\d+) registers", log),
                _largest(r"(\d+) bytes spill stores", log),
                _largest(r"(\d+) bytes smem", log),
                _largest(r"(\d+) (?:bytes (?:cumulative )?)?stack", log),
            )

    def optimized_ptx(
        self, inputs: Sequence[LinkInput], target: str, options: Sequence[str] = ()
    ) -> str:
        """What link-time optimization makes of inputs that are all LTO IR."""
        with self._linked(inputs, target, ["-lto", "-ptx", *options]) as handle:
            return self._log(handle, "LinkedPtx")

    def functions_of(
        self, given: LinkInput, names: Sequence[str], target: str, options: Sequence[str] = ()
    ) -> str:
        """PTX for those of these functions that the LTO IR in `given` defines."""
        return self._enveloped(
            lambda it: self.optimized_ptx([given, it], target, options), "", target, names
        )

    def _add(self, handle: ctypes.c_void_p, each: LinkInput, name: str) -> bool:
        data = each.data + b"\0" if each.kind == PTX else each.data
        if each.kind == PTX and self.release[0] == 12:
            data = ptx_for_cuda_12(data.decode("latin-1"), self.release[1]).encode("latin-1")
        size = ctypes.c_size_t(len(data))
        return self._call("AddData", handle, _INPUT_TYPES[each.kind], data, size, name.encode())

    @contextlib.contextmanager
    def _linked(
        self, inputs: Sequence[LinkInput], target: str, options: Sequence[str]
    ) -> Iterator[ctypes.c_void_p]:
        # Its own cache would answer with no log, and the log has the registers.
        own = f"-arch={target}", "-verbose", *["-no-cache"] * (self.release >= _FIRST_TO_CACHE)
        flags = [flag.encode() for flag in (*own, *options)]
        names = ["kernel", *(f"input{number}" for number in range(1, len(inputs)))]
        handle = ctypes.c_void_p()
        try:
            if not (
                self._call(
                    "Create",
                    ctypes.byref(handle),
                    len(flags),
                    (ctypes.c_char_p * len(flags))(*flags),
                )
                and all(self._add(handle, *pair) for pair in zip(inputs, names, strict=True))
                and self._call("Complete", handle)
            ):
                why = self._log(handle, "ErrorLog") if handle else "it does not know the target"
                raise CompileError(f"nvJitLink {self.version()} cannot build for {target}: {why}")
            yield handle
        finally:
            if handle:
                self._call("Destroy", ctypes.byref(handle))


def _largest(pattern: str, log: str) -> int:
    return max(map(int, re.findall(pattern, log)), default=0)


class _Loading(threading.Thread):
    """nvJitLink's first link is slow, so it makes one while LLVM loads."""

    def __init__(self, path: str, libdevice: str) -> None:
        super().__init__(daemon=True)
        self._paths = path, libdevice
        self._linker: JitLink | None = None
        self.start()

    def run(self) -> None:
        with contextlib.suppress(OSError):  # `ready` will say so
            self._linker = JitLink(*self._paths)
            self._linker.link(_EMPTY_PTX, "sm_90")

    def ready(self) -> JitLink:
        self.join()
        try:
            return self._linker or JitLink(*self._paths)
        except OSError as error:
            from ...toolchain import NEEDS_CUDA

            raise CompileError(f"{NEEDS_CUDA} ({error})") from None


start_linker = functools.cache(_Loading)


def linker_at(path: str, libdevice: str) -> JitLink:
    if not path:
        raise CompileError("the request for a GPU's code names no nvJitLink")
    return start_linker(path, libdevice).ready()
