"""Finds the annotated functions of a translation unit, and makes the NativeCode of each."""

import gc
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

from proteus_py import ir
from proteus_py.core.native import CType, Fold, NativeCode, NativeParameter

from . import Declared, llvm
from .annotations import Annotation, find_annotations, restore_annotations
from .debug_info import VOID, DebugInfo, Location
from .device import obstacle_on_device, reads_block, reads_grid, undefined_on_device
from .excerpt import (
    SYMBOL,
    Unspecializable,
    cut_out,
    entry_of,
    is_device,
    is_placeholder,
    obstacle_to_copying,
)
from .floats import float_modes
from .folds import Folds
from .lambdas import Lambdas
from .markers import Parameter, marker_kind
from .parameters import trace_parameters
from .stub import Stub, argument_size
from .without_debug_info import c_type_of, source_name
from .writes import Writes, writes_through

_LAUNCH_STUB = "__device_stub__"
_NOT_PUBLIC = ("private", "internal", "linkonce_odr", "available_externally")
_FUNCTIONS_PER_COLLECTION = 32


@dataclass(frozen=True)
class Extracted:
    symbol: str  # in the unit
    code: NativeCode | None  # None if it stays generic; a warning then says why
    imports: tuple[str, ...]  # the unit's symbols for code.imports
    file: str
    line: int
    warnings: tuple[str, ...] = ()  # each begins with a file and a line
    is_guessed: bool = False  # nobody asked for it, so nobody is told if it stays generic
    stub: Stub | None = None  # for `add_dispatch` to install, if it is a host function
    refusal: str = ""  # why there is no code


def _functions_with_markers(module: ir.Module) -> set[str]:
    markers = {(each, True) for each in module.functions if marker_kind(each.name)}
    return {
        function.name
        for function in (module.definitions if markers else ())
        if function.mentions("proteus") and not markers.isdisjoint(function.direct_uses())
    }


def _is_compiled_here(function: ir.Function) -> bool:
    """A host body that is only for inlining counts, or its callers would run generic code."""
    is_foreign = is_device(function.module) and function.linkage == "available_externally"
    return not is_foreign and _LAUNCH_STUB not in function.name


def _is_entry_point(function: ir.Function) -> bool:
    return function.is_kernel if is_device(function.module) else function.linkage not in _NOT_PUBLIC


def _is_worth_guessing(function: ir.Function) -> bool:
    """A host function's stub costs nanoseconds and keeps it from being inlined."""
    if is_device(function.module):
        return function.is_kernel
    has_loop = bool(function.attachments("llvm.loop"))
    return has_loop and function.name != "main" and _is_entry_point(function)


class _Unit:
    def __init__(
        self,
        module: ir.Module,
        unannotated: bool,
        standalone: bool,
        guess: Callable[[str], bool] | None,
        declared: Sequence[Declared],
        has_ptx: bool,
    ) -> None:
        self._module, self._standalone, self._has_ptx = module, standalone, has_ptx
        self._debug, self._layout = DebugInfo(module), ir.DataLayout(module)
        self._is_device, defined = is_device(module), module.definitions
        self._annotations = find_annotations(module)
        restore_annotations(self._annotations, declared, module, self._debug)
        self._marked = _functions_with_markers(module)
        asked = self._marked.union(self._annotations)
        self._lambdas = Lambdas(module, self._debug, asked)
        # A lambda is copied into whatever calls it: that is what the caller is specialized for.
        lambdas = {f.name for f in defined if f.name in asked and self._lambdas.closure_of(f)}
        self._dispatched = asked - lambdas
        asked.update(function.name for function in self._lambdas.receivers())
        if unannotated:
            asked.update(each.name for each in defined if _is_entry_point(each))
        self._guessed = {
            each.name
            for each in defined
            if guess and each.name not in asked and guess(each.name) and _is_worth_guessing(each)
        }
        asked |= self._guessed
        self.functions = [
            each
            for each in defined
            if each.name in asked and _is_compiled_here(each) and self._is_specialized_itself(each)
        ]

    def _is_specialized_itself(self, function: ir.Function) -> bool:
        """A device lambda's annotation acts on the kernels that receive it."""
        is_device_lambda = self._is_device and self._lambdas.closure_of(function)
        return not is_device_lambda or function.name in self._marked

    def _obstacle(self, function: ir.Function) -> str | None:
        if self._is_device and not function.is_kernel:
            return "on a GPU only a __global__ function is specialized; annotate the kernel"
        if function.name in self._annotations and self._annotations[function.name].is_lost:
            return "clang dropped its annotation; put that on the function's first declaration"
        if function.is_variadic:
            return "it takes a variable number of arguments"
        if "returns_twice" in function.attributes:
            return "it can return twice"
        return obstacle_to_copying(function)

    def _native_parameter(self, parameter: Parameter) -> NativeParameter:
        pieces = tuple((piece.argument, piece.offset, piece.indirect) for piece in parameter.pieces)
        return NativeParameter(parameter.name, self._debug.c_type(parameter.type), pieces)

    def _result(self, function: ir.Function) -> CType:
        if self._debug.signature(function.subprogram) != [VOID]:
            return self._debug.c_type(self._debug.signature(function.subprogram)[0])
        for argument in function.parameters:
            if returned := argument.attributes.get("sret"):
                return c_type_of(self._layout, ir.parse_type(returned))
        return c_type_of(self._layout, function.result, function.result_attributes)

    def _specializable(self, function: ir.Function, name: str, location: Location) -> Extracted:
        module, debug = self._module, self._debug
        if obstacle := self._obstacle(function):
            raise Unspecializable(obstacle)
        parameters, markers = trace_parameters(self._layout, debug, function)
        excerpt = cut_out(function, self._dispatched, self._standalone)
        stub = Stub(function)

        @cache
        def simplified() -> ir.Module:
            return llvm.simplify(excerpt.parsed())

        @cache
        def writes(argument: int) -> Writes:
            return writes_through(entry_of(simplified()), argument)

        @cache
        def protection() -> Callable[[Fold], Fold]:
            if self._standalone:  # a caller in Python knows each array's extent, and compares them
                return lambda fold: fold
            from .aliasing import Aliases  # few files fold memory

            return Aliases(entry_of(simplified()), stub, excerpt).protected

        has_x87 = module.triple.startswith("x86")
        folds = Folds(name, debug, has_x87, writes, lambda fold: protection()(fold))
        annotation = self._annotations.get(function.name, Annotation(location, ()))
        folds.add_annotated(annotation, parameters)
        for marker in markers:
            folds.add_marked(marker)
        for parameter in parameters:
            folds.add_captures(self._lambdas, parameter)
        copy = excerpt.parsed()
        declared = (module.function(each.name) for each in copy.functions if not each.is_defined)
        externals = [each.name for each in declared if each and is_placeholder(each)]
        needs_bitcode = bool(externals) or not self._has_ptx
        if (is_guessed := function.name in self._guessed) and needs_bitcode:
            from proteus_py.compiler.analysis.worth_folding import worth_folding

            worthwhile = worth_folding(entry_of(simplified()))
            for parameter in parameters:
                folds.add_guessed(parameter, worthwhile)
            if not folds.folds and not self._is_device:
                raise Unspecializable("none of its arguments matters")
        fastmath, uses_floats = float_modes(copy)
        # Libraries pass pointers to functions around, which inlining then turns into calls.
        may_be_refused = self._is_device and needs_bitcode and obstacle_on_device(copy)
        if may_be_refused and self._standalone:  # pj.load takes link inputs
            externals = undefined_on_device(simplified())
        if may_be_refused and (obstacle := obstacle_on_device(simplified(), externals)):
            raise Unspecializable(obstacle)
        processor = function.attributes.get("target-cpu", "")
        code = NativeCode(
            name=name,
            symbol=SYMBOL,
            is_kernel=function.is_kernel,
            bitcode=llvm.to_bitcode(excerpt.text) if needs_bitcode else b"",
            parameters=tuple(self._native_parameter(p) for p in parameters),
            result=self._result(function),
            argument_sizes=tuple(argument_size(self._layout, p) for p in function.parameters),
            folds=tuple(folds.folds),
            imports=tuple(excerpt.imports.values()),
            names=excerpt.names,
            reads_block=self._is_device and reads_block(copy),
            reads_grid=tuple(self._is_device and reads_grid(copy, n) for n in range(3)),
            architecture=processor if processor.startswith(("sm_", "gfx")) else "",
            is_guessed=is_guessed,
            externals=tuple(externals),
            fastmath=fastmath,
            uses_floats=uses_floats,
        )
        return Extracted(
            function.name,
            code,
            tuple(excerpt.imports),
            location.file,
            location.line,
            tuple(folds.warnings),
            is_guessed,
            None if self._is_device else stub,
        )

    def extract(self, function: ir.Function) -> Extracted:
        name = self._debug.name(function.subprogram) or source_name(function.name)
        location = self._debug.location(function.subprogram)
        if not function.subprogram and function.name in self._annotations:
            location = self._annotations[function.name].location
        try:
            return self._specializable(function, name, location)
        except Unspecializable as reason:
            warning = f"{location}: {name} stays generic, because {reason}"
            is_guessed = function.name in self._guessed
            warnings = () if is_guessed else (warning,)
            found = Extracted(function.name, None, (), location.file, location.line, warnings)
            return replace(found, is_guessed=is_guessed, refusal=str(reason))


def extract(
    module: ir.Module,
    unannotated: bool = False,
    standalone: bool = False,
    guess: Callable[[str], bool] | None = None,
    declared: Sequence[Declared] = (),
    has_ptx: bool = False,
) -> list[Extracted]:
    """`module` is one unit, for the host or for one GPU architecture, built with CLANG_FLAGS.
    With `unannotated`, every kernel or public function counts as if it had a bare annotation.
    `standalone` is for a bundle, which has no program to import from.
    `guess` says, by its symbol, whether to choose the folds of a function with no annotation.
    `declared` are the annotations of the source, some of which the IR may lack.
    With `has_ptx` the caller has the code, so only a caller of a link input gets bitcode."""
    # An older clang lists its kernels and their bounds apart, which LLVM upgrades as it reads.
    if "!nvvm.annotations" in module.metadata:
        module = llvm.upgraded(module)
    unit = _Unit(module, unannotated, standalone, guess, declared, has_ptx)
    found: list[Extracted] = []
    for function in unit.functions:
        found.append(unit.extract(function))
        # The collector is off for speed, but parsed IR is full of cycles.
        if len(found) % _FUNCTIONS_PER_COLLECTION == 0:
            gc.collect(0)
    return found
