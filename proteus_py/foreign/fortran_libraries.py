"""The shared libraries that hold the variables and the runtime of a bundle's Fortran."""

import os
import threading
from collections.abc import Sequence
from dataclasses import replace

from ..core.errors import CompileError
from ..core.fortran import Procedure
from ..core.native import NativeCode

_CLOSE_ON_EXEC = 1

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
            # It stays open: the loader would take a later file of the same number for this one.
            libc = ctypes.CDLL(None, use_errno=True)  # conda's builds have no os.memfd_create
            if (descriptor := libc.memfd_create(b"proteus-fortran", _CLOSE_ON_EXEC)) < 0:
                raise OSError(os.strerror(ctypes.get_errno()))
            with open(descriptor, "wb", closefd=False) as file:
                file.write(zlib.decompress(procedure.library))
            ctypes.CDLL(f"/proc/self/fd/{descriptor}", ctypes.RTLD_GLOBAL)
        except (OSError, zlib.error) as error:
            raise CompileError(
                f"cannot load the Fortran of this bundle: {error}; build it again on this system"
            ) from None
        _opened.add(procedure.library_name)
