"""An excerpt of a bitcode library has the functions that reading all of it gives."""

import re
from pathlib import Path

import llvmlite.binding as llvm
import pytest

from proteus_py import ir
from proteus_py.compiler.backends.nvptx.bitcode_library import Library
from proteus_py.compiler.toolchain import cuda_tools

CHAIN = """
define i32 @unused() { ret i32 1 }
define i32 @inner() { ret i32 2 }
define internal i32 @hidden() { %r = call i32 @inner()  ret i32 %r }
define i32 @outer() { %r = call i32 @hidden()  ret i32 %r }
"""


def definitions(module):
    """By name, without what printing makes up: numbers of notes, and orders of predecessors."""
    found = re.findall(r"^(define [^@]*@(\w+).*?^\})", str(module), re.MULTILINE | re.DOTALL)
    return {name: re.sub(r"[#!]\d+|; preds.*", "", text) for text, name in found}


def exported(excerpt):
    return {each.name for each in excerpt.definitions if not each.is_local}


def parsed(excerpt):
    excerpt = ir.print_module(excerpt)
    with llvm.create_context() as context, llvm.parse_assembly(excerpt, context) as module:
        module.verify()
        return definitions(module)


def test_every_function_of_libdevice_is_as_in_the_whole():
    data = Path(cuda_tools()[1]).read_bytes()
    with llvm.create_context() as context, llvm.parse_bitcode(data, context) as module:
        whole = definitions(module)
    library, public = Library(data), [name for name in whole if name.startswith("__nv_")]
    assert len(public) > 300
    for names in (set(public[start::7]) for start in range(7)):
        excerpt = library.excerpt(names)
        assert exported(excerpt) == names
        assert names <= parsed(excerpt).keys()
        assert parsed(excerpt).items() <= whole.items()


def test_the_other_functions_of_libdevice_are_not_read(monkeypatch):
    library, parse, sizes = Library(Path(cuda_tools()[1]).read_bytes()), llvm.parse_bitcode, []

    def measured(*arguments):
        sizes.append(str(module := parse(*arguments)).count("\n"))
        return module

    monkeypatch.setattr(llvm, "parse_bitcode", measured)
    assert parsed(library.excerpt({"__nv_expf"})).keys() == {"__nv_expf"}
    assert 0 < sum(sizes) < 5000  # of about 60,000 lines


@pytest.mark.parametrize(
    ("asked", "defined"),
    [("outer", {"outer", "hidden", "inner"}), ("inner", {"inner"}), ("absent", set())],
)
def test_an_excerpt_has_what_is_called_and_nothing_else(asked, defined):
    with llvm.create_context() as context, llvm.parse_assembly(CHAIN, context) as module:
        whole, library = definitions(module), Library(module.as_bitcode())
    excerpt = library.excerpt({asked})
    assert parsed(excerpt) == {name: whole[name] for name in defined}
    assert exported(excerpt) == defined - {"hidden"}
