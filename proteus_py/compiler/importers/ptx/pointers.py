"""Finds the registers that hold pointers, which PTX does not tell from integers.

LLVM can keep memory in registers, and tell two accesses apart, only if it knows what an address is
derived from. It trusts that knowledge, so a sum is a step from a pointer only if its other operand
owes nothing to any pointer. All else stays an integer, and that is always right.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from .... import ptx
from ....ptx import Address, Displaced, Instruction, Number, Operand
from ....ptx.semantics import Effect, effect_of, inputs_of, results_of
from .spaces import GENERIC, SHARED, Spaces

_WORDS = {(f"{kind}{bits}",) for kind in "bsu" for bits in (32, 64)}
_WIDENINGS = {("u64", "u32"), ("u32", "u64")}

Edges = Mapping[str, Sequence[str]]


def closure(seeds: Iterable[str], edges: Edges) -> set[str]:
    pending = list(reached := set(seeds))
    while pending:
        for name in edges.get(pending.pop(), ()):
            if name not in reached:
                reached.add(name)
                pending.append(name)
    return reached


def _name(operand: Operand) -> str:
    return operand if isinstance(operand, str) else getattr(operand, "base", "")


def bases_of(each: Instruction) -> Sequence[Operand]:
    """The operands of which its result may be a copy, or lie a step from."""
    opcode, modifiers, operands = each.opcode, each.modifiers, each.operands
    if not operands or not isinstance(operands[0], str):
        return ()
    if modifiers in _WORDS:
        return operands[1 : 1 + {"mov": 1, "sub": 1, "add": 2, "selp": 2}.get(opcode, 0)]
    if opcode == "mad" and modifiers[:1] in (("lo",), ("wide",)) and modifiers[1:] in _WORDS:
        return operands[3:]
    return operands[1:] if opcode == "cvt" and modifiers in _WIDENINGS else ()


def is_cast(each: Instruction, spaces: Spaces) -> bool:
    """Whether it is a `cvta` between spaces that LLVM knows."""
    named = each.modifiers[each.modifiers[:1] == ("to",) :]
    return each.opcode == "cvta" and named[1:] == ("u64",) and named[0] in spaces.numbers


class Pointers:
    def __init__(
        self,
        code: Sequence[Instruction],
        spaces: Spaces,
        space_of_symbol: Callable[[str], int | None],
        bits_of: Callable[[str], int],
    ) -> None:
        self.spaces: dict[str, int] = {}  # of each register or symbol that is a pointer
        self._copies = defaultdict[str, list[str]](list)
        self._flows = defaultdict[str, list[str]](list)
        seeds = defaultdict[int, set[str]](set)
        for each in code:
            for base in filter(None, map(_name, bases_of(each))):
                self._copies[base].append(_name(each.operands[0]))
            is_computed = effect_of(each) is Effect.NONE or "cc" in each.modifiers
            results = [name for name in results_of(each) if bits_of(name) > 1]
            for name in inputs_of(each):
                if (space := space_of_symbol(name)) is not None:
                    seeds[space].add(name)
                self._flows[name] += results if is_computed or each.opcode == "shfl" else ()
            if is_cast(each, spaces):
                space = spaces.named_by(each.modifiers) if "to" in each.modifiers else GENERIC
                seeds[space].add(_name(each.operands[0]))
        loaded = self._loaded(code, set().union(*seeds.values()), spaces)
        seeds[GENERIC] |= loaded
        # What is computed from a pointer in any way.
        self.derived = closure(set().union(*seeds.values()), self._flows)

        wrong = set()
        for space, names in seeds.items():
            for name in closure(names, self._copies):
                is_cut = space != SHARED and bits_of(name) not in (0, 64)
                if self.spaces.setdefault(name, space) != space or is_cut:
                    wrong.add(name)
        for each in code:
            for name in filter(self.spaces.__contains__, results_of(each)):
                if is_cast(each, spaces) or (name in loaded and self._is_load(each)):
                    continue
                if not self._keeps_pointer(each):
                    wrong.add(name)
        for name in closure(wrong, self._copies):
            self.spaces.pop(name, None)

    @staticmethod
    def _is_load(each: Instruction) -> bool:
        return each.opcode == "ld" and each.modifiers[-1:] in (("u64",), ("b64",), ("s64",))

    def _loaded(self, code: Sequence[Instruction], known: set[str], spaces: Spaces) -> set[str]:
        """The registers that are loaded, and that an address is then computed from."""
        loads = {name for each in code if self._is_load(each) for name in results_of(each)}
        certain, possible = closure(known, self._copies), closure(loads, self._copies)
        sources, addresses = defaultdict[str, list[str]](list), set[str]()
        for each in code:
            bases = list(map(_name, bases_of(each)))
            chosen = [name for name in bases if name in possible]
            if each.opcode != "add" or (len(chosen) == 1 and certain.isdisjoint(bases)):
                sources[_name(each.operands[0]) if bases else ""] += chosen
            if is_cast(each, spaces):
                addresses.update(map(_name, each.operands[1:]))
            elif spaces.named_by(each.modifiers) != SHARED:
                addresses.update(at.base for at in each.operands if isinstance(at, Address))
        return loads & closure(addresses, sources)

    def base_of(self, each: Instruction) -> Operand | None:
        """Of an `add`, a `sub` or a `mad`: the pointer from which it takes a step."""
        derived = [operand for operand in each.operands[1:] if _name(operand) in self.derived]
        is_step = len(derived) == 1 and derived[0] in bases_of(each)
        return derived[0] if is_step and _name(derived[0]) in self.spaces else None

    def _keeps_pointer(self, each: Instruction) -> bool:
        if each.opcode in ("add", "sub", "mad"):
            return self.base_of(each) is not None
        return bool(bases := bases_of(each)) and all(map(self._is_pointer, bases))

    def _is_pointer(self, operand: Operand) -> bool:
        if isinstance(operand, Number):  # a null pointer
            return operand.value == 0
        return isinstance(operand, str | Displaced) and _name(operand) in self.spaces


def with_sums_for_ors(body: Sequence[ptx.Statement]) -> list[ptx.Statement]:
    """LLVM writes a small step from an aligned variable as `or`."""
    alignments = {each.name: each.alignment for each in body if isinstance(each, ptx.Variable)}
    written = defaultdict[str, int](int)
    for each in body:
        for name in results_of(each) if isinstance(each, Instruction) else ():
            written[name] += 1
    changed = list(body)
    for at, each in enumerate(body):
        match each:
            case Instruction("mov" | "cvta", _, (str(to), str(of))) if written[to] == 1:
                alignments[to] = alignments.get(of, 1)
            case Instruction("or", ("b64" | "b32",), (str(), str(of), Number(step, 0))):
                if 0 <= step < alignments.get(of, 1):
                    changed[at] = each._replace(opcode="add")
    return changed
