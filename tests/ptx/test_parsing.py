"""PTX that is printed reads back as it was, and damaged PTX gives a ParseError or Unsupported."""

import contextlib
import random
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ptx_builds import build

from proteus_py import ptx
from proteus_py.compiler.importers.ptx.lifting import lift_module
from proteus_py.compiler.importers.ptx.writer import Unsupported
from proteus_py.ptx import Address, Displaced, Group, Instruction, Negated, Number
from proteus_py.ptx.body_parser import parse_body

HEADER = ".version 8.0\n.target sm_90\n.address_size 64\n"

names = st.from_regex(r"[%$_a-z][a-zA-Z0-9_$]{1,5}", fullmatch=True)
offsets = st.integers(-(1 << 63), (1 << 63) - 1)
numbers = st.one_of(
    offsets.map(Number),
    *(st.integers(0, (1 << bits) - 1).map(lambda n, b=bits: Number(n, b)) for bits in (32, 64)),
)
vectors = st.lists(names | numbers, min_size=1, max_size=4).map(lambda x: Group("{", tuple(x)))
operands = st.one_of(
    names,
    numbers,
    vectors,
    st.builds(Negated, names),
    st.builds(Displaced, names, offsets),
    st.builds(
        Address, names | st.just(""), offsets, st.lists(names | vectors, max_size=2).map(tuple)
    ),
    st.tuples(names, names).map(lambda pair: Group("|", pair)),
)
instructions = st.builds(
    lambda opcode, modifiers, given, guard: Instruction(opcode, (*modifiers,), (*given,), *guard),
    st.sampled_from(["add", "ld", "tex", "mbarrier"]),
    st.lists(st.sampled_from(["u32", "2d", "shared::cta", "L2::128B", "m16n8k16"]), max_size=3),
    st.lists(operands, max_size=4),
    st.just(("", False)) | st.tuples(names, st.booleans()),
)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(instructions, max_size=3))
def test_instructions_read_back_as_they_were_printed(body):
    assert parse_body("\n".join(map(str, body))) == body


@pytest.mark.parametrize(
    ("text", "operand"),
    [
        ("0x10U", Number(16)),
        ("017", Number(15)),
        ("0b101", Number(5)),
        ("18446744073709551615", Number(-1)),
        ("(1 << 4) | 2 * 3", Number(22)),
        ("-1.5", Number(0xBFF8 << 48, 64)),
        ("[ a + 8 - 2 ]", Address("a", 6)),
        ("[%rd1+-4]", Address("%rd1", -4)),
    ],
)
def test_what_people_write_in_inline_assembly(text, operand):
    assert parse_body(f"mov.b64 %rd0, {text};")[0].operands[1] == operand


def test_a_name_in_an_inner_scope_hides_the_outer_one():
    body = parse_body(".reg .b32 x; { .reg .b32 x; L: mov.b32 x, 1; bra L; } mov.b32 x, 2; L: ret;")
    inner, branch, outer, _ = (each for each in body if isinstance(each, Instruction))
    assert outer.operands[0] == "x" != inner.operands[0]
    assert branch.operands[0] != "L"


@pytest.fixture(scope="module")
def module(nvcc, tmp_path_factory):
    text = Path(__file__).with_name("constructs.cu").read_text()
    return build(nvcc, tmp_path_factory.mktemp("constructs"), text, "-lineinfo").module


def test_a_module_reads_back_as_it_was_printed(module):
    printed = {name: f.with_body(f.body) for name, f in module.functions.items() if f.is_defined}
    assert len(printed) > 15
    again = ptx.parse_module(str(module))
    assert again.variables == module.variables
    for name, function in printed.items():
        assert again.functions[name].header == function.header
        assert again.functions[name].body == function.body == parse_body(function.source)


def damaged(text, rng):
    tokens = re.findall(r"\w+|\s+|.", text)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(tokens))
        other = rng.choice([*rng.sample(tokens, 6), *"{}()[];,|@!-\0é", "", "9" * 30])
        tokens[at : at + rng.choice([0, 1, 1, 4])] = [other]
    return "".join(tokens)


@pytest.mark.parametrize("seed", range(4))
def test_damaged_text_is_refused_or_lifted(module, seed):
    rng, lifted, trials = random.Random(seed), 0, 120
    for kernel in rng.choices(module.kernels, k=trials):
        excerpt = module.excerpt(kernel.name)
        text = damaged(re.sub(r"\s*\.loc.*", "", str(excerpt)), rng)
        with contextlib.suppress(ptx.ParseError, Unsupported):
            lift_module(ptx.parse_module(text), {kernel.name: "entry"}, ())
            lifted += 1
    assert 0 < lifted < trials


@pytest.mark.parametrize("nest", ["{", "mov.b32 x, (", "mov.b32 x, -", "/*", '"'])
def test_deep_nesting_is_refused(nest):
    with pytest.raises(ptx.ParseError):
        ptx.parse_module(f"{HEADER}.entry k() {{ {nest * 100_000} ; }}").kernels[0].instructions()
