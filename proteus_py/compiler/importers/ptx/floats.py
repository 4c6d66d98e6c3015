"""Floating-point instructions in IR, for those whose every bit LLVM knows.

Sums and products become NVVM's intrinsics, which LLVM computes exactly from constants, and neither
fuses nor simplifies. One that names no rounding is rounded by itself, so the fusions of the user's
assembler must have been written out before. Approximations stay inline assembly.
"""

from .integers import Operation
from .writer import Value, Writer, integer

_ROUNDINGS = ("rn", "rz", "rm", "rp")
_TO_INTEGRAL = {"rni": "roundeven", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
_COUNTS = {"add": 2, "sub": 2, "mul": 2, "div": 2, "fma": 3, "mad": 3, "rcp": 1, "sqrt": 1}
_INTEGERS = {"s32": "i", "u32": "ui", "s64": "ll", "u64": "ull"}
_RELATIONS = {"num": "ord", "nan": "uno"}
for _relation in ("eq", "ne", "lt", "le", "gt", "ge"):
    _RELATIONS |= {_relation: f"o{_relation}", f"{_relation}u": f"u{_relation}"}


def _arithmetic(each: Operation) -> Value | None:
    out, modes, opcode = each.out, each.modes, each.opcode
    if opcode in ("add", "sub", "mul") and (not modes or modes[0] not in _ROUNDINGS):
        modes = ("rn", *modes)
    allowed = ((), ("ftz",)) if each.type == "float" else ((),)
    if not modes or modes[0] not in _ROUNDINGS or modes[1:] not in allowed:
        return None
    operands = [each[number] for number in range(_COUNTS[opcode])]
    if opcode == "sub":
        operands[1] = out.compute(each.type, f"fneg {operands[1]}")
    if (opcode, modes) == ("div", ("rn",)):  # so that it becomes a product where that is exact
        return out.binary("fdiv", *operands)
    name = {"sub": "add", "mad": "fma"}.get(opcode, opcode)
    return out.intrinsic(".".join(["nvvm", name, *modes, each.type[0]]), each.type, *operands)


def operation(each: Operation) -> Value | None:
    if each.opcode in _COUNTS:
        return _arithmetic(each)
    if (each.opcode, each.modes) == ("neg", ()):
        return each.out.compute(each.type, f"fneg {each[0]}")
    if (each.opcode, each.modes) == ("abs", ()):
        return each.out.intrinsic("fabs", each.type, each[0])
    return None


def _flushed(out: Writer, value: Value) -> Value:
    exponent = out.binary("and", out.convert(value, "i32"), 0x7F800000)
    zero = out.convert(integer("i32", 0), "float")
    return out.select(out.binary("icmp eq", exponent, 0), zero, value)


def comparison(each: Operation, relation: str, flushes: bool) -> Value | None:
    if relation not in _RELATIONS or (flushes and each.type != "float"):
        return None
    a, b = (_flushed(each.out, each[n]) if flushes else each[n] for n in range(2))
    return each.out.binary(f"fcmp {_RELATIONS[relation]}", a, b)


def conversion(each: Operation, modes: tuple[str, ...], to: str) -> Value | None:
    """Either type or both is a float. `to` is as in PTX."""
    out, made = each.out, {"f32": "float", "f64": "double"}.get(to, "")
    if each.type[0] == "i":
        is_exact = made and modes == ("rn",)
        return out.cast(f"{each.sign}itofp", each[0], made) if is_exact else None
    if to in _INTEGERS and modes and modes[0] in _TO_INTEGRAL:
        if modes[1:] not in (((), ("ftz",)) if each.type == "float" else ((),)):
            return None
        name = ".".join([f"nvvm.{each.type[0]}2{_INTEGERS[to]}", modes[0][:2], *modes[1:]])
        return out.intrinsic(name, f"i{to[1:]}", each[0])
    if made == each.type and len(modes) == 1 and modes[0] in _TO_INTEGRAL:
        return out.intrinsic(_TO_INTEGRAL[modes[0]], made, each[0])
    opcode = {("float", "double", ()): "fpext", ("double", "float", ("rn",)): "fptrunc"}
    found = opcode.get((each.type, made, modes))
    return out.cast(found, each[0], made) if found else None
