"""Emits an optimized module and links it into a code object, which HIP can load."""

import subprocess
import tempfile
from pathlib import Path
from typing import Any

import msgpack

from ....core.candidate import Tuning
from ....core.elf import Elf
from ....core.errors import CompileError
from ....core.job import Compiled
from ....ir import Attributes, Builder, Call, Function, InlineAssembly, Module
from ...kernel import Kernel
from ...levels import LEVELS
from ...stage_timer import end_stage
from .device_libraries import FENCE
from .rocm import linker_for

BLOCK_SIZES = "amdgpu-flat-work-group-size"  # the least and the most threads
_WAVES = "amdgpu-waves-per-eu"
_OWN_LIMITS = (_WAVES, "amdgpu-num-sgpr", "amdgpu-num-vgpr")

# Version 5 has the size of dynamic shared memory, and every HIP since 6.1 loads it.
_VERSION = "i32 500"

# A compute unit has four SIMDs. Each divides its registers among up to eight wavefronts.
_SIMDS, _REGISTERS_PER_LANE, _MOST_WAVES, _WAVEFRONT = 4, 512, 8, 64
_METADATA_NOTE = 32


def _ask_for_waves(kernel: Function, tuning: Tuning) -> None:
    """Both kinds of candidate come to a number of wavefronts that must fit on a SIMD."""
    if not (tuning.registers or tuning.blocks) or kernel.attributes & _OWN_LIMITS:
        return
    in_block = -(-int(kernel.attributes[BLOCK_SIZES].partition(",")[2]) // _WAVEFRONT)
    waves = max(
        -(-in_block * max(tuning.blocks, 1) // _SIMDS),
        -(-_REGISTERS_PER_LANE // (tuning.registers or _REGISTERS_PER_LANE)),
    )
    kernel.attributes += Attributes.string(_WAVES, str(min(waves, _MOST_WAVES)))


def _ready_assembly(module: Module) -> bool:
    """Returns whether any inline assembly needs an assembler. The back end may put a fence in a
    scalar register that the value cannot reach, so empty assembly takes over."""
    has_code = False
    for each in (each for function in module.definitions for each in function.instructions()):
        if each.operation == FENCE and each.type.kind == "float":
            build = Builder.before(module, each)
            each.substitute(build.pure_assembly("", "=v,0", each.type, each.operands[0]))
        elif isinstance(each, Call) and isinstance(assembly := each.callee, InlineAssembly):
            if assembly.code.startswith(";") and assembly.code.isprintable():  # only a comment
                each.callee = InlineAssembly("", assembly.constraints, assembly.flags)
            elif assembly.code:
                has_code = True
    return has_code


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
    for type_, note in Elf(binary).notes():
        if type_ == _METADATA_NOTE:
            return msgpack.unpackb(note)["amdhsa.kernels"][0]
    raise CompileError("ld.lld made a code object with no metadata; install another lld")


def emit_code_object(kernel: Kernel, machine: Any, target: str, libraries: str) -> Compiled:
    entry = kernel.code.ir.function(kernel.entry)
    assert entry
    _ask_for_waves(entry, kernel.tuning)
    text, module = str(kernel.code), kernel.code.ir
    module.metadata.set_flag("amdhsa_code_object_version", _VERSION)
    if _ready_assembly(module):  # llvmlite has no assembler for it, so lld gets the bitcode
        relocatable = kernel.code.llvm.as_bitcode()
        options = ["--lto-O0", f"--lto-CGO{LEVELS[kernel.tuning.effort].codegen}"]
        options += [f"--plugin-opt=mcpu={target}"]
    else:
        relocatable, options = machine.emit_object(kernel.code.llvm), []
    end_stage("emit")
    binary = _link(linker_for(libraries), relocatable, options)
    end_stage("link")
    used = _metadata(binary)
    return Compiled(
        binary,
        text,
        registers=used[".vgpr_count"],
        spill_bytes=4 * used[".vgpr_spill_count"],
        shared_bytes=used[".group_segment_fixed_size"],
        stack_bytes=used[".private_segment_fixed_size"],
    )
