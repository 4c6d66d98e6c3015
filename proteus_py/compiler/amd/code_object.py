"""Emits an optimized module and links it into a code object, which HIP can load."""

import re
import struct
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import msgpack

from ...core.candidate import Tuning
from ...core.errors import CompileError
from ...core.job import Compiled
from ..levels import LEVELS
from ..marks import mark
from ..native.text import Function, edit_functions
from ..passes import machine_for
from .rocm import linker_for

# Version 5 has the size of dynamic shared memory, and every HIP since 6.1 loads it.
_VERSION = """
!llvm.module.flags = !{!999999}
!999999 = !{i32 1, !"amdhsa_code_object_version", i32 500}"""
_COMMENT = re.compile(r'( asm [a-z ]*)";[^"\\]*"')
_ASSEMBLY = re.compile(r'\bcall [^"\n]* asm [a-z ]*"[^"]')
_FENCE = re.compile(r"(= .*)@llvm\.arithmetic\.fence\.f\d+(\([^()]*\))(?: #\d+)?")
_OWN_LIMITS = re.compile(r'"amdgpu-(?:waves-per-eu|num-[sv]gpr)"')
_MOST_THREADS = re.compile(r'"amdgpu-flat-work-group-size"="\d+, ?(\d+)"')

# A compute unit has four SIMDs. Each divides its registers among up to eight wavefronts.
_SIMDS, _REGISTERS_PER_LANE, _MOST_WAVES, _WAVEFRONT = 4, 512, 8, 64
_NOTE_SEGMENT, _METADATA_NOTE = 4, 32


def _ask_for_waves(functions: list[Function], tuning: Tuning) -> None:
    """Both kinds of candidate come to a number of wavefronts that must fit on a SIMD."""
    for kernel in functions:
        if "amdgpu_kernel" not in kernel.start or _OWN_LIMITS.search(kernel.attributes):
            continue
        bound = _MOST_THREADS.search(kernel.attributes)
        in_block = -(-(int(bound[1]) if bound else 1024) // _WAVEFRONT)
        waves = max(
            -(-in_block * max(tuning.blocks, 1) // _SIMDS),
            -(-_REGISTERS_PER_LANE // (tuning.registers or _REGISTERS_PER_LANE)),
        )
        kernel.attributes += f' "amdgpu-waves-per-eu"="{min(waves, _MOST_WAVES)}"'


def _for_back_end(ir: str) -> str:
    """It may put a fence in a scalar register that the value cannot reach, so empty assembly takes
    over. Assembly that is only a comment is emptied, since it would need an assembler."""
    ir = _FENCE.sub(r'\1asm "", "=v,0"\2 nounwind willreturn memory(none)', ir)
    ir = _COMMENT.sub(r'\1""', ir)
    return ir.replace('!"amdhsa_code_object_version"', '!"version of the source"') + _VERSION


def _link(linker: str, relocatable: bytes, options: list[str]) -> bytes:
    try:
        with tempfile.TemporaryDirectory(prefix="proteus-py-") as folder:
            Path(folder, "kernel.o").write_bytes(relocatable)
            words = [linker, "-shared", "--no-undefined", "--threads=1", "kernel.o", "-o", "kernel"]
            run = subprocess.run([*words, *options], cwd=folder, input=b"", capture_output=True)
            if not run.returncode:
                return Path(folder, "kernel").read_bytes()
    except OSError as error:
        raise CompileError(f"cannot link with {linker}: {error}") from None
    raise CompileError(f"{linker} failed: {run.stderr.decode(errors='replace').strip()}")


def _metadata(binary: bytes) -> Any:
    """What the code object's note says of its kernel."""
    (table,), (size, count) = (
        struct.unpack_from("Q", binary, 32),
        struct.unpack_from("HH", binary, 54),
    )
    for number in range(count):
        kind, _, at, _, _, length = struct.unpack_from("IIQQQQ", binary, table + number * size)
        end = at + length
        while kind == _NOTE_SEGMENT and at < end:
            name_bytes, note_bytes, note = struct.unpack_from("III", binary, at)
            at += 12 + name_bytes + -name_bytes % 4
            if note == _METADATA_NOTE:
                return msgpack.unpackb(binary[at : at + note_bytes])["amdhsa.kernels"][0]
            at += note_bytes + -note_bytes % 4
    raise CompileError("ld.lld made a code object with no metadata; install another lld")


def emit_code_object(ir: str, target: str, tuning: Tuning, libraries: str, loops: bool) -> Compiled:
    if tuning.registers or tuning.blocks:
        ir = edit_functions(ir, lambda functions: _ask_for_waves(functions, tuning))
    text = _for_back_end(ir)
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        if _ASSEMBLY.search(text):  # llvmlite has no assembler for it, so lld gets the bitcode
            relocatable = module.as_bitcode()
            options = ["--lto-O0", f"--lto-CGO{LEVELS[tuning.effort].codegen}"]
            options += [f"--plugin-opt=mcpu={target}"]
        else:
            relocatable, options = machine_for(target, tuning.effort).emit_object(module), []
    mark("emit")
    binary = _link(linker_for(libraries), relocatable, options)
    mark("link")
    kernel = _metadata(binary)
    spilled, shared = 4 * kernel[".vgpr_spill_count"], kernel[".group_segment_fixed_size"]
    figures = kernel[".vgpr_count"], spilled, shared, 0, False, 0.0, loops
    return Compiled(binary, ir, None, *figures, stack_bytes=kernel[".private_segment_fixed_size"])
