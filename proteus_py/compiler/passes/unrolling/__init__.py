"""Unrolls the loops that walk over a folded table or a local array.

The table's entries then become constants, and the array goes to registers, so such a loop is worth
far more code than any other. One high limit for LLVM's unroller would instead be spent on the loop
over time steps around it, which gains nothing and takes seconds to compile.

The function is copied by partial evaluation, which follows each branch that it can decide. That
needs no formula for a loop's count, so it does not matter in what form another compiler has left
the loop. A loop stays unrolled if its iterations turn out to access different elements.
"""

from collections.abc import Hashable, Iterator

from .... import ir
from ....ir import Function, Instruction, Value
from ...analysis.addresses import Addresses, derived_pointers
from ...analysis.effects import is_outside_call
from ...analysis.loops import Loop
from ...code import Code
from .copying import Copy, Goals
from .nest import Nest

_MOST_ROUNDS = 3
# An array in memory costs less than code that overflows the instruction cache.
_MOST_FOR_ARRAYS = {"less": 0, "": 2000, "more": 8000}

# The folding pass makes the first kind of table, and the Python front end the second.
_FOLDED, _CAPTURED = "table.", "constant."


def _is_followed(array: Value) -> bool:
    """Whether no pointer into it is stored, or leaves the function."""
    return not any(
        is_outside_call(user) or (user.opcode == "store" and user.operands[0] is pointer)
        for pointer in derived_pointers([array])
        for user in pointer.users
        if isinstance(user, Instruction)
    )


def _indexed_arrays(function: Function) -> set[Value]:
    """The local arrays that only their indices keep out of registers."""
    addresses = Addresses(function.module)
    return {
        each
        for each in function.search("alloca")
        if each.opcode == "alloca"
        and _is_followed(each)
        and any((addresses.fixed(p) or [None])[0] is not each for p in derived_pointers([each]))
    }


def _tables(function: Function) -> dict[Hashable, bytes]:
    found: dict[Hashable, bytes] = {}
    for each in set(function.uses()):
        if isinstance(each, ir.Variable) and each.name.startswith((_FOLDED, _CAPTURED)):
            value = each.initializer if each.kind == "constant" else None
            if isinstance(value, ir.Literal):
                found[each] = value.data or bytes(value.type.count * ir.is_zero(value))
    return found


def _loops_for(goals: Goals, nest: Nest) -> set[Loop]:
    indexed = (each for each in (*goals.tables, *goals.arrays) if isinstance(each, Value))
    return nest.worth_trying(set(derived_pointers(indexed)))


def _unroll(function: Function, goals: Goals) -> bool:
    """Returns whether it changed the function. Its use lists are then no longer right."""
    nest = Nest(function)
    while loops := _loops_for(goals, nest):
        copy = Copy(function, nest, loops, goals)
        wasted = copy.wasted()
        if copy.gains and not wasted:
            function.blocks[:] = copy.blocks
            return True
        copy.discard()
        if not wasted:
            break
        goals = goals._replace(arrays=goals.arrays - wasted)
    return False


def unroll_indexing_loops(code: Code, unroll: str = "") -> bool:
    """`unroll` is a candidate's. Returns False if a folded table may be read in a loop that this
    cannot see."""
    most = _MOST_FOR_ARRAYS[unroll]

    def work() -> Iterator[tuple[Function, Goals]]:
        for function in code.view.definitions:
            goals = Goals(_tables(function), _indexed_arrays(function) if most else set(), most)
            if goals.tables or goals.arrays:
                yield function, goals

    is_complete = all(_is_followed(v) for v in code.view.variables if v.name.startswith(_FOLDED))
    # A later round knows the values that were in memory before, and those that only LLVM can fold.
    for _ in range(_MOST_ROUNDS):
        if not any(_loops_for(goals, Nest(function)) for function, goals in work()):
            break
        code.run("dead_code_elimination", "loop_simplify", "lcssa")
        if not [each for each in list(work()) if _unroll(*each)]:
            break
        code.replace(code.view)
        code.run("sroa", "sccp", "simplify_cfg", "dead_code_elimination")
    return is_complete
