"""Has the AOT step read a module's text: C++ or IR for the host, HIP, or IR for a GPU."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import llvmlite.binding as llvm

from ...compiler.pipeline import compile_job
from ...compiler.targets import AMDGPU, family_of, stand_in_for, target_for
from ...core.bundle import read_bundle, write_bundle
from ...core.errors import CompileError
from ...core.job import Fact, Job, Shape
from ...core.module import (
    HOST_MODULE_FLAG,
    NO_CODE,
    UNNAMED,
    BuiltModule,
    ModuleFunction,
    ModuleInputs,
    ModuleText,
)
from ...core.native import ENTRY, NativeCode
from ...core.packing import unpack
from ...core.snapshot import SNAPSHOT_FLAG, Snapshot
from ..sources import COMPILER_PROGRAMS, COMPILER_VARIABLES, bundle_of
from .calls import host_caller, kernel_caller, template_of
from .folds import direct_folds, with_folds

_CHOSEN = "PROTEUS_CLANG"
_EVERY_KERNEL = "-DPROTEUS_AUTO=1"
_SHARED_LIBRARY = re.compile(rb"[^-].*\.so(?:\.\d+)*")


def _follow_program(module: ModuleText) -> None:
    """Gives this worker the variables by which clang is found, and finds its files."""
    given = dict(each.partition(b"=")[::2] for each in module.environment)
    for name in map(os.fsencode, ("PATH", _CHOSEN, *COMPILER_VARIABLES)):
        os.environb.pop(name, None)
        os.environb.update({name: given[name]} if name in given else {})


def _compilers() -> Iterator[tuple[bytes, str]]:
    for name in [chosen] if (chosen := os.environ.get(_CHOSEN)) else COMPILER_PROGRAMS[_CHOSEN]:
        status = os.stat(path) if (path := shutil.which(name)) else None
        yield os.fsencode(name), f"{status.st_size} {status.st_mtime_ns}" if status else ""


def _outside(folder: str, snapshot: Snapshot) -> Snapshot:
    start = os.fsencode(folder)
    return Snapshot(
        tuple(each for each in snapshot.files if not each[0].startswith(start)),
        tuple(each for each in snapshot.missing if not each[0].startswith(start)),
    )


def _read(
    module: ModuleText, words: Sequence[str], suffix: str, ending: str
) -> tuple[bytes, ModuleInputs | None]:
    _follow_program(module)
    variables = tuple(
        (name, os.fsencode(os.getenv(name, ""))) for name in (_CHOSEN, *COMPILER_VARIABLES)
    )
    compilers = tuple(_compilers())
    source = f'#line 1 "{UNNAMED}"\n'.encode() + module.text + ending.encode()
    with tempfile.TemporaryDirectory(prefix="proteus-py-") as folder:
        path, taken = Path(folder, "source.ll" if module.is_ir else suffix), Path(folder, "taken")
        path.write_bytes(module.text if module.is_ir else source)
        flags = map(os.fsdecode, module.flags)
        try:
            made = bundle_of([*words, *flags, str(path), f"{SNAPSHOT_FLAG}{taken}"])
        except CompileError as error:
            raise CompileError(str(error).replace(str(path), UNNAMED)) from None
        if module.is_ir:
            return made, ModuleInputs(Snapshot((), ()))
        if not taken.exists():
            return made, None
        snapshot = _outside(folder, unpack(taken.read_bytes(), Snapshot))
    return made, ModuleInputs(snapshot, variables, compilers)


def _values(flags: Sequence[bytes], name: bytes) -> list[bytes]:
    """Of a flag that may be joined to its value, or be followed by it."""
    pairs = zip(flags, [*flags[1:], b""], strict=False)
    return [flag.removeprefix(name) or after for flag, after in pairs if flag.startswith(name)]


def _libraries(flags: Sequence[bytes]) -> Iterator[bytes]:
    """Each place to try, in order, for the libraries that a link with these flags would take."""
    yield from (os.path.join(b".", flag) for flag in flags if _SHARED_LIBRARY.fullmatch(flag))
    folders = [*(folder + b"/" for folder in _values(flags, b"-L")), b""]
    for name in _values(flags, b"-l"):
        file = name[1:] if name.startswith(b":") else b"lib%s.so" % name
        yield from (folder + file for folder in folders)
    if {b"-fopenmp", b"-fopenmp=libomp"} & {*flags}:
        yield from (b"libomp.so.5", b"libomp.so")
    yield from (b"libstdc++.so.6", b"libatomic.so.1")


def for_host(module: ModuleText) -> BuiltModule:
    words = [f"{HOST_MODULE_FLAG}={template_of(module.name) if module.instance else ''}"]
    words += [f"--target={llvm.get_process_triple()}"] * module.is_ir
    made, inputs = _read(
        module, words, "source.cpp", host_caller(module) if module.instance else ""
    )
    libraries = tuple(_libraries(module.flags))
    return replace(unpack(made, BuiltModule), libraries=libraries, inputs=inputs)


def _for_launches(code: NativeCode, gpu: str) -> NativeCode:
    """The runtime looks for the architecture that the generic kernel was built for."""
    own = replace(code, architecture=target_for([code.architecture], stand_in_for(gpu) or gpu))
    return with_folds(own, list(direct_folds(code)))


def _generic(code: NativeCode, target: str, tools: tuple[str, str]) -> bytes:
    if code.imports:
        raise CompileError(
            f"{code.name} uses a device variable that may change; make it const, or pass it as an "
            "argument"
        )
    compiled = compile_job(Job(code, (Fact(),) * len(code.folds), Shape(), target), *tools)
    if compiled.geometry.extra_shared_bytes:
        raise CompileError(f"{code.name} has too much static shared memory; make it dynamic")
    return compiled.binary


def _instance_among(codes: Sequence[NativeCode], module: ModuleText) -> list[NativeCode]:
    template = template_of(module.name)
    found = [c for c in codes if template_of(c.name) == template]
    if len(found) != 1:
        raise CompileError(
            f"the module has {len(found)} kernels named `{template}`, and HIP needs one; remove "
            "the overloads and the explicit instantiations"
        )
    return found


def for_gpu(module: ModuleText, tools: tuple[str, str]) -> BuiltModule:
    """Each kernel is an image of its own, which is its specialization with nothing folded."""
    is_amd = family_of(module.target) is AMDGPU
    triple = "amdgcn-amd-amdhsa" if is_amd else "nvptx64-nvidia-cuda"
    source = [f"--offload-arch={module.target}", _EVERY_KERNEL]
    ending = kernel_caller(module, "") if module.instance else ""
    try:
        bundle, inputs = _read(
            module, [f"--target={triple}"] if module.is_ir else source, "source.hip", ending
        )
    except CompileError as error:
        if NO_CODE not in str(error).partition("\n")[0]:
            raise
        return BuiltModule((), ())
    codes = [each for each in read_bundle(bundle, UNNAMED) if isinstance(each, NativeCode)]
    codes = _instance_among(codes, module) if module.instance else codes
    codes = [_for_launches(each, module.target) for each in codes]
    functions = tuple(
        ModuleFunction(
            each.name,
            (each.result, *(parameter.type for parameter in each.parameters)),
            symbol=ENTRY,
            bundle=write_bundle([each]),
        )
        for each in codes
    )
    images = tuple(_generic(each, module.target, tools) for each in codes)
    return BuiltModule(functions, images, inputs=inputs)
