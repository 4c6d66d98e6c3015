"""Kernels that NVIDIA's compilers build, from CUDA source or from LTO IR."""

import hashlib
import re
import warnings
from collections.abc import Sequence
from dataclasses import replace

from ..compiler.cuda.flags import read_flags
from ..compiler.targets import PTX_VERSIONS, check_gpus, number_of
from ..core.cuda_kernel import CudaFindings, CudaKernel, CudaSurvey
from ..core.cuda_source import CudaSource
from ..core.errors import CompileError, ConfigError, LaunchError, ProteusWarning
from ..core.native import CType, NativeCode
from ..core.packing import pack, unpack
from ..devices import variables
from ..frontend.model import types
from ..frontend.model.types import Array, Scalar, Static, Tuple, Type
from ..worker.client import compile_in_worker
from ..worker.cuda_builds import answer_to
from .c_types import Slot, slots
from .native import NativeFunction

# Parameters and marks are the same on every GPU, so one that has most features stands for all.
_SURVEYED = "sm_90"
_AT_LINK_TIME = re.compile(
    r"--?(use_fast_math|maxrregcount=\d+|(fmad|ftz|prec-div|prec-sqrt)=(true|false))"
)
_KINDS = {"b": "bool", "i": "int", "u": "uint", "f": "float", "c": "struct"}
_NAMES = {
    types.BF16: "__nv_bfloat16",
    types.C64: "std::complex<float>",
    types.C128: "std::complex<double>",
}


def _findings(name: str, survey: CudaSurvey) -> CudaFindings:
    answer, origin = answer_to(survey, name, compile_in_worker)
    findings = unpack(answer.binary, CudaFindings)
    for message in findings.warnings if origin == "compiled" else ():
        warnings.warn(message, ProteusWarning, stacklevel=1)
    return findings


def _completed(found: CudaFindings, survey: CudaSurvey, options: Sequence[str]) -> list[CudaKernel]:
    unit = hashlib.sha256(pack((survey, options))).hexdigest() if found.variables else ""
    return [
        replace(
            kernel,
            source=found.source,
            lto_ir=survey.lto_ir,
            options=(*options, *found.options),
            instances=survey.instantiate,
            variables=found.variables,
            unit=unit,
        )
        for kernel in found.kernels
    ]


def _architecture_in(flags: Sequence[str]) -> str | None:
    named = check_gpus(read_flags(flags).architectures)
    return max(named, key=number_of, default=None)


def kernels_of_source(
    source: CudaSource, instantiate: Sequence[str], flags: Sequence[str]
) -> list[CudaKernel]:
    target = _architecture_in(flags) or _SURVEYED
    survey = CudaSurvey(source.name, source, b"", tuple(instantiate), target)
    found = _findings(source.name, survey)
    if not found.kernels:
        raise CompileError(
            f"{source.name} has no kernel. Name each instance of a template, as in "
            'instantiate=["axpy<float>"]'
        )
    return _completed(found, survey, source.options)


def kernels_of_lto_ir(lto_ir: bytes, name: str, flags: Sequence[str]) -> list[CudaKernel]:
    options = read_flags(flags).options
    if late := [option for option in options if not _AT_LINK_TIME.fullmatch(option)]:
        raise ConfigError(
            f"load: {name} is LTO IR, so it is too late for {late[0]}; it takes only -arch, "
            "--fmad, --ftz, --prec-div, --prec-sqrt, --use_fast_math and -maxrregcount"
        )
    oldest = _architecture_in(flags) or next(iter(PTX_VERSIONS))
    found = _findings(name, survey := CudaSurvey("the LTO IR", None, lto_ir, (), oldest))
    if not found.kernels:
        raise CompileError(f"{name} has no kernel; to call its device functions, give it in link=")
    return _completed(found, survey, options)


def _laid_out(given: Type) -> tuple[CType, int] | None:
    """The C type that has just these members, and its alignment."""
    if isinstance(given, Array) or given == Static(None):
        return CType("pointer", 8), 8
    if isinstance(given, Scalar) and (given is types.BOOL or not given.weak):
        type_ = CType(_KINDS[given.kind], given.size, _NAMES.get(given, given.name))
        return type_, given.size // len(given.parts)
    if not isinstance(given, Tuple):
        return None
    fields, end, widest = [], 0, 1
    for number, item in enumerate(given.items):
        if (member := _laid_out(item)) is None:
            return None
        type_, alignment = member
        end += -end % alignment
        fields.append((f"field{number}", end, type_))
        end, widest = end + type_.size, max(widest, alignment)
    return CType("struct", end + -end % widest, fields=tuple(fields)), widest


def _inferred(declared: CType, given: Type, name: str) -> CType:
    """LTO IR may say only how large a parameter is, and whether it is an integer."""
    size, is_integer = declared.size, declared.kind == "integer"
    if size == 8 and (isinstance(given, Array) or given == Static(None)):
        return CType("pointer", 8, element=declared.element)
    if is_integer and not isinstance(given, Array | Tuple):
        is_unsigned = isinstance(given, Scalar) and given.kind == "u"
        return CType("uint" if is_unsigned else "int", size, f"an integer of {8 * size} bits")
    if not is_integer and (found := _laid_out(given)) and found[0].size == size:
        return found[0]
    wanted = "a NumPy number, or a tuple of NumPy numbers and arrays, of just that size"
    raise LaunchError(
        f"the LTO IR gives `{name}` {size} bytes, but it is {given}; "
        f"pass {'an integer' if is_integer else wanted}"
    )


class CudaFunction(NativeFunction):
    def _slots(self, number: int, given: Type) -> list[Slot]:
        declared, name = self._code.parameters[number].type, self._names[number]
        if declared.kind not in ("integer", "unknown"):
            return super()._slots(number, given)
        type_ = _inferred(declared, given, name)
        return list(slots(type_, given, Slot(0, type_, name, ())))

    def _builds_for(self, found: Sequence[list[Slot]]) -> tuple[NativeCode, ...]:
        assert isinstance(self._code, CudaKernel)
        takes_copies = any(slot.target is not None for own in found for slot in own)
        return (replace(self._code, takes_copies=takes_copies),)

    def bind(self, module: int, device: int) -> None:
        assert isinstance(self._code, CudaKernel)
        if self._code.variables:
            variables.bind(self._code, module, device)
