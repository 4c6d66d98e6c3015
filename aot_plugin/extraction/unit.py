"""Finds the annotated functions of a translation unit, and makes the NativeCode of each."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from proteus_py.core.ir_syntax import leading_type, plain_name
from proteus_py.core.native import CType, NativeCode, NativeParameter

from . import Declared, llvm
from .aliasing import Aliases
from .annotations import Annotation, find_annotations, restore_annotations
from .debug_info import VOID, DebugInfo, Location
from .device import obstacle_on_device, reads_block, reads_grid, undefined_on_device
from .excerpt import SYMBOL, Unspecializable, cut_out, obstacle_to_copying
from .folds import Folds
from .guessing import sources_that_matter
from .ir_text import Function, Module
from .lambdas import Closure, Lambdas
from .layout import size_of
from .parameters import Parameter, marker_kind, trace_parameters
from .placeholders import placeholders_in
from .undescribed import c_type_of, source_name
from .writes import Writes, writes_through

_LAUNCH_STUB = "__device_stub__"
FAST_MATH = re.compile(r" (?:f\w+|call) (?:fast|reassoc) ")


@dataclass(frozen=True)
class Extracted:
    symbol: str  # in the unit
    code: NativeCode | None  # None if it stays generic; a warning then says why
    imports: tuple[str, ...]  # the unit's symbols for code.imports
    file: str
    line: int
    warnings: tuple[str, ...] = ()  # each begins with a file and a line
    closures: tuple[Closure, ...] = ()  # in its parameters
    is_guessed: bool = False  # nobody asked for it, so nobody is told if it stays generic
    readings: tuple[str, ...] = ()  # lines for its stub, which find the folds that have a place
    may_fold: str = "true"  # a value among those: whether this call leaves the folded memory alone


def uses_floats(text: str) -> bool:
    """Whether an excerpt computes with floats, and the user wants its very bits."""
    words = (" half", " bfloat", " float", " double", " x86_fp80", " fp128")
    return any(word in text for word in words) and not FAST_MATH.search(text)


def _functions_with_markers(module: Module) -> list[Function]:
    markers = [symbol for symbol in module.functions if marker_kind(symbol)]
    return [
        function
        for function in (module.functions.values() if markers else ())
        if "proteus" in function.body and any(s in markers for s, _ in function.references)
    ]


def _is_compiled_here(module: Module, function: Function) -> bool:
    """A host body that is only for inlining counts, or its callers would run generic code."""
    return (
        function.is_defined
        and not (module.is_device and "available_externally" in function.header.linkage)
        and _LAUNCH_STUB not in function.symbol
    )


def _is_entry_point(module: Module, function: Function) -> bool:
    if module.is_device:
        return function.is_kernel
    hidden = {"private", "internal", "linkonce_odr", "available_externally"}
    return hidden.isdisjoint(function.header.linkage)


def _is_worth_guessing(module: Module, function: Function) -> bool:
    """A host function's stub costs nanoseconds and keeps it from being inlined."""
    has_loop = "!llvm.loop" in function.body and function.symbol != "@main"
    return _is_entry_point(module, function) and (module.is_device or has_loop)


class _Unit:
    def __init__(
        self,
        module: Module,
        unannotated: bool,
        standalone: bool,
        guess: Callable[[str], bool] | None,
        declared: Sequence[Declared],
    ) -> None:
        self._module, self._standalone = module, standalone
        self._debug = DebugInfo(module)
        self._annotations = find_annotations(module)
        restore_annotations(self._annotations, declared, module, self._debug)
        self._marked = {function.symbol for function in _functions_with_markers(module)}
        asked = self._marked.union(self._annotations)
        self._lambdas = Lambdas(module, self._debug, asked)
        # A lambda is copied into whatever calls it: that is what the caller is specialized for.
        self._dispatched = {s for s in asked if not self._lambdas.closure_of(module.functions[s])}
        asked.update(function.symbol for function in self._lambdas.receivers())
        if unannotated:
            asked.update(s for s, f in module.functions.items() if _is_entry_point(module, f))
        self._guessed = {
            symbol
            for symbol, function in module.functions.items()
            if guess
            and symbol not in asked
            and guess(plain_name(symbol))
            and _is_worth_guessing(module, function)
        }
        asked |= self._guessed
        self.functions = [
            function
            for symbol, function in module.functions.items()
            if symbol in asked
            and _is_compiled_here(module, function)
            and self._is_subject(function)
        ]

    def _is_subject(self, function: Function) -> bool:
        """A device lambda's annotation acts on the kernels that receive it."""
        is_device_lambda = self._module.is_device and self._lambdas.closure_of(function)
        return not is_device_lambda or function.symbol in self._marked

    def _obstacle(self, function: Function) -> str | None:
        if self._module.is_device and not function.is_kernel:
            return "on a GPU only a __global__ function is specialized; annotate the kernel"
        if function.symbol in self._annotations and self._annotations[function.symbol].is_lost:
            return "clang dropped its annotation; put that on the function's first declaration"
        if function.header.is_variadic:
            return "it takes a variable number of arguments"
        if self._module.has_attribute(function, "returns_twice"):
            return "it can return twice"
        return obstacle_to_copying(self._module, function)

    def _native_parameter(self, parameter: Parameter) -> NativeParameter:
        pieces = tuple((piece.argument, piece.offset, piece.indirect) for piece in parameter.pieces)
        return NativeParameter(parameter.name, self._debug.c_type(parameter.type), pieces)

    def _result(self, function: Function) -> CType:
        if self._debug.signature(function.subprogram or "") != [VOID]:
            return self._debug.c_type(self._debug.signature(function.subprogram or "")[0])
        header = function.header
        for argument in header.arguments:
            if " sret(" in argument.text:
                return c_type_of(self._module, leading_type(argument.text.split(" sret(")[1]))
        return c_type_of(self._module, header.result_type, header.result)

    def _specializable(self, function: Function, name: str, location: Location) -> Extracted:
        module, debug = self._module, self._debug
        if obstacle := self._obstacle(function):
            raise Unspecializable(obstacle)
        parameters, markers = trace_parameters(module, debug, function)
        excerpt = cut_out(module, function, self._dispatched, self._standalone)

        @cache
        def simplified() -> Module:
            return llvm.simplify(excerpt.text)

        @cache
        def writes(argument: int) -> Writes:
            return writes_through(simplified(), simplified().functions[f"@{SYMBOL}"], argument)

        @cache
        def aliases() -> Aliases:
            return Aliases(simplified(), function, excerpt)

        # A caller in Python knows the extent of each array, and compares them itself.
        routes = None if self._standalone else aliases
        folds = Folds(name, debug, module.triple.startswith("x86"), writes, routes)
        annotation = self._annotations.get(function.symbol, Annotation(location, ()))
        folds.add_annotated(annotation, parameters)
        for marker in markers:
            folds.add_marked(marker)
        for parameter in parameters:
            folds.add_captures(self._lambdas, parameter)
        if is_guessed := function.symbol in self._guessed:
            mattering = sources_that_matter(simplified(), simplified().functions[f"@{SYMBOL}"])
            for parameter in parameters:
                folds.add_guessed(parameter, mattering)
            if not folds.folds and not module.is_device:
                raise Unspecializable("none of its arguments matters")
        # Libraries pass pointers to functions around, which inlining then turns into calls.
        may_be_tied = module.is_device and obstacle_on_device(Module(excerpt.text))
        externals = placeholders_in(excerpt.text, module)
        if may_be_tied and self._standalone:  # pj.load takes link inputs
            externals = undefined_on_device(simplified())
        if may_be_tied and (obstacle := obstacle_on_device(simplified(), externals)):
            raise Unspecializable(obstacle)
        processor = re.search(r'"target-cpu"="((?:sm_|gfx)\w+)"', module.attributes_of(function))
        code = NativeCode(
            name=name,
            symbol=SYMBOL,
            is_kernel=function.is_kernel,
            bitcode=llvm.to_bitcode(excerpt.text),
            parameters=tuple(self._native_parameter(p) for p in parameters),
            result=self._result(function),
            argument_sizes=tuple(
                size_of(module, argument.byval or argument.type)
                for argument in function.header.arguments
            ),
            folds=tuple(folds.folds),
            imports=tuple(map(plain_name, excerpt.imports.values())),
            names=excerpt.names,
            reads_block=module.is_device and reads_block(excerpt.text),
            reads_grid=tuple(module.is_device and reads_grid(excerpt.text, a) for a in "xyz"),
            architecture=processor[1] if processor else "",
            is_guessed=is_guessed,
            externals=tuple(map(plain_name, externals)),
            fastmath=bool(FAST_MATH.search(excerpt.text)),
            uses_floats=uses_floats(excerpt.text),
        )
        lines, may_fold = aliases().check() if aliases.cache_info().currsize else ((), "true")
        closures = [
            nested
            for p in parameters
            for nested in self._lambdas.received_as(p.type, p.is_implicit)
        ]
        return Extracted(
            plain_name(function.symbol),
            code,
            tuple(map(plain_name, excerpt.imports)),
            location.file,
            location.line,
            tuple(folds.warnings),
            tuple(self._lambdas.layout(closure.type) for closure in closures),
            is_guessed,
            lines,
            may_fold,
        )

    def extract(self, function: Function) -> Extracted:
        symbol = plain_name(function.symbol)
        name = self._debug.name(function.subprogram or "") or source_name(function.symbol)
        location = self._debug.location(function.subprogram or "")
        if not function.subprogram and function.symbol in self._annotations:
            location = self._annotations[function.symbol].location
        try:
            return self._specializable(function, name, location)
        except Unspecializable as reason:
            warning = f"{location}: {name} stays generic, because {reason}"
            is_guessed = function.symbol in self._guessed
            warnings = () if is_guessed else (warning,)
            return Extracted(
                symbol, None, (), location.file, location.line, warnings, (), is_guessed
            )


def extract(
    ir_text: str,
    linked: Sequence[str] = (),
    unannotated: bool = False,
    standalone: bool = False,
    guess: Callable[[str], bool] | None = None,
    declared: Sequence[Declared] = (),
) -> list[Extracted]:
    """`ir_text` is one unit, for the host or for one GPU architecture, built with CLANG_FLAGS.
    `linked` are other units of relocatable device code, whose functions its kernels may call.
    With `unannotated`, every kernel or public function counts as if it had a bare annotation.
    `standalone` is for a bundle, which has no program to import from.
    `guess` says, by its symbol, whether to choose the folds of a function with no annotation.
    `declared` are the annotations of the source, some of which the IR may lack."""
    own = Module(ir_text)
    # An older clang lists its kernels and their bounds apart, which LLVM upgrades as it reads.
    needs_llvm = linked or "!nvvm.annotations" in own.metadata
    module = Module(llvm.link([ir_text, *linked])) if needs_llvm else own
    unit = _Unit(module, unannotated, standalone, guess, declared)
    return [
        unit.extract(function)
        for function in unit.functions
        if function.symbol in own.functions and own.functions[function.symbol].is_defined
    ]
