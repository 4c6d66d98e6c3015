"""Puts a native function inside a Python kernel or function, which is how `pj.load` runs it.

The Python side calls `i1 @linked.N(ptr, ..., ptr)` with the bytes of each parameter and room for
the result, and learns whether an exception was thrown. It folds values as for any Python kernel,
and inlining brings them to the native code.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ... import ir
from ...core.cuda_kernel import CudaKernel
from ...core.effort import HIGH
from ...core.errors import CompileError
from ...core.native import NativeCode
from ...ir import Function, Module
from ...ir.faults import report_faults
from ..backends.interface import Backend
from ..code import Code, Context
from ..passes.inlining import force_inlining
from ..targets import best_for
from .exceptions import PERSONALITY, catching, declare_catching
from .native import check_kind, entry_of

# The launcher takes over these attributes of a kernel, but for those that LLVM has inferred.
_INHERITED = ("nvvm.", "amdgpu-", "denormal-fp-math", "noimplicitfloat")
_INFERRED = ("amdgpu-no-", "amdgpu-agpr-")


def choose(builds: Sequence[NativeCode], target: str) -> NativeCode:
    """The build for the newest architecture that `target` can run."""
    check_kind(builds[0], target)
    if isinstance(builds[0], CudaKernel):
        from .cuda import described  # most workers need only one importer

        return described(builds[0], target)
    by_architecture = {code.architecture: code for code in reversed(builds)}
    if not builds[0].is_kernel or target in by_architecture:
        return by_architecture.get(target, builds[0])
    if not (best := best_for([each for each in by_architecture if each[-1:] != "a"], target)):
        built = ", ".join(code.architecture for code in builds)
        raise CompileError(
            f"{builds[0].name} was built for {built}; build it with --offload-arch={target}"
        )
    return by_architecture[best]


def _arguments(entry: Function, code: NativeCode, lines: list[str]) -> Iterator[str]:
    sources = {
        argument: (f"%p{number}", offset, is_indirect)
        for number, parameter in enumerate(code.parameters)
        for argument, offset, is_indirect in parameter.pieces
    }
    for number, parameter in enumerate(entry.parameters):
        typed = f"{parameter.type} {parameter.attributes}"
        if "sret" in parameter.attributes:
            yield f"{typed} %result"
        elif number in sources:
            base, offset, is_indirect = sources[number]
            lines.append(f"%at{number} = getelementptr i8, ptr {base}, i64 {offset}")
            if is_indirect or parameter.attributes & ("byval", "byref"):
                yield f"{typed} %at{number}"
            else:
                lines.append(f"%a{number} = load {parameter.type}, ptr %at{number}, align 1")
                yield f"{typed} %a{number}"
        else:
            raise CompileError(f"{code.name} takes an argument that Python cannot supply")


def _add_thunk(entry: Function, code: NativeCode, symbol: str) -> None:
    lines: list[str] = []
    arguments = ", ".join(_arguments(entry, code, lines))
    extension = entry.result_attributes & ("signext", "zeroext", "inreg")
    call = f"{extension} {entry.result} {entry.spelling}({arguments})"
    if may_throw := not code.is_kernel and "nounwind" not in entry.attributes:
        declare_catching(entry.module)
    lines += catching(call, entry.result.text, may_throw)
    parameters = "".join(f"ptr %p{number}, " for number in range(len(code.parameters)))
    personality = PERSONALITY if may_throw else ""
    header = f"define i1 @{symbol}({parameters}ptr %result) alwaysinline convergent {personality}"
    ir.parse_into(entry.module, "\n".join([header + " {", "start:", *lines, "}"]))


def _refuse_state(module: Module, code: NativeCode) -> None:
    """There is no program for these to belong to."""
    for value in filter(None, map(module.globals.get, code.imports)):
        is_static = value.name.startswith("pj_import_")
        if not value.is_defined and (is_static or code.is_kernel):
            what = "a static variable" if is_static else f"the variable `{value.name}`"
            raise CompileError(
                f"{code.name} uses {what}, which only a program built with proteus-cc can "
                "hold; make it const, or pass it as an argument"
            )


def _read_bitcode(
    native: NativeCode, backend: Backend, context: Context, effort: str, has_tables: bool
) -> Code:
    from .clang import read_native, settled

    code = read_native(replace(native, imports=()), backend, context)
    if not native.is_kernel:
        report_faults(code.ir)
    code = settled(code, native, backend, effort, folds_any=has_tables)
    _refuse_state(code.ir, native)
    # Its flags have had their effect, and would clash with those of the Python side.
    code.ir.metadata.pop("!llvm.module.flags", None)
    return code


def hosted(
    native: NativeCode,
    symbol: str,
    backend: Backend,
    context: Context,
    effort: str,
    has_tables: bool,
) -> tuple[Code, ir.Attributes]:
    """The code that defines `symbol`, and the attributes that its launcher must take over."""
    if isinstance(native, CudaKernel):
        from .cuda import read_cuda

        code = read_cuda(native, backend, context)
        if effort == HIGH:
            force_inlining(entry_of(code.ir), is_gpu=True)
    else:
        code = _read_bitcode(native, backend, context, effort, has_tables)
    module, entry = code.ir, entry_of(code.ir)
    names = [
        n for n in entry.attributes if n.startswith(_INHERITED) and not n.startswith(_INFERRED)
    ]
    entry.convention, entry.linkage = "" if entry.is_kernel else entry.convention, "internal"
    entry.attributes = entry.attributes - {"noinline"} + "alwaysinline"
    for parameter in entry.parameters:
        parameter.attributes -= {"nvvm.grid_constant"}
    for value in module.globals.values():
        if value.linkage == "available_externally":
            value.linkage = "internal"
    _add_thunk(entry, native, symbol)
    return code, entry.attributes & names
