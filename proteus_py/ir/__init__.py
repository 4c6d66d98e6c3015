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
from .debug_info import emit_no_debug_info, strip_debug_info
from .instructions import FAST_MATH, FLOAT_BINARY, INTEGER_BINARY, Block, Call, Instruction, Unknown
from .layout import DataLayout
from .metadata import Metadata
from .module import Function, Global, Module, Parameter, Variable, globals_in
from .parser import copied_type, parse_into, parse_module, parse_type
from .printer import names_in, print_global, print_module
from .subset import Subset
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
    "Metadata",
    "Module",
    "Parameter",
    "ParseError",
    "Subset",
    "Type",
    "Unknown",
    "User",
    "Value",
    "Variable",
    "byte_string",
    "copied_type",
    "emit_no_debug_info",
    "globals_in",
    "integer",
    "is_zero",
    "literal",
    "names_in",
    "parse_into",
    "parse_module",
    "parse_type",
    "print_global",
    "print_module",
    "strip_debug_info",
    "syntax",
    "types",
]
