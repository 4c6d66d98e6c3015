"""Puts a native function inside a Python kernel or function, which is how `pj.load` runs it.

The Python side calls `i1 @linked.N(ptr, ..., ptr)` with the bytes of each parameter and room for
the result, and learns whether an exception was thrown. It folds values as for any Python kernel,
and inlining brings them to the native code.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import llvmlite.binding as llvm

from ... import ir
from ...core.candidate import read_tuning
from ...core.errors import CompileError
from ...core.ir_syntax import leading_type, split
from ...core.job import Job
from ...core.native import ENTRY, NativeCode
from ...ir.faults import may_fault, report_faults
from ..passes import machine_for, parse, rewritten, run
from ..targets import is_amd
from .assumed_sizes import with_checked_accesses
from .exceptions import DECLARATIONS, PERSONALITY, catching
from .launch import fold_launch
from .linkage import check_references
from .stages import check_kind, release, settled, with_sized_arrays
from .text import Function, edit_functions, named

_INHERITED = re.compile(
    r'"(?:nvvm\.\w+|amdgpu-(?!no-|agpr-)[\w-]+|denormal-fp-math(?:-f32)?)"(?:="[^"]*")?'
)
_BOUNDS = re.compile(r'"(?:nvvm\.maxntid|amdgpu-flat-work-group-size)"="[^"]*"')
_RESULT_ATTRIBUTES = re.compile(r"\b(?:signext|zeroext|inreg)\b")


def _generation(architecture: str) -> int:
    return int(re.sub(r"\D", "", architecture) or 0)


def choose(builds: Sequence[NativeCode], target: str) -> NativeCode:
    """The build for the newest architecture that `target` can run."""
    check_kind(builds[0], target)
    fitting = [
        code
        for code in builds
        if _generation(code.architecture) <= _generation(target)
        and (not code.architecture.endswith("a") or code.architecture == target)
        and (code.architecture == target or not (is_amd(code.architecture) or is_amd(target)))
    ]
    if not fitting:
        built = ", ".join(code.architecture for code in builds)
        raise CompileError(
            f"{builds[0].name} was built for {built}; build it with --offload-arch={target}"
        )
    return max(fitting, key=lambda code: _generation(code.architecture))


def _arguments(entry: Function, code: NativeCode, lines: list[str]) -> Iterator[str]:
    sources = {
        argument: (f"%p{number}", offset, is_indirect)
        for number, parameter in enumerate(code.parameters)
        for argument, offset, is_indirect in parameter.pieces
    }
    for number, parameter in enumerate(entry.parameters):
        typed = " ".join(split(parameter, " ")[:-1])
        if " sret(" in parameter:
            yield f"{typed} %result"
        elif number in sources:
            base, offset, is_indirect = sources[number]
            lines.append(f"%at{number} = getelementptr i8, ptr {base}, i64 {offset}")
            if is_indirect or re.search(r" by(val|ref)\(", parameter):
                yield f"{typed} %at{number}"
            else:
                lines.append(
                    f"%a{number} = load {leading_type(parameter)}, ptr %at{number}, align 1"
                )
                yield f"{typed} %a{number}"
        else:
            raise CompileError(f"{code.name} takes an argument that Python cannot supply")


def _thunk(entry: Function, code: NativeCode, symbol: str, module: str) -> str:
    lines: list[str] = []
    arguments = ", ".join(_arguments(entry, code, lines))
    result = split(entry.start, " ")[-1]
    extension = " ".join(_RESULT_ATTRIBUTES.findall(entry.start))
    call = f"{extension} {result} {entry.name}({arguments})"
    may_throw = not code.is_kernel and "nounwind" not in entry.attributes
    lines += catching(call, result, may_throw)
    needs = [
        f"declare {declaration}"
        for name, declaration in DECLARATIONS.items()
        if may_throw and not re.search(rf"^declare .*@{name}\(", module, re.MULTILINE)
    ]
    parameters = "".join(f"ptr %p{number}, " for number in range(len(code.parameters)))
    personality = PERSONALITY if may_throw else ""
    header = f"define i1 @{symbol}({parameters}ptr %result) alwaysinline convergent {personality}"
    return "\n".join([*needs, header + " {", "start:", *lines, "}"])


def _refuse_state(module: Any, code: NativeCode) -> None:
    """There is no program for these to belong to."""
    for value in (*module.global_variables, *module.functions):
        if value.is_declaration and value.name in code.imports:
            is_static = value.name.startswith("pj_import_")
            if is_static or code.is_kernel:
                what = "a static variable" if is_static else f"the variable `{value.name}`"
                raise CompileError(
                    f"{code.name} uses {what}, which only a program built with proteus-cc can "
                    "hold; make it const, or pass it as an argument"
                )


def _with_faults_reported(code: NativeCode, target: str, context: Any) -> NativeCode:
    if code.link or code.externals:
        from ..linking.bitcode import with_inputs

        code = replace(with_inputs(code, target, context), link=(), externals=())
    with llvm.parse_bitcode(code.bitcode, context) as module:
        text = str(module)
    if not may_fault(text):
        return code
    report_faults(model := ir.parse_module(text))
    with parse(ir.print_module(model), llvm.create_context()) as module:
        return replace(code, bitcode=module.as_bitcode())


def _guest(
    code: NativeCode, symbol: str, job: Job, libdevice: str, context: Any
) -> tuple[Any, str]:
    """The module that defines `symbol`, and the attributes that its caller must take over."""
    machine, inherited, effort = machine_for(job.target), [], read_tuning(job.tuning).effort
    own = replace(code, imports=())
    own = own if code.is_kernel else _with_faults_reported(own, job.target, context)
    facts = zip(job.code.parameters, job.facts, strict=True)
    has_tables = any(parameter.type == "ptr" and fact.constant for parameter, fact in facts)
    module = settled(own, job.target, libdevice, context, effort, folds_any=has_tables)
    _refuse_state(module, code)

    def rewrite(text: str) -> str:
        def edit(functions: list[Function]) -> str:
            entry = named(functions, ENTRY)
            inherited.extend(_INHERITED.findall(entry.attributes))
            entry.start = entry.start.replace("define", "define internal").replace("ptx_kernel", "")
            entry.attributes = entry.attributes.replace("noinline", "") + " alwaysinline"
            entry.parameters = [p.replace(' "nvvm.grid_constant"', "") for p in entry.parameters]
            return _thunk(entry, code, symbol, text)

        # Its flags have had their effect, and would clash with those of the Python side.
        text = re.sub(r"^!llvm\.module\.flags = .*", "", text, flags=re.MULTILINE)
        return edit_functions(release(text).replace(" available_externally ", " internal "), edit)

    module = rewritten(module, rewrite, machine, context)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    return module, " ".join(inherited)


def with_native_code(module: Any, job: Job, libdevice: str, context: Any) -> Any:
    machine, attributes, codes = machine_for(job.target), "", []
    for number, builds in enumerate(job.code.linked):
        if not isinstance(builds, str):
            codes.append(code := choose(builds, job.target))
            guest, attributes = _guest(code, f"linked.{number}", job, libdevice, context)
            module.link_in(guest)
            module.get_function(f"linked.{number}").linkage = "internal"
    run(module, machine, "always_inliner", "global_dead_code_eliminate")

    def fold(functions: list[Function]) -> None:
        entry = named(functions, job.code.symbol)
        if not is_amd(job.target) or _BOUNDS.search(attributes):  # the kernel's own come first
            entry.attributes = _BOUNDS.sub("", entry.attributes)
        entry.attributes += " " + attributes
        fold_launch(entry, functions, job.shape.block, job.shape.grid, codes[0].max_registers)

    if codes[0].is_kernel:
        module = rewritten(module, lambda text: edit_functions(text, fold), machine, context)
        module = with_sized_arrays(module, job.target, context)
        check_references(module, codes[0])
        return module
    return with_checked_accesses(module, machine, context)
