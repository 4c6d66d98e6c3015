"""Links NVIDIA's math library into a kernel."""

import contextlib
import functools
import re
import threading
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from .passes import machine_for, run, undefined
from .targets import is_amd

_reading = threading.Lock()
_preloaded: dict[str, tuple[Any, Any]] = {}


def _read(path: str) -> tuple[Any, Any]:
    context = llvm.create_context()
    return context, llvm.parse_bitcode(Path(path).read_bytes(), context)


def preload(path: str) -> None:
    """Parses it for the first compile, on a thread, while a new worker imports its modules."""

    def read() -> None:
        try:
            with contextlib.suppress(OSError, RuntimeError):  # a compile that needs it will say so
                _preloaded[path] = _read(path)
        finally:
            _reading.release()

    _reading.acquire()
    threading.Thread(target=read, daemon=True).start()


@functools.lru_cache(maxsize=64)
def _part(path: str, names: frozenset[str], target: str) -> str:
    """The functions named and what they call. Parsing all of libdevice takes 30 ms or more."""
    machine = machine_for(target)
    with _reading:
        context, library = _preloaded.pop(path) if path in _preloaded else _read(path)
    with context, library:
        library.triple, library.data_layout = machine.triple, str(machine.target_data)
        for function in library.functions:
            if function.name not in names and not function.is_declaration:
                function.linkage = "internal"
        run(library, machine, "global_dead_code_eliminate")
        # The same instruction, but LLVM knows of this one that it makes no NaN of a number.
        return re.sub(r"(call .*@llvm)\.nvvm\.fabs\.(f32|f64)\(", r"\1.fabs.\2(", str(library))


def link_libdevice(module: Any, path: str, target: str, context: Any, precise_sqrt: bool) -> None:
    """`precise_sqrt` is nvcc's default, and holds for the next optimization. For an AMD GPU,
    `path` is the folder of ROCm's libraries."""
    if is_amd(target):
        from .amd.device_libraries import link_device_libraries

        link_device_libraries(module, path, target, context)
        return
    llvm.set_option("proteus", f"-nvvm-reflect-add=__CUDA_PREC_SQRT={int(precise_sqrt)}")
    if names := frozenset(function.name for function in undefined(module, "__nv_")):
        module.link_in(llvm.parse_assembly(_part(path, names, target), context))
        for function in module.functions:
            if function.name in names and not function.is_declaration:
                function.linkage = "internal"
