"""Checks that parsing and printing a module changes nothing in LLVM's eyes."""

import difflib

import llvmlite.binding as llvm
from llvmlite.binding.module import parse_assembly

from proteus_py import ir


def normal(text):
    """As LLVM prints it. The order of a block's predecessors follows that of its use list."""
    with llvm.create_context() as context, parse_assembly(text, context) as module:
        return [line.partition("  ; preds = ")[0].rstrip() for line in str(module).split("\n")]


def parsed_whole(text):
    module = ir.parse_module(text)
    for value in module.globals.copy().values():
        value.parse()
    for function in module.definitions:
        function.parse_body()
    return module


def difference(text):
    """Empty if there is none."""
    before = normal(text)
    after = normal(ir.print_module(parsed_whole("\n".join(before))))
    return "" if before == after else "\n".join(difflib.unified_diff(before, after, n=0))[:4000]
