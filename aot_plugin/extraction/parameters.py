"""Relates a function's source parameters to its IR arguments, and its jit_* calls to both.

The ABI splits, packs, adds and drops arguments. Rather than know its rules, this follows the code
that clang wrote to put each parameter together again, and then the code that feeds each call.
"""

from collections.abc import Hashable

from proteus_py import ir

from .debug_info import DebugInfo
from .markers import Address, Known, Marker, Parameter, Piece, Trace, computed, marker_kind
from .stub import argument_size
from .without_debug_info import c_type_of


def _can_return_without(function: ir.Function, avoided: ir.Block) -> bool:
    reached, pending = {avoided}, [function.blocks[0]]
    while pending:
        if (block := pending.pop()) not in reached:
            if block.terminator.opcode == "ret":
                return True
            reached.add(block)
            pending += block.successors
    return False


class _Trace(Trace):
    """Runs the instructions in the order of the text. What is stored twice, or is given to a
    function that might store to it, is unknown from then on."""

    def __init__(self, layout: ir.DataLayout, debug: DebugInfo, function: ir.Function) -> None:
        super().__init__({})
        self._layout, self._debug, self._function = layout, debug, function
        self._arguments: dict[Hashable, int] = {p: i for i, p in enumerate(function.parameters)}
        self._values: dict[ir.Value, Known] = {p: Address(p) for p in function.parameters}

    def _value(self, operand: ir.Value) -> Known:
        return operand.value if isinstance(operand, ir.Integer) else self._values.get(operand)

    def _store(self, address: Known, value: Known) -> None:
        if isinstance(address, Address):
            is_first = address not in self._memory and address.root not in self.parameters
            self._memory[address] = value if is_first else None
        self._let_go(value)

    def _let_go(self, value: Known) -> None:
        if isinstance(value, Address) and len(value.offsets) == 1:
            is_variable = value.root in self.parameters or value.root not in self._arguments
            if is_variable:
                self._unknown.add(value.root)

    def _copy(self, to: Address, source: Address) -> None:
        if source.root in self._arguments and source.root not in self.parameters:
            self._memory[to] = source
        elif to.root in self.parameters or any(a.root == to.root for a in self._memory):
            self._unknown.add(to.root)
        else:
            for address, value in list(self._memory.items()):
                if address.root == source.root:
                    self._memory[to.moved(address.offsets[0] - source.offsets[0])] = value

    def _piece(self, root: Hashable, offset: int, in_memory_size: int | None) -> Piece:
        argument = self._function.parameters[index := self._arguments[root]]
        if in_memory_size is not None and not ir.copied_type(argument):
            return Piece(index, offset, in_memory_size, indirect=True)
        return Piece(index, offset, argument_size(self._layout, argument))

    def _declare(self, record: ir.Unknown) -> None:
        variable, expression = record.described
        fields, address = self._debug.fields(variable), self._value(record.operands[0])
        if "DW_OP_deref" in expression:
            address = self._load(address)
        if "arg" not in fields or not isinstance(address, Address):
            return
        pieces = []
        if address.root in self._arguments:
            pieces.append(self._piece(address.root, 0, self._debug.c_type(fields["type"]).size))
        for part in [a for a in self._memory if a.root == address.root]:
            value = self._memory.pop(part)
            if isinstance(value, Address) and value.root in self._arguments:
                pieces.append(self._piece(value.root, part.offsets[0], None))
        self.parameters[address.root] = Parameter(
            fields.get("name", f"argument {fields['arg']}"),
            fields["type"],
            "DIFlagArtificial" in fields.get("flags", ""),
            tuple(pieces),
        )

    def _call(self, call: ir.Call) -> None:
        values = [self._value(argument) for argument in call.arguments]
        if kind := marker_kind(call.callee.name):
            location = self._debug.location(call.metadata.get("dbg", ""))
            self._add_marker(
                kind, values, location, _can_return_without(self._function, call.block)
            )
        elif call.operation.startswith("llvm.memcpy"):
            if isinstance(values[0], Address) and isinstance(values[1], Address):
                self._copy(values[0], values[1])
            else:
                self._let_go(values[0])
        elif not call.operation.startswith("llvm.lifetime."):
            for value in values:
                self._let_go(value)

    def step(self, each: ir.Instruction) -> None:
        opcode, operands = each.opcode, each.operands
        if opcode == "alloca":
            self._values[each] = Address(each)
        elif opcode == "load":
            self._values[each] = self._load(self._value(each.address))
        elif opcode == "store":
            self._store(self._value(each.address), self._value(operands[0]))
        elif opcode in ("zext", "sext", "addrspacecast"):
            self._values[each] = self._value(operands[0])
        elif opcode in ("add", "sub", "mul", "shl"):
            self._values[each] = computed(opcode, *map(self._value, operands))
        elif opcode == "getelementptr" and isinstance(base := self._value(each.address), Address):
            offset, scaled = self._layout.steps(each)
            self._values[each] = None if scaled else base.moved(offset)
        elif isinstance(each, ir.Unknown) and opcode == "#dbg_declare" and operands:
            self._declare(each)
        elif isinstance(each, ir.Call):
            self._call(each)


def _one_for_each_argument(
    layout: ir.DataLayout, debug: DebugInfo, function: ir.Function
) -> list[Parameter]:
    """For code that was optimized, or has no debug info. It is exact for a kernel, and for any
    function whose parameters are scalars."""
    arguments = [(i, a) for i, a in enumerate(function.parameters) if "sret" not in a.attributes]
    described = debug.signature(function.subprogram)[1:]
    names = debug.parameter_names(function.subprogram)
    if len(described) != len(arguments):
        described, names = [], {}
    parameters = []
    for position, (index, argument) in enumerate(arguments):
        written = argument.name and ir.syntax.unquoted(argument.name)
        name = names.get(position) or written or f"argument {position + 1}"
        undescribed = c_type_of(
            layout, ir.copied_type(argument) or argument.type, argument.attributes
        )
        node = described[position] if described else debug.node_for(undescribed)
        parameters.append(
            Parameter(name, node, name == "this", (Piece(index, 0, undescribed.size),))
        )
    return parameters


def trace_parameters(
    layout: ir.DataLayout, debug: DebugInfo, function: ir.Function
) -> tuple[list[Parameter], list[Marker]]:
    # A copy is parsed, so that the unit's own body can be printed as the text that it is.
    copy = ir.Subset(function.module).symbol(function.name)
    assert isinstance(copy, ir.Function)
    trace = _Trace(layout, debug, copy)
    for each in copy.instructions():
        trace.step(each)
    parameters = list(trace.parameters.values())
    if not parameters or len(parameters) < len(debug.signature(function.subprogram)) - 1:
        parameters = _one_for_each_argument(layout, debug, function)
    return parameters, trace.markers
