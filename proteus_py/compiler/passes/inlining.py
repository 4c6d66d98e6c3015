"""Brings callees into the entry point, where the constants are."""

from collections import Counter
from collections.abc import Mapping

from ...ir import Function, Module

# In instructions. Past this the time to compile grows faster than any gain.
_MOST_ON_GPU, _MOST_ON_CPU = 30_000, 4_000
_KEPT_APART = ("noinline", "cold", "noreturn", "naked")


def _may_inline(function: Function, entry: Function) -> bool:
    """A function with other features may be one that the program calls only after a check."""
    features = (each.attributes.get("target-features") for each in (function, entry))
    return not function.attributes & _KEPT_APART and len(set(features)) == 1


def _is_reachable(
    goal: Function, callers: list[Function], calls: Mapping[Function, Counter[Function]]
) -> bool:
    seen, waiting = set(), [callee for caller in callers for callee in calls[caller]]
    while waiting:
        if (function := waiting.pop()) not in seen:
            seen.add(function)
            waiting += calls[function]
    return goal in seen


def force_inlining(entry: Function, is_gpu: bool) -> bool:
    """Marks the callees that LLVM thought too large. Returns whether there were any."""
    sizes = {function: function.size for function in entry.module.definitions}
    calls = {
        function: Counter(f for f in function.uses() if isinstance(f, Function) and f in sizes)
        for function in sizes
    }
    room = (_MOST_ON_GPU if is_gpu else _MOST_ON_CPU) - sizes[entry]
    reached, inlined = Counter(calls[entry]), set[Function]()
    # Callers go first, so that it is known how many copies of a callee there will be. Recursive
    # functions never get their turn.
    while ready := [
        each
        for each in reached
        if each not in inlined
        and _may_inline(each, entry)
        and reached[each] * sizes[each] <= room
        and not _is_reachable(each, [f for f in reached if f not in inlined], calls)
    ]:
        chosen = ready[0]
        room -= reached[chosen] * sizes[chosen]
        reached.update({callee: n * reached[chosen] for callee, n in calls[chosen].items()})
        inlined.add(chosen)
        chosen.attributes += "alwaysinline"
    return bool(inlined)


def allow_optimizing(module: Module) -> bool:
    """Returns whether the build had left any function unoptimized."""
    unoptimized = [each for each in module.definitions if "optnone" in each.attributes]
    for function in unoptimized:
        function.attributes -= {"optnone", "noinline"}  # clang's -O0 adds both
    return bool(unoptimized)
