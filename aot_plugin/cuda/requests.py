"""What the source asks to fold in the kernels that nvcc compiled."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from proteus_py import ptx
from proteus_py.core.demangling import kernel_name
from proteus_py.core.native import Fold
from proteus_py.ptx.written_memory import WrittenMemory

from ..extraction.annotations import Annotation
from ..extraction.debug_info import Location
from ..extraction.folds import Folds
from ..extraction.markers import MARKER_SYMBOLS, Parameter, Piece
from ..extraction.values import Value
from .lowered.debug_info import Types
from .lowered.declarations import Declarations
from .lowered.kernels import Declared
from .lowered.markers import markers_in
from .lowered.source import Source, Unreadable

_REGISTERED = re.compile(r"void _ZN7proteus6detail10registeredI[\w$]*\(")
_ONLY_KERNELS = "on a GPU only a __global__ function is specialized; annotate the kernel"


class Request(NamedTuple):
    folds: tuple[Fold, ...]
    warnings: tuple[str, ...]
    is_guessed: bool


class Requests:
    """Those of one file, for one architecture."""

    def __init__(
        self,
        source: Source,
        declarations: Declarations,
        module: ptx.Module,
        annotations: Mapping[str, Annotation],
    ) -> None:
        self._source, self._declarations, self._module = source, declarations, module
        self._annotations, self._types = annotations, Types()
        self._with_calls = {caller for caller, _ in source.calls(MARKER_SYMBOLS)}
        self._registered = {self._pointee(head.end()) for head in _REGISTERED.finditer(source.text)}
        # A lambda's annotation acts on the kernels that receive it.
        self._lambdas = {
            symbol: self._pointee(source.functions[symbol])
            for symbol in annotations.keys() & source.functions.keys()
            if re.search(r"\blambda::operator\(\)", kernel_name(symbol))
        }

    def _pointee(self, parameter: int) -> str | None:
        """The tag of the struct that the parameter at this position points to."""
        with suppress(Unreadable):
            pointee = self._declarations.declaration(self._source.tokens(parameter))[1].element
            return pointee.record.tag if pointee and pointee.record else None
        return None

    def _annotation(self, symbol: str) -> Annotation:
        location = Location(*self._source.location(self._source.functions.get(symbol, 0)))
        return self._annotations.get(symbol, Annotation(location, ()))

    def misplaced(self) -> Iterator[str]:
        """A warning for each function that asks, and is no kernel."""
        asking = self._with_calls | (self._annotations.keys() - self._lambdas.keys())
        for symbol in sorted(asking - self._source.kernels.keys()):
            location = self._annotation(symbol).location
            yield f"{location}: {kernel_name(symbol)} stays generic, because {_ONLY_KERNELS}"

    def _folds(self, kernel: ptx.Function, declared: Declared) -> Folds:
        @cache
        def memory() -> WrittenMemory:
            pointers = {
                (number, offset): type_.kind not in ("int", "uint")
                for number, whole in enumerate(declared.types)
                for _, offset, type_, _ in whole.parts("")
                if type_.kind not in ("struct", "array")
            }
            integers = {place for place, is_pointer in pointers.items() if not is_pointer}
            restricted = [n for n, each in enumerate(declared.types) if each.is_restrict]
            return WrittenMemory(self._module, kernel, integers, restricted)

        return Folds(
            kernel_name(kernel.name),
            self._types,
            has_x87=False,
            writes_through=lambda argument: memory().through(argument),
            protected=lambda fold: memory().protected(fold),
        )

    def _add_calls(
        self, folds: Folds, symbol: str, declared: Declared, parameters: list[Parameter]
    ) -> None:
        typed = zip(parameters, declared.types, strict=True)
        by_spelling = dict(zip(declared.spellings, typed, strict=True))
        try:
            if declared.body is None:
                raise Unreadable
            markers = markers_in(self._source, self._declarations, declared.body, by_spelling)
        except (Unreadable, RecursionError):
            folds.warnings.append(
                f"{self._annotation(symbol).location}: the jit_ calls of {kernel_name(symbol)} "
                "fold nothing: proteus-cc cannot follow its body; use an attribute"
            )
            return
        for marker in markers:
            folds.add_marked(marker)

    def of(self, kernel: ptx.Function, declared: Declared) -> Request | None:
        symbol, folds = kernel.name, self._folds(kernel, declared)
        parameters = [
            Parameter(
                name, self._types.node(type_), False, (Piece(n, 0, kernel.parameters[n].size),)
            )
            for n, (name, type_) in enumerate(zip(declared.names, declared.types, strict=True))
        ]
        if symbol in self._annotations:
            folds.add_annotated(self._annotations[symbol], parameters)
        if symbol in self._with_calls:
            self._add_calls(folds, symbol, declared, parameters)
        received, has_marks = set[str](), False
        for parameter, whole in zip(parameters, declared.types, strict=True):
            for path, offset, type_, position in whole.parts(parameter.name):
                received.update([type_.record.tag] if type_.record else ())
                if position and type_.is_marked:
                    has_marks, location = True, Location(*self._source.location(position))
                    value = Value(path, self._types.c_type(self._types.node(type_)), offset)
                    folds.add_own(value, parameter.pieces, location, is_immutable=True)
        is_registered = not received.isdisjoint(self._registered)
        is_annotated = symbol in self._annotations or not received.isdisjoint(
            self._lambdas.values()
        )
        if is_annotated or is_registered or has_marks or symbol in self._with_calls:
            is_guessed = is_registered and not has_marks
            return Request(tuple(folds.folds), tuple(folds.warnings), is_guessed)
        return None
