"""A model of PTX, NVIDIA's virtual assembly language, with its parser and printer.

    module = ptx.parse_module(text)
    for kernel in module.kernels:
        alone = module.excerpt(kernel.name)
        loads = [each for each in kernel.instructions() if each.opcode == "ld"]
    text = str(module)

It knows the grammar and not the instructions, so it reads those of later releases too. A function's
body is parsed when it is first asked for.
"""

from .module import Declared, Function, Module
from .operands import (
    Address,
    Displaced,
    Group,
    Negated,
    Number,
    Operand,
    ParseError,
    names_in,
    renamed,
)
from .parser import parse_module
from .statements import (
    Brace,
    Directive,
    Instruction,
    Label,
    Location,
    Statement,
    Variable,
    bits_of,
)

__all__ = [
    "Address",
    "Brace",
    "Declared",
    "Directive",
    "Displaced",
    "Function",
    "Group",
    "Instruction",
    "Label",
    "Location",
    "Module",
    "Negated",
    "Number",
    "Operand",
    "ParseError",
    "Statement",
    "Variable",
    "bits_of",
    "names_in",
    "parse_module",
    "renamed",
]
