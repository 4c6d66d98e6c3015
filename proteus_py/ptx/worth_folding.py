"""Which bytes of a kernel's parameters are worth folding, by the rule of core/fold_rule.py."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..core.fold_rule import GAINING, MOST_GUESSES, with_sources
from ..core.native import CType
from .flow import Access, Flow, Step, elements_of
from .module import Function, Module
from .operands import Address, Number
from .statements import bits_of

_FLOATS = ("f32", "f64")
_AS_IN_LLVM = {"div": "sdiv", "rem": "srem", "shr": "lshr", "shl": "shl"}
_PRODUCTS = ("mul", "mad", "mul24", "mad24")
_COSTLY = ("rcp", "sqrt", "rsqrt", "sin", "cos", "tanh", "ex2", "lg2")


class Guess(NamedTuple):
    parameter: int
    offset: int
    type: CType


def _type_of(step: Step) -> str:
    return "".join(step.instruction.modifiers[-1:])


def _gaining(step: Step) -> list[list[str]]:
    opcode = step.instruction.opcode
    if opcode in _AS_IN_LLVM:
        return step.names[1:][GAINING[_AS_IN_LLVM[opcode]]]
    if opcode in _PRODUCTS and _type_of(step).startswith(("s", "u")):
        return step.names[1:][GAINING["mul"]]
    if opcode in ("selp", "slct"):
        return step.names[3:][GAINING["select"]]
    if opcode == "brx":
        return step.names[GAINING["switch"]]
    return step.names[1:] if opcode in _COSTLY else []


def _is_element_size(step: Step) -> bool:
    """PTX multiplies every index by a constant, which IR leaves implied in an address."""
    each = step.instruction
    is_product = each.opcode in (*_PRODUCTS, "shl")
    return is_product and any(isinstance(operand, Number) for operand in each.operands[2:3])


class _Addresses:
    """PTX has no type for an address, so one is known by what is done with it."""

    def __init__(self, flow: Flow, module: Module) -> None:
        self._flow = flow
        converted = [
            name for s in flow.steps if s.instruction.opcode == "cvta" for name in s.names[0]
        ]
        self._certain = with_sources(
            [*converted, *module.variables.keys() & flow.users], self._next
        )
        used = (
            name
            for step in flow.steps
            for operand, names in zip(step.instruction.operands, step.names, strict=True)
            if isinstance(operand, Address)
            for name in names[:1]
        )
        self.all = with_sources([*converted, *used], self._before)
        derived = with_sources(self._certain | self.all, self._next)
        self.all |= with_sources(self._compared_with(derived), self._before)

    def _next(self, name: str) -> Iterator[str]:
        for step in self._flow.users.get(name, ()):
            is_distance = step.instruction.opcode in ("sub", "and")
            if not is_distance and name in step.carried:
                yield from step.names[0]

    def _before(self, name: str) -> Iterable[str]:
        flow = self._flow
        if name not in flow.definitions:  # a cell of memory
            return [each for each in flow.made_of.get(name, ()) if name in flow.stored_in[each]]
        found: list[str] = []
        for step in flow.definitions[name]:
            if bits_of(_type_of(step)) != 64:
                continue
            if step.instruction.opcode == "ld":
                found += flow.made_of[name]
            found += self._bases(step)
        return found

    def _bases(self, step: Step) -> list[str]:
        """Of a sum, the term that may be the address."""
        carried = step.carried
        if step.instruction.opcode != "add":
            return carried
        return [each for each in carried if each in self._certain] or [
            each for each in carried if not self._is_scaled(each)
        ]

    def _is_scaled(self, name: str) -> bool:
        """Nobody multiplies or divides an address."""
        users = self._flow.users.get(name, ())
        return any(name in names for step in users for names in _gaining(step))

    def _compared_with(self, addresses: set[str]) -> Iterator[str]:
        """Such as the end of a range, which is never read through."""
        for step in self._flow.steps:
            if step.instruction.opcode in ("setp", "sub") and bits_of(_type_of(step)) == 64:
                first, second = step.names[1:3]
                if not addresses.isdisjoint(second):
                    yield from first
                if step.instruction.opcode == "setp" and not addresses.isdisjoint(first):
                    yield from (each for each in second if not self._is_scaled(each))


def _c_type(flow: Flow, load: Access) -> CType:
    """Some compilers load every type as plain bits."""
    users = flow.users.get(load.value, ())
    used_as = [_type_of(each) for each in users if each.instruction.opcode != "st"]
    if load.size >= 4 and any(each in _FLOATS for each in (load.type, *used_as)):
        return CType("float", load.size, "float" if load.size == 4 else "double")
    return CType("int", load.size, f"int{8 * load.size}_t")


def worth_folding(module: Module, kernel: Function) -> list[Guess]:
    """They do not overlap, and none is used as an address."""
    reached = (module.functions.get(name) for name in module.reached_from(kernel.name))
    flow = Flow(module, (each for each in reached if each and each.is_defined))
    addresses = _Addresses(flow, module).all
    steps = (step for step in flow.steps if not _is_element_size(step))
    roots = [name for step in steps for names in _gaining(step) for name in names]
    gaining = with_sources(
        [*roots, *(step.guard for step in flow.steps if step.guard)],
        lambda name: flow.made_of.get(name, ()),
    )
    numbers = {flow.name(kernel, each.name): n for n, each in enumerate(kernel.parameters)}
    loads = [each for each in flow.loads if each.at.variable in numbers and 0 < each.size <= 8]
    taken: set[tuple[str, int]] = set()

    def take(load: Access, offset: int) -> bool:
        wanted = {(load.at.variable, byte) for byte in range(offset, offset + load.size)}
        end = kernel.parameters[numbers[load.at.variable]].size
        if is_free := taken.isdisjoint(wanted) and 0 <= offset <= end - load.size:
            taken.update(wanted)
        return is_free

    exact = sorted((each for each in loads if each.at.is_exact), key=lambda each: -each.size)
    for load in exact:
        if load.value in addresses:
            take(load, load.at.offset)
    found = [
        (each, each.at.offset)
        for each in exact
        if each.value in gaining and each.value not in addresses and take(each, each.at.offset)
    ]
    found.sort(key=lambda pair: (numbers[pair[0].at.variable], pair[1]))
    # An array is taken to end at the next member that is read by name, and has another size.
    members = {(each.at.variable, each.at.offset): each.size for each in exact}
    for load in loads:
        is_wanted = not load.at.is_exact and load.value in gaining and load.value not in addresses
        for offset in elements_of(load) if is_wanted else ():
            if members.get((load.at.variable, offset), load.size) != load.size:
                break
            found += [(load, offset)] * take(load, offset)
    guesses = (Guess(numbers[each.at.variable], at, _c_type(flow, each)) for each, at in found)
    return sorted(list(guesses)[:MOST_GUESSES], key=lambda each: each[:2])
