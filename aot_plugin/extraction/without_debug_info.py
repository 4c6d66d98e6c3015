"""Names and types from the IR alone, for a .ll or .bc file that was built with no debug info."""

import ctypes

from proteus_py import ir
from proteus_py.core.native import CType

_VOID = CType("void", 0, "void")


def source_name(name: str) -> str:
    """Without the result and parameters that a mangled name also spells."""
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


def c_type_of(
    layout: ir.DataLayout, type_: ir.Type, attributes: ir.Attributes = ir.NO_ATTRIBUTES
) -> CType:
    if type_ is ir.types.VOID:
        return _VOID
    size, body = layout.size(type_), layout.resolved(type_)
    if body.kind in ("array", "vector"):
        return CType("array", size, element=c_type_of(layout, body.elements[0]))
    if body.kind == "struct":
        members = enumerate(zip(layout.offsets(type_), body.elements, strict=True))
        fields = tuple((f"field{n}", at, c_type_of(layout, member)) for n, (at, member) in members)
        # A union is written as one of its members, whose padding another may fill.
        is_union = "union." in type_.text
        return CType("opaque", size) if is_union else CType("struct", size, fields=fields)
    if type_.kind == "pointer":
        return CType("pointer", size, element=_VOID)
    if type_ is ir.types.I1:
        return CType("bool", size, "bool")
    if type_.kind == "integer":
        return CType("uint" if "zeroext" in attributes else "int", size, type_.text)
    is_float = type_.kind == "float" and type_ not in (ir.types.BFLOAT, ir.types.PPC_FP128)
    name = "long double" if type_ is ir.types.X86_FP80 else type_.text
    return CType("float" if is_float else "opaque", size, name)
