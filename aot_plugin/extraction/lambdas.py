"""Closures with jit_variable captures, and the functions that receive them."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from proteus_py.ir import Function, Module

from .debug_info import VOID, DebugInfo, Location, Member
from .excerpt import is_device, is_region

_MARK = "proteus_jit_variable"
_TRACE = "_ZN7proteus6detail10registeredI"


class Nested(NamedTuple):
    """A closure inside a value."""

    path: tuple[str, ...]
    offset: int
    type: str


class Lambdas:
    def __init__(self, module: Module, debug: DebugInfo, annotated: set[str]) -> None:
        self._module, self._debug, self._annotated = module, debug, annotated
        self._is_device = is_device(module)
        self._nested: dict[str, list[Nested]] = {}

    def within(self, type_: str) -> list[Nested]:
        """The closures that a value is or holds, at any depth."""
        type_ = self._debug.bare(type_)
        if type_ not in self._nested:
            found = [Nested((), 0, type_)] if self._debug.is_closure(type_) else []
            for member in self._debug.members(type_):
                step = (member.name,) if member.name else ()
                found += [
                    Nested(step + inner.path, member.offset + inner.offset, inner.type)
                    for inner in self.within(member.type)
                ]
            self._nested[type_] = found
        return self._nested[type_]

    def received_as(self, parameter_type: str, is_this: bool = False) -> list[Nested]:
        """Only a reference or `this` is followed. Another pointer may be the end of a range, and
        any that a kernel gets points into the device."""
        fields = self._debug.fields(self._debug.bare(parameter_type))
        is_this = is_this or "DIFlagObjectPointer" in fields.get("flags", "")
        is_followed = is_this or "reference" in fields.get("tag", "")
        if is_followed and "baseType" in fields and not self._is_device:
            return self.within(fields["baseType"])
        return self.within(parameter_type)

    def captures(self, closure: str) -> list[Member]:
        """Those that jit_variable marked."""
        return [
            member
            for member in self._debug.members(closure)
            if any(fields.get("name") == _MARK for fields in self._debug.sugar(member.type))
        ]

    def location(self, capture: Member) -> Location:
        return self._debug.location(capture.node)

    @cached_property
    def _candidates(self) -> dict[str, Function]:
        """Only a template or a lambda can take a closure, and its name then spells the closure's.
        That spares reading the debug info of most of a large unit."""
        return {
            each.name: each
            for each in self._module.definitions
            if ("Ul" in each.name or "$_" in each.name) and each.subprogram
        }

    def closure_of(self, function: Function) -> str | None:
        """The closure whose call operator this is."""
        fields = self._debug.fields(function.subprogram)
        scope = fields.get("scope", VOID)
        is_body = fields.get("name", "").startswith("operator()") and self._debug.is_closure(scope)
        return scope if is_body else None

    def _parameter_types(self, function: Function) -> list[str]:
        return self._debug.signature(function.subprogram)[1:]

    @cached_property
    def _bodies(self) -> dict[str, list[Function]]:
        bodies: dict[str, list[Function]] = {}
        for function in self._candidates.values():
            if "cl" in function.name and (closure := self.closure_of(function)):
                bodies.setdefault(closure, []).append(function)
        return bodies

    def is_mutable(self, closure: str) -> bool:
        """Closures cannot be assigned, so only its own body can change a capture."""
        objects = [self._parameter_types(body)[:1] for body in self._bodies.get(closure, [])]
        return not all(
            self._debug.is_const(self._debug.pointee(type_) or VOID)
            for first in objects
            for type_ in first
        )

    @cached_property
    def _registered(self) -> set[str]:
        """On a GPU these are worth a specialization with no capture, for the launch shape."""
        traces = [f for symbol, f in self._candidates.items() if symbol.startswith(_TRACE)]
        pointees = [self._debug.pointee(self._parameter_types(trace)[0]) for trace in traces]
        return {self._debug.bare(pointee or VOID) for pointee in pointees} | {
            closure
            for closure, bodies in self._bodies.items()
            if any(body.name in self._annotated for body in bodies)
        }

    def _received(self, function: Function) -> Iterator[str]:
        for type_ in self._parameter_types(function):
            for nested in self.received_as(type_):
                is_registered = self._is_device and nested.type in self._registered
                if is_registered or self.captures(nested.type):
                    yield nested.type

    def _callees(self, function: Function) -> set[str]:
        reached, pending = set(), [function]
        while pending:
            for used, is_call in pending.pop().direct_uses():
                symbol = used.name
                runs = is_call or is_region(symbol)
                if runs and symbol in self._candidates and symbol not in reached:
                    reached.add(symbol)
                    pending.append(self._candidates[symbol])
        return reached

    def receivers(self) -> list[Function]:
        """The functions to specialize because of a lambda.

        On the host they are the outermost that take the closure and call it. The loop is then
        inside the specialization, rather than a dispatch inside the loop.
        """
        if self._is_device:
            return [f for f in self._candidates.values() if f.is_kernel and any(self._received(f))]
        marked = {closure for closure in self._bodies if self.captures(closure)}
        callers: dict[str, set[str]] = {}
        for function in self._candidates.values() if marked else ():
            closures = marked.intersection(self._received(function))
            bodies = {body.name for closure in closures for body in self._bodies[closure]}
            if bodies and not is_region(function.name):
                callees = self._callees(function)
                if bodies & (callees | {function.name}):
                    callers[function.name] = callees
        return [
            self._candidates[symbol]
            for symbol, callees in callers.items()
            if not any(symbol in inner and outer not in callees for outer, inner in callers.items())
        ]
