"""Chooses the axis of the launch along which the innermost loop runs, from the kernel's strides."""

from collections.abc import Container

from .... import ir
from ....ir import Function, Module, Value
from ...analysis.addresses import Addresses
from .gangs.convergence import is_ordered
from .names import ORDERED, THREAD

_NEAR = 16  # in bytes. A step up to this stays within vectors and cache lines


def _moved_by(index: Value) -> set[Value]:
    """Phis and loads are left out, since nothing says how far they move."""
    found, pending = {index}, [index]
    while pending:
        for user in pending.pop().users:
            if user not in found and getattr(user, "opcode", "phi") not in ("phi", "load"):
                found.add(user)
                pending.append(user)
    return found


def _costs(thread: Function, index: Value, addresses: Addresses) -> tuple[int, int]:
    """How many accesses jump from one thread to the next along that axis, and how many step."""
    moved, jumps, steps = _moved_by(index), 0, 0
    for each in thread.instructions():
        if each.is_plain_access and each.address in moved:
            terms = [term for term in addresses.of(each.address).terms if moved & {*term[0]}]
            weight = 2 if each.opcode == "store" else 1
            if terms and all(len(values) == 1 and abs(by) <= _NEAR for values, by in terms):
                steps += weight
            else:
                jumps += weight
    return jumps, steps


def _shows_order(thread: Function) -> bool:
    """The order of threads shows in what they print, and in what atomic operations return."""
    return any(map(is_ordered, thread.instructions()))


def prefers_y(thread: Function, columns: Container[Value] = ()) -> bool:
    """Whether a block's loop over y should be the inner one. `columns` are addresses that step
    with x, and would then jump."""
    x, y = thread.parameters[:2]
    if not y.users or _shows_order(thread):
        return False
    addresses, accesses = Addresses(thread.module), thread.instructions()
    (jumps, _), (other_jumps, steps) = (_costs(thread, each, addresses) for each in (x, y))
    other_jumps += sum(2 for each in accesses if each.is_plain_access and each.address in columns)
    return bool(steps) and other_jumps < jumps


def _best_axis(thread: Function) -> int:
    indices = thread.parameters[:3]
    if not any(each.users for each in indices[1:]) or _shows_order(thread):
        return 0
    addresses = Addresses(thread.module)
    costs = [_costs(thread, each, addresses) for each in indices]
    return min((axis for axis in range(3) if not axis or costs[axis][1]), key=lambda a: costs[a][0])


def order_axes(module: Module) -> None:
    """Defines ORDERED, and puts THREAD's first three parameters in that order."""
    thread = module.function(THREAD)
    assert thread
    order = {0: (0, 1, 2), 1: (1, 0, 2), 2: (2, 1, 0)}[_best_axis(thread)]
    thread.parameters[:3] = [thread.parameters[axis] for axis in order]
    for call in (ordered := module.declare(ORDERED, ir.types.I64, [])).calls():
        loop, *extents = call.arguments
        assert isinstance(loop, ir.Integer)
        call.substitute(extents[order[loop.value]])
    ordered.erase()
