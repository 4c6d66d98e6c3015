"""Imports the IR of the Python front end, with the native functions that it calls.

That IR is the code of one thread, and names no target. The back end supplies a launcher around it,
and the `proteus.*` functions that it calls.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ... import ir
from ...core import abi
from ...core.candidate import read_tuning
from ...core.directives import is_cooperative, with_true_shape
from ...core.errors import CompileError
from ...core.job import Compiled, Geometry, Job, cuda_kernel_in
from ..backends.arguments import shared_layout
from ..backends.interface import Backend
from ..code import Code, Context
from ..kernel import Declared, Kernel
from ..linking.links import links_of
from ..passes.fold_values import Known, Where
from ..targets import target_for
from .interface import Importer

_PREFIX = "proteus."
# Conversions of 16-bit floats, which the IR holds as i16. Other operations use them.
_CONVERSIONS = {
    **dict.fromkeys(("widen.f16", "widen.bf16"), ("float", "i16")),
    **dict.fromkeys(("narrow.f16", "narrow.bf16"), ("i16", "float")),
}


def _operations(job: Job, backend: Backend, modules: Iterable[ir.Module]) -> str:
    """IR that defines each `proteus.*` function that the modules call."""
    wanted: dict[str, tuple[object, ...]] = {
        each.name.removeprefix(_PREFIX): (each.result, *(p.type for p in each.parameters))
        for module in modules
        for each in module.functions
        if each.name.startswith(_PREFIX) and not each.is_defined
    }
    if not wanted:
        return ""
    bodies, services = backend.operations(job.code.logs)
    definitions, declarations = [services], {}
    for name, (result, *types) in {**wanted, **_CONVERSIONS}.items():
        arguments = ", ".join(f"{type_} %{n}" for n, type_ in enumerate(types))
        if name in bodies:
            body = bodies[name]
        elif name.startswith(("math.", "fast.")):
            mode, function, suffix = name.split(".")
            symbol = backend.math_function(function, int(suffix[1:]), mode == "fast")
            # LLVM must not know libm's functions: it would fold them with other roundings.
            pure = (
                "" if backend.is_gpu else "nobuiltin nounwind willreturn memory(none) speculatable"
            )
            declarations[symbol] = f"declare {result} @{symbol}({arguments}) {pure}"
            body = f"%r = call {result} @{symbol}({arguments})\nret {result} %r"
        else:
            raise CompileError(
                f"{job.code.name} calls `{_PREFIX}{name}`, which {job.target} does not have"
            )
        definitions.append(
            f"define linkonce_odr {result} @{_PREFIX}{name}({arguments}) "
            f"alwaysinline convergent nounwind {{\n{body}\n}}"
        )
    return "\n".join([*definitions, *declarations.values()])


def _known(job: Job) -> Iterator[Known]:
    """The body's first argument is the thread."""
    for number, (parameter, fact) in enumerate(zip(job.code.parameters, job.facts, strict=True), 1):
        if fact.constant is not None:
            is_table = parameter.type == "ptr"
            where = Where.COPY if is_table else Where.VALUE
            yield Known(number, where, fact.constant, is_table=is_table)


def _local_bytes(module: ir.Module) -> int:
    """The stack that the locals of all functions take together, as far as their sizes are fixed."""
    layout = ir.DataLayout(module)
    return sum(
        layout.size(each.element) * math.prod(getattr(n, "value", 1) for n in each.operands)
        + each.align
        for function in module.definitions
        if function.mentions("alloca")
        for each in function.instructions()
        if each.opcode == "alloca"
    )


class PythonImporter(Importer):
    def __init__(self, job: Job) -> None:
        loaded = {
            n: builds for n, builds in enumerate(job.code.linked) if not isinstance(builds, str)
        }
        built = {build.architecture for builds in loaded.values() for build in builds}
        self.name, self.target = job.code.name, target_for(built, job.target)
        self._job, self._natives = replace(job, target=self.target), {}
        self._launched = job.shape  # a kernel's attributes may give its threads another
        if loaded:
            from .hosted import choose  # most workers never need it

            self._natives = {n: choose(builds, self.target) for n, builds in loaded.items()}
        # One that `pj.load` has made a Python kernel around.
        self._hosted = next((code for code in self._natives.values() if code.is_kernel), None)
        if self._hosted:
            self._job = with_true_shape(self._job, self._hosted.directives)

    def _bodies(self, backend: Backend, context: Context) -> Iterator[Code]:
        yield backend.adopt(self._job.code.ir, context)
        for number, linked in enumerate(self._job.code.linked):
            if isinstance(linked, str):
                other = backend.adopt(linked, context)
                other.ir.globals[abi.BODY].rename(f"linked.{number}")
                yield other

    def read(self, backend: Backend, context: Context) -> Kernel:
        job, code, tuning = self._job, self._job.code, read_tuning(self._job.tuning)
        body, *parts = bodies = list(self._bodies(backend, context))
        if operations := _operations(job, backend, (each.view for each in bodies)):
            parts.append(backend.adopt(operations, context))
        attributes, known = ir.NO_ATTRIBUTES, list(_known(job))
        has_tables = any(each.is_table for each in known)
        for number, native in self._natives.items():
            from .hosted import hosted

            part, attributes = hosted(
                native, f"linked.{number}", backend, context, tuning.effort, has_tables
            )
            parts.append(part)
        if code.externals:
            from ..linking.bitcode import externals_of

            parts.append(externals_of(code, backend, context))
        code = replace(code, linked=tuple((each,) for each in self._natives.values()))
        loaded = cuda_kernel_in(code)
        return Kernel(
            code.name,
            body,
            abi.BODY,
            code.symbol,
            known,
            job.shape,
            Geometry.of(self._launched, backend.extra_shared_bytes(job)),
            tuning,
            fastmath=code.fastmath or any(each.fastmath for each in self._natives.values()),
            parts=parts,
            launcher=backend.launcher(job, attributes),
            imports=loaded.imports if loaded else (),
            exports=loaded.exports if loaded else (),
            links=links_of(code),
            declared=Declared.of(self._hosted) if self._hosted else Declared(),
            line_info=code.line_info,
        )

    def completed(self, compiled: Compiled, kernel: Kernel) -> Compiled:
        code = self._job.code
        is_mixed = bool(self._natives or code.externals)
        if self._hosted:
            from ..cuda.tensor_maps import check_tensor_maps

            check_tensor_maps(self._hosted, compiled)
            if is_cooperative(compiled.ptx or ""):
                geometry = replace(compiled.geometry, is_cooperative=True)
                compiled = replace(compiled, geometry=geometry)
        # On a GPU, a callee may have shared memory of its own.
        if not (is_mixed and kernel.code.context.is_gpu):
            compiled = replace(compiled, shared_bytes=shared_layout(self._job)[1])
        if is_mixed and code.blockwise and not kernel.code.context.is_gpu:
            compiled = replace(compiled, stack_bytes=_local_bytes(kernel.code.view))
        names = [each.name for each in kernel.code.view.functions] if is_mixed else []
        calls = sum(not name.startswith(("llvm.", "proteus_")) for name in names) > 1
        brief = code.is_function and not compiled.has_loops and not calls
        return replace(compiled, brief=brief)
