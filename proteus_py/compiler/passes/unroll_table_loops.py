"""Unrolls the loops that walk over a folded table, whose entries then become constants.

Such a loop is worth far more code than any other. One high limit for all loops would instead be
spent on the loop over time steps around it, which gains nothing and takes seconds to compile.
"""

from collections.abc import Iterable

from ... import ir
from ...ir import Function, Instruction, Module, Value
from ...ir.types import I1
from ..analysis.addresses import derived_pointers, is_step
from ..analysis.dominators import dominance
from ..analysis.effects import effects_of, is_outside_call
from ..analysis.loops import Loop, find_loops
from ..code import Code
from ..optimizer import set_options
from .poison_guards import is_hidden_zero

# In LLVM's units, which are about instructions: for one loop, and for all in one round. They
# are high since most of a loop that switches on its table goes, so what remains has its own limit.
_MOST_FOR_A_LOOP, _MOST_FOR_A_ROUND, _LEAST_FOR_A_LOOP = 80_000, 160_000, 300
_MOST_INSTRUCTIONS, _MOST_ROUNDS = 20_000, 12

# The folding pass makes the first kind of table, and the Python front end the second.
_FOLDED, _CAPTURED = "table.", "constant."
_WALKS = "proteus.walks.table"
_NO_UNROLLING = "llvm.loop.unroll.disable"
# It holds the other loops back meanwhile. The operand tells it from the user's own pragma.
_WAITS = f'!"{_NO_UNROLLING}", i1 true'


def is_table(value: Value) -> bool:
    return isinstance(value, ir.Variable) and value.name.startswith((_FOLDED, _CAPTURED))


def _table_indices(pointer: Value) -> list[Value] | None:
    """What an address in a table is computed from; None if it lies in none. A select with a table
    in one arm is the folding pass's, and takes that arm once the index is constant."""
    if isinstance(pointer, Instruction) and pointer.opcode == "select":
        found = (_table_indices(arm) for arm in pointer.operands[1:])
        return next((indices for indices in found if indices is not None), None)
    if isinstance(pointer, ir.User) and is_step(pointer):
        indices = _table_indices(pointer.operands[0])
        return None if indices is None else [*indices, *pointer.operands[1:]]
    return [] if is_table(pointer) else None


def _differs_by_thread(each: Instruction) -> bool:
    if each.opcode == "load" and is_hidden_zero(each.address):
        return False
    is_register = each.operation.startswith(("llvm.nvvm.", "llvm.amdgcn."))
    return is_register or is_outside_call(each) or bool(effects_of(each))


class _Sources:
    """What the values of a function are computed from."""

    def __init__(self, function: Function) -> None:
        self.loops = find_loops(dominance(function))
        self._counters: dict[Value, Loop] = {phi: loop for loop in self.loops for phi in loop.phis}
        self.table_loads = {
            each: indices
            for each in function.instructions()
            if each.opcode == "load" and (indices := _table_indices(each.address)) is not None
        }

    def behind(self, values: Iterable[Value]) -> set[Value]:
        """All that these are computed from; nothing if no unrolling would make them constant."""
        pending = list(values)
        seen = set(pending)
        while pending:
            value = pending.pop()
            if isinstance(value, ir.Parameter) and value.type.kind != "pointer":
                return set()
            if isinstance(value, Instruction):
                if value not in self.table_loads and _differs_by_thread(value):
                    return set()
                sources = set(self.table_loads.get(value, value.operands)) - seen
                pending += sources
                seen |= sources
        return seen

    def counted_by(self, values: set[Value]) -> list[Loop]:
        return [self._counters[each] for each in self._counters.keys() & values]


def _split_exit(function: Function, loop: Loop) -> None:
    """LLVM makes one test of a `break` and the end of the count, and then has no count."""
    block = loop.latches[0]
    test, *sides = (branch := block.terminator).operands
    if not isinstance(test, Instruction) or branch.opcode != "br" or len(set(sides)) != 2:
        return
    leaves_if = sides[1] is loop.header
    if test.opcode == ("or" if leaves_if else "and"):
        first, second = test.operands
    elif test.opcode == "select" and test.operands[2 - leaves_if] is ir.integer(I1, leaves_if):
        first, second = test.operands[0], test.operands[1 + leaves_if]
    else:
        return
    outside, inside = block.successors if leaves_if else block.successors[::-1]
    function.blocks.insert(function.blocks.index(block) + 1, rest := ir.Block())
    for phi in (each for each in inside if each.opcode == "phi"):
        phi.replace_operand(block, rest)
    for phi in (each for each in outside if each.opcode == "phi"):
        value = next(value for value, source in phi.incoming if source is block)
        phi.set_operands([*phi.operands, value, rest])
    rest.insert(branch.detach()).set_operand(0, second)
    ir.Builder(function.module, block).branch(first, *(rest if s is inside else s for s in sides))


def _exit_sources(sources: _Sources, loop: Loop) -> set[Value]:
    """What the loop's count is computed from, as far as unrolling can make that constant."""
    return set().union(*(sources.behind(branch.operands[:1]) for branch in loop.exits))


def _mark(function: Function) -> bool:
    """Marks the loops whose counters index a table, and those whose counts come from one."""
    for loop in find_loops(dominance(function)):
        if len(loop.latches) == 1:
            _split_exit(function, loop)
    sources, walking = _Sources(function), set()
    counts = {loop: _exit_sources(sources, loop) for loop in sources.loops}
    pending = [loop for loop in counts if not counts[loop].isdisjoint(sources.table_loads)]
    for indices in sources.table_loads.values():
        pending += sources.counted_by(sources.behind(indices))
    while pending:
        if (loop := pending.pop()) not in walking:
            walking.add(loop)
            pending += sources.counted_by(counts[loop])  # it may count up to an outer counter
    metadata = function.module.metadata
    for loop in sources.loops if walking else ():
        own = loop.latches[0].terminator.metadata.get("llvm.loop")
        if _NO_UNROLLING not in metadata.loop_hints(own):
            node = metadata.add_loop([f'!"{_WALKS}"' if loop in walking else _WAITS], besides=own)
            for latch in loop.latches:
                latch.terminator.attach("llvm.loop", node)
    return bool(walking)


def _walks_left(module: Module) -> int:
    nodes = [node for function in module.definitions for node in function.attachments("llvm.loop")]
    walking = {node for node in set(nodes) if _WALKS in module.metadata.loop_hints(node)}
    return sum(node in walking for node in nodes)


def _size(module: Module) -> int:
    return sum(function.size for function in module.definitions)


def _is_followed(table: Value) -> bool:
    """Whether `_table_indices` finds every read of it."""
    return not any(
        is_outside_call(user) or user.opcode in ("phi", "store")
        for pointer in derived_pointers([table])
        for user in pointer.users
        if isinstance(user, Instruction)
    )


def unroll_table_loops(code: Code) -> bool:
    """Returns False if a folded table may be read in a loop that this cannot see. Each round
    settles the counts of the loops one level further in."""
    is_complete = all(_is_followed(v) for v in code.ir.variables if v.name.startswith(_FOLDED))
    if not [f for f in code.ir.definitions if any(map(is_table, f.uses())) and _mark(f)]:
        return is_complete
    # LLVM unrolls no loop that has the only call of an internal function.
    callees = [each.name for each in code.ir.definitions if each.linkage == "internal"]
    for name in callees:
        code.ir.globals[name].linkage = "private"
    rolled, size = code.view, 0
    for _ in range(_MOST_ROUNDS):
        if not (left := _walks_left(code.view)):
            break
        limit = max(min(_MOST_FOR_A_ROUND // left, _MOST_FOR_A_LOOP), _LEAST_FOR_A_LOOP)
        set_options({"unroll-threshold": limit, "unroll-max-count": 1})
        code.run("loop_unroll", "sccp", "simplify_cfg", "dead_code_elimination")
        before, size = size, _size(code.view)
        if size > _MOST_INSTRUCTIONS:
            code.replace(rolled)
        if size > _MOST_INSTRUCTIONS or size == before:
            break
    for name in callees:
        code.ir.globals[name].linkage = "internal"
    metadata = code.ir.metadata
    for name in [name for name, node in metadata.items() if node == f"!{{{_WAITS}}}"]:
        metadata.set_operands(name, ['!"proteus.has.waited"'])
    return is_complete
