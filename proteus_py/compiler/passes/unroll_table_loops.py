"""Unrolls the loops that walk over a folded table, whose entries then become constants.

Such a loop is worth far more code than any other. One high limit for all loops would instead be
spent on the loop over time steps around it, which gains nothing and takes seconds to compile.
"""

from collections.abc import Iterable

from ... import ir
from ...ir import Function, Instruction, Module, Value
from ..analysis.addresses import derived_pointers, is_step
from ..analysis.dominators import dominance
from ..analysis.effects import effects_of, is_outside_call
from ..analysis.loops import Loop, find_loops
from ..code import Code
from ..optimizer import set_options

# In LLVM's units, which are about instructions: for one loop, and for all in one round. They
# are high since most of a loop that switches on its table goes, so what remains has its own limit.
_MOST_FOR_A_LOOP, _MOST_FOR_A_ROUND, _LEAST_FOR_A_LOOP = 80_000, 160_000, 300
_MOST_INSTRUCTIONS, _MOST_ROUNDS = 20_000, 12

_WALKS = "proteus.walks.table"
_NO_UNROLLING = "llvm.loop.unroll.disable"
# It holds the other loops back meanwhile. The operand tells it from the user's own pragma.
_WAITS = f'!"{_NO_UNROLLING}", i1 true'


def is_table(value: Value) -> bool:
    """The folding pass makes the first kind, and the Python front end the second."""
    return isinstance(value, ir.Variable) and value.name.startswith(("table.", "constant."))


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
    is_register = each.operation.startswith(("llvm.nvvm.", "llvm.amdgcn."))
    return is_register or is_outside_call(each) or bool(effects_of(each))


class _Sources:
    """What the values of a function are computed from."""

    def __init__(self, function: Function) -> None:
        self.loops = find_loops(dominance(function))
        self._counters = {phi: loop for loop in self.loops for phi in loop.phis}
        self.table_loads = {
            each: indices
            for each in function.instructions()
            if each.opcode == "load" and (indices := _table_indices(each.address)) is not None
        }

    def loops_behind(self, values: Iterable[Value]) -> set[Loop]:
        """The loops whose unrolling would make these constant, if any would."""
        loops, pending = set(), list(values)
        seen = set(pending)
        while pending:
            value = pending.pop()
            if isinstance(value, ir.Parameter) and value.type.kind != "pointer":
                return set()
            if not isinstance(value, Instruction):
                continue
            if value not in self.table_loads and _differs_by_thread(value):
                return set()
            if value in self._counters:
                loops.add(self._counters[value])
            sources = set(self.table_loads.get(value, value.operands)) - seen
            pending += sources
            seen |= sources
        return loops


def _mark(function: Function) -> bool:
    sources, walking = _Sources(function), set()
    pending = [loop for at in sources.table_loads.values() for loop in sources.loops_behind(at)]
    while pending:
        if (loop := pending.pop()) not in walking:
            walking.add(loop)
            # Its count may come from the counter of a loop around it.
            for latch in loop.latches:
                pending += sources.loops_behind(latch.terminator.operands)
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
    """Returns False if a table may be read in a loop that this cannot see. Each round settles the
    counts of the loops one level further in."""
    is_complete = all(map(_is_followed, filter(is_table, code.ir.variables)))
    if not [f for f in code.ir.definitions if any(map(is_table, f.uses())) and _mark(f)]:
        return is_complete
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
    metadata = code.ir.metadata
    for name in [name for name, node in metadata.items() if node == f"!{{{_WAITS}}}"]:
        metadata.set_operands(name, ['!"proteus.has.waited"'])
    return is_complete
