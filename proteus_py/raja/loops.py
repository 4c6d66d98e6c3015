"""forall, kernel and launch."""

import dataclasses
import math
from collections.abc import Callable, Hashable, Sequence
from types import CodeType, FunctionType, MethodType
from typing import Any

import proteus_py as pj

from .integers import integers
from .planning import MANY_POINTS, Plan, plan_nest
from .policies import Policy, check_policy, finish, refuse_capture
from .reducers import Reducer
from .segments import IndexSet, axis_from, axis_of
from .teams import plan_teams
from .wrappers import wrapper

Body = Callable[..., object]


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


_MOST_BOUND = 4096
_bound: dict[Hashable, _Bound] = {}
_simple: dict[Hashable, _Bound] = {}  # by policy and body alone: its kernel suits any short range
_FROM_ZERO = (axis_from(0, 1),)


def _origin(what: str, body: Any) -> CodeType | type:
    if isinstance(body, (FunctionType, MethodType)) and hasattr(body, "__code__"):
        return body.__code__
    if callable(body) and (isinstance(body, tuple) or dataclasses.is_dataclass(body)):
        return type(body)
    remedy = "a function, a lambda, a method, or a frozen dataclass that can be called"
    if isinstance(body, pj.Function | pj.Kernel):
        remedy = "a plain function: leave out the decorator, and give its options to the policy"
    raise pj.LaunchError(f"{what}: the body is {body!r}, but must be {remedy}")


def _keep(table: dict[Hashable, _Bound], key: Hashable, bound: _Bound) -> None:
    if len(table) >= _MOST_BOUND:
        table.clear()
    table[key] = bound


def _bind(
    policy: Policy, origin: CodeType | type, plan: Plan, segments: Any, reduces: bool, key: Hashable
) -> _Bound:
    kernel = wrapper(policy, origin, plan.walk, reduces)
    launcher = kernel.forall(plan.threads, plan.block, policy.stream)
    bound = _Bound(kernel, plan.block, launcher, segments, plan.sizes, plan.partials, origin)
    if key is not None:
        _keep(_bound, key, bound)
    return bound


def _run(policy: Policy, bound: _Bound, body: Body, reducers: tuple[Reducer, ...]) -> None:
    if reducers:
        for reducer in reducers:
            if not isinstance(reducer, Reducer):
                raise pj.LaunchError(f"the body captures {reducer!r}, which is not a reducer")
        device, remedy = policy.device, "run it outside the graph, or use raja.atomic on an array"
        refuse_capture("a loop with a reducer", policy, (bound.segments, body), remedy)
        gpu = pj.device_in((bound.segments, body)) if device == "gpu" else None
        lent = tuple([reducer._lend(device, gpu) for reducer in reducers])
        bound.launcher(bound.segments, bound.sizes, body, lent)
        for reducer in reducers:
            reducer._note(device, bound.partials)
    else:
        bound.launcher(bound.segments, bound.sizes, body)
    if policy.wait:
        finish(policy, (bound.segments, body))


def _reducers_in(what: str, body: Body) -> tuple[Reducer, ...]:
    try:
        return pj.placeholders(body)
    except pj.LaunchError as error:
        raise pj.LaunchError(f"{what}: cannot pass what the body captures: {error}") from None


def _nest(what: str, policy: Policy, segments: Sequence[Any], body: Body) -> None:
    origin, reducers = _origin(what, body), _reducers_in(what, body)
    key: Hashable = (policy, id(origin), not reducers, *segments)
    for segment in segments:
        if type(segment) is not range:
            key = None
        if isinstance(segment, list | tuple):
            refuse_capture("a loop over a list", policy, body, "make a ListSegment, and keep it")
    if (bound := _bound.get(key)) is None:
        axes, counts = zip(*[axis_of(segment, policy, body) for segment in segments], strict=True)
        if 0 in counts:
            return
        plan = plan_nest(policy, counts, bool(reducers))
        bound = _bind(policy, origin, plan, axes, bool(reducers), key)
        if (
            len(counts) == 1
            and counts[0] < MANY_POINTS
            and not (reducers or policy.tile or policy.wait)
        ):
            _keep(_simple, (policy, id(origin)), bound)
    _run(policy, bound, body, reducers)


def forall(policy: Policy, segment: Any, body: Body) -> None:
    """Calls `body(i)` for each index of a range, a list or array of indices, or an IndexSet."""
    if pj.in_kernel():  # the outer loop has the threads
        for index in segment:
            body(int(index))
        return
    # The commonest call, with as little Python as will do. Anything amiss goes the long way.
    try:
        simple = _simple[policy, id(body.__code__)]
        start, stop = segment.start, segment.stop
        is_simple = type(segment) is range and segment.step == 1 and 0 <= start < stop < MANY_POINTS
        is_simple = is_simple and not pj.placeholders(body)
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
    check_policy("kernel", policy)
    if not isinstance(segments, tuple | list) or not segments:
        raise pj.LaunchError(f"kernel: give a tuple with a segment for each loop, not {segments!r}")
    _nest("kernel", policy, segments, body)


def launch(policy: Policy, teams: Any, threads: Any, body: Body) -> None:
    """Runs `body(team)` in each of `teams` teams of `threads` threads: ints, or (x, y, z)."""
    check_policy("launch", policy)
    origin, reducers = _origin("launch", body), _reducers_in("launch", body)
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
    _run(policy, bound, body, reducers)
