"""Kernels that NVIDIA's compilers build, from CUDA source or from LTO IR."""

import functools
import hashlib
import itertools
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..cache.disk import disk_cache
from ..compiler.cuda.flags import read_flags
from ..compiler.cuda.toolkit import toolkit_name
from ..compiler.targets import PTX_VERSIONS, check_gpus, number_of
from ..compiler.toolchain import toolchain
from ..core.cuda_kernel import CudaFeed, CudaFindings, CudaKernel, CudaSurvey
from ..core.cuda_source import CudaSource
from ..core.errors import CompileError, ConfigError, LaunchError, ProteusWarning
from ..core.native import CType
from ..core.packing import pack, unpack
from ..frontend.emission.emitter import Emitter
from ..frontend.model import types
from ..frontend.model.types import Array, Scalar, Static, Tuple, Type
from ..frontend.model.values import NONE, Value, items_of
from ..frontend.operations.arrays import note_write
from ..worker.client import compile_in_worker
from .c_types import Slot, is_read_only, scalar_for, slots
from .native import NativeFunction
from .routines import link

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
    tools = f"{toolchain(survey.target)}, {toolkit_name()}"
    key = hashlib.sha256(pack((survey, tools))).hexdigest()
    ask = functools.partial(compile_in_worker, survey)
    answer, origin = disk_cache().obtain(key, ask, name, "bundle")
    findings = unpack(answer.binary, CudaFindings)
    for message in findings.warnings if origin == "compiled" else ():
        warnings.warn(message, ProteusWarning, stacklevel=1)
    return findings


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
    return [
        replace(kernel, source=found.source, options=source.options) for kernel in found.kernels
    ]


def kernels_of_lto_ir(lto_ir: bytes, name: str, flags: Sequence[str]) -> list[CudaKernel]:
    options = read_flags(flags).options
    if late := [option for option in options if not _AT_LINK_TIME.fullmatch(option)]:
        raise ConfigError(
            f"load: {name} is LTO IR, so it is too late for {late[0]}; it takes only -arch, "
            "--fmad, --ftz, --prec-div, --prec-sqrt, --use_fast_math and -maxrregcount"
        )
    oldest = _architecture_in(flags) or next(iter(PTX_VERSIONS))
    found = _findings(name, CudaSurvey("the LTO IR", None, lto_ir, (), oldest))
    if not found.kernels:
        raise CompileError(f"{name} has no kernel; to call its device functions, give it in link=")
    return [replace(kernel, lto_ir=lto_ir, options=options) for kernel in found.kernels]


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


def _name_of(type_: Type) -> str:
    if not isinstance(type_, Scalar):
        return "pointer" if isinstance(type_, Array) else "int64" if type_.parts else ""
    return type_.name if type_ is types.FLOAT else types.strong(type_).name.removeprefix("numpy.")


class CudaFunction(NativeFunction):
    """No IR joins its arguments to the kernel. The job says which word goes where."""

    def _slots(self, number: int, given: Type) -> list[Slot]:
        declared, name = self._code.parameters[number].type, self._names[number]
        if declared.kind not in ("integer", "unknown"):
            return super()._slots(number, given)
        type_ = _inferred(declared, given, name)
        return list(slots(type_, given, Slot(0, type_, name, ())))

    def _feeds(
        self, e: Emitter, number: int, found: Sequence[Slot], argument: Value, first: int
    ) -> Iterator[CudaFeed]:
        """`first` counts the parts of the arguments before."""
        for slot in found:
            value, source = argument, first
            for step in slot.route:
                *before, value = items_of(value)[: step + 1]
                source += sum(len(item.parts) for item in before)
            if slot.target is not None and slot.type.element:
                copy = tuple(self._feeds(e, number, slot.target, argument, first))
                yield CudaFeed(number, slot.offset, "pointer", "", 0, slot.type.element.size, copy)
                continue
            if isinstance(value.type, Array) and not is_read_only(slot.type):
                note_write(e, value)
            wanted = _name_of(scalar) if (scalar := scalar_for(slot.type)) else "pointer"
            yield CudaFeed(number, slot.offset, wanted, _name_of(value.type), source)

    def _call(self, found: Sequence[list[Slot]], e: Emitter, arguments: Sequence[Value]) -> Value:
        assert isinstance(self._code, CudaKernel)
        firsts = itertools.accumulate((len(value.parts) for value in arguments), initial=0)
        each = zip(found, arguments, firsts, strict=False)
        feeds = tuple(feed for n, own in enumerate(each) for feed in self._feeds(e, n, *own))
        self._note_launch_reads(e)
        e.unit.communicates = True
        link(e, (replace(self._code, feeds=feeds),))
        return NONE
