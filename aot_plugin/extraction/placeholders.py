"""Finds the functions that <proteus/link.h> leaves for a link input to define."""

from .ir_text import Function, Module, references

_MARKER = "@proteus_unlinked_"


def is_placeholder(function: Function) -> bool:
    return f"{_MARKER}(" in function.body


def placeholders_in(excerpt: str, module: Module) -> list[str]:
    """An excerpt declares them under the names that they have in its module."""
    used = dict.fromkeys(s for s, _ in references(excerpt)) if _MARKER in module.functions else ()
    return [s for s in used if s in module.functions and is_placeholder(module.functions[s])]
