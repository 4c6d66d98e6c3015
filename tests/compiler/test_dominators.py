"""The order and the loops of a function's blocks."""

import random

import pytest

from proteus_py import ir
from proteus_py.compiler.analysis.dominators import dominance
from proteus_py.compiler.analysis.loops import find_loops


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
        text = f"define void @f(i1 %c) {{\n{''.join(blocks)}}}"
        found = dominance(ir.parse_module(text).function("f"))
        order = [int(block.name[1:]) for block in found.order]
        assert sorted(order) == sorted(reachable(edges))
        for place, block in enumerate(found.order):
            claimed = order[place : found.order.index(found.last_dominated[block]) + 1]
            assert set(claimed) == reachable(edges) - reachable(edges, order[place]), edges
            closes_a_loop = any(order[place] in edges[node] for node in claimed)
            assert block in [loop.header for loop in find_loops(found)] or not closes_a_loop
