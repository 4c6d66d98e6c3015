"""Builds a module's CUDA source. NVRTC's cubin is the generic code, and holds the variables. Each
kernel is specialized from the PTX of that build, as the kernels of a program are."""

import functools
import os
import warnings
from dataclasses import replace

from ... import ptx
from ...compiler.cuda.builds import translated
from ...compiler.cuda.flags import read_flags
from ...compiler.cuda.includes import gather
from ...compiler.cuda.marks import USE_CLANG
from ...compiler.cuda.nvrtc import Rejected
from ...compiler.cuda.survey import answer, expression_for
from ...compiler.targets import check_target, stand_in_for, target_for
from ...core.bundle import write_bundle
from ...core.cuda_kernel import CudaBuild, CudaFindings, CudaKernel, CudaSurvey
from ...core.cuda_source import CudaSource
from ...core.demangling import demangled
from ...core.directives import is_cooperative
from ...core.errors import CompileError, ProteusWarning
from ...core.module import CALLER, BuiltModule, ModuleFunction, ModuleInputs, ModuleText
from ...core.native import NativeCode
from ...core.packing import unpack
from ...core.snapshot import Snapshot, digest_of, stamp_of
from ...ptx.assembler import Assembler
from ...ptx.extraction import addressed_variables
from ...ptx.native_code import Cutter, Refusal
from ...ptx.reference import Cubin
from .calls import argument_count, kernel_caller, template_of
from .counts import showing_lengths
from .folds import checked_folds, with_folds


def _gathered(module: ModuleText, flags: list[str]) -> tuple[CudaSource, ModuleInputs]:
    seen: dict[bytes, tuple[str, str]] = {}

    def is_file(path: str) -> bool:
        """It notes a file before that is read, so a change in between shows in the next run."""
        seen.setdefault(os.fsencode(path), (stamp_of(path), digest_of(path)))
        return os.path.isfile(path)

    source = gather(module.text.decode("utf-8-sig", errors="replace"), None, flags, is_file)
    files = tuple((path, *found) for path, found in seen.items())
    return source, ModuleInputs(Snapshot(files, ()))


def _surveyed(survey: CudaSurvey, tools: tuple[str, str]) -> CudaFindings:
    return unpack(answer(survey, *tools).binary, CudaFindings)


def _as_named(
    module: ModuleText, survey: CudaSurvey, tools: tuple[str, str]
) -> CudaFindings | None:
    """None if the call's types may have a say. An instance's name alone would take the template's
    default for a type that a call deduces, and leave a pack empty."""
    if not module.instance:
        return _surveyed(survey, tools)
    try:
        found = _surveyed(survey, tools)
    except Rejected:
        return None
    template, count = template_of(module.name), argument_count(module.name)
    own = [each for each in found.kernels if template_of(each.name) == template]
    is_whole = all(
        argument_count(each.name) == count and len(each.parameters) == len(module.types) - 1
        for each in own
    )
    return found if is_whole else None


def _deduced(module: ModuleText, survey: CudaSurvey, tools: tuple[str, str]) -> str:
    """C++ for the address of the kernel that a launch with the call's types would run."""
    source = _surveyed(replace(survey, instantiate=()), tools).source
    assert source
    source = replace(source, text=source.text + kernel_caller(module, "__device__"))
    build = CudaBuild(survey.name, source, b"", (), survey.target, ("-rdc=true",))
    probe = ptx.parse_module(translated(build).code.decode("latin-1"))
    named = probe.functions[CALLER].mentions()
    if not (symbol := next((each.name for each in probe.kernels if each.name in named), None)):
        raise CompileError(f"`{module.name}` is not a __global__ function")
    return expression_for(symbol, source)


def _code(
    kernel: CudaKernel, whole: ptx.Module, symbol: str, assembler: Assembler, cubins: list[Cubin]
) -> NativeCode | None:
    """None if only the generic kernel can run."""
    cutter = Cutter(whole, addressed_variables(whole, symbol, set()))
    try:
        cut = cutter.cut(symbol)
    except Refusal as reason:
        if kernel.folds:
            message = f"{kernel.name} stays generic, because {reason}"
            warnings.warn(message, ProteusWarning, stacklevel=1)
        return None
    code = replace(cutter.code(cut), name=kernel.name, parameters=kernel.parameters)
    return assembler.bound(with_folds(code, kernel.folds), cut.module, cubins)


def _entries(module: ptx.Module) -> dict[str, ptx.Function]:
    """The symbol of a kernel that is private to its file differs from one build to another."""
    return {demangled(each.name): each for each in module.kernels}


def for_cuda(module: ModuleText, tools: tuple[str, str]) -> BuiltModule:
    flags = list(map(os.fsdecode, module.flags))
    source, inputs = _gathered(module, flags)
    older = stand_in_for(module.target)
    target = check_target(target_for(read_flags(flags).architectures, older or module.target))
    survey = CudaSurvey(source.name, source, b"", (module.name,) * bool(module.instance), target)
    if not (found := _as_named(module, survey, tools)):
        survey = replace(survey, instantiate=(_deduced(module, survey, tools),))
        found = _surveyed(survey, tools)
    for message in found.warnings:  # a module cannot choose its compiler
        warnings.warn(message.removesuffix(USE_CLANG), ProteusWarning, stacklevel=1)
    build = CudaBuild(source.name, found.source, b"", survey.instantiate, target, ())
    made = translated(build, assembles=not older)
    whole = ptx.parse_module(made.code.decode("latin-1"))
    entries = _entries(whole)
    showing = functools.cache(lambda: _entries(showing_lengths(build)))
    assembler = Assembler.given([each.removeprefix("-Xptxas=") for each in source.options])
    cubins = [Cubin(made.cubin)] if made.cubin else []
    functions = []
    for kernel in found.kernels:
        entry = entries.get(demangled(kernel.symbol))
        symbol = entry.name if entry else ""
        if not symbol or (module.instance and symbol not in made.symbols):
            continue
        folds = tuple(dict.fromkeys(checked_folds(kernel, whole, symbol, showing)))
        code = _code(replace(kernel, folds=folds), whole, symbol, assembler, cubins)
        types = (kernel.result, *(each.type for each in kernel.parameters))
        functions.append(
            ModuleFunction(
                kernel.name,
                types,
                symbol=symbol,
                bundle=write_bundle([code]) if code else b"",
                is_cooperative=is_cooperative(str(whole.excerpt(symbol))),
            )
        )
    if module.instance and not functions:
        raise CompileError(f"`{module.name}` is not a __global__ function")
    image = made.cubin or made.code + b"\0"
    return BuiltModule(tuple(functions), (image,), inputs=inputs)
