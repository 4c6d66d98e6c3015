"""Edits of a function's control flow, and of values that have to outlive a cut in it."""

from collections.abc import Callable, Container, Iterator, Sequence

from .builder import Builder
from .instructions import Block, Instruction
from .module import Function, Module
from .types import VOID
from .values import Value


def new_block(function: Function) -> Block:
    function.blocks.append(block := Block())
    return block


def phis_of(block: Block) -> Iterator[Instruction]:
    for each in block:
        if each.opcode != "phi":
            return
        yield each


def predecessors_of(block: Block) -> list[Block]:
    users = (user for user in block.users if isinstance(user, Instruction))
    return [user.block for user in users if user.opcode != "phi"]


def split_before(function: Function, first: Instruction) -> Block:
    """Moves it and all that follows to a new block, to which the old one branches."""
    old, new = first.block, new_block(function)
    each: Instruction | None = first
    while each:
        following = each.next
        new.insert(each.detach())
        each = following
    for successor in new.successors:
        for phi in phis_of(successor):
            phi.replace_operand(old, new)
    Builder(function.module, old).branch(new)
    return new


def copy_blocks(function: Function, blocks: Sequence[Block], copy: dict[Value, Value]) -> Block:
    """Adds to `copy` what it makes, and returns the first block."""
    made = [Block() for _ in blocks]
    copy.update(zip(blocks, made, strict=True))
    for block, new in zip(blocks, made, strict=True):
        copy.update({each: new.insert(each.clone()) for each in block})
    for each in (each for block in made for each in block):
        each.set_operands([copy.get(operand, operand) for operand in each.operands])
    function.blocks.extend(made)
    return made[0]


def split_edge(function: Function, source: Block, target: Block) -> Block:
    """All edges between the two pass through the new block."""
    middle = new_block(function)
    source.terminator.replace_operand(target, middle)
    Builder(function.module, middle).branch(target)
    for phi in phis_of(target):
        others = [each for edge in phi.incoming if edge[1] is not source for each in edge]
        phi.set_operands([*others, incoming_from(phi, source), middle])
    return middle


def incoming_from(phi: Instruction, source: Block) -> Value:
    return next(value for value, block in phi.incoming if block is source)


def reachable(starts: list[Block], onward: Callable[[Block], list[Block]]) -> list[Block]:
    found = dict.fromkeys(starts)
    pending = list(found)
    while pending:
        for block in onward(pending.pop()):
            if block not in found:
                found[block] = None
                pending.append(block)
    return list(found)


def places_of_use(value: Value) -> Iterator[tuple[Instruction, Instruction, int]]:
    """The instruction before which it must be at hand, its user, and which operand it is."""
    for user in value.users:
        assert isinstance(user, Instruction)
        for number, operand in enumerate(user.operands):
            if operand is value:
                source = user.operands[number + 1] if user.opcode == "phi" else None
                yield source.terminator if isinstance(source, Block) else user, user, number


def live_into(value: Instruction) -> set[Block]:
    """The blocks at whose start the value is still needed."""
    used = [place.block for place, _, _ in places_of_use(value) if place.block is not value.block]
    return set(reachable(used, lambda b: [p for p in predecessors_of(b) if p is not value.block]))


def keep_in_memory(function: Function, value: Instruction, address: Value) -> None:
    """Other blocks than its own then load it."""
    module, uses = function.module, list(places_of_use(value))
    if value.opcode == "invoke":
        home = split_edge(function, value.block, value.block.successors[0])
        uses, build = list(places_of_use(value)), Builder.before(module, home.terminator)
    else:
        home, build = value.block, Builder.after(module, value)
    build.store(value, address)
    for place, user, number in uses:
        if place.block is not home:
            user.set_operand(number, Builder.before(module, place).load(value.type, address))


def remove_calls(function: Function, intrinsics: Container[str]) -> None:
    for each in function.instructions():
        if each.operation in intrinsics:
            each.erase()


def is_static_alloca(each: Instruction, function: Function) -> bool:
    is_fixed = all(hasattr(count, "value") for count in each.operands)
    return each.opcode == "alloca" and each.block is function.blocks[0] and is_fixed


def switch(module: Module, block: Block, value: Value, *cases: Value) -> None:
    """`cases` are the default block, and then each number with its block."""
    Builder(module, block).insert(Instruction("switch", VOID, (value, *cases)))
