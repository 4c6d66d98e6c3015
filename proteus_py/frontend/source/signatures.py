"""Reads signatures and annotations. From Python 3.14 on, annotations are evaluated when they are
first read, and may name what exists only for a type checker."""

import dis
import inspect
import sys
from collections.abc import Callable
from types import CodeType
from typing import Any

if sys.version_info >= (3, 14):
    import annotationlib

    _FORMAT = annotationlib.Format.FORWARDREF

    def signature_of(function: Callable[..., Any]) -> inspect.Signature:
        return inspect.signature(function, follow_wrapped=False, annotation_format=_FORMAT)

    def annotations_of(function: Callable[..., Any]) -> dict[str, Any]:
        """One that cannot be evaluated yet is given as its text, as if it had been quoted."""
        try:
            return function.__annotations__
        except (NameError, AttributeError):
            texts = annotationlib.get_annotations(function, format=annotationlib.Format.STRING)
            values = annotationlib.get_annotations(function, format=_FORMAT)
            return {name: texts[name] if _is_open(v) else v for name, v in values.items()}

    def _is_open(annotation: object) -> bool:
        parts = getattr(annotation, "__args__", ())
        return isinstance(annotation, annotationlib.ForwardRef) or any(map(_is_open, parts))

else:

    def signature_of(function: Callable[..., Any]) -> inspect.Signature:
        return inspect.signature(function, follow_wrapped=False)

    def annotations_of(function: Callable[..., Any]) -> dict[str, Any]:
        return function.__annotations__


def default_names(code: CodeType, count: int) -> list[str]:
    """Of the last `count` positional parameters."""
    return [f"={name}" for name in code.co_varnames[code.co_argcount - count : code.co_argcount]]


def globals_read(code: CodeType) -> list[str]:
    names = []
    for instruction in dis.get_instructions(code):
        if instruction.opname == "LOAD_GLOBAL" and "@" not in instruction.argval:  # pytest's
            names.append(instruction.argval)
        elif isinstance(instruction.argval, CodeType):
            names += globals_read(instruction.argval)
    return list(dict.fromkeys(names))
