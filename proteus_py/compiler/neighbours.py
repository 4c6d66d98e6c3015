"""Computes an address from an earlier one that lies a constant distance away.

The optimizer leaves u[z + 1, y, x] and u[z, y + 1, x] as unrelated chains, and even spells one
address in two ways, which loads it twice. This reduces each to a base, a sum of scaled values and
a constant. It runs last, when unrolling has made all the neighbours that there will be.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import NamedTuple

from .dominators import dominance
from .listing import Function, Instruction, is_number, rewrite_functions

_STEP = re.compile(
    r"(?P<result>%\S+) = getelementptr(?: inbounds| nusw| nuw)* (?:i8|\[(?P<size>\d+) x i8\]), "
    r"ptr (?P<base>%[-\w.$]+), i64 (?P<index>%[-\w.$]+|-?\d+)(?P<notes>(?:, !.*)?)"
)
_ACCESS = re.compile(r"(?:%\S+ = load|store) .*, ptr (%[-\w.$]+), align")
_REACH = 1 << 23  # of the offset in a load or a store
_DEEPEST = 6

# Coefficients, by the names of the values that they multiply. The constant has no names.
Sum = Counter[tuple[str, ...]]


class _Accessed(NamedTuple):
    name: str
    at: int  # its constant
    last_place: int  # of the blocks that the access dominates


def _product(a: Sum, b: Sum) -> Sum:
    product: Sum = Counter()
    for first, x in a.items():
        for second, y in b.items():
            product[tuple(sorted(first + second))] += x * y
    return product


def _as_sum(operand: str, definitions: dict[str, Instruction], depth: int = 0) -> Sum:
    """Of the operand extended with its sign, modulo 2⁶⁴. A narrow operation must not wrap."""
    if is_number(operand):
        return Counter({(): int(operand)})
    each = definitions.get(operand) if depth < _DEEPEST else None
    if each and (each.opcode == "sext" or (each.opcode == "zext" and "nneg" in each.flags)):
        return _as_sum(each.operands[0], definitions, depth)
    if each and each.opcode in ("add", "sub", "or", "mul", "shl"):
        is_exact = each.type == "i64" or "nsw" in each.flags
        a, b = (_as_sum(part, definitions, depth + 1) for part in each.operands)
        if "disjoint" in each.flags or (each.opcode == "add" and is_exact):
            a.update(b)
            return a
        if each.opcode == "sub" and is_exact:
            a.subtract(b)
            return a
        if each.opcode == "mul" and is_exact and len(a) * len(b) <= _DEEPEST:
            return _product(a, b)
        if each.opcode == "shl" and is_exact and each.operands[1].isdecimal():
            return _product(a, Counter({(): 1 << int(each.operands[1])}))
    return Counter({(operand,): 1})


def _share(function: Function) -> None:
    order = dominance(function)
    places = {block: place for place, block in enumerate(order.order)}
    definitions = {each.result: each for block in places for each in block.instructions}
    sums: dict[str, tuple[str, Sum]] = {}
    # Only an address that has been accessed is sure to mean what its flags say.
    accessed: dict[Hashable, list[_Accessed]] = defaultdict(list)

    def family(address: str) -> Hashable:
        base, total = sums[address]
        return base, frozenset(item for item in total.items() if all(item))

    def neighbour(address: str, place: int) -> _Accessed | None:
        known, at = accessed[family(address)], sums[address][1][()]
        known[:] = [other for other in known if other.last_place >= place]
        return next((other for other in known if abs(at - other.at) < _REACH), None)

    for block, place in places.items():
        for each in block.instructions:
            if step := _STEP.fullmatch(each.text):
                name, size = step["result"], _as_sum(step["size"] or "1", definitions)
                base, before = sums.get(step["base"], (step["base"], Counter()))
                total = _product(_as_sum(step["index"], definitions), size)
                total.update(before)
                sums[name] = base, total
                if any(total) and (near := neighbour(name, place)):
                    offset = f"i64 {total[()] - near.at}{step['notes']}"
                    each.text = f"{name} = getelementptr i8, ptr {near.name}, {offset}"
            elif (
                (use := _ACCESS.match(each.text))
                and use[1] in sums
                and not neighbour(use[1], place)
            ):
                last = places[order.last_dominated[block]]
                accessed[family(use[1])].append(_Accessed(use[1], sums[use[1]][1][()], last))


def share_neighbours(module: str) -> str:
    return rewrite_functions(module, _share)
