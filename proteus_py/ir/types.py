"""LLVM's types. There is one object for each, so they are compared with `is`."""

from collections.abc import Sequence
from typing import Literal

Kind = Literal[
    "integer", "float", "pointer", "array", "vector", "struct", "named", "function", "other"
]

BY_TEXT: "dict[str, Type]" = {}


class Type:
    """The fields of a `named` type are in the `types` of its module."""

    __slots__ = ("address_space", "bits", "count", "elements", "kind", "text")

    def __init__(self, text: str, kind: Kind) -> None:
        self.text, self.kind = text, kind
        self.bits = 0  # of an integer or a float
        self.address_space = 0
        self.count = 0  # of the elements of an array or a vector
        # The element, the fields, or a function's result and then its parameters.
        self.elements: tuple[Type, ...] = ()

    def __repr__(self) -> str:
        return self.text

    @property
    def scalar(self) -> "Type":
        """The element of a vector, and any other type itself."""
        return self.elements[0] if self.kind == "vector" else self

    @property
    def is_packed(self) -> bool:
        return self.kind == "struct" and self.text[0] == "<"

    def with_scalar(self, scalar: "Type") -> "Type":
        """A vector of as many of `scalar`, if this is a vector."""
        if self.kind != "vector":
            return scalar
        return vector(self.count, scalar, self.text.startswith("<vscale"))


def _type(text: str, kind: Kind, elements: Sequence[Type] = (), **sizes: int) -> Type:
    if (known := BY_TEXT.get(text)) is None:
        made = Type(text, kind)
        made.elements = tuple(elements)
        for name, size in sizes.items():
            setattr(made, name, size)
        known = BY_TEXT.setdefault(text, made)  # another thread may have made it meanwhile
    return known


def integer(bits: int) -> Type:
    return _type(f"i{bits}", "integer", bits=bits)


def pointer(address_space: int = 0) -> Type:
    text = f"ptr addrspace({address_space})" if address_space else "ptr"
    return _type(text, "pointer", address_space=address_space)


def array(count: int, element: Type) -> Type:
    return _type(f"[{count} x {element}]", "array", [element], count=count)


def vector(count: int, element: Type, is_scalable: bool = False) -> Type:
    text = f"<{'vscale x ' * is_scalable}{count} x {element}>"
    return _type(text, "vector", [element], count=count)


def struct(fields: Sequence[Type], is_packed: bool = False) -> Type:
    text = f"{{ {', '.join(map(str, fields))} }}" if fields else "{}"
    return _type(f"<{text}>" if is_packed else text, "struct", fields)


def named(spelling: str) -> Type:
    """`spelling` has its % and any quotes."""
    return _type(spelling, "named")


def function(result: Type, parameters: Sequence[Type], is_variadic: bool = False) -> Type:
    listed = ", ".join([*map(str, parameters), *["..."] * is_variadic])
    return _type(f"{result} ({listed})", "function", [result, *parameters])


def other(text: str) -> Type:
    return _type(text, "other")


I1, I8, I16, I32, I64, I128 = map(integer, (1, 8, 16, 32, 64, 128))
HALF, BFLOAT = (_type(name, "float", bits=16) for name in ("half", "bfloat"))
FLOAT, DOUBLE = _type("float", "float", bits=32), _type("double", "float", bits=64)
X86_FP80 = _type("x86_fp80", "float", bits=80)
FP128, PPC_FP128 = (_type(name, "float", bits=128) for name in ("fp128", "ppc_fp128"))
PTR = pointer()
VOID, LABEL, METADATA, TOKEN, X86_AMX = map(
    other, ("void", "label", "metadata", "token", "x86_amx")
)
# The result of an instruction that the parser does not know, when nothing uses it.
UNKNOWN = other("<unknown>")
