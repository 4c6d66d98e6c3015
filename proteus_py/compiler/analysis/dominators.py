"""Orders the blocks of a function so that those a block dominates follow it directly."""

from collections import defaultdict
from dataclasses import dataclass

from ...ir import Block, Function


@dataclass(frozen=True)
class Dominance:
    order: list[Block]  # the reachable blocks; a forward edge always leads to a later one
    last_dominated: dict[Block, Block]
    predecessors: dict[Block, list[Block]]  # one for each edge


def _postorder(entry: Block, successors: dict[Block, list[Block]]) -> list[Block]:
    order, seen, stack = [], {entry}, [(entry, iter(successors[entry]))]
    while stack:
        following = next((block for block in stack[-1][1] if block not in seen), None)
        if following is None:
            order.append(stack.pop()[0])
        else:
            seen.add(following)
            stack.append((following, iter(successors[following])))
    return order


def _predecessors(
    postorder: list[Block], successors: dict[Block, list[Block]]
) -> dict[Block, list[Block]]:
    predecessors: dict[Block, list[Block]] = defaultdict(list)
    for block in postorder:
        for successor in successors[block]:
            predecessors[successor].append(block)
    return predecessors


def _parents(postorder: list[Block], predecessors: dict[Block, list[Block]]) -> dict[Block, Block]:
    """Immediate dominators, by the iteration of Cooper, Harvey and Kennedy."""
    rank = {block: number for number, block in enumerate(postorder)}
    parent, changed = {postorder[-1]: postorder[-1]}, True
    while changed:
        changed = False
        for block in reversed(postorder[:-1]):
            common, *others = (before for before in predecessors[block] if before in parent)
            for other in others:
                while common is not other:
                    if rank[common] < rank[other]:
                        common = parent[common]
                    else:
                        other = parent[other]
            changed |= parent.get(block) is not common
            parent[block] = common
    return parent


def immediate_dominators(entry: Block, successors: dict[Block, list[Block]]) -> dict[Block, Block]:
    """Of any graph of blocks. With its edges reversed, they are the post-dominators."""
    postorder = _postorder(entry, successors)
    return _parents(postorder, _predecessors(postorder, successors))


def dominance(function: Function) -> Dominance:
    successors = {block: block.successors for block in function.blocks}
    postorder = _postorder(function.blocks[0], successors)
    predecessors = _predecessors(postorder, successors)
    parent = _parents(postorder, predecessors)
    children: dict[Block, list[Block]] = defaultdict(list)
    last: dict[Block, Block] = {}
    for block in postorder:
        last[block] = last[children[block][0]] if children[block] else block
        if parent[block] is not block:
            children[parent[block]].append(block)
    order, stack = [], [postorder[-1]]
    while stack:
        order.append(stack.pop())
        stack += children[order[-1]]
    return Dominance(order, last, predecessors)
