"""Imports the bitcode that clang or flang made of a function.

The generic code is simplified first, much as in the program's own build. That settles how it
rounds, and leaves plain loads in the entry point in place of C++'s layers of closures and copies.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...core.candidate import read_tuning
from ...core.directives import true_sizes
from ...core.effort import HIGH
from ...core.errors import CompileError
from ...core.job import Compiled, Fact, Geometry, Job, Shape
from ...core.native import ENTRY, Fold, NativeCode
from ...core.provenance import native_provenance
from ...ir import Function, Module
from ..backends.interface import Backend
from ..code import Code, Context
from ..kernel import Declared, Kernel
from ..linking.links import links_of
from ..optimizer import simplify
from ..passes.float_guards import guard_floats
from ..passes.fold_values import Known, Where
from ..passes.half_overflows import keep_half_overflows
from ..passes.import_table import declare_imports
from ..passes.inlining import allow_optimizing, force_inlining
from ..passes.linkage import drop_lists, drop_locality
from ..passes.math_calls import release_math, simplified_around_math
from ..passes.pin_fusions import has_contraction, keep_unoptimized_apart, pin_fusions
from ..passes.poison_guards import guard_poison
from ..passes.pragmas import hold_pragmas, release_pragmas
from ..passes.shared_arrays import hide_shared_arrays
from ..targets import CPU, check_target, target_for
from .interface import Importer


def check_kind(code: NativeCode, target: str) -> None:
    if code.is_kernel == (check_target(target) == CPU):
        kind = "a CUDA kernel" if code.is_kernel else "a host function"
        raise CompileError(f"{code.name} is {kind}, and cannot be compiled for {target}")


def entry_of(module: Module) -> Function:
    entry = module.function(ENTRY)
    assert entry
    return entry


def _make_entry(module: Module, native: NativeCode) -> None:
    """If the function calls itself, with other arguments, the entry point is a copy."""
    original = module.function(native.symbol)
    if not (original and original.is_defined):
        raise CompileError(f"the bitcode of {native.name} does not define `{native.symbol}`")
    if original.users:
        module.add(original.clone(ENTRY)[0])
    else:
        original.rename(ENTRY)
    entry_of(module).linkage = "external"
    # An import may have a body, for LLVM to look into. Its address stays the program's.
    for value in filter(None, map(module.globals.get, native.imports)):
        if value.is_defined:
            value.linkage = "available_externally"


def _guard(module: Module, native: NativeCode, folds_any: bool, is_unoptimized: bool) -> None:
    guard_poison(module, native.is_kernel)
    if native.is_kernel or native.fastmath:
        return
    places = [fold.place for fold in native.folds if fold.place]
    folded = {fold.argument for fold in native.folds}  # a struct passed by value is a pointer too
    folded.update(place.root for place in places if isinstance(place.root, int))
    if folds_any:
        folded.update(range(len(native.argument_sizes)))
    guard_floats(module, folded, any(len(place.offsets) > 1 for place in places), is_unoptimized)


def read_native(native: NativeCode, backend: Backend, context: Context) -> Code:
    """Its module as it was built, with the function as ENTRY."""
    code = Code(context, native.bitcode)
    if (triple := code.llvm.triple).partition("-")[0] != context.machine.triple.partition("-")[0]:
        raise CompileError(f"{native.name} was built for {triple}; build it again")
    if native.link or native.externals:
        from ..linking.bitcode import link_inputs

        link_inputs(code, native, backend)
    module = code.ir
    drop_lists(module)
    drop_locality(module)
    _make_entry(module, native)
    hide_shared_arrays(module)
    hold_pragmas(module)
    keep_half_overflows(module)
    if native.is_kernel:
        declare_imports(module, native)
    backend.open_native(entry_of(module), native)
    return code


def settled(
    code: Code, native: NativeCode, backend: Backend, effort: str, folds_any: bool = False
) -> Code:
    """Brings what `read_native` gave to a form that has the same answers whatever is folded.
    `folds_any` is for a caller that may fold what any pointer points to. Consumes `code`."""
    if not native.is_kernel:
        keep_unoptimized_apart(code.ir)
    contracts, is_unoptimized = has_contraction(code.ir), allow_optimizing(code.ir)
    fusing = backend, contracts, native.fastmath, native.built_by_nvcc
    guards_first = is_unoptimized and not native.is_kernel
    if guards_first:  # even the source's own constants were not folded
        code.run("sroa")
        pin_fusions(code.ir, *fusing)
        _guard(code.ir, native, folds_any, is_unoptimized)
    code.internalize([ENTRY])
    backend.link_math(code, native.precise_sqrt)
    code = simplified_around_math(code)
    pin_fusions(code.ir, *fusing)
    inlines = effort == HIGH and force_inlining(entry_of(code.ir), native.is_kernel)
    backend.settle_native(code.ir)
    if not guards_first:
        _guard(code.ir, native, folds_any, is_unoptimized)
    if inlines:
        simplify(code)
    release_math(code.ir)
    release_pragmas(code.ir)
    return code


def _is_table(fold: Fold) -> bool:
    return fold.count != 1 or fold.count_argument >= 0 or fold.type.kind in ("struct", "array")


def _known(entry: Function, native: NativeCode, facts: Sequence[Fact]) -> Iterator[Known]:
    for fold, fact in zip(native.folds, facts, strict=True):
        if not fold.place and not 0 <= fold.argument < len(entry.parameters):
            raise CompileError(f"{native.name} has no argument for `{fold.name}`; build it again")
        if not (value := fact.constant):
            continue
        if fold.place and not fold.place.offsets:
            yield Known(fold.place.root, Where.PRESENCE, value)
        elif fold.place:
            *path, offset = fold.place.offsets
            yield Known(fold.place.root, Where.MEMORY, value, offset, tuple(path), _is_table(fold))
        else:
            is_struct = entry.parameters[fold.argument].attributes & ("byval", "byref")
            where = Where.MEMORY if fold.indirect or is_struct else Where.VALUE
            yield Known(fold.argument, where, value, fold.offset, is_table=_is_table(fold))


class ClangImporter(Importer):
    def __init__(self, job: Job[NativeCode]) -> None:
        check_kind(native := job.code, job.target)
        if len(job.facts) != len(native.folds):
            raise CompileError(
                f"{native.name} folds {len(native.folds)} values, not {len(job.facts)}"
            )
        self._job, self._native = job, replace(native, link=job.link + native.link)
        self.name, self.target = native.name, target_for([native.architecture], job.target)

    def read(self, backend: Backend, context: Context) -> Kernel:
        job, native, tuning = self._job, self._native, read_tuning(self._job.tuning)
        code = settled(read_native(native, backend, context), native, backend, tuning.effort)
        return Kernel(
            native.name,
            code,
            ENTRY,
            ENTRY,
            list(_known(entry_of(code.ir), native, job.facts)),
            Shape(*true_sizes(native.directives, job.shape.block, job.shape.grid)),
            Geometry.of(job.shape),
            tuning,
            fastmath=native.fastmath,
            imports=native.imports,
            links=links_of(native),
            declared=Declared.of(native),
        )

    def completed(self, compiled: Compiled, kernel: Kernel) -> Compiled:
        return replace(compiled, provenance=native_provenance(self._job).packed())
