"""Lets the neighbours in a stencil share one address.

The address of u[z + 1, y, x] is a chain of one product for each axis. With the step of one stride
moved to the end of it, the rest of the chain is that of u[z, y, x], which is computed once.
"""

import itertools
import re
from collections.abc import Iterator

from .dominators import dominance
from .listing import Function, Instruction, rewrite_functions

Step = tuple[str, str]  # a stride, and a constant number of them
_HAS_STRIDES = re.compile(r" = mul [\w ]*i64 %.*, %")


def _split(offset: str, definitions: dict[str, Instruction]) -> tuple[str, Step] | None:
    """For (index + constant) * stride, the index and the step."""
    product = definitions.get(offset)
    if product is None or product.opcode != "mul":
        return None
    for factor, stride in itertools.permutations(product.operands):
        total = definitions.get(factor)
        if total and total.opcode == "add" and stride[0] == "%" and total.operands[1][0] != "%":
            return total.operands[0], (stride, total.operands[1])
    return None


def _share(function: Function) -> None:
    blocks = dominance(function).order
    definitions = {each.result: each for block in blocks for each in block.instructions}
    deferred: dict[str, tuple[str, list[Step]]] = {}
    names = (f"%address.{number}" for number in itertools.count())

    def lines(each: Instruction) -> Iterator[str]:
        if each.opcode != "getelementptr" or each.type != "i64":
            yield each.text
            return
        (base, steps), offset = deferred.get(each.detail, (each.detail, [])), each.operands[0]
        if split := _split(offset, definitions):
            index, step = split
            yield f"{(offset := next(names))} = mul i64 {index}, {step[0]}"
            steps = [*steps, step]
        if not steps:
            yield each.text
            return
        yield f"{(at := next(names))} = getelementptr i8, ptr {base}, i64 {offset}"
        deferred[each.result] = at, steps
        for stride, count in steps:
            yield f"{(offset := next(names))} = mul i64 {stride}, {count}"
            before, at = at, next(names)
            yield f"{at} = getelementptr i8, ptr {before}, i64 {offset}"
        yield f"{each.result} = getelementptr i8, ptr {at}, i64 0"

    for block in blocks:
        block.instructions = [Instruction(t) for each in block.instructions for t in lines(each)]


def share_addresses(module: str) -> str:
    return rewrite_functions(module, _share) if _HAS_STRIDES.search(module) else module
