"""What the source says of each kernel that nvcc compiled: its names, and what it asks to fold.

All of it comes from files that nvcc's own build kept. Only for a file with an `annotate` attribute
does nvcc's front end run once more, and only for one with a `shared_array` all of cicc.
"""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from proteus_py import ptx
from proteus_py.core.demangling import kernel_name
from proteus_py.core.native import CType, Fold, Formula, NativeParameter
from proteus_py.ptx.shared_sizes import REQUEST, requested_sizes

from ..extraction import may_be_annotated
from ..extraction.values import Value, values_at
from .front_end import lowered_again, lowered_path, preprocessed_path, ptx_again
from .lowered.declarations import Declarations
from .lowered.kernels import declared_kernel
from .lowered.source import Source

if TYPE_CHECKING:
    from .requests import Requests

_SHARED_ARRAY = "_ZN7proteus12shared_arrayI"
_ITS_HELPER = re.compile(r"\b__proteus_shared_array\s*\(void[^{]*\{")


@dataclass(frozen=True)
class Described:
    name: str
    parameters: tuple[NativeParameter, ...]  # one for each of the PTX
    folds: tuple[Fold, ...] = ()
    place: str = ""  # its file and line
    is_asked: bool = False  # it is annotated, or receives a marked or registered object
    is_guessed: bool = False  # it receives a registered object with no marks, whose values may fold
    warnings: tuple[str, ...] = ()  # each begins with a file and a line
    shared_sizes: tuple[tuple[str, Formula], ...] = ()  # as in a NativeCode


def _requests(
    cicc: Sequence[str],
    source: Source,
    declarations: Declarations,
    module: ptx.Module,
    scratch: Path,
) -> "Requests | None":
    if not may_be_annotated(text := Path(preprocessed_path(cicc)).read_bytes()):
        return None
    # A file with no annotation is spared these imports.
    from .annotations import Annotations
    from .requests import Requests

    found = {}
    if annotations := Annotations(os.fsdecode(text)):
        found = annotations.found_in(lowered_again(cicc, annotations.marked_text(), scratch))
    return Requests(source, declarations, module, found)


def _with_shared_requests(cicc: Sequence[str], scratch: Path) -> ptx.Module:
    text = os.fsdecode(Path(preprocessed_path(cicc)).read_bytes())
    request = f'asm volatile("{REQUEST} %0, %1;" :: "l"(storage), "l"(bytes));'
    marked = _ITS_HELPER.sub(lambda head: head[0] + request, text, count=1)
    return ptx.parse_module(ptx_again(cicc, marked, scratch))


def describe(cicc: Sequence[str], module: ptx.Module, scratch: Path) -> dict[str, Described]:
    """Every kernel of `module`, which this command of nvcc's has made, by its symbol. The first
    also has the warnings that concern no kernel.

    Raises CompileError for a wrong annotation, and NoDeviceCode if nvcc's files cannot be read.
    """
    source = Source(lowered_path(cicc))
    declarations, found = Declarations(source), dict[str, Described]()
    requests = _requests(cicc, source, declarations, module, scratch)
    marked = _with_shared_requests(cicc, scratch) if _SHARED_ARRAY in source.text else None
    for kernel in module.kernels:
        declared = declared_kernel(source, declarations, kernel)
        parameters = tuple(
            NativeParameter(name, type_.c_type(), ((n, 0, False),))
            for n, (name, type_) in enumerate(zip(declared.names, declared.types, strict=True))
        )
        place = "{}:{}".format(*source.location(source.kernels.get(kernel.name, 0)))
        warnings = tuple(requests.misplaced()) if requests and not found else ()
        described = Described(kernel_name(kernel.name), parameters, (), place, warnings=warnings)
        if requests and (request := requests.of(kernel, declared)):
            described = replace(
                described,
                folds=request.folds,
                is_asked=True,
                is_guessed=request.is_guessed,
                warnings=warnings + request.warnings,
            )
        if marked and kernel.name in marked.functions:
            described = replace(described, shared_sizes=requested_sizes(marked, kernel.name))
        found[kernel.name] = described
    return found


def guessed_folds(
    described: Described, places: Iterable[tuple[int, int, CType]]
) -> tuple[Fold, ...]:
    """Names the values that a kernel loads. Each place is a parameter's number, an offset in it and
    the type of the load. A pointer is left out, and so is what `described` folds already."""
    folds = list(described.folds)
    for number, offset, loaded in places:
        parameter = described.parameters[number]
        for value in values_at(Value(parameter.name, parameter.type, 0), offset, loaded):
            start, end = value.offset, value.offset + value.type.size
            own = (each for each in folds if each.argument == number and not each.indirect)
            if not any(each.offset < end and start < each.offset + each.type.size for each in own):
                folds.append(Fold(value.name, value.type, number, start))
    return tuple(folds[len(described.folds) :])
