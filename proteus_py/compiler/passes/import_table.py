"""Lets a kernel reach the program's own device variables, through a table of their addresses.

They stay variables until the optimizer is done, so that it can tell them from each other.
"""

from collections.abc import Mapping

from ... import ir
from ...core.errors import CompileError
from ...core.native import IMPORT_TABLE, NativeCode
from ...ir import Builder, Expression, Function, Instruction, Module, Value, Variable, types
from ..analysis.addresses import derived_pointers, is_step
from ..kernel import Kernel

_GLOBAL, _CONSTANT = types.pointer(1), types.pointer(4)


def _move_to_global_memory(pointer: Value) -> None:
    users, pointer.type = pointer.users, _GLOBAL
    for step in filter(is_step, users):
        _move_to_global_memory(step)


def declare_imports(module: Module, code: NativeCode) -> None:
    """The program's constant bank cannot be reached from another module, so a `__constant__`
    variable is read as the global memory that is behind it."""
    for variable in filter(None, map(module.variable, code.imports)):
        if variable.type not in (_CONSTANT, _GLOBAL):
            raise CompileError(
                f"{code.name} uses `{variable.name}`, which is not a device variable"
            )
        variable.kind = "constant" if variable.type is _CONSTANT else "global"
        variable.linkage, variable.qualifiers, variable.initializer = "external", (), None
        _move_to_global_memory(variable)


class _Expansion:
    """Computes the constants that hold an import, at the start of one function."""

    def __init__(self, function: Function, table: Variable, slots: Mapping[Value, int]) -> None:
        self._build, self._table, self._slots = Builder.at_entry(function), table, slots
        self.addresses: dict[Value, Instruction] = {}

    def expanded(self, value: Value) -> Value:
        if value in self._slots and value not in self.addresses:
            slot = self._build.offset(self._table, self._slots[value], element=types.I64)
            self.addresses[value] = self._build.load(_GLOBAL, slot)
            self.addresses[value].attach("invariant.load", "!{}")
        if isinstance(value, Expression) and any(g in self._slots for g in ir.globals_in(value)):
            return self._build.evaluate(value, list(map(self.expanded, value.operands)))
        return self.addresses.get(value, value)


def read_imports_from_table(kernel: Kernel) -> None:
    if not kernel.imports:
        return
    module = kernel.code.ir
    slots: dict[Value, int] = {
        variable: number
        for number, name in enumerate(kernel.imports)
        if (variable := module.variable(name))
    }
    room = types.array(len(kernel.imports), types.I64)
    zeros = ir.literal(room, "zeroinitializer")
    table = module.add(Variable(IMPORT_TABLE, room, zeros, address_space=_CONSTANT.address_space))
    table.qualifiers, table.options = ("externally_initialized",), {"align": "8"}
    for function in module.definitions:
        expansion = _Expansion(function, table, slots)
        for each in function.instructions():
            if any(isinstance(operand, Expression | Variable) for operand in each.operands):
                each.set_operands(list(map(expansion.expanded, each.operands)))
        # Loads of constants go through the read-only cache.
        constants = (
            at for v, at in expansion.addresses.items() if getattr(v, "kind", "") == "constant"
        )
        for pointer in derived_pointers(constants, is_certain=True):
            for user in pointer.users:
                if isinstance(user, Instruction) and user.opcode == "load" and user.is_plain_access:
                    user.attach("invariant.load", "!{}")
    for name in kernel.imports:
        if (variable := module.variable(name)) and variable.users:
            raise CompileError(
                f"{kernel.name} uses a constant that holds the address of `{name}`; "
                "take the address in the kernel itself"
            )
        if variable:
            variable.erase()
