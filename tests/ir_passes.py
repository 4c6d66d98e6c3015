"""Runs one of the compiler's passes on IR that a test has written."""

from proteus_py import ir


def function_in(text, name="f"):
    return ir.parse_module(text).function(name)


def after_pass(edit, text):
    module = ir.parse_module(text)
    for function in module.definitions:
        edit(function)
    return ir.print_module(module)
