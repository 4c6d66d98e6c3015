"""What each kind of code tells of a function's types, and whether two such accounts agree.

A signature is the result and then the parameters. Source gives whole types, IR has neither signs
nor what is pointed to, and machine code has only sizes. So each name stands for a set of types.
"""

import re

from ... import ptx
from ...ir import Attributes, Function, Module, Type

Signature = tuple[str, ...]

UNKNOWN, POINTER = "?", "void*"

_NARROW = {"bool", "int8", "uint8", "int16", "uint16", "int32", "uint32"}
_MEANINGS = {
    **{f"i{bits}": {f"int{bits}", f"uint{bits}"} for bits in (8, 16, 32, 64)},
    "char": {"int8", "uint8"},
    "32 bits": {*_NARROW, "float32"},  # a narrower integer is passed widened
    "64 bits": {"int64", "uint64", "float64", POINTER},
}
_OF_IR = {
    "i1": "bool",
    "float": "float32",
    "double": "float64",
}
_OF_MANGLED = {"v": "void", "b": "bool", "c": "char", "f": "float32", "d": "float64"}
_OF_MANGLED |= {"a": "int8", "s": "int16", "i": "int32", "l": "int64", "x": "int64"}
_OF_MANGLED |= {"h": "uint8", "t": "uint16", "j": "uint32", "m": "uint64", "y": "uint64"}
_MANGLED_NAME = re.compile(r"_Z(\d+)(\w+)")
_MANGLED_TYPE = re.compile(r"([PR]?)(r?V?K?)([a-z]|S[0-9A-Z]?_)")
_UNTYPED = "ptx-sizes"


def _overlap(one: str, other: str) -> bool:
    if UNKNOWN in (one, other):
        return True
    if one.endswith("*") and other.endswith("*"):
        return POINTER in (one, other) or _overlap(one[:-1], other[:-1])
    first, second = (
        {POINTER} if name.endswith("*") else _MEANINGS.get(name, {name}) for name in (one, other)
    )
    return not first.isdisjoint(second)


def agree(one: Signature, other: Signature) -> bool:
    return len(one) == len(other) and all(map(_overlap, one, other))


def spelled(name: str, signature: Signature) -> str:
    result, *parameters = signature
    return f"{name}({', '.join(parameters)})" + ("" if result == UNKNOWN else f" -> {result}")


def plain_name(symbol: str) -> str:
    """That of a C++ function in no namespace. Any other symbol is returned as it is."""
    match = _MANGLED_NAME.fullmatch(symbol)
    return match[2][: int(match[1])] if match else symbol


def mangled_types(codes: str) -> Signature | None:
    """None if there is more to them than numbers and pointers to numbers."""
    types, seen, at = list[str](), list[str](), 0
    while match := _MANGLED_TYPE.match(codes, at):
        (indirection, qualifiers, code), at = match.groups(), match.end()
        if code[0] == "S":  # it repeats an earlier type that was not a plain number
            number = int(code[1], 36) + 1 if code != "S_" else 0
            type_ = seen[number] if number < len(seen) else None
        else:
            type_ = _OF_MANGLED.get(code)
        if type_ is None:
            return None
        seen += [type_] * bool(qualifiers) + [type_ + "*"] * bool(indirection)
        types.append(type_ + "*" * bool(indirection))
    if at < len(codes):
        return None
    return tuple(types[:1] + [type_ for type_ in types[1:] if type_ != "void"])


def of_symbol(symbol: str) -> Signature | None:
    match = _MANGLED_NAME.fullmatch(symbol)
    types = match and mangled_types("v" + match[2][int(match[1]) :])
    return (UNKNOWN, *types[1:]) if types else None


def _of_ir(type_: Type, attributes: Attributes) -> str:
    if type_.kind in ("struct", "named", "array", "vector") or attributes & ("byval", "sret"):
        return "struct"
    if type_.text in ("i8", "i16") and attributes & ("zeroext", "signext"):
        return f"{'u' * ('zeroext' in attributes)}int{type_.bits}"
    return POINTER if type_.kind == "pointer" else _OF_IR.get(type_.text, type_.text)


def of_ir(function: Function) -> Signature:
    parameters = [_of_ir(each.type, each.attributes) for each in function.parameters]
    result = _of_ir(function.result, function.result_attributes)
    types = (result, *parameters, *["..."] * function.is_variadic)
    sizes = {"i32": "32 bits", "i64": "64 bits"} if _UNTYPED in function.attributes else {}
    return tuple(sizes.get(each, each) for each in types)


def mark_untyped(module: Module) -> None:
    """The declarations of lifted PTX have integers for whatever has that size."""
    for function in module.functions:
        if not function.is_defined and not function.intrinsic:
            function.attributes += f'"{_UNTYPED}"'


def of_ptx(function: ptx.Function) -> Signature:
    def type_of(each: ptx.Variable) -> str:
        bits = ptx.bits_of(each.type)
        if each.dimensions:
            return "struct"
        return f"float{bits}" if each.type[0] == "f" else f"{max(bits, 32)} bits"

    results = list(map(type_of, function.results)) or ["void"]
    return (*results, *map(type_of, function.parameters))


def of_prototype(prototype: str) -> Signature | None:
    """A cubin spells double(float, S) as "#lib12"."""
    codes = re.findall(r"b\d+|.", prototype.partition("|")[0][1:])
    names = {"v": "void", "i": "32 bits", "l": "64 bits", "b": "struct"}
    return tuple(names.get(code[0], UNKNOWN) for code in codes) or None
