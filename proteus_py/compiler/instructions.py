"""Picks GPU instructions that LLVM's back end misses or gets wrong.

This runs after the optimizer, which can see through the operations but not through inline assembly.
"""

from .listing import Function, Instruction, rewrite_functions

_FLOATS = {"float": ("f32", "f"), "double": ("f64", "d")}
_INTEGERS = {"i32": "r", "i64": "l"}


def _assembly(each: Instruction, code: str, registers: str, operands: str) -> str:
    return (
        f'{each.result} = call {each.type} asm "{code}", "={_INTEGERS[each.type]},{registers}"'
        f"({operands}) nounwind willreturn memory(none){each.notes}"
    )


def _conversion(each: Instruction) -> str:
    """The instruction saturates by itself, where LLVM would add three comparisons."""
    source, register = _FLOATS[each.detail]
    target = f"{'s' if each.opcode == 'fptosi.sat' else 'u'}{each.bits}"
    code = f"cvt.rzi.{target}.{source} $0, $1;"
    if (source, each.bits) != ("f32", 32):  # the others give a NaN the least integer
        guard = f"setp.nan.{source} p, $1, $1; selp.b{each.bits} $0, 0, $0, p;"
        code = f"{{ .reg .pred p; {code} {guard} }}"
    return _assembly(each, code, register, f"{each.detail} {each.operands[0]}")


def _masked_shift(each: Instruction) -> str:
    """LLVM 22 makes one instruction of `n < 64 ? x << n : 0`, which sees only 32 bits of n."""
    (value, count), low = each.operands, f'%"count of {each.result[1:].strip(chr(34))}"'
    return (
        f"{low} = and i64 {count}, 63\n{each.result} = {each.opcode} i64 {value}, {low}{each.notes}"
    )


def _is_widened(each: Instruction) -> bool:
    is_signed = each.opcode == "sext" or (each.opcode == "zext" and "nneg" in each.flags)
    return is_signed and (each.type, each.detail) == ("i32", "i64")


def _select(function: Function) -> None:
    instructions = [each for block in function.blocks.values() for each in block.instructions]
    widened = {each.result: each.operands[0] for each in instructions if _is_widened(each)}
    for each in instructions:
        if each.opcode.startswith("fpto") and each.type in _INTEGERS and each.detail in _FLOATS:
            each.text = _conversion(each)
        elif each.opcode in ("shl", "lshr") and each.type == "i64":
            if each.operands[1][0] == "%" and each.operands[1] not in widened:
                each.text = _masked_shift(each)
        elif each.opcode == "mul" and all(operand in widened for operand in each.operands):
            # An index times a stride. LLVM finds this only if it extended both in the same way.
            operands = ", ".join(f"i32 {widened[operand]}" for operand in each.operands)
            each.text = _assembly(each, "mul.wide.s32 $0, $1, $2;", "r,r", operands)


def select_instructions(module: str) -> str:
    return rewrite_functions(module, _select)
