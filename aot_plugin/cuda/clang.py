"""Embeds the kernels of a file that clang builds.

CUDA's code is the PTX of the build itself, and a side run tells the annotations, names and layouts.
HIP's code is the bitcode of that side run.
"""

import os
import re
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from proteus_py import ptx
from proteus_py.core.demangling import kernel_name
from proteus_py.core.elf import Elf
from proteus_py.ptx.assembler import Assembler
from proteus_py.ptx.native_code import Refusal, unaddressed

from ..sources.unit import Unit
from ..toolchain.jobs import Job
from .described import Described
from .device_code import Address, DeviceCode
from .embedding import Embedding
from .kernels import Variant
from .side_run import clang_side_runs
from .tools import NoDeviceCode, output_of

if TYPE_CHECKING:
    from ..extraction.functions import Extracted

# A build system already fills the machine, and each run takes as much memory as a compile.
_SIDE_RUNS_AT_ONCE = 2
# In relocatable code a static name has a tag of its file, which differs in the side run.
_FILE_TAG = re.compile(r"__(intern|static)__[0-9a-f]+$")


def _untagged(symbol: str) -> str:
    return _FILE_TAG.sub("", symbol)


def _registered(elf: bytes) -> dict[str, Address]:
    """By their untagged names. They are among the strings of the object."""
    has_entries = b"\0.offloading.entry." in elf
    strings = (
        os.fsdecode(string)
        for section in Elf(elf).sections()
        if section.name.startswith((".rodata.str", ".llvm.rodata.offloading"))
        for string in section.body.split(b"\0")
    )
    return {_untagged(s): Address(s, "entry" if has_entries else "registered") for s in strings}


def _described(found: "Extracted") -> Described:
    code = found.code
    return Described(
        code.name if code else kernel_name(found.symbol),
        code.parameters if code else (),
        code.folds if code else (),
        f"{found.file}:{found.line}",
        is_asked=bool(code) and not found.is_guessed,  # without code, it has its warning already
        warnings=found.warnings,
    )


def _add_bitcode(embedding: Embedding, kernels: Sequence["Extracted"], architecture: str) -> None:
    if kernels:
        embedding.check_object()
    registered = _registered(embedding.elf) if kernels else {}
    for found in kernels:
        embedding.kernels.warnings += found.warnings
        names = [_untagged(each) for each in (found.symbol, *found.imports)]
        missing = next((name for name in names if name not in registered), None)
        if found.code and not missing:
            stub, *imports = map(registered.__getitem__, names)
            embedding.kernels.variants[stub].append(Variant(found.code, tuple(imports)))
        else:
            reason = "host code does not register it" if missing == names[0] else ""
            reason = found.refusal or reason or unaddressed(missing or "")
            embedding.kernels.decline(_described(found), architecture, Refusal(reason))


def _ptx_of(job: Job, scratch: Path) -> str:
    path = job.value("-o") or ""
    if job.action != "-S":  # link-time optimization leaves the build none
        words = ["-S" if w == job.action else w for w in job.words if not w.startswith("-flto")]
        words[words.index("-o") + 1] = path = str(scratch / "device.ptx")
        output_of([*words, "-w"], "clang writes no PTX for it")
    return Path(path).read_text("latin-1")


def _add_ptx(
    embedding: Embedding, job: Job, jobs: Sequence[Job], kernels: Sequence["Extracted"]
) -> None:
    embedding.check_object()
    module = ptx.parse_module(text := _ptx_of(job, embedding.unit.scratch))
    found = {_untagged(each.symbol): each for each in kernels}
    described = {}
    for kernel in module.kernels if embedding.is_annotated else ():
        if not (own := found.pop(_untagged(kernel.name), None)):
            described[kernel.name] = Described(kernel_name(kernel.name), ())
        elif own.code and not own.code.bitcode:
            described[kernel.name] = _described(own)
        else:  # It is refused, or calls a link input and so has no generic kernel to agree with.
            _add_bitcode(embedding, [own], module.architecture)
    embedding.kernels.warnings += [warning for each in found.values() for warning in each.warnings]
    registered = _registered(embedding.elf)
    addresses = {
        name: Address(name, "linked")
        for name, each in module.variables.items()
        if each.linkage == "extern" and each.space != "shared"
    }
    for name in (*(each.name for each in module.kernels), *module.variables):
        if (address := registered.get(_untagged(name))) and name not in addresses:
            addresses[name] = address
    assemblies = [
        each for each in jobs if each.value("--gpu-name") and job.value("-o") in each.words
    ]
    code = DeviceCode(
        text,
        tuple(Path(each.value("--output-file") or "").read_bytes() for each in assemblies),
        Assembler.given([word for each in assemblies for word in each.words]),
        addresses,
        is_left_to_linker=job.action != "-S",
    )
    embedding.add(code, module, described)


def _start(unit: Unit, pool: ThreadPoolExecutor) -> dict[str, Future[list["Extracted"]]]:
    if unit.command.is_relocatable and unit.source.language == "hip":
        raise NoDeviceCode("HIP's relocatable device code is not supported")
    from .bitcode import kernels_in

    return {run.architecture: pool.submit(kernels_in, run, unit) for run in clang_side_runs(unit)}


def _device_jobs(jobs: Sequence[Job]) -> dict[str, Job]:
    """The last job that makes code for each architecture."""
    makers = (job for job in jobs if "-fcuda-is-device" in job.words and job.action)
    return {job.value("-target-cpu") or "": job for job in makers}


def embed_kernels(unit: Unit, jobs: Sequence[Job], output: Path, build: Callable[[], None]) -> None:
    """`build` runs the jobs, which leave the object at `output`."""
    embedding = Embedding(unit, output)
    pool = ThreadPoolExecutor(_SIDE_RUNS_AT_ONCE)
    try:
        side_runs = None
        with embedding.trying():
            side_runs = _start(unit, pool) if embedding.is_annotated else {}
        build()
        for architecture, job in _device_jobs(jobs).items() if side_runs is not None else ():
            with embedding.trying():
                kernels = side_runs[architecture].result() if side_runs else []
                if unit.source.language == "hip":
                    _add_bitcode(embedding, kernels, architecture)
                elif kernels or unit.command.is_relocatable:
                    _add_ptx(embedding, job, jobs, kernels)
        embedding.finish(unit.command.compiler[-1])
    finally:
        pool.shutdown(cancel_futures=True)
