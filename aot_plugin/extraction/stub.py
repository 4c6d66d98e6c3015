"""The code that replaces an annotated host function, and asks the runtime what to call."""

from proteus_py import ir
from proteus_py.core.native import NativeCode
from proteus_py.ir.types import I1, I8, I64, I128, PTR, VOID

_ZEROS = "proteus.zeros"
_RECORD_WORDS = 4  # of a call's record. The first is null unless the call is timed or observed


def argument_size(layout: ir.DataLayout, parameter: ir.Parameter) -> int:
    return layout.size(ir.copied_type(parameter) or parameter.type)


class Stub:
    """Extraction writes its start, which finds the folded values and checks that the call leaves
    them alone. `install` completes it, and only then does the function change."""

    def __init__(self, function: ir.Function) -> None:
        self.function, self.module = function, function.module
        self.parameters = [ir.Parameter(p.type, p.name, p.attributes) for p in function.parameters]
        self._entry = ir.Block("proteus.entry")
        self.build = ir.Builder(self.module, self._entry)
        # The runtime reads these addresses as if they were more arguments.
        self.passed: dict[int, ir.Value] = {}
        self.may_fold: ir.Value = ir.TRUE  # whether this call leaves the folded memory alone

    def address_in(
        self, pointer: ir.Value, offset: int, otherwise: ir.Value | None = None
    ) -> ir.Value:
        """If the pointer is null, it is `otherwise`, and by default the address of zeros."""
        if not otherwise:
            zeros = ir.Variable(_ZEROS, I128, ir.integer(I128, 0), "constant", "private")
            otherwise = self.module.variable(_ZEROS) or self.module.add(zeros)
        is_null = self.build.compare("eq", pointer, ir.NULL)
        return self.build.select(is_null, otherwise, self.build.offset(pointer, offset))

    def spilled(self, value: ir.Value, build: ir.Builder | None = None) -> ir.Value:
        """The address of a copy."""
        build = build or self.build
        value = build.cast("zext", value, I8) if value.type is I1 else value
        build.store(value, slot := self.build.alloca(value.type))
        return slot

    def _arguments(self, code: NativeCode) -> ir.Value:
        """An array with the address of each argument that the folds read."""
        build = self.build
        array = build.alloca(ir.types.array(max(len(code.argument_sizes), 1), PTR))
        read = {
            position for fold in code.folds for position in (fold.argument, fold.count_argument)
        }
        read.update(factor[0] for fold in code.folds for factor in fold.count_factors)
        for position in sorted(read - {-1}):
            if not (address := self.passed.get(position)):
                own = self.parameters[position]
                address = own if ir.copied_type(own) else self.spilled(own)
            build.store(address, build.offset(array, position, element=PTR))
        return build.select(self.may_fold, array, ir.NULL)

    def _timed(self, unit: ir.Value, index: int, chosen: ir.Value, record: ir.Value) -> ir.Block:
        """It first shows the runtime every argument, for the advice on what to fold. Their
        addresses follow the record. So does `chosen`, or every call would save a register."""
        build = ir.Builder(self.module, block := ir.Block("proteus.timed"))
        addresses = [p if ir.copied_type(p) else self.spilled(p, build) for p in self.parameters]
        for number, value in enumerate([*addresses, chosen], _RECORD_WORDS):
            build.store(value, slot := build.offset(record, number, element=PTR))
        observe = self._runtime("proteus_observe_v1", VOID, [PTR, I64], "cold nounwind")
        start = build.offset(record, _RECORD_WORDS, element=PTR)
        build.call(observe, unit, ir.integer(I64, index), start)
        return self._forward(block, build.load(PTR, slot), record)

    def _forward(self, block: ir.Block, code: ir.Value, record: ir.Value | None) -> ir.Block:
        """Ends a block with a call of `code`. With a record, it also stops the call's timer."""
        function, build = self.function, ir.Builder(self.module, block)
        call = build.call(code, *self.parameters, result=function.result)
        call.convention, call.result_attributes = function.convention, function.result_attributes
        call.argument_attributes = tuple(each.attributes for each in self.parameters)
        if record:
            build.call(self._runtime("proteus_finish_v1", VOID, [], "cold nounwind"), record)
        elif not any(map(ir.copied_type, self.parameters)):
            # LLVM has miscompiled tail calls that pass on a struct in the caller's own stack frame.
            call.tail = "tail"
        build.ret(*[call] * (function.result is not VOID))
        return block

    def _runtime(
        self, name: str, result: ir.Type, types: list[ir.Type], attributes: str
    ) -> ir.Function:
        """Each of the runtime's functions takes a call's record last."""
        declared = self.module.declare(name, result, [*types, PTR], attributes)
        declared.qualifiers = ("hidden",)
        for parameter in (each for each in declared.parameters[-2:] if each.type is PTR):
            parameter.attributes += "captures(none)"
        return declared

    def install(self, code: NativeCode, unit: ir.Value, index: int) -> ir.Function:
        """Returns the original body, which debuggers and profilers show as a clone. `index` is the
        function's place in the table of the `unit`."""
        function, build = self.function, self.build
        generic = function.move_body(f"{function.name}.generic")
        generic.linkage = "internal"
        generic.qualifiers = tuple(q for q in generic.qualifiers if q.endswith("unnamed_addr"))
        generic.options.pop("comdat", None)
        # When it calls itself it skips the stub, as a specialization does.
        for each in generic.instructions() if (function, True) in generic.direct_uses() else ():
            if isinstance(each, ir.Call) and each.callee is function:
                each.callee = generic

        arguments = self._arguments(code)
        record = build.alloca(ir.types.array(_RECORD_WORDS + len(self.parameters) + 1, PTR))
        dispatch = self._runtime("proteus_dispatch_v1", PTR, [PTR, I64, PTR], "nounwind")
        chosen = build.call(dispatch, unit, ir.integer(I64, index), arguments, record)
        untimed = self._forward(ir.Block("proteus.untimed"), chosen, None)
        timed = self._timed(unit, index, chosen, record)
        build.branch(build.compare("eq", build.load(PTR, record), ir.NULL), untimed, timed)
        for each in reversed(list(self._entry)):  # some bounds were computed in vain
            if each.type is not VOID and not each.users:
                each.erase()
        function.parameters = self.parameters
        function.blocks.extend([self._entry, untimed, timed])
        function.metadata = [(kind, node) for kind, node in function.metadata if kind != "dbg"]
        function.attributes -= ("memory",)  # it may be `pure`, but its stub counts and compiles
        return generic
