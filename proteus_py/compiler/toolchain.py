"""Finds the tools that a compile uses, and names them for the key, without loading any of them."""

import functools
import hashlib
import itertools
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ..core import version
from ..core.cuda_release import in_wheel
from ..core.errors import CompileError
from .targets import AMDGPU, CPU, PTX_VERSIONS, family_of

PACKAGE = os.path.dirname(os.path.dirname(__file__))
_COMPILER_SOURCES = ("compiler", "ir", "ptx", "core/abi.py")

_CPU_LINES = {
    "vendor_id",
    "cpu family",
    "model",
    "flags",
    "CPU implementer",
    "CPU part",
    "Features",
}

# The start of a library holds its layout and its build ID.
_HEAD_BYTES = 4096
_NVRTC_PARTS = ("nvrtc", "runtime", "cub")

NEEDS_LLVM = "compiling needs LLVM: pip install 'llvmlite>=0.50,<0.51'"
NEEDS_CUDA = (
    "compiling for a GPU needs nvJitLink and libdevice: "
    "pip install 'nvidia-nvjitlink>=13,<14' 'nvidia-nvvm>=13,<14'"
)


def llvmlite_package() -> Any:
    """Without it only precompiled kernels run."""
    try:
        import llvmlite
    except ImportError as error:
        raise CompileError(f"{NEEDS_LLVM} ({error})") from None
    return llvmlite


def _find(part: str, ask: Callable[[Any], str]) -> str:
    """The wheels that this package depends on come first. Importing cuda-pathfinder takes longer
    than all the rest of a warm start, and its answer depends on what other libraries have loaded.
    """
    if path := in_wheel(part):
        return path
    try:
        from cuda import pathfinder

        return ask(pathfinder)
    except (ImportError, RuntimeError, OSError) as error:
        raise CompileError(f"{NEEDS_CUDA} ({error})") from error


def find_linker() -> str:
    return _find("nvJitLink", lambda f: f.load_nvidia_dynamic_lib("nvJitLink").abs_path)


def find_libdevice() -> str:
    return _find("libdevice", lambda f: f.find_bitcode_lib("device"))


@functools.cache
def cuda_tools() -> tuple[str, str]:
    return find_linker(), find_libdevice()


def worker_tools(target: str) -> tuple[str, str]:
    """What a worker is told: nvJitLink and libdevice, or only the folder of ROCm's libraries."""
    if family_of(target) is AMDGPU:
        from .backends.amdgpu.rocm import libraries_folder

        return "", libraries_folder()
    return ("", "") if target == CPU else cuda_tools()


def _gpu_files(target: str) -> tuple[str, ...]:
    """The linker, and then the libraries."""
    if family_of(target) is AMDGPU:
        from .backends.amdgpu.rocm import rocm_files

        return rocm_files()
    return () if target == CPU else cuda_tools()


def _digest(*contents: bytes) -> str:
    return hashlib.sha256(b"".join(contents)).hexdigest()


def source_digest(parts: tuple[str, ...]) -> str:
    """Of these files and folders of the package."""
    paths = [f"{PACKAGE}/{part}" for part in parts if part.endswith(".py")]
    for part in parts:
        for folder, inner, names in os.walk(f"{PACKAGE}/{part}"):
            inner[:] = set(inner) - {"__pycache__"}
            paths += (f"{folder}/{name}" for name in names if name.endswith(".py"))
    return _digest(*(Path(path).read_bytes() for path in sorted(paths)))


def _processor() -> str:
    with open("/proc/cpuinfo") as lines:
        first = itertools.takewhile(str.strip, lines)
        kept = [line for line in first if line.partition(":")[0].strip() in _CPU_LINES]
    return f"{os.uname().machine} {_digest(''.join(kept).encode())}"


def fingerprint(path: str) -> tuple[bytes, int, bytes]:
    try:
        with open(path, "rb") as file:
            size, head = os.fstat(file.fileno()).st_size, file.read(_HEAD_BYTES)
    except OSError as error:
        raise CompileError(f"cannot read {path} ({error.strerror}); install it again") from None
    return os.fsencode(path), size, hashlib.sha256(head).digest()


def tool_files(target: str) -> list[str]:
    """Those that change with each tool's version."""
    llvm = os.path.dirname(llvmlite_package().__file__)
    own = [version.__file__, f"{llvm}/_version.py", f"{llvm}/binding/libllvmlite.so"]
    if target in PTX_VERSIONS:  # what CUDA source is compiled with
        own += filter(None, map(in_wheel, _NVRTC_PARTS))
    return [*filter(os.path.exists, own), *_gpu_files(target)]


@functools.cache
def fingerprints(target: str) -> tuple[tuple[bytes, int, bytes], ...]:
    """The path, size and digest of the start of each of `tool_files`."""
    return tuple(fingerprint(os.path.abspath(path)) for path in tool_files(target))


def digest_of_files(files: Iterable[tuple[bytes, int, bytes]]) -> str:
    """Of their fingerprints. It leaves out the paths, which differ between machines."""
    return _digest(*(b"%d %s" % (size, head) for _, size, head in files))


@functools.cache
def tools(target: str) -> str:
    """The compiler's own source is part of it, since one version number covers many commits."""
    files = digest_of_files(fingerprints(target))
    name = (
        f"proteus-py {version.__version__} {source_digest(_COMPILER_SOURCES)}, "
        f"llvmlite {llvmlite_package().__version__}, files {files}"
    )
    if target == CPU:
        return name
    libraries = (Path(path).read_bytes() for path in _gpu_files(target)[1:])
    return f"{name}, libdevice {_digest(*libraries)}"


def for_this_machine(name: str, target: str) -> str:
    return f"{name}, {_processor()}" if target == CPU else name


@functools.cache
def toolchain(target: str) -> str:
    return for_this_machine(tools(target), target)
