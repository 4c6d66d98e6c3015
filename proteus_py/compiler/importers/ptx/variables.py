"""A module's variables in IR."""

import re
import struct
from collections.abc import Iterator, Mapping

from .... import ptx
from ....ir.syntax import quoted
from ....ptx import Variable
from ....ptx.operands import OperandParser
from .signatures import type_in_memory
from .spaces import SHARED, Spaces, pointer_to
from .writer import Unsupported, Value

DYNAMIC_SHARED = "pj_dynamic_shared"

# The mask is nvcc's way to put one byte of an address in an array of bytes.
_ADDRESS = re.compile(
    r"(?:0x(?P<mask>FF0*)\()?(?P<generic>generic\()?(?P<name>[A-Za-z_$%][\w$]*)\)?"
    r"(?:\+(?P<offset>-?\d+))?\)?",
    re.ASCII,
)


def is_dynamic(variable: Variable) -> bool:
    return variable.space == "shared" and (variable.linkage == "extern" or 0 in variable.dimensions)


def _address(found: re.Match[str], symbols: Mapping[str, Value]) -> str:
    if (value := symbols.get(found["name"])) is None:
        raise Unsupported(f"the address of {found['name']}")
    if value.type != "ptr" and found["generic"]:
        value = Value("ptr", f"addrspacecast ({value} to ptr)")
    return f"{value.type} getelementptr (i8, {value}, i64 {found['offset'] or 0})"


def _bytes(word: str, type_: str, parser: OperandParser) -> bytes:
    size = ptx.bits_of(type_) // 8
    (number,) = parser.parse(word, is_call=False)
    if not isinstance(number, ptx.Number):
        raise Unsupported(f"the value {word}")
    if type_ in ("f32", "f64") and number.float_bits != 8 * size:
        if not number.float_bits:
            return struct.pack("<f" if size == 4 else "<d", number.value)
        given = number.value.to_bytes(number.float_bits // 8, "little")
        (value,) = struct.unpack("<d" if size == 4 else "<f", given)
        return struct.pack("<f" if size == 4 else "<d", value)
    return (number.value % (1 << 8 * size)).to_bytes(size, "little")


def _pieces(variable: Variable, symbols: Mapping[str, Value]) -> Iterator[bytes | str]:
    """Data, and the addresses among it."""
    if variable.initializer.count("{") > 1:
        raise Unsupported(f"the nested values of {variable.name}")
    words, parser = variable.initializer.strip("{} \t\r\n").split(","), OperandParser()
    if variable.type in ("b8", "u8") and all(word.strip().isdecimal() for word in words):
        yield bytes(int(word) & 255 for word in words)  # as nearly all are, and some are large
        return
    for word in ("".join(word.split()) for word in words):
        if not (found := _ADDRESS.fullmatch(word)):
            yield _bytes(word, variable.type, parser)
        elif found["mask"] == "FF" or (not found["mask"] and variable.type[1:] == "64"):
            yield _address(found, symbols)
        elif not found["mask"]:
            raise Unsupported(f"the short address in {variable.name}")


def _initializer(variable: Variable, symbols: Mapping[str, Value]) -> str:
    """With its type."""
    if not variable.initializer:
        empty = "undef" if variable.space == "shared" else "zeroinitializer"
        return f"{type_in_memory(variable)} {empty}"
    fields, data, size = list[str](), bytearray(), 0
    for piece in [*_pieces(variable, symbols), ""]:
        size += len(piece) if isinstance(piece, bytes) else 8 * bool(piece)
        if isinstance(piece, bytes):
            data += piece
            continue
        data += bytes(0 if piece else max(variable.size - size, 0))
        fields += [f"[{len(data)} x i8] c{quoted(bytes(data))}"] * bool(data) + [piece] * bool(
            piece
        )
        data = bytearray()
    if len(fields) == 1:
        return fields[0]
    types = (field.partition(" c" if field[0] == "[" else " getelementptr")[0] for field in fields)
    return f"<{{{', '.join(types)}}}> <{{{', '.join(fields)}}}>"


def symbol_for(variable: Variable, spaces: Spaces, scope: str = "") -> Value:
    """All arrays of dynamic shared memory begin at one address, so they are one variable."""
    name = DYNAMIC_SHARED if is_dynamic(variable) else variable.name + scope
    if variable.space not in ("global", "const", "shared"):
        raise Unsupported(f"the .{variable.space} variable {variable.name}")
    return Value(pointer_to(spaces.numbers[variable.space]), f'@"{name}"')


def definition(
    variable: Variable, symbol: Value, symbols: Mapping[str, Value], is_import: bool
) -> str:
    space = symbol.type.removeprefix("ptr")
    kind = "constant" if variable.space == "const" else "global"
    if is_import or variable.linkage == "extern":
        linkage, contents = "external", type_in_memory(variable)
    else:
        linkage, contents = "internal", _initializer(variable, symbols)
    return f"{symbol.text} = {linkage}{space} {kind} {contents}, align {variable.alignment}"


def dynamic_shared(alignment: int) -> str:
    return f'@"{DYNAMIC_SHARED}" = external addrspace({SHARED}) global [0 x i8], align {alignment}'
