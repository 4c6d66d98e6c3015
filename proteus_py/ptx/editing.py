"""Replaces some instructions of a function with others."""

from .module import Function
from .operands import Operand
from .statements import Instruction, Location, Statement, Variable


class Edit:
    def __init__(self, function: Function, prefix: str) -> None:
        """The names of new registers begin with `prefix`."""
        self._function, self._prefix = function, prefix
        self._declared: list[Statement] = []
        self._replaced: dict[int, list[Statement]] = {}
        self._current: list[Statement] = []
        self._guard = "", False

    def replace(self, at: int) -> None:
        """What is added from now on takes the place of that instruction, and has its guard."""
        old = self._function.body[at]
        assert isinstance(old, Instruction)
        self._current, self._guard = self._replaced.setdefault(at, []), (old.guard, old.is_negated)

    def register(self, type_: str) -> str:
        name = f"%{self._prefix}_{len(self._declared)}"
        self._declared.append(Variable(name, "reg", type_))
        return name

    def keep(self, statement: Statement) -> None:
        self._current.append(statement)

    def add(self, mnemonic: str, *operands: Operand) -> None:
        opcode, *modifiers = mnemonic.split(".")
        self.keep(Instruction(opcode, tuple(modifiers), operands, *self._guard))

    def compute(self, type_: str, mnemonic: str, *operands: Operand) -> str:
        self.add(mnemonic, result := self.register(type_), *operands)
        return result

    def finished(self, keeps_lines: bool = True) -> Function:
        if not self._replaced:
            return self._function
        body = list(self._declared)
        for at, each in enumerate(self._function.body):
            if keeps_lines or not isinstance(each, Location):
                body += self._replaced.get(at, (each,))
        return self._function.with_body(body)
