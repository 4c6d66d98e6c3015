"""What a kernel's IR was made from, in a few words each, so that a compile can say which changed.

None of this is in a key. The names are those of `cache/history.py`.
"""

import enum
import zlib
from collections.abc import Iterator, Mapping
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING

import numpy as np

from ..language.marks import unmarked
from ..model.types import Type, field_names, is_frozen_dataclass
from ..source.definitions import Definition
from ..source.routine import Closure, Routine

if TYPE_CHECKING:
    from ..emission.emitter import Unit

_LONGEST = 60


def _checksum(contents: bytes) -> str:
    return f"{zlib.crc32(contents):08x}"


def _member(value: object, hides_texts: bool) -> str:
    return "'...'" if hides_texts and isinstance(value, str) else str(brief(value, hides_texts))


def brief(value: object, hides_texts: bool = False) -> str | None:
    """Differs wherever the compiled value would. None for an object that has no value of its own,
    such as a module. No code of the user's is run. `hides_texts` is for the strings within a
    record of settings, which the kernel may never read, and which may be secret."""
    value = unmarked(value)
    class_ = type(value)
    if isinstance(value, np.ndarray | np.void):
        return f"<{value.nbytes} bytes, {_checksum(value.tobytes())}>"
    if isinstance(value, enum.Enum):
        return f"{class_.__name__}.{value._name_}"
    if isinstance(function := vars(value).get("_routine") if _has_dict(value) else None, Routine):
        value = function.function
    if isinstance(value, FunctionType):
        return f"<function {value.__name__}>"
    if isinstance(value, tuple | list) and not field_names(class_):
        text = (
            f"({', '.join(_member(item, hides_texts) for item in value)}{',' * (len(value) == 1)})"
        )
    elif isinstance(value, tuple) or is_frozen_dataclass(class_):
        names = field_names(class_)
        text = ", ".join(f"{n}={_member(getattr(value, n), hides_texts)}" for n in names)
        text = f"{class_.__name__}({text})"
    elif isinstance(value, int) and value.bit_length() > 256:
        text = hex(value)
    elif value is None or class_ in (bool, int, float, complex, str, range, slice):
        text = repr(value)
    elif isinstance(value, np.generic | np.dtype) or class_ is type:
        text = getattr(value, "__name__", None) or str(value)
    else:
        return None
    if len(text) <= _LONGEST:
        return text
    return f"{text[: _LONGEST - 12]}... {_checksum(text.encode(errors='replace'))}"


def constant_text(value: object) -> str:
    """Of a folded value. That of a closure is a dict of what it has captured."""
    if isinstance(value, dict):
        return f"({', '.join(f'{name}={constant_text(item)}' for name, item in value.items())})"
    return brief(value) or type(value).__name__


def _has_dict(value: object) -> bool:
    return bool(type(value).__dictoffset__) and not isinstance(value, ModuleType | type)


def definitions_in(unit: "Unit") -> Iterator[Definition]:
    for key in unit.functions:
        if isinstance(key, tuple) and isinstance(key[0], Closure) and not key[0].definition.is_ours:
            yield key[0].definition


def sources_of(unit: "Unit", routine: Routine, types: Mapping[str, Type]) -> dict[str, str]:
    sources = {f"type {name}": str(type_) for name, type_ in types.items()}
    options = vars(routine.options) | {"link": " ".join(each.label for each in unit.inputs)}
    sources |= {f"option {name}": str(on) for name, on in options.items() if on}
    for name, value in unit.named.items():
        if text := brief(value, hides_texts=True):
            sources[f"global {name}"] = text
    for each in dict.fromkeys(definitions_in(unit)):
        lines = each.lines[each.node.lineno - 1 : each.node.end_lineno]
        name = f"{'source' if each is routine.definition else 'callee'} {each.name}"
        text = sources.get(name, "") + "".join(map(str.strip, lines))
        sources[name] = _checksum(text.encode(errors="replace"))
    return sources
