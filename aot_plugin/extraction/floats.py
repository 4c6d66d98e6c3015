"""What an excerpt asks of the rounding of floats."""

from proteus_py import ir

_TYPES = (" half", " bfloat", " float", " double", " x86_fp80", " fp128")


def float_modes(excerpt: ir.Module) -> tuple[bool, bool]:
    """Whether it has fast math, and whether it may compute with floats whose very bits the user
    wants. The module has to be freshly parsed, as a parsed body `mentions` every word."""
    functions = excerpt.definitions
    has_floats = any(function.mentions(word) for function in functions for word in _TYPES)
    is_fast = any(function.has_flag("reassoc") for function in functions)
    return is_fast, has_floats and not is_fast
