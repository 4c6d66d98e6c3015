"""forall, kernel and launch."""

import dataclasses
import math
from collections.abc import Callable, Hashable, Sequence
from types import CodeType, FunctionType, MethodType
from typing import Any, TypeVar

import proteus_py as pj
from proteus_py import in_kernel, placeholders  # `pj.name` would cost each loop a search
from proteus_py.deferred import open_queue

from .integers import integers
from .planning import MANY_POINTS, Plan, plan_nest
from .policies import Policy, check_policy, finish, refuse_capture
from .reducers import Reducer
from .segments import IndexSet, axis_from, axis_of
from .teams import plan_teams
from .wrappers import wrapper

Body = Callable[..., object]
_V = TypeVar("_V")


@dataclasses.dataclass(frozen=True, slots=True)
class _Bound:
    """A launch that lacks only its body."""

    kernel: pj.Kernel
    block: Any
    launcher: Any
    segments: Any
    sizes: Any
    partials: int
    origin: object  # kept alive, since its address is in the key


_MOST_KEPT = 4096
_bound: dict[Hashable, _Bound] = {}
_simple: dict[Hashable, _Bound] = {}  # by policy and body alone: its kernel suits any short range
_FROM_ZERO = (axis_from(0, 1),)


def origin_of(what: str, body: Any) -> CodeType | type:
    if isinstance(body, (FunctionType, MethodType)) and hasattr(body, "__code__"):
        return body.__code__
    if callable(body) and (isinstance(body, tuple) or dataclasses.is_dataclass(body)):
        return type(body)
    remedy = "a function, a lambda, a method, or a frozen dataclass that can be called"
    if isinstance(body, pj.Function | pj.Kernel):
        remedy = "a plain function: leave out the decorator, and give its options to the policy"
    raise pj.LaunchError(f"{what}: the body is {body!r}, but must be {remedy}")


def keep(table: dict[Hashable, _V], key: Hashable, value: _V) -> _V:
    """For a table of what can be made again."""
    if len(table) >= _MOST_KEPT:
        table.clear()
    table[key] = value
    return value


def _bind(
    policy: Policy, origin: CodeType | type, plan: Plan, segments: Any, reduces: bool, key: Hashable
) -> _Bound:
    kernel = wrapper(policy, origin, plan.walk, reduces)
    launcher = kernel.forall(plan.threads, plan.block, policy.stream)
    bound = _Bound(kernel, plan.block, launcher, segments, plan.sizes, plan.partials, origin)
    if key is not None:
        keep(_bound, key, bound)
    return bound


def lend(policy: Policy, arguments: object, reducers: tuple[Reducer, ...]) -> tuple[Any, ...]:
    """What a kernel takes of its reducers."""
    lent: tuple[Any, ...] = ()
    if policy.device == "cpu":
        for reducer in reducers:
            lent += (reducer._lend_on_cpu(),)
        return lent
    remedy = "run it outside the graph, or use raja.atomic on an array"
    refuse_capture("a loop with a reducer", policy, arguments, remedy)
    gpu = pj.device_in(arguments)
    return tuple([reducer._lend_on_gpu(gpu) for reducer in reducers])


def run_bound(policy: Policy, bound: _Bound, body: object, reducers: tuple[Reducer, ...]) -> None:
    if reducers:
        for reducer in reducers:
            if not isinstance(reducer, Reducer):
                raise pj.LaunchError(f"the body captures {reducer!r}, which is not a reducer")
        lent = lend(policy, (bound.segments, body), reducers)
        bound.launcher(bound.segments, bound.sizes, body, lent)
        for reducer in reducers:
            reducer._note(policy.device, bound.partials)
    else:
        bound.launcher(bound.segments, bound.sizes, body)
    if policy.wait:
        finish(policy, (bound.segments, body))


def _reducers_in(what: str, body: Body) -> tuple[Reducer, ...]:
    try:
        return placeholders(body)
    except pj.LaunchError as error:
        raise pj.LaunchError(f"{what}: cannot pass what the body captures: {error}") from None


def bind_nest(
    policy: Policy, origin: CodeType | type, segments: Sequence[Any], reduces: bool, body: object
) -> _Bound | None:
    """None if the nest is empty."""
    key: Hashable = (policy, id(origin), reduces, *segments)
    for segment in segments:
        if type(segment) is not range:
            key = None
        if isinstance(segment, list | tuple):
            refuse_capture("a loop over a list", policy, body, "make a ListSegment, and keep it")
    if (bound := _bound.get(key)) is None:
        axes, counts = zip(*[axis_of(segment, policy, body) for segment in segments], strict=True)
        if 0 in counts:
            return None
        plan = plan_nest(policy, counts, reduces)
        bound = _bind(policy, origin, plan, axes, reduces, key)
        if (
            len(counts) == 1
            and counts[0] < MANY_POINTS
            and not (reduces or policy.tile or policy.wait)
        ):
            keep(_simple, (policy, id(origin)), bound)
    return bound


def _nest(what: str, policy: Policy, segments: Sequence[Any], body: Body) -> None:
    origin, reducers = origin_of(what, body), _reducers_in(what, body)
    if bound := bind_nest(policy, origin, segments, bool(reducers), body):
        run_bound(policy, bound, body, reducers)


def forall(policy: Policy, segment: Any, body: Body) -> None:
    """Calls `body(i)` for each index of a range, a list or array of indices, or an IndexSet."""
    if in_kernel():  # the outer loop has the threads
        for index in segment:
            body(int(index))
        return
    if (block := open_queue("raja")) is not None and block.add("forall", policy, segment, body):
        return
    # The commonest call, with as little Python as will do. Anything amiss goes the long way.
    try:
        simple = _simple[policy, id(body.__code__)]
        start, stop = segment.start, segment.stop
        is_simple = type(segment) is range and segment.step == 1 and 0 <= start < stop < MANY_POINTS
        is_simple = is_simple and not placeholders(body)
    except (AttributeError, KeyError, TypeError, pj.LaunchError):
        is_simple = False
    if is_simple:
        axes = (axis_from(start, 1),) if start else _FROM_ZERO
        if policy._is_parallel:
            simple.kernel.forall(stop - start, simple.block, policy.stream)(axes, (), body)
        else:
            simple.launcher(axes, (stop - start,), body)
        return
    check_policy("forall", policy)
    for part in segment.segments if type(segment) is IndexSet else (segment,):
        _nest("forall", policy, (part,), body)


def kernel(policy: Policy, segments: Sequence[Any], body: Body) -> None:
    """Calls `body(i, j, ...)` with an index from each segment, for all combinations. The policy's
    `order`, `tile` and `collapse` arrange the loops."""
    block = None if in_kernel() else open_queue("raja")
    if block is not None and block.add("kernel", policy, segments, body):
        return
    check_policy("kernel", policy)
    if not isinstance(segments, tuple | list) or not segments:
        raise pj.LaunchError(f"kernel: give a tuple with a segment for each loop, not {segments!r}")
    _nest("kernel", policy, segments, body)


def launch(policy: Policy, teams: Any, threads: Any, body: Body) -> None:
    """Runs `body(team)` in each of `teams` teams of `threads` threads: ints, or (x, y, z)."""
    check_policy("launch", policy)
    origin, reducers = origin_of("launch", body), _reducers_in("launch", body)
    teams, threads = integers("`teams`", teams, 0), integers("`threads`", threads, 1)
    key = (policy, id(origin), not reducers, teams, threads)
    if (bound := _bound.get(key)) is None:
        if max(len(teams), len(threads)) > 3 or math.prod(threads) > 1024 or threads[2:] > (64,):
            raise pj.LaunchError(
                f"launch: {teams} teams of {threads} threads are impossible: each has three axes "
                "at most, and a team has up to 1024 threads, 64 of them along z"
            )
        if policy.order or policy.tile or policy.collapse:
            raise pj.LaunchError(f"launch: the body arranges its own loops, so not {policy}")
        if 0 in teams:
            return
        plan = plan_teams(policy, teams, threads, bool(reducers))
        bound = _bind(policy, origin, plan, (), bool(reducers), key)
    run_bound(policy, bound, body, reducers)
