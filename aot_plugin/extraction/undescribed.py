"""Names and types from the IR alone, for a .ll or .bc file that was built with no debug info."""

import ctypes
import re

from proteus_py.core.ir_syntax import plain_name
from proteus_py.core.native import CType

from .ir_text import Module
from .layout import members_of, sequence_of, size_of

_FLOATS = ("half", "float", "double", "x86_fp80", "fp128")


def source_name(symbol: str) -> str:
    """Without the result and parameters that a mangled name also spells."""
    name = plain_name(symbol)
    if not name.startswith("_Z"):
        return name
    try:
        demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    except OSError:
        return name
    demangle.restype = ctypes.c_char_p
    text = (demangle(name.encode(), None, None, None) or name.encode()).decode(errors="replace")
    text = text.replace("(anonymous namespace)::", "")
    depth = start = 0
    for index, letter in enumerate(text):
        depth += (letter == "<") - (letter == ">")
        if depth == 0 and letter == " ":
            start = index + 1
        elif depth == 0 and letter == "(":
            return text[start:index]
    return text


def c_type_of(module: Module, type_: str, attributes: str = "") -> CType:
    if type_ == "void":
        return CType("void", 0, "void")
    size, body = size_of(module, type_), module.types.get(type_, type_)
    if sequence := sequence_of(body):
        return CType("array", size, element=c_type_of(module, sequence))
    if "{" in body:
        fields = tuple(
            (f"field{index}", offset, c_type_of(module, member))
            for index, (member, offset) in enumerate(members_of(module, body))
        )
        # A union is written as one of its members, whose padding another may fill.
        return CType("opaque", size) if "union." in type_ else CType("struct", size, fields=fields)
    if type_.startswith("ptr"):
        return CType("pointer", size, element=CType("void", 0, "void"))
    if type_ == "i1":
        return CType("bool", size, "bool")
    if re.fullmatch(r"i\d+", type_):
        return CType("uint" if "zeroext" in attributes else "int", size, type_)
    name = "long double" if type_ == "x86_fp80" else type_
    return CType("float" if type_ in _FLOATS else "opaque", size, name)
