"""Reading LLVM's printed IR, and the order and loops of its blocks."""

import random

import llvmlite.binding as llvm
import pytest

from proteus_py.compiler.dominators import dominance
from proteus_py.compiler.listing import rewrite_functions, take_function

MODULE = """
declare i32 @other()
define i64 @f(i64 range(i64 -3, 10) %n, i32 range(i32 5, 2) %wraps, ptr align 16 %p) {
start:
  %r = call range(i32 1, 33) i32 @other()
  %"odd name" = add nuw nsw i64 %n, -7
  %v = insertelement <2 x i64> poison, i64 %n, i32 0
  %w = add <2 x i64> %v, %v
  switch i64 %n, label %end [ i64 0, label %"a block"  i64 1, label %end ]
"a block":
  %c = icmp samesign ult i64 %n, 4
  br label %end
end:
  %m = phi i64 [ 1, %start ], [ 1, %start ], [ %"odd name", %"a block" ]
  ret i64 %m
}
"""


def printed(text):
    return str(llvm.parse_assembly(text))


def test_a_function_that_is_not_changed_means_the_same():
    seen = []
    assert printed(rewrite_functions(printed(MODULE), seen.append)) == printed(MODULE)
    assert len(seen) == 1


def test_scalar_integer_instructions_are_taken_apart():
    function, rest = take_function(printed(MODULE), "f")
    start, middle, end = function.blocks.values()
    add, vector_add, phi = start.instructions[1], start.instructions[3], end.instructions[0]
    assert (add.result, add.flags, add.operands) == ('%"odd name"', " nuw nsw", ("%n", "-7"))
    assert vector_add.opcode == ""
    assert middle.instructions[0].detail == "ult"
    assert phi.sources == ("%start", "%start", '%"a block"')
    assert start.targets == ["%end", '%"a block"', "%end"]
    assert function.parameters == {"%n": "i64", "%wraps": "i32", "%p": "ptr"}
    assert function.declared == {"%n": (-3, 9), "%r": (1, 32)}
    assert "@other" in rest
    assert "@f" not in rest


def reachable(edges, without=None):
    seen, pending = set(), [0]
    while pending:
        if (node := pending.pop()) not in seen and node != without:
            seen.add(node)
            pending += edges[node]
    return seen


@pytest.mark.parametrize("seed", range(4))
def test_a_block_is_followed_by_exactly_those_that_it_dominates(seed):
    generator = random.Random(seed)
    for _ in range(100):
        count = generator.randint(2, 12)
        edges = [generator.choices(range(1, count), k=2) for _ in range(count)]
        blocks = (
            f"b{n}:\n  br i1 %c, label %b{a}, label %b{b}\n" for n, (a, b) in enumerate(edges)
        )
        found = dominance(take_function(f"define void @f(i1 %c) {{\n{''.join(blocks)}}}", "f")[0])
        order = [int(block.label[2:]) for block in found.order]
        assert sorted(order) == sorted(reachable(edges))
        for place, block in enumerate(found.order):
            claimed = order[place : found.order.index(found.last_dominated[block]) + 1]
            assert set(claimed) == reachable(edges) - reachable(edges, order[place]), edges
            closes_a_loop = any(order[place] in edges[node] for node in claimed)
            assert block in found.latches() or not closes_a_loop
