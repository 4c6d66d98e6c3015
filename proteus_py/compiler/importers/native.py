"""What the importers of a NativeCode share: its job's facts become what is known of its entry."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...core.behaviour import VARIABLE, Behaviour, Table
from ...core.candidate import read_tuning
from ...core.directives import true_sizes
from ...core.errors import CompileError
from ...core.job import Compiled, Fact, Geometry, Job, Shape
from ...core.native import ENTRY, Fold, NativeCode
from ...core.provenance import native_provenance
from ...ir import Function, Module
from ..backends.interface import Backend
from ..code import Code
from ..kernel import Declared, Kernel
from ..linking.links import links_of
from ..passes.fold_values import Known, Where
from ..passes.guarded_tables import Guarded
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


def _guarded_fold(fold: Fold, value: bytes) -> Guarded:
    size = fold.type.size
    holes = [(start + at, n) for start in range(0, len(value), size) for at, n in fold.padding]
    unit = min(size, 8) if fold.type.kind in ("int", "uint", "float", "pointer") else 1
    return Guarded(fold.argument, (), fold.offset, value, holes, math.gcd(unit, fold.offset))


def _guarded_table(entry: Function, native: NativeCode, table: Table, data: bytes) -> Guarded:
    is_variable = table.argument == VARIABLE
    root = native.imports[table.offset] if is_variable else table.argument
    is_member = not is_variable and "byval" in entry.parameters[table.argument].attributes
    path = (table.offset,) * is_member
    return Guarded(root, path, table.start, data, table.holes, table.unit)


class NativeImporter(Importer):
    def __init__(self, job: Job[NativeCode]) -> None:
        check_kind(native := job.code, job.target)
        if len(job.facts) != len(native.folds):
            raise CompileError(
                f"{native.name} folds {len(native.folds)} values, not {len(job.facts)}"
            )
        self.job, self.native = job, replace(native, link=job.link + native.link)
        self.name, self.target = native.name, target_for([native.architecture], job.target)
        self.tuning = read_tuning(job.tuning)

    def kernel_of(self, code: Code, backend: Backend) -> Kernel:
        """`code` has the function as ENTRY."""
        job, native, entry = self.job, self.native, entry_of(code.ir)
        guarded, facts = [_guarded_table(entry, native, *each) for each in job.tables], [*job.facts]
        for number, fold in enumerate(native.folds if backend.guards_tables else ()):
            if fold.indirect and (value := facts[number].constant):
                guarded.append(_guarded_fold(fold, value))
                facts[number] = Fact()
        return Kernel(
            native.name,
            code,
            ENTRY,
            ENTRY,
            list(_known(entry, native, facts)),
            Shape(*true_sizes(native.directives, job.shape.block, job.shape.grid)),
            Geometry.of(job.shape),
            self.tuning,
            fastmath=native.fastmath,
            imports=native.imports,
            links=links_of(native),
            declared=Declared.of(native),
            guarded=guarded,
            behaviour=Behaviour(tables=tuple(replace(t, size=len(data)) for t, data in job.tables)),
            is_rival=not native.externals,
        )

    def completed(self, compiled: Compiled, kernel: Kernel) -> Compiled:
        return replace(compiled, provenance=native_provenance(self.job).packed())
