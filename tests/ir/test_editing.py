"""Use lists, copies, the builder and the data layout."""

from pathlib import Path

import llvmlite.binding as llvm
import pytest
import round_trip

from proteus_py import ir
from proteus_py.ir import types

UNUSUAL = "\n".join(round_trip.normal(Path(__file__).with_name("unusual.ll").read_text()))
LOOP = """
@table = constant [2 x i32] [i32 1, i32 2]
define i32 @sum(i32 %n) {
start:
br label %loop
loop:
%i = phi i32 [0, %start], [%next, %loop]
%step = load i32, ptr getelementptr (i8, ptr @table, i64 4)
%next = add nsw i32 %i, %step
%more = icmp slt i32 %next, %n
br i1 %more, label %loop, label %done
done:
%least = call i32 @llvm.smin.i32(i32 %next, i32 %next)
ret i32 %least
}
"""


def verified(module):
    with llvm.parse_assembly(ir.print_module(module), llvm.create_context()) as parsed:
        parsed.verify()
        return str(parsed)


def by_name(function):
    return {each.name: each for each in function.instructions()}


def test_uses_are_followed_round_a_loop():
    values = by_name(ir.parse_module(LOOP).function("sum"))
    assert {user.name for user in values["next"].users} == {"i", "more", "least"}
    assert [(v.name, b.name) for v, b in values["i"].incoming] == [("", "start"), ("next", "loop")]
    assert values["least"].operation == "llvm.smin"


def test_a_substitute_takes_every_use_and_the_name():
    module = ir.parse_module(LOOP)
    values = by_name(module.function("sum"))
    values["next"].substitute(
        ir.Builder.before(module, values["next"]).binary("sub", values["i"], -2)
    )
    assert not values["step"].users
    values["step"].erase()
    assert not module.variable("table").users
    text = verified(module)
    assert "%next = sub i32 %i, -2" in text and "load" not in text


def test_the_users_of_a_global_include_those_not_parsed_yet():
    module = ir.parse_module(UNUSUAL)
    assert [call.opcode for call in module.function("throws").calls()] == ["invoke"]
    assert module.function("__gxx_personality_v0").users == [module.function("catches")]
    assert module.function("jumps").body


def test_a_copy_shares_no_value_with_its_original():
    module = ir.parse_module(LOOP)
    original = module.function("sum")
    copy, copies = original.clone("twin")
    module.add(copy)
    copies[original.parameters[0]].replace_with(ir.integer(types.I32, 9))
    original.erase()
    text = verified(module)
    assert "icmp slt i32 %next, 9" in text and "@sum" not in text


def test_an_unknown_instruction_has_operands_and_a_type():
    module = ir.parse_module(UNUSUAL)
    jumps, variadic = module.function("jumps"), module.function("variadic")
    assert [block.name for block in jumps.blocks[1].successors] == ["there", ""]
    assert by_name(jumps)["m"].type is types.I32
    variadic.parameters[0].replace_with(ir.NULL)
    assert "va_arg ptr null, i32" in verified(module)


@pytest.mark.parametrize("parse", [ir.parse_module, round_trip.parsed_whole])
def test_renaming_reaches_code_and_metadata_but_no_string(parse):
    module = parse(UNUSUAL)
    module.rename({module.globals["shared"]: "text", module.globals["text"]: "a b"})
    module.globals["text"].options.pop("comdat")
    text = verified(module)
    assert '!{ptr @text, !"has @shared, in text"}' in text
    assert 'catch ptr @"a b"' in text and "no_cfi @text" in text
    with pytest.raises(ValueError, match="one name"):
        module.globals["text"].rename("a b")


def test_attributes():
    module = ir.parse_module(UNUSUAL)
    own = module.function("shared").attributes
    assert (own["k"], own["empty"], own["uwtable"]) == ("\x01x", "", "sync")
    throws = module.function("throws")
    assert throws.result_attributes.bounds == (0, 4)
    assert dict(throws.parameters[0].attributes) == {"byval": "%pair", "align": "8", "key": "v, w"}
    throws.attributes += 'cold memory(none) "k"="1"'
    throws.attributes = throws.attributes - {"cold"} + ir.Attributes.string("k", '"')
    assert '{ memory(none) "k"="\\22" }' in verified(module)


def test_constants_are_unique_and_wrap():
    assert ir.integer(types.I8, 255) is ir.integer(types.I8, -1) is ir.literal(types.I8, "-1")
    assert ir.parse_module(UNUSUAL).variable("text").initializer.data == b'@no %name; "\n\xff'


def test_metadata():
    module = ir.parse_module(LOOP)
    branch = module.function("sum").blocks[1].terminator
    branch.attach("llvm.loop", module.metadata.add_loop(['!"llvm.loop.unroll.count", i32 4']))
    module.metadata.set_flag("ours", "i32 7")
    again = ir.parse_module(verified(module))
    node = again.function("sum").blocks[1].terminator.metadata["llvm.loop"]
    assert "llvm.loop.unroll.count" in again.metadata.loop_hints(node)
    assert (again.metadata.flag("ours"), again.metadata.flag("theirs")) == ("i32 7", None)


@pytest.mark.parametrize(
    "text",
    ['%"struct.a = b"', "%pair", "x86_fp80", "i1", "i72", "i256", "<3 x float>", "<9 x i1>",
     "[3 x { i8, i128 }]", "{ i8, ptr addrspace(270) }", "<{ i8, fp128 }>", "{}"],
)  # fmt: skip
def test_sizes_are_those_of_llvm(text):
    module = ir.parse_module(UNUSUAL)
    layout, type_ = ir.DataLayout(module), ir.parse_type(text)
    theirs = llvm.parse_assembly(
        f"{UNUSUAL}\n@probe = external global {text}", llvm.create_context()
    )
    data, probe = llvm.create_target_data(module.data_layout), theirs.get_global_variable("probe")
    assert layout.size(type_) == data.get_abi_size(probe.global_value_type)
    assert layout.alignment(type_) == data.get_abi_alignment(probe.global_value_type)


def test_the_steps_of_an_address():
    module = ir.parse_module(UNUSUAL)
    ir.parse_into(
        module,
        'define ptr @at(ptr %p, i64 %i) {\n%r = getelementptr %"struct.a = b", ptr %p, '
        "i64 2, i32 1, i32 1, i64 %i\nret ptr %r\n}",
    )
    function = module.function("at")
    steps = ir.DataLayout(module).steps(by_name(function)["r"])
    assert steps == (2 * 27 + 1 + 2, [(function.parameters[1], 8)])
