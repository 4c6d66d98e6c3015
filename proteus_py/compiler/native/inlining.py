"""Brings callees into the entry point, where the constants are."""

import re
from collections import Counter

from ...core.native import ENTRY
from .text import GLOBAL, Function

# In instructions. Past this the time to compile grows faster than any gain.
_MOST_ON_GPU, _MOST_ON_CPU = 30_000, 4_000

_FEATURES = re.compile(r'"target-features"="([^"]*)"')
_PROCESSOR = re.compile(r'"(?:target-cpu|tune-cpu|target-features)"="[^"]*"')
_VECTOR = re.compile(r"<(\d+) x (?:i(\d+)|(float)|double|ptr|half|bfloat)>")


def _features(function: Function) -> str:
    match = _FEATURES.search(function.attributes)
    return match[1] if match else ""


def _may_inline(function: Function, entry: Function) -> bool:
    """A function with other features may be one that the program calls only after a check."""
    kept = re.search(r"\b(noinline|cold|noreturn|naked)\b", function.attributes)
    return not kept and _features(function) == _features(entry)


def force_inlining(functions: list[Function], is_kernel: bool) -> bool:
    """Marks the callees that LLVM thought too large. Returns whether there were any."""
    by_name = {function.name: function for function in functions}
    entry = by_name[f"@{ENTRY}"]
    calls = {
        name: Counter(n for n in GLOBAL.findall("\n".join(function.lines)) if n in by_name)
        for name, function in by_name.items()
    }
    room = (_MOST_ON_GPU if is_kernel else _MOST_ON_CPU) - len(entry.lines)
    reached, inlined = Counter(calls[entry.name]), set[str]()
    # Callers go first, so that it is known how many copies of a callee there will be. Recursive
    # functions never get their turn.
    while ready := [
        name
        for name in reached
        if name not in inlined
        and _may_inline(by_name[name], entry)
        and reached[name] * len(by_name[name].lines) <= room
        and not _is_reachable(name, [n for n in reached if n not in inlined], calls)
    ]:
        name = ready[0]
        room -= reached[name] * len(by_name[name].lines)
        reached.update({callee: n * reached[name] for callee, n in calls[name].items()})
        inlined.add(name)
        by_name[name].attributes += " alwaysinline"
    return bool(inlined)


def _is_reachable(goal: str, callers: list[str], calls: dict[str, Counter[str]]) -> bool:
    seen, waiting = set(), [callee for caller in callers for callee in calls[caller]]
    while waiting:
        if (name := waiting.pop()) not in seen:
            seen.add(name)
            waiting += calls[name]
    return goal in seen


def allow_optimizing(functions: list[Function]) -> None:
    for function in functions:
        if "optnone" in function.attributes:  # clang's -O0 adds both
            function.attributes = re.sub(r"\b(optnone|noinline)\b", "", function.attributes)


def drop_architecture(functions: list[Function]) -> None:
    """For a GPU, where the job's target decides."""
    for function in functions:
        function.attributes = _PROCESSOR.sub("", function.attributes)


def _passes_wide_vectors(module: str) -> bool:
    headers = "\n".join(re.findall(r"^(?:define|declare) (?!.*@llvm\.).*", module, re.MULTILINE))
    return any(
        int(count) * int(bits or (32 if single else 64)) > 128
        for count, bits, single in _VECTOR.findall(headers)
    )


def use_this_processor(functions: list[Function], module: str, name: str, features: str) -> None:
    """Adds all that this CPU has to what each function was built for, unless that would move
    arguments to other registers, or fuse the operations of -frounding-math."""
    is_risky = _passes_wide_vectors(module) or "constrained.fmuladd" in module
    for function in () if is_risky else functions:
        own = ",".join(filter(None, [features, _features(function)]))
        function.attributes = (
            f'{_PROCESSOR.sub("", function.attributes)} "target-cpu"="{name}" '
            f'"target-features"="{own}"'
        )
