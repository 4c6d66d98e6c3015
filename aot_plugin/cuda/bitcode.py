"""What clang's side run finds in a file: the kernels of a bundle, or of a program."""

from dataclasses import replace

from proteus_py.core.errors import ProteusError
from proteus_py.core.native import NativeCode

from ..extraction.functions import Extracted, extract
from ..messages import BuildError, unreadable, warn_placed
from ..sources.unit import Unit
from .attributes import directives_in_ir
from .side_run import SideRun, clang_side_runs, device_ir
from .tools import NoDeviceCode

_ARCHITECTURE = ("--offload-arch", "--cuda-gpu-arch")


def kernels_in(run: SideRun, unit: Unit, standalone: bool = False) -> list[Extracted]:
    """For a CUDA program only a kernel that calls a link input has bitcode."""

    def as_built(found: Extracted) -> Extracted:
        code = found.code and replace(
            found.code,
            directives=declared.get(found.symbol, ""),
            architecture=run.architecture,
            max_registers=run.assembler.max_registers,
            cache_options=run.assembler.cache_options,
        )
        return replace(found, code=code)

    module = device_ir(run, unit.scratch)
    try:
        declared = directives_in_ir(module) if standalone else {}
        kernels = extract(
            module,
            standalone=standalone,
            guess=lambda _: unit.is_guessed,
            declared=unit.declared(),
            has_ptx=not standalone and unit.source.language == "cuda",
        )
    except ProteusError:
        raise
    except Exception as fault:
        raise NoDeviceCode(unreadable(fault)) from None
    return list(map(as_built, kernels))


def _for_own_gpus(unit: Unit) -> Unit:
    """One bundle may be for both makers' GPUs. Left to itself, clang builds HIP for an old one."""
    is_hip = unit.source.language == "hip"
    asked = [option for option in unit.command.options if option[0].startswith(_ARCHITECTURE)]
    foreign = [option for option in asked if ("gfx" in option[-1]) != is_hip]
    parts = [part for part in unit.command.parts if part not in foreign]
    if is_hip and foreign == asked:
        parts.append(("--offload-arch=gfx90a,gfx942",))
    return replace(unit, command=replace(unit.command, parts=tuple(parts)))


def device_code(unit: Unit) -> list[NativeCode]:
    """The kernels of a file for a bundle, for each architecture of a command of clang's."""
    try:
        runs = clang_side_runs(_for_own_gpus(unit), standalone=True)
        if refusal := next((run.assembler.refusal for run in runs), ""):
            raise NoDeviceCode(refusal)
        kernels = [found for run in runs for found in kernels_in(run, unit, standalone=True)]
    except NoDeviceCode as reason:
        raise BuildError(f"{unit.first_place}: error: {reason}") from None
    for warning in dict.fromkeys(warning for found in kernels for warning in found.warnings):
        warn_placed(warning)
    return [found.code for found in kernels if found.code]
