"""OpenMP's parallel regions. Each is a function that its runtime calls on every thread."""

from collections.abc import Iterator
from typing import NamedTuple

from ...ir import Call, Function, Instruction, Parameter, Value
from .addresses import derived_pointers
from .effects import COPIES, LIFETIME_MARKS, argument_attributes, may_write_through

FORK = "__kmpc_fork_call"

# The call begins with a source line, a count and the region; the region with two thread numbers.
OWN_ARGUMENTS, OWN_PARAMETERS = 3, 2

_HARMLESS = ("load", "getelementptr", "icmp", "phi", "select", "llvm.assume")
_WRITES = (*LIFETIME_MARKS, "llvm.memset")


class Region(NamedTuple):
    fork: Call
    body: Function

    @property
    def shared(self) -> list[tuple[Value, Parameter]]:
        """What the caller passes, each with the parameter that it becomes."""
        given, taken = self.fork.arguments[OWN_ARGUMENTS:], self.body.parameters[OWN_PARAMETERS:]
        return list(zip(given, taken, strict=True))


def region_of(each: Instruction) -> Region | None:
    """If it starts one whose body is ours to change."""
    if not isinstance(each, Call) or each.callee.name != FORK:
        return None
    body, count = each.arguments[OWN_ARGUMENTS - 1], len(each.arguments) - OWN_ARGUMENTS
    if not (isinstance(body, Function) and body.is_defined and body.is_local):
        return None
    return Region(each, body) if len(body.parameters) - OWN_PARAMETERS == count else None


def regions_in(function: Function) -> Iterator[Region]:
    return filter(None, map(region_of, function.search(FORK)))


class Access(NamedTuple):
    writes: bool = False
    escapes: bool = False  # then anything may happen through another name

    def __or__(self, other: "Access") -> "Access":
        return Access(self.writes or other.writes, self.escapes or other.escapes)


def _by_call(call: Call, pointer: Value, within: frozenset[Function]) -> Access:
    found = Access()
    if (region := region_of(call)) and region.body not in within:
        for given, parameter in region.shared:
            if given is pointer:
                found |= access_through(parameter, within | {region.body})
        return found
    places = [number for number, each in enumerate(call.operands) if each is pointer]
    if not isinstance(call.callee, Function) or places[-1] >= len(call.callee.parameters):
        return Access(escapes=True)
    for number in places:
        is_kept = argument_attributes(call, number).get("captures") != "none"
        found |= Access(may_write_through(call, number), is_kept)
    return found


def access_through(base: Value, within: frozenset[Function] = frozenset()) -> Access:
    """What its function does with the pointer, also in the regions that it starts."""
    found = Access()
    for pointer in derived_pointers([base]):
        for user in pointer.users:
            if not isinstance(user, Instruction):
                return Access(escapes=True)
            if user.opcode == "store":
                found |= Access(True, user.operands[0] is pointer)
            elif user.operation in COPIES:
                found |= Access(user.operands[0] is pointer)
            elif user.operation in _WRITES:
                found |= Access(True)
            elif isinstance(user, Call) and user.operation not in _HARMLESS:
                found |= _by_call(user, pointer, within)
            elif user.operation not in _HARMLESS:
                return Access(escapes=True)
    return found
