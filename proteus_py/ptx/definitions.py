"""Which instruction wrote what another reads. Instructions are known by their place in the body."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from .module import Function
from .operands import Number, Operand
from .semantics import inputs_of, results_of
from .statements import Instruction, Label


class Definitions:
    def __init__(self, function: Function) -> None:
        self.instructions: dict[int, Instruction] = {}
        self.writers: dict[str, list[int]] = defaultdict(list)
        self.readers: dict[str, list[int]] = defaultdict(list)
        self._in_block: dict[tuple[int, str], int] = {}
        latest: dict[str, int] = {}
        for at, each in enumerate(function.body):
            if isinstance(each, Label):
                latest = {}
            elif isinstance(each, Instruction):
                self.instructions[at] = each
                for name in inputs_of(each):
                    self.readers[name].append(at)
                    if name in latest:
                        self._in_block[at, name] = latest[name]
                for name in results_of(each):
                    self.writers[name].append(at)
                    latest[name] = at
                    if each.guard:
                        del latest[name]

    def source(self, at: int, operand: Operand) -> int | None:
        """The instruction that wrote this operand of the one at `at`, if only one can have."""
        if not isinstance(operand, str):
            return None
        writers = self.writers.get(operand, ())
        return writers[0] if len(writers) == 1 else self._in_block.get((at, operand))

    def literal(self, at: int, operand: Operand) -> Number | None:
        """The operand's value, if it is written there or moved there."""
        seen = set[int]()
        while (source := self.source(at, operand)) is not None and source not in seen:
            move = self.instructions[source]
            if move.opcode != "mov" or move.operands[0] != operand:
                break
            seen.add(source)
            at, operand = source, move.operands[1]
        return operand if isinstance(operand, Number) else None

    def reached(self, seeds: Iterable[str], passes: Callable[[Instruction], bool]) -> set[str]:
        """These registers, and those computed from any of them by instructions that pass."""
        found = set(seeds)
        pending = list(found)
        while pending:
            for at in self.readers.get(pending.pop(), ()):
                if passes(reader := self.instructions[at]):
                    pending += (new := set(results_of(reader)) - found)
                    found |= new
        return found
