"""Parsing and printing changes nothing in LLVM's eyes."""

from pathlib import Path

import llvmlite.binding as llvm
import pytest
import round_trip
import toolchains

from proteus_py import ir
from proteus_py.compiler.toolchain import cuda_tools

UNUSUAL = Path(__file__).with_name("unusual.ll").read_text()


def test_unusual_syntax():
    assert round_trip.difference(UNUSUAL) == ""


def test_what_is_not_parsed_is_printed_as_it_came():
    printed = "\n".join(before := round_trip.normal(UNUSUAL))
    module = ir.parse_module(printed)
    assert module.function("jumps").blocks
    assert module.function("vectors").body and module.variable("packed").text
    assert round_trip.normal(ir.print_module(module)) == before


def test_a_loss_would_be_seen(monkeypatch):
    monkeypatch.setattr(ir.Instruction, "align", property(lambda _: 0, lambda *_: None))
    assert "align 2" in round_trip.difference(
        "define i32 @f(ptr %p) {\n%r = load i32, ptr %p, align 2\nret i32 %r\n}"
    )


def test_libdevice():
    with llvm.create_context() as context:
        with llvm.parse_bitcode(Path(cuda_tools()[1]).read_bytes(), context) as module:
            text = str(module)
    assert round_trip.difference(text) == ""


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_cpp_with_debug_info(clangxx, level):
    source = toolchains.ROOT / "tests/extraction/programs/awkward.cpp"
    flags = ["-std=c++17", f"-I{toolchains.INCLUDE}", "-g", level, "-S", "-emit-llvm", "-o-"]
    assert round_trip.difference(toolchains.run(clangxx, *flags, source).stdout) == ""


@pytest.mark.parametrize(
    "text",
    [
        "define void @f() {\nret void\n",
        "define i32 @f() {\nret i32 %missing\n}",
        "define i32 @f() {\n%a = load i32\n}",
        "define void @f() {\ncall void @missing()\n}",
        "define void @f() {\nbr label %nowhere\n}",
        "what is this",
    ],
)
def test_text_that_is_not_ir_is_refused(text):
    with pytest.raises(ir.ParseError):
        round_trip.parsed_whole(text)
