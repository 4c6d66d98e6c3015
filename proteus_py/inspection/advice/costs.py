"""Prices a thread's work for a set of folded names. `kernels/benchmarks/advice.py` compares the
prices with measured times."""

import enum
from collections import defaultdict
from collections.abc import Hashable, Iterable

from .work import THREAD, Operation, Repeat, Work


class Machine(enum.Enum):
    GPU = enum.auto()
    ROWS = enum.auto()  # a CPU runs the threads of a kernel in a loop
    CALL = enum.auto()  # a CPU runs a function once


# In about the time of one addition. Most arithmetic on indices is shared, or fits an address.
_PRICES = {"integer": 0.2, "product": 0.6, "branch": 1, "float": 1, "access": 2, "local": 2}
_PRICES |= {"root": 6, "call": 40}
_ON_CPU = _PRICES | {"double": 1, "division": 8}
_ON_GPU = _PRICES | {"double": 2, "division": 25}
_EASED = {"division": 3, "root": 5, "product": 0.2, "local": 0}

# Starting a thread or a call takes time that no folding saves.
_OVERHEAD = {Machine.GPU: 30, Machine.ROWS: 1, Machine.CALL: 10}

# So does moving its data. An H200 issues 30 trillion operations a second and moves 4.8 TB, and
# other GPUs of data centres have about that ratio. A CPU's arrays may well be in its caches.
_PER_BYTE = {Machine.GPU: 6, Machine.ROWS: 0, Machine.CALL: 0}

# LLVM unrolls a loop with a constant number of trips, up to about so many, and such a size.
# On a GPU, compiler/passes/unrolling goes further.
_MOST_UNROLLED = {Machine.GPU: (256, 20_000), Machine.ROWS: (64, 3000), Machine.CALL: (64, 3000)}
_LANES = 2.5  # what a vector gains, which only a CPU's innermost loop gets
_LONG_LOOP, _TRIPS_PER_TEST = 16, 4  # a long loop is partly unrolled in any case


def _unrolled(work: Work, known: set[Hashable], machine: Machine) -> set[Repeat]:
    most_trips, largest = _MOST_UNROLLED[machine]
    sizes = defaultdict[Repeat | None, float](float)
    for loop in reversed(work.loops):
        sizes[loop] = (sizes[loop] + loop.size) * (loop.trips if loop.is_counted else 2)
        sizes[loop.outer] += sizes[loop]
    found = set[Repeat]()
    for loop in work.loops:
        if loop.trips <= most_trips and sizes[loop] <= largest:
            found |= {loop} if loop.bound <= known | found else set()
    return found


def _runs(each: Operation, machine: Machine) -> float:
    """What no loop changes is computed before it."""
    own = each.inside.runs if each.inside else 1
    if each.kind == "branch" or (each.kind in ("access", "local") and THREAD in each.needs):
        return own
    loops = [need.runs for need in each.needs if isinstance(need, Repeat)]
    is_once_a_thread = THREAD in each.needs or machine is not Machine.ROWS
    return min(own, max(loops, default=is_once_a_thread))


def costs(work: Work, folded: Iterable[str], machine: Machine) -> dict[str, float]:
    """By the kind of operation. "loop" has what loops cost by staying loops."""
    known: set[Hashable] = {*folded}
    known |= {f"{name}.shape" for name in known}
    unrolled = _unrolled(work, known, machine)
    known |= unrolled
    rolled = {loop for loop in work.loops if loop.size and loop not in unrolled}
    outer = {loop.outer for loop in rolled}
    found = defaultdict[str, float](float, overhead=_OVERHEAD[machine])
    found["traffic"] = _PER_BYTE[machine] * sum(work.traffic.values())
    prices = _ON_GPU if machine is Machine.GPU else _ON_CPU
    for each, count in work.operations.items():
        if each.needs <= known:
            continue
        is_eased = each.easing <= known and (each.kind != "root" or machine is Machine.GPU)
        price = _EASED[each.kind] if is_eased else prices[each.kind]
        cost = count * price * _runs(each, machine)
        loop = each.inside
        while loop and loop not in rolled:
            loop = loop.outer
        is_long = loop.trips >= _LONG_LOOP if loop else machine is Machine.ROWS
        is_vector = machine is not Machine.GPU and is_long and loop not in outer
        is_scalar = machine is Machine.GPU or each.kind in ("division", "call")
        kind = "loop" if each.kind == "branch" and each.inside in each.needs else each.kind
        is_counting = machine is Machine.GPU and kind == "integer" and THREAD not in each.needs
        cost /= _TRIPS_PER_TEST if (kind == "loop" or is_counting) and loop and is_long else 1
        found[kind] += cost if is_scalar else cost / _LANES
        found["loop"] += 0 if is_scalar or is_vector else cost - cost / _LANES
    return found
