"""The parameters of each kernel, as the lowered C declares them."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace

from proteus_py import ptx
from proteus_py.core.demangling import signature_of

from .declarations import Declarations
from .source import Source, Unreadable
from .types import Type

_PACK_ELEMENT = re.compile(r"__\d+_\d+_\d+_(\w+)")
_INVENTED = re.compile(r"(?:__T\d+\w*)?")
_NUMBERS = {"u": "int", "s": "int", "f": "float"}


@dataclass(frozen=True)
class Declared:
    """Each list has one item for each parameter of the PTX."""

    spellings: list[str]  # in the C
    names: list[str]  # in the source
    types: list[Type]
    body: int | None  # its position, unless the parameters could not be read


def _source_names(spellings: list[str]) -> list[str]:
    """The C has names of its own for the elements of a pack, and for parameters with none."""
    names, counts = [], dict[str, int]()
    for number, name in enumerate(spellings, 1):
        if element := _PACK_ELEMENT.fullmatch(name):
            counts[element[1]] = index = counts.get(element[1], -1) + 1
            name = f"{element[1]}[{index}]"
        names.append(f"argument {number}" if _INVENTED.fullmatch(name) else name)
    return names


def _undeclared(parameter: ptx.Variable) -> Type:
    kind = "opaque" if parameter.dimensions else _NUMBERS.get(parameter.type[0], "opaque")
    return Type(kind, parameter.size)


def _checked(type_: Type, parameter: ptx.Variable, spelled: str) -> Type:
    """The layout that was computed counts only if it gives the size that nvcc's has."""
    if type_.kind == "pointer" and spelled.endswith("&"):
        return replace(type_, kind="reference")
    with suppress(Unreadable):
        if max(type_.size, 1) == parameter.size:
            return type_
    return Type("opaque", parameter.size, type_.c_type().name)


def declared_kernel(source: Source, declarations: Declarations, kernel: ptx.Function) -> Declared:
    own, found, body = kernel.parameters, [], None
    if kernel.name in source.kernels:
        with suppress(Unreadable):
            tokens = source.tokens(source.kernels[kernel.name])
            found, body = declarations.parameters(tokens), tokens.position
    if len(found) != len(own):
        found, body = [("", _undeclared(each)) for each in own], None
    spelled = signature_of(kernel.name).types or ()
    spelled = spelled if len(spelled) == len(own) else ("",) * len(own)
    types = [_checked(type_, own[n], spelled[n]) for n, (_, type_) in enumerate(found)]
    spellings = [spelling for spelling, _ in found]
    return Declared(spellings, _source_names(spellings), types, body)
