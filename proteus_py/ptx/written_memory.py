"""Which memory a kernel may write to, from its PTX. Folded memory has to stay as it is.

Each register gets the set of places that its value may come from, whatever the order of the
instructions. An address that does not come from a parameter may be anywhere.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..core.folded_memory import MayChange
from ..core.native import DEVICE_SERVICES, Fold
from .module import Function, Module
from .operands import Address, Displaced, Group, Number, Operand, names_in
from .statements import Instruction, Variable, bits_of

_MOST_OFFSETS = 8  # of one pointer; a loop would otherwise move it without end
_PRIVATE_SPACES = ("shared", "local", "param")
_SPACES = (*_PRIVATE_SPACES, "global", "const")
# These have an address and leave linear memory as it is.
_READERS = ("ld", "ldu", "ldmatrix", "prefetch", "prefetchu", "tex", "tld4", "txq", "suld", "suq")
_SURFACE_WRITERS = ("sust", "sured")


class _Origin(NamedTuple):
    kind: str  # "pointer" is one that a parameter holds, and "parameter" the address of one
    place: tuple[int, int] = (0, 0)  # the parameter's number, and a pointer's offset in it
    offset: int | None = None  # that has been added, if it is known


_INTEGER, _PRIVATE, _ANYWHERE = _Origin("integer"), _Origin("private"), _Origin("anywhere")
_Holder = tuple[str, str]  # a function, and one of its registers or parameters


@dataclass
class PointerWrites:
    """What a kernel does through one of its pointers."""

    ranges: list[tuple[int | None, int]] = field(default_factory=list)  # offset and size
    escapes: bool = False

    def overlap(self, start: int, end: int | None) -> bool:
        return any(
            at is None or (start < at + size and (end is None or at < end))
            for at, size in self.ranges
        )


def _moved(origins: set[_Origin], step: int | None) -> set[_Origin]:
    return {
        each._replace(offset=None if step is None or each.offset is None else each.offset + step)
        for each in origins
    }


def _space(each: Instruction) -> str:
    """The first that it names, which is a copy's destination."""
    spaces = (modifier.partition(":")[0] for modifier in each.modifiers)
    return next((space for space in spaces if space in _SPACES), "")


def _width(each: Instruction) -> int:
    return max(map(bits_of, each.modifiers), default=0) // 8


def _items(operand: Operand) -> tuple[Operand, ...]:
    return operand.items if isinstance(operand, Group) else (operand,)


class WrittenMemory:
    def __init__(
        self,
        module: Module,
        kernel: Function,
        integers: Collection[tuple[int, int]],
        restricted: Collection[int],
    ) -> None:
        """`integers` are the parameter and offset of each value that is declared as no pointer, and
        `restricted` the parameters that are __restrict."""
        self._module, self._integers, self._restricted = module, integers, restricted
        self._origins = defaultdict[_Holder, set[_Origin]](set)
        self._calls_unseen = self._writes_anywhere = False
        self._writes = defaultdict[tuple[int, int], PointerWrites](PointerWrites)
        reached = (module.functions.get(name) for name in module.reached_from(kernel.name))
        functions = [each for each in reached if each and each.is_defined]
        for function in functions:
            for variable in (*module.variables.values(), *function.body):
                if isinstance(variable, Variable) and variable.space not in ("reg", "param"):
                    is_private = variable.space in _PRIVATE_SPACES
                    self._origins[function.name, variable.name] = {
                        _PRIVATE if is_private else _ANYWHERE
                    }
        for number, parameter in enumerate(kernel.parameters):
            self._origins[kernel.name, parameter.name] = {_Origin("parameter", (number, 0), 0)}
        self._carriers = {
            (function.name, each.name)
            for function in functions
            for each in (*function.body, *(() if function is kernel else function.parameters))
            if isinstance(each, Variable) and each.space == "param"
        }
        instructions = [(f.name, each) for f in functions for each in f.instructions()]
        while sum(self._add(*flow) for item in instructions for flow in self._flows(*item)):
            pass
        for function_name, each in instructions:
            self._note_writes(function_name, each)

    def _add(self, holder: _Holder, origins: set[_Origin]) -> bool:
        held = self._origins[holder]
        count = len(held)
        held |= _moved(origins - held, None) if count >= _MOST_OFFSETS else origins
        return len(held) > count

    def _of(self, function: str, operand: Operand) -> set[_Origin]:
        if isinstance(operand, Address | Displaced) and operand.base:
            return _moved(self._origins[function, operand.base], operand.offset)
        return self._origins[function, operand] if isinstance(operand, str) else {_INTEGER}

    def _loaded(self, address: _Origin, step: int) -> _Origin:
        if address.kind != "parameter" or address.offset is None:
            return _ANYWHERE
        place = address.place[0], address.offset + step
        return _INTEGER if place in self._integers else _Origin("pointer", place, 0)

    def _sum(self, function: str, left: Operand, right: Operand) -> set[_Origin]:
        first, second = self._of(function, left), self._of(function, right)
        step = right.value if isinstance(right, Number) else None
        return _moved((first | second) - {_INTEGER}, step) | (first & second & {_INTEGER})

    def _callee(self, call: Instruction) -> Function | None:
        name = next(operand for operand in call.operands if isinstance(operand, str))
        return self._module.functions.get(self._module.aliases.get(name, name))

    def _passed(self, function: str, call: Instruction) -> Iterator[tuple[_Holder, set[_Origin]]]:
        callee, first = self._callee(call), call.operands[0]
        results = _items(first) if isinstance(first, Group) else ()
        if not callee or not callee.is_defined:
            origin = _PRIVATE if callee and callee.name == "malloc" else _ANYWHERE
            yield from (((function, str(result)), {origin}) for result in results)
            return
        last = call.operands[-1]
        arguments = last.items if isinstance(last, Group) else ()
        for argument, parameter in zip(arguments, callee.parameters, strict=False):
            yield (callee.name, parameter.name), self._of(function, argument)
        for result, own in zip(results, callee.results, strict=False):
            yield (function, str(result)), self._origins[callee.name, own.name]

    def _computed(self, function: str, each: Instruction, step: int) -> set[_Origin]:
        opcode, (_, *sources) = each.opcode, each.operands
        if _width(each) < 8 and opcode != "mad":
            return {_INTEGER}
        if opcode == "ld" and isinstance(address := sources[0], Address):
            # The variables that carry a call's arguments stand for what they hold.
            if (function, address.base) in self._carriers:
                return self._origins[function, address.base]
            return {self._loaded(origin, step) for origin in self._of(function, address)}
        if opcode in ("mov", "cvta") or (opcode == "cvt" and "u32" not in each.modifiers):
            is_private = opcode == "cvta" and _space(each) in ("shared", "local")
            return {_PRIVATE} if is_private else self._of(function, sources[0])
        if opcode == "selp":
            return self._of(function, sources[0]) | self._of(function, sources[1])
        if opcode in ("add", "and", "or", "xor", "min", "max"):
            total = self._sum(function, sources[0], sources[1])
            return total if opcode == "add" else _moved(total, None)
        if opcode in ("sub", "mad"):
            return _moved(self._of(function, sources[0 if opcode == "sub" else 2]), None)
        return {_ANYWHERE if opcode in ("atom", "ldu") else _INTEGER}

    def _flows(self, function: str, each: Instruction) -> Iterator[tuple[_Holder, set[_Origin]]]:
        if each.opcode == "call":
            yield from self._passed(function, each)
        elif each.operands and isinstance(first := each.operands[0], Address):
            if each.opcode == "st" and _space(each) == "param" and _width(each) >= 8:
                for item in _items(each.operands[1]):
                    yield (function, first.base), self._of(function, item)
        elif len(each.operands) > 1 and each.opcode not in ("setp", "bar", "barrier", "brx"):
            for lane, result in enumerate(_items(each.operands[0])):
                yield (function, str(result)), self._computed(function, each, 8 * lane)

    def _escape(self, function: str, operand: Operand) -> None:
        for name in names_in(operand):
            for origin in self._origins[function, name]:
                if origin.kind == "pointer":
                    self._writes[origin.place].escapes = True

    def _note_writes(self, function: str, each: Instruction) -> None:
        if each.opcode == "call":
            callee = self._callee(each)
            if not callee or not (callee.is_defined or callee.name in DEVICE_SERVICES):
                self._calls_unseen = True
                for operand in each.operands:
                    self._escape(function, operand)
            return
        address = next((o for o in each.operands if isinstance(o, Address)), None)
        reads = each.opcode in _READERS or {"load", "prefetch", "ld_reduce"} & {*each.modifiers}
        if not address or reads or each.opcode in _SURFACE_WRITERS or _space(each) == "param":
            return
        is_plain = each.opcode in ("st", "atom", "red")
        values = each.operands[each.operands.index(address) + 1 :]
        for stored in values if is_plain else ():
            self._escape(function, stored)
        if _space(each) in _PRIVATE_SPACES:
            return
        is_by_map = "tensor" in each.modifiers
        for origin in (not is_by_map and self._of(function, address)) or {_ANYWHERE}:
            if origin.kind == "pointer":
                size = _width(each) * max((len(_items(value)) for value in values), default=1)
                self._writes[origin.place].ranges.append(
                    (origin.offset if is_plain else None, size)
                )
            self._writes_anywhere |= origin in (_ANYWHERE, _INTEGER)

    def through(self, argument: int) -> PointerWrites:
        return self._writes[argument, 0]

    def protected(self, fold: Fold) -> Fold:
        """Returns the fold with the pointers that a launch has to compare, or raises MayChange."""
        if fold.argument in self._restricted:
            return fold
        if self._calls_unseen:
            reason = "calls code that cannot be seen from this file, which may write to it"
            raise MayChange(f"the function {reason}")
        if self._writes_anywhere:
            raise MayChange("the function writes to memory that may be the same")
        exempt = {(number, 0) for number in (fold.argument, *self._restricted)}
        written = {place for place, writes in self._writes.items() if writes.ranges}
        return replace(fold, writers=tuple(sorted(written - exempt)))
