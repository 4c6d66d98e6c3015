"""Which values each value of some functions is computed from, whatever the order of their steps.

It follows values through registers, calls, and memory that a function declares for itself.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .module import Function, Module
from .operands import Address, Displaced, Group, Number, Operand, names_in
from .semantics import has_results
from .statements import Instruction, Variable, bits_of

# The operands that the result may be an address of, if one of them is an address.
_CARRIED = {
    **dict.fromkeys(("mov", "cvta", "sub", "and", "or", "mapa"), slice(1, 2)),
    **dict.fromkeys(("add", "selp", "min", "max"), slice(1, 3)),
    "mad": slice(3, 4),
}
_MOST_ELEMENTS = 16


class Step(NamedTuple):
    """An instruction, with the names in each of its operands. Those of a register or a local
    variable start with the number of the function."""

    instruction: Instruction
    names: list[list[str]]
    guard: str

    @property
    def carried(self) -> list[str]:
        part = _CARRIED.get(self.instruction.opcode, slice(0))
        return [name for names in self.names[part] for name in names]


class Pointer(NamedTuple):
    variable: str
    offset: int
    is_exact: bool = True  # otherwise an index has been added


class Access(NamedTuple):
    """One element of a load or a store, whose address is in a parameter or a local variable."""

    at: Pointer
    type: str
    value: str  # the register; empty for a constant

    @property
    def size(self) -> int:
        return bits_of(self.type) // 8


def call_parts(call: Instruction) -> tuple[tuple[Operand, ...], str, tuple[Operand, ...]]:
    """Its results, the function or register that it calls, and its arguments."""
    at = next((n for n, each in enumerate(call.operands) if isinstance(each, str)), 0)
    results, arguments = (
        next((each.items for each in side if isinstance(each, Group)), ())
        for side in (call.operands[:at], call.operands[at:])
    )
    return results, str(call.operands[at]) if call.operands else "", arguments


class Flow:
    def __init__(self, module: Module, functions: Iterable[Function]) -> None:
        self.steps: list[Step] = []
        self.made_of = defaultdict[str, list[str]](list)
        self.definitions = defaultdict[str, list[Step]](list)
        self.users = defaultdict[str, list[Step]](list)
        self.loads: list[Access] = []
        self.stored_in = defaultdict[str, list[str]](list)  # the loads that surely read a register
        self._module = module
        self._prefixes = {each: f"{number}:" for number, each in enumerate(functions)}
        self._pointers: dict[str, Pointer] = {}
        for function in self._prefixes:
            self._read(function)
        self._follow_pointers()
        self._follow_memory()

    def name(self, function: Function, own: str) -> str:
        return self._prefixes[function] + own

    def _passed(self, function: Function) -> Iterator[tuple[str, str]]:
        """What a caller declares for a call is the same memory as its callee's parameter."""
        for each in function.instructions():
            if each.opcode == "call":
                results, name, arguments = call_parts(each)
                callee = self._module.functions.get(self._module.aliases.get(name, name))
                if callee and callee in self._prefixes:
                    theirs = (*callee.results[: len(results)], *callee.parameters)
                    for ours, formal in zip((*results, *arguments), theirs, strict=False):
                        yield str(ours), self.name(callee, formal.name)

    def _read(self, function: Function) -> None:
        prefix, module = self._prefixes[function], self._module
        passed = dict(self._passed(function))
        own = (each for each in function.body if isinstance(each, Variable))
        for variable in (*function.results, *function.parameters, *own):
            if variable.space in ("param", "local"):
                self._pointers[prefix + variable.name] = Pointer(prefix + variable.name, 0)
        known: dict[Operand, list[str]] = {}

        def named(operand: Operand) -> list[str]:
            known[operand] = [
                name if name in module.variables else passed.get(name) or prefix + name
                for name in names_in(operand)
            ]
            return known[operand]

        for each in function.instructions():
            names = [known.get(operand) or named(operand) for operand in each.operands]
            self.steps.append(step := Step(each, names, each.guard and prefix + each.guard))
            has_result = has_results(each) and each.opcode != "call"
            used = [name for operand in names[has_result:] for name in operand]
            for name in used:
                self.users[name].append(step)
            # What lies at a constant address is not a constant.
            reads = has_result and len(names) > 1 and isinstance(each.operands[1], Address)
            for name in names[0] if has_result else ():
                self.definitions[name].append(step)
                self.made_of[name] += () if reads else used

    def _follow_pointers(self) -> None:
        pending = list(self._pointers)
        while pending:
            source = self._pointers[name := pending.pop()]
            for step in self.users.get(name, ()):
                if name not in step.carried or len(step.names[0]) != 1:
                    continue
                opcode, last = step.instruction.opcode, step.instruction.operands[-1]
                if opcode in ("mov", "cvta"):
                    added = last.offset if isinstance(last, Displaced) else 0
                    found = source._replace(offset=source.offset + added)
                elif opcode in ("add", "or") and isinstance(last, Number):
                    found = source._replace(offset=source.offset + last.value)
                else:
                    found = source._replace(is_exact=False)
                earlier = self._pointers.get(result := step.names[0][0])
                if earlier is None or (earlier.is_exact and earlier != found):
                    self._pointers[result] = earlier._replace(is_exact=False) if earlier else found
                    pending.append(result)

    def accesses(self, step: Step) -> list[Access]:
        """Empty unless it loads or stores a parameter or a local variable."""
        each, place = step.instruction, int(step.instruction.opcode == "ld")
        if each.opcode not in ("ld", "st") or len(each.operands) < 2 or not each.modifiers:
            return []
        address, values = each.operands[place], each.operands[1 - place]
        base = self._pointers.get(step.names[place][0]) if step.names[place] else None
        if base is None or not isinstance(address, Address):
            return []
        type_, names = each.modifiers[-1], iter(step.names[1 - place])
        start, size = base.offset + address.offset, bits_of(type_) // 8
        return [
            Access(
                base._replace(offset=start + lane * size),
                type_,
                next(names) if isinstance(value, str) else "",
            )
            for lane, value in enumerate(values.items if isinstance(values, Group) else [values])
        ]

    def _follow_memory(self) -> None:
        stores = defaultdict[tuple[str, int], list[Access]](list)  # by each of their bytes
        for step in self.steps:
            for access in self.accesses(step):
                if step.instruction.opcode == "ld":
                    self.loads.append(access)
                elif access.value:
                    for byte in range(access.at.offset, access.at.offset + access.size):
                        stores[access.at.variable, byte].append(access)
        # Each cell is a value of its own, or many loads and stores of it would have as many pairs.
        for load in self.loads:
            variable, start, is_exact = load.at
            cell = f"{variable}[{start}:{load.size}{'' if is_exact else '...'}]"
            if cell not in self.made_of:
                found = _reaching(stores, load)
                self.made_of[cell] = [each.value for each in found]
                for each in found if is_exact else ():
                    self.stored_in[each.value].append(cell)
            self.made_of[load.value].append(cell)
            self.stored_in[cell].append(load.value)


def elements_of(load: Access) -> range:
    """The offsets that it may read. PTX does not say where an array ends."""
    count = 1 if load.at.is_exact else _MOST_ELEMENTS
    return range(load.at.offset, load.at.offset + count * load.size, load.size or 1)


def _reaching(stores: dict[tuple[str, int], list[Access]], load: Access) -> set[Access]:
    found: set[Access] = set()
    for start in elements_of(load):
        here = {
            each
            for byte in range(start, start + load.size)
            for each in stores.get((load.at.variable, byte), ())
        }
        # An array is taken to end where something of another type is stored.
        if not here or (found and {each.type for each in here} != {each.type for each in found}):
            break
        found |= here
    return found
