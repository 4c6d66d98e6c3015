"""A typed model of LLVM IR that can be edited, which llvmlite's modules cannot.

    module = ir.parse_module(text)
    for function in module.definitions:
        for each in function.instructions():
            if each.opcode == "mul" and each.operands[1] is ir.integer(each.type, 2):
                a = each.operands[0]
                each.substitute(ir.Builder.before(module, each).binary("add", a, a))
    text = ir.print_module(module)

LLVM stays the verifier, the optimizer and the code generator.
"""

from . import syntax, types
from .attributes import NO_ATTRIBUTES, Attributes
from .builder import Builder
from .instructions import FAST_MATH, FLOAT_BINARY, INTEGER_BINARY, Block, Call, Instruction, Unknown
from .layout import DataLayout
from .module import Function, Global, Module, Parameter, Variable, globals_in
from .parser import parse_into, parse_module, parse_type
from .printer import print_function, print_module
from .syntax import ParseError
from .types import Type
from .values import (
    CASTS,
    FALSE,
    NULL,
    TRUE,
    Composite,
    Constant,
    Expression,
    InlineAssembly,
    Integer,
    Literal,
    User,
    Value,
    byte_string,
    integer,
    is_zero,
    literal,
)

__all__ = [
    "CASTS",
    "FALSE",
    "FAST_MATH",
    "FLOAT_BINARY",
    "INTEGER_BINARY",
    "NO_ATTRIBUTES",
    "NULL",
    "TRUE",
    "Attributes",
    "Block",
    "Builder",
    "Call",
    "Composite",
    "Constant",
    "DataLayout",
    "Expression",
    "Function",
    "Global",
    "InlineAssembly",
    "Instruction",
    "Integer",
    "Literal",
    "Module",
    "Parameter",
    "ParseError",
    "Type",
    "Unknown",
    "User",
    "Value",
    "Variable",
    "byte_string",
    "globals_in",
    "integer",
    "is_zero",
    "literal",
    "parse_into",
    "parse_module",
    "parse_type",
    "print_function",
    "print_module",
    "syntax",
    "types",
]
