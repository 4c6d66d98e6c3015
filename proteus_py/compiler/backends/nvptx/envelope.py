"""Wraps PTX as NVIDIA's LTO IR, so that nvJitLink assembles it as a whole program.

Given PTX as such, nvJitLink makes relocatable code. The slow paths of division and square root
then become calls under the full ABI, which costs a third more registers, and an atomic whose
result is unused still waits for it. In the envelope the PTX is module-level assembly, which
passes through NVIDIA's optimizer untouched.
"""

import contextlib
import ctypes
from collections.abc import Sequence
from pathlib import Path

_LAYOUT = (
    "e-p:64:64:64-i1:8:8-i8:8:8-i16:16:16-i32:32:32-i64:64:64-i128:128:128-f32:32:32-f64:64:64"
    "-v16:16:16-v32:32:32-v64:64:64-v128:128:128-n16:32:64"
)
# After its magic number, LTO IR names the versions of its container and of NVVM. These are those of
# CUDA 13.0 and 12.4.
_MAGIC_BYTES, _FIRST_VERSIONS = 4, {13: bytes([1, 65, 2, 98]), 12: bytes([1, 61, 2, 71, 3, 1])}
_NVVM = "libnvvm.so.4"
_OLDEST_TARGET = "sm_75"
HEADER_END = ".address_size 64"  # of PTX


def _keeping(functions: Sequence[str]) -> str:
    """Their types need not be right, since nothing calls them here."""
    declared = "".join(f'declare void @"{name}"()\n' for name in functions)
    listed = ", ".join(f'i8* bitcast (void ()* @"{name}" to i8*)' for name in functions)
    used = f'appending global [{len(functions)} x i8*] [{listed}], section "llvm.metadata"'
    return f"{declared}@llvm.used = {used}\n" if functions else ""


def _module(ptx: str, keep: Sequence[str]) -> bytes:
    body = ptx.partition(HEADER_END)[2]
    escaped = body.replace("\\", "\\5C").replace('"', "\\22").replace("\n", "\\0A")
    return (
        f'target datalayout = "{_LAYOUT}"\ntarget triple = "nvptx64-nvidia-cuda"\n'
        f'module asm "{escaped}"\n!nvvmir.version = !{{!0}}\n!0 = !{{i32 2, i32 0}}\n'
        f"{_keeping(keep)}"
    ).encode()


def load_nvvm(libdevice: str) -> ctypes.CDLL:
    """libNVVM, which is installed with libdevice by both the toolkit and the wheel."""
    paths = [f"{folder}/{_NVVM}" for folder in ("../lib64", "../../lib", "../../lib64")]
    for path in (*paths, "../lib64/libnvvm.so"):
        with contextlib.suppress(OSError):
            return ctypes.CDLL(str(Path(libdevice).parent / path))
    return ctypes.CDLL(_NVVM)


def envelope(nvvm: ctypes.CDLL, ptx: str, target: str, keep: Sequence[str] = ()) -> bytes | None:
    """None if this libNVVM cannot make one. A link with it drops none of the functions `keep`."""
    program, size, text = ctypes.c_void_p(), ctypes.c_size_t(), _module(ptx, keep)
    flags = [b"-gen-lto", b"-opt=0", b"-arch=" + target.replace("sm_", "compute_").encode()]
    if nvvm.nvvmCreateProgram(ctypes.byref(program)):
        return None
    try:
        if (
            nvvm.nvvmAddModuleToProgram(program, text, ctypes.c_size_t(len(text)), b"kernel")
            or nvvm.nvvmCompileProgram(program, len(flags), (ctypes.c_char_p * len(flags))(*flags))
            or nvvm.nvvmGetCompiledResultSize(program, ctypes.byref(size))
        ):
            return None
        result = ctypes.create_string_buffer(size.value)
        return None if nvvm.nvvmGetCompiledResult(program, result) else result.raw
    finally:
        nvvm.nvvmDestroyProgram(ctypes.byref(program))


def backdated_envelope(
    nvvm: ctypes.CDLL, ptx: str, major: int, keep: Sequence[str] = ()
) -> bytes | None:
    """One for an nvJitLink that is older than libNVVM, and refuses it by its versions alone.

    LTO IR links for any later architecture. That for the oldest is LLVM 7's bitcode in all of
    CUDA 12 and 13, and an envelope holds nothing that a later NVVM has added.
    """
    made = envelope(nvvm, ptx, _OLDEST_TARGET, keep)
    first = _FIRST_VERSIONS[major]
    return made and made[:_MAGIC_BYTES] + first + made[_MAGIC_BYTES + len(first) :]
