"""Finds the marked procedures of a source, and makes the NativeCode of each."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from proteus_py import ir
from proteus_py.core.native import CType, NativeCode

from ..extraction import llvm
from ..extraction.excerpt import SYMBOL, Excerpt, Unspecializable, cut_out, obstacle_to_copying
from ..extraction.floats import float_modes
from ..extraction.functions import Extracted
from ..extraction.stub import Stub, argument_size
from .directives import Directive
from .folded_variables import Folds, Unfoldable
from .hlfir import MARKERS, Subprogram, read_subprograms
from .interface import describe, foldable_numbers
from .modifications import Members, Modifications
from .powers import fix_powers
from .variables import Scope, Variable

# Gives the name under which a bundle's library has a symbol of the unit.
Exported = Callable[[str], str]


def without_markers(text: str) -> str:
    module = ir.parse_module(text)
    for marker in filter(None, map(module.function, MARKERS)):
        for call in marker.calls():
            call.erase()
    return ir.print_module(module)


def export_imports(module: ir.Module, excerpt: Excerpt, exported: Exported) -> tuple[str, ...]:
    """Gives the imports of the parsed excerpt their names in the library, and returns those."""
    names = {module.globals[ours]: exported(theirs) for theirs, ours in excerpt.imports.items()}
    module.rename(names)
    return tuple(names.values())


def _make_literals_private(module: ir.Module) -> None:
    """A literal's symbol spells it out. The one that ends in a null is the source's path, for
    the messages of the runtime: it stays the program's own, and so out of the cache key."""
    for each in module.variables:
        if each.name.startswith("_QQcl") and each.kind == "constant" and each.is_defined:
            each.linkage = "private"
            if isinstance(text := each.initializer, ir.Literal) and (text.data or b"").endswith(
                b"\0"
            ):
                each.kind, each.value_type = "global", ir.types.I8
                each.initializer = ir.integer(ir.types.I8, 0)


def _in_source(names: Sequence[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    """Leaves out what the compiler made up, since the symbol of a literal may spell a path."""
    for ours, symbol in names:
        if found := re.fullmatch(r"_Q(?:[MSF][^A-Z]*)*(?:P|EC?)([^A-Z]+)|([^A-Z]+?)_?", symbol):
            yield ours, found[1] or found[2]


class Unit:
    def __init__(self, text: str, hlfir: str, directives: Sequence[Directive]) -> None:
        """`text` is the IR without its markers."""
        self.module = ir.parse_module(text)  # the stubs are for this one
        _make_literals_private(copy := ir.parse_module(text))
        self._functions = {each.name: each for each in copy.functions}  # to cut excerpts from
        self._subprograms = read_subprograms(hlfir)
        self.warnings: list[str] = []
        marked: dict[Subprogram, list[Directive]] = {each: [] for each in self._subprograms}
        for directive in directives:
            directive.items()
            if not (owners := self._around(directive)):
                self.warnings.append(
                    f"{directive}: this directive is in no procedure; put it after the "
                    "subroutine or function statement of the definition"
                )
            for owner in owners:
                marked[owner].append(directive)
        self._marked = {each: own for each, own in marked.items() if own or each.calls_module}

    def _around(self, directive: Directive) -> list[Subprogram]:
        """The innermost. There are several if a file is included more than once."""
        path, spans = os.path.realpath(directive.file), defaultdict(list)
        for each in self._subprograms:
            file, first, last = each.span
            if each.is_defined and first < directive.line < last and os.path.realpath(file) == path:
                spans[first].append(each)
        return spans[max(spans)] if spans else []

    def _symbol(self, subprogram: Subprogram) -> str:
        """In the IR, where an external procedure has lost its prefix."""
        name = subprogram.symbol
        names = [f"{name[3:]}_", name[3:]] if name.startswith("_QP") else []
        return next((each for each in names if each in self._functions), name)

    def _modifications(self, subprogram: Subprogram, function: ir.Function) -> Modifications:
        reached = [subprogram]
        for caller in reached:
            symbols = caller.references
            reached += [s for s in self._subprograms if s.symbol in symbols and s not in reached]
        harmful = {
            self._symbol(each)
            for each in self._subprograms
            if not (each.is_pure or each.is_the_compilers)
        }
        has_objects = any(each.gives_objects_to_runtime for each in reached)
        return Modifications(cut_out(function), self._members, harmful, has_objects)

    @cached_property
    def _members(self) -> Members:
        members: Members = defaultdict(set)
        for subprogram in self._subprograms:
            for declaration in subprogram.operations("hlfir.declare"):
                if storage := subprogram.storage_of(declaration):
                    size = declaration.result_type.inner and declaration.result_type.inner.size
                    members[storage[0]].add((storage[1], size or 1 << 62))
        return dict(members)

    def _requests(
        self, subprogram: Subprogram, scope: Scope
    ) -> Iterator[tuple[str, str, Variable | str]]:
        """The place of each, what to fold, and the variable or what to say for the lack of one."""
        for directive in self._marked[subprogram]:
            for what, name in directive.items():
                lack = f"'{name}' is not folded in {subprogram.name}: there is no such variable"
                found: Sequence[Variable | str] = scope.named(name) or [lack]
                yield from ((str(directive), what, variable) for variable in found)
        for call in subprogram.operations("fir.call"):
            what = MARKERS.get(call.attribute(r"^ @(\w+)"), "")
            for position in range(len(call.operands) if what else 0):
                source = subprogram.origin_of(call, position)
                if not source or source.name != "fir.absent":
                    lack = f"argument {position + 1} of this call is not folded in "
                    lack += f"{subprogram.name}: it is not a whole variable or component"
                    yield call.place, what, scope.operand(call, position) or lack

    def _extract(
        self, subprogram: Subprogram, function: ir.Function, exported: Exported | None
    ) -> Extracted:
        name, own = subprogram.name, self.module.function(function.name)
        assert own
        if subprogram.symbol == "_QQmain":
            raise Unspecializable("it runs only once; mark the procedures that it calls")
        if obstacle := obstacle_to_copying(function):
            raise Unspecializable(obstacle)
        scope, modifications = (
            Scope(subprogram, function),
            self._modifications(subprogram, function),
        )
        dispatched = () if exported else set(map(self._symbol, self._marked))
        excerpt, stub = cut_out(function, dispatched), Stub(own)
        folds = Folds(stub, excerpt, modifications)
        for place, what, variable in self._requests(subprogram, scope):
            if isinstance(variable, str):
                self.warnings.append(f"{place}: {variable}")
                continue
            try:
                folds.add(what, variable)
            except Unfoldable as reason:
                subject = f"'{variable.name}'" if what == "value" else f"{what}({variable.name})"
                self.warnings.append(f"{place}: {subject} is not folded in {name}: {reason}")
        arguments, layout, copy = function.parameters, ir.DataLayout(self.module), excerpt.parsed()
        fastmath, uses_floats = float_modes(copy)
        imports = export_imports(copy, excerpt, exported) if exported else excerpt.imports.values()
        fix_powers(copy)
        code = NativeCode(
            name=name,
            symbol=SYMBOL,
            is_kernel=False,
            bitcode=llvm.to_bitcode(ir.print_module(copy)),
            parameters=tuple(foldable_numbers(subprogram, scope, modifications)),
            result=CType("void", 0, "void"),
            argument_sizes=(*(argument_size(layout, p) for p in arguments), *folds.loads.sizes),
            folds=tuple(folds.folds),
            imports=tuple(imports),
            names=tuple(_in_source(excerpt.names)),
            fastmath=fastmath,
            uses_floats=uses_floats,
            is_fortran=True,
        )
        if exported:
            folded = {fold.name for fold in code.folds}
            parameters, result, procedure = describe(
                subprogram, scope, modifications, folded, len(arguments)
            )
            code = replace(code, parameters=parameters, result=result, procedure=procedure)
        else:
            folds.check_overlap()
        file, line, _ = subprogram.span
        return Extracted(function.name, code, tuple(excerpt.imports), file, line, stub=stub)

    def extract(self, exported: Exported | None = None) -> list[Extracted]:
        """`exported` is for a bundle."""
        found = []
        for subprogram in self._marked:
            function = self._functions[self._symbol(subprogram)]
            calls = subprogram.operations("fir.call")
            marks = (call.place for call in calls if "@_QMproteusP" in call.text)
            subject = f"{next(map(str, (*self._marked[subprogram], *marks)))}: {subprogram.name}"
            try:
                found.append(self._extract(subprogram, function, exported))
            except Unspecializable as reason:
                self.warnings.append(f"{subject} stays generic, because {reason}")
            if subprogram.is_elemental_arithmetic and not exported:
                self.warnings.append(
                    f"{subject} takes less time than it costs to find its specialization for each "
                    "element; mark the procedure that applies it to an array instead"
                )
        return found
