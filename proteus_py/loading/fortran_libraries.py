"""The shared libraries that hold the variables and the runtime of a bundle's Fortran."""

import threading
from collections.abc import Sequence
from dataclasses import replace

from ..core.descriptors import memory_file
from ..core.errors import CompileError
from ..core.fortran import Procedure
from ..core.native import NativeCode

_opened: set[str] = set()
_lock = threading.Lock()


def with_libraries(stored: Sequence[object]) -> list[object]:
    """Gives each procedure the library that the bundle stores only once."""
    procedures = [item.procedure for item in stored if isinstance(item, NativeCode)]
    libraries = {each.library_name: each.library for each in procedures if each and each.library}

    def completed(item: object) -> object:
        if not isinstance(item, NativeCode) or not (own := item.procedure):
            return item
        return replace(item, procedure=replace(own, library=libraries.get(own.library_name, b"")))

    return list(map(completed, stored))


def open_library(procedure: Procedure) -> None:
    """For good, since code that uses it may be loaded at any time."""
    import ctypes
    import zlib

    with _lock:
        if not procedure.library_name or procedure.library_name in _opened:
            return
        try:
            with memory_file(b"proteus-fortran") as file:
                file.write_all(zlib.decompress(procedure.library))
                # The loader knows a library by its path, and numbers of descriptors come again.
                folder = "/proc/self/fd" + "/" * (len(_opened) + 1)
                ctypes.CDLL(f"{folder}/{int(file)}", ctypes.RTLD_GLOBAL)
        except (OSError, zlib.error) as error:
            raise CompileError(
                f"cannot load the Fortran of this bundle: {error}; build it again on this system"
            ) from None
        _opened.add(procedure.library_name)
