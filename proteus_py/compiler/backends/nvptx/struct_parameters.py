"""Passes a device function's structs as values, which PTX spells as it does `byval`.

LLVM 22 cannot take the address of a `byval` parameter while local addresses have 32 bits.
"""

from .... import ir
from ....ir import Builder, Function
from ...code import Code


def _pass_as_value(function: Function, number: int, struct: ir.Type) -> None:
    module, old = function.module, function.parameters[number]
    layout = ir.DataLayout(module)
    size, align = layout.size(struct), int(old.attributes.get("align", layout.alignment(struct)))
    word = min(align, size & -size or 1, 8)
    words = ir.types.array(size // word, ir.types.integer(8 * word))
    attributes = ir.Attributes.parse(f"alignstack({align})")
    build, new = Builder.at_entry(function), ir.Parameter(words, "", attributes)
    old.replace_with(copy := build.alloca(struct, align))
    build.store(new, copy, align)
    function.parameters[number] = new
    for call in function.calls():
        value = Builder.before(module, call).load(words, call.arguments[number], align)
        call.set_operand(number, value)
        given = enumerate(call.argument_attributes)
        call.argument_attributes = tuple(attributes if n == number else own for n, own in given)


def pass_structs_as_values(code: Code) -> None:
    found = [
        (function, number, struct)
        for function in code.ir.definitions
        for number, each in enumerate(function.parameters)
        if not function.is_kernel and (struct := ir.copied_type(each))
    ]
    for each in found:
        _pass_as_value(*each)
    if found:
        code.run("sroa")
