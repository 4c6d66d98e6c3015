"""Finds where PTX leaves the assembler a choice that changes the bits of a result."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from ....ptx import Function, Instruction, Operand
from ....ptx.definitions import Definitions
from ....ptx.floats import float_type, is_approximate, is_unrounded, value_of
from ....ptx.semantics import Effect, effect_of, inputs_of, results_of
from ...backends.nvptx.approximations import invertibles
from ...backends.nvptx.divisions import RECIPROCAL
from .dataflow import SCALES

_COPIES = ("mov", "neg", "cvt", "selp")
POWER = "ex2.approx.ftz.f32"


class Origin(NamedTuple):
    """How an earlier result becomes an operand."""

    operand: int
    path: tuple[int, ...]  # the instruction that computes it, and each that copies or negates it
    is_negated: bool


@dataclass
class Site:
    """An instruction that may absorb an earlier one: a sum or a product by a power of two may
    absorb a product, and a reciprocal may absorb a reciprocal or a power of two."""

    origins: list[Origin]
    chosen: Origin | None = None


def _is_product(each: Instruction) -> bool:
    return each.opcode == "mul" and is_unrounded(each) and "sat" not in each.modifiers


def _format(each: Instruction) -> set[str]:
    return set(each.modifiers) - {"sat"}


def _is_private_memory(each: Instruction, opcode: str) -> bool:
    """The assembler may keep these in registers, also across a call that it inlines."""
    return each.opcode == opcode and not {"local", "param"}.isdisjoint(each.modifiers)


class Freedom:
    """The choices in one function, which begin as a guess at what ptxas does."""

    def __init__(self, function: Function, may_fuse: bool) -> None:
        self.function, self.definitions = function, Definitions(function)
        self._code = code = self.definitions.instructions
        self._may_fuse = may_fuse
        self._at_run_time = self._computed_at_run_time()
        self.sites = {at: Site(found) for at in code if (found := self._origins(at))}
        # Approximations of what may be a constant, and whether the assembler computes each.
        self.evaluated = {
            at: self._is_constant(at)
            for at, each in code.items()
            if is_approximate(each) and each.operands[-1] not in self._at_run_time
        }
        inverted = invertibles(self.definitions)
        # The assembler may see further than `sites` do, such as round a loop that it unrolls.
        self.inversions = {
            at
            for at, each in code.items()
            if each.opcode == "rcp" and is_approximate(each) and each.operands[1] in inverted
        }
        self._guess()

    def _computed_at_run_time(self) -> set[str]:
        code, writers = self._code.values(), self.definitions.writers
        opaque = (each for each in code if effect_of(each) is not Effect.NONE)
        seeds = [name for each in opaque for name in results_of(each)]
        seeds += (name for name in self.definitions.readers if name not in writers)
        return self.definitions.reached(seeds, lambda _: True)

    def _is_constant(self, at: int) -> bool:
        """Whether it has one value, unlike a loop's counter."""
        if self._code[at].operands[-1] in self._at_run_time:
            return False
        pending, seen = [at], {at}
        for each in pending:
            for name in inputs_of(self._code[each]):
                if (source := self.definitions.source(each, name)) is None:
                    return False
                if source not in seen:
                    seen.add(source)
                    pending.append(source)
        return True

    def number(self, at: int, operand: int) -> float | None:
        """The value of an operand of an instruction on f32 or f64, if that is plain to see."""
        each = self._code[at]
        found = self.definitions.literal(at, each.operands[operand])
        bits = {"f32": 32, "f64": 64}.get(float_type(each))
        return value_of(found, bits) if found and bits else None

    def _copied(self, at: int) -> tuple[Operand, bool] | None:
        """What the instruction copies, and whether it negates it."""
        each = self._code[at]
        if not isinstance(each.operands[0], str):
            return None
        is_same = each.opcode == "cvt" and [m for m in each.modifiers if m != "ftz"] == ["f32"] * 2
        if each.opcode == "mov" or is_same or (each.opcode == "neg" and float_type(each)):
            return each.operands[1], each.opcode == "neg"
        for one in (1, 2) if _is_product(each) else ():
            if (factor := self.number(at, one)) in (1, -1):
                return each.operands[3 - one], factor == -1
        return None

    def _origin(self, at: int, operand: int) -> Origin | None:
        path, is_negated, value = list[int](), False, self._code[at].operands[operand]
        while (source := self.definitions.source(at, value)) is not None and source not in path:
            path.append(at := source)
            if not (copied := self._copied(at)):
                flushes = ["ftz" in self._code[each].modifiers for each in path]
                is_whole = flushes[-1] or not any(flushes)
                return Origin(operand, tuple(reversed(path)), is_negated) if is_whole else None
            value, is_negated = copied[0], is_negated != copied[1]
        return None

    def _is_scaling(self, each: Instruction) -> bool:
        return each.opcode == "mul" and set(each.modifiers) - {"rn", "ftz", "sat"} == {"f32"}

    def _origins(self, at: int) -> list[Origin]:
        each = self._code[at]
        is_sum = self._may_fuse and each.opcode != "mul" and is_unrounded(each)
        if is_sum:
            operands = [1, 2]
        elif self._is_scaling(each):
            operands = [n for n in (1, 2) if abs(self.number(at, 3 - n) or 0) in SCALES.values()]
        else:
            operands = [1] * (each.mnemonic == RECIPROCAL)

        def fits(origin: Origin) -> bool:
            earlier = self._code[origin.path[0]]
            if each.opcode == "rcp":
                return earlier.mnemonic in (RECIPROCAL, *[POWER] * (not origin.is_negated))
            return _is_product(earlier) and (not is_sum or _format(earlier) == _format(each))

        found = filter(None, (self._origin(at, operand) for operand in operands))
        return list(filter(fits, found))

    def _users(self, at: int) -> list[int]:
        """Of its result, through copies. One that uses it twice is listed twice."""
        users, pending = [], [at]
        for each in pending:
            name = self._code[each].operands[0]
            for reader in self.definitions.readers.get(str(name), ()):
                source = self.definitions.source(reader, name)
                if source == each and reader not in pending and self._copied(reader):
                    pending.append(reader)
                elif source in (each, None):
                    users.append(reader)
        return users

    def _guess(self) -> None:
        """ptxas fuses a product if that leaves it unused, and tries those with one use first."""
        wanting = defaultdict(list)
        for at, site in self.sites.items():
            for origin in site.origins:
                wanting[origin.path[0]].append((at, origin))
        order = sorted(
            wanting, key=lambda at: (len(wanting[at]), wanting[at][0][0], wanting[at][0][1].operand)
        )
        for opcodes in (("add", "sub"), ("mul", "rcp")):
            for earlier in order:
                sites = wanting[earlier]
                if self._absorbs(earlier, sites, opcodes):
                    for at, origin in sites:
                        self.sites[at].chosen = origin

    def _absorbs(
        self, earlier: int, sites: list[tuple[int, Origin]], opcodes: tuple[str, ...]
    ) -> bool:
        places, first = [at for at, _ in sites], self._code[earlier]
        if any(self._code[at].opcode not in opcodes or self.sites[at].chosen for at in places):
            return False
        if float_type(first) in ("f32", "f64") and self._at_run_time.isdisjoint(inputs_of(first)):
            return False
        if first.opcode == "rcp":
            return True
        if sorted(self._users(earlier)) != sorted(set(places)):
            return False
        if "mul" not in opcodes:
            return True
        if first.mnemonic == POWER:
            return len(sites) == 1
        at, origin = sites[0]
        is_positive = ((self.number(at, 3 - origin.operand) or 0) < 0) == origin.is_negated
        is_merged = earlier in self.sites and self.sites[earlier].chosen
        return len(sites) == 1 and is_positive and not is_merged

    def products(self, may_load_one: bool) -> set[str]:
        """The registers that may hold a product that names no rounding."""
        own = {each.name for each in self.function.parameters if self.function.is_kernel}
        seeds = [
            name
            for each in self._code.values()
            if _is_product(each)
            or (may_load_one and _is_private_memory(each, "ld") and own.isdisjoint(inputs_of(each)))
            for name in results_of(each)
        ]
        return self.definitions.reached(seeds, lambda each: each.opcode in _COPIES)

    def stores_product(self) -> bool:
        products = self.products(may_load_one=False)
        stores = (each for each in self._code.values() if _is_private_memory(each, "st"))
        return any(not products.isdisjoint(inputs_of(each)) for each in stores)

    def exists(self, may_load_product: bool) -> bool:
        """It looks further than for `sites`, since the assembler may see further too."""
        if self.sites or self.evaluated or self.inversions:
            return True
        products = self.products(may_load_product)
        for at, each in self._code.items():
            for n in (1, 2) if each.opcode in ("add", "sub", "mul") else ():
                if each.operands[n] not in products:
                    continue
                if each.opcode != "mul" and self._may_fuse and is_unrounded(each):
                    return True
                if self._is_scaling(each) and each.operands[3 - n] not in self._at_run_time:
                    factor = self.number(at, 3 - n)
                    if factor is None or abs(factor) in SCALES.values():
                        return True
        return False
