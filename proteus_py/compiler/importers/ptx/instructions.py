"""Lifts one instruction that does not branch: to IR if we model it, and else to inline assembly."""

import re
from collections.abc import Callable, Sequence

from .... import ptx
from ....ptx import Group, Instruction, Number, Operand
from ....ptx.semantics import inputs_of, results_of
from . import floats, integers
from .assembly import assembled
from .integers import Operation
from .pointers import Pointers, is_cast
from .spaces import GENERIC, GLOBAL, Spaces, pointer_to
from .writer import Unsupported, Value, Writer, bits_in, integer, type_for

_MODELLED_TYPE = re.compile(r"pred|[bsu](?:8|16|32|64)|f32|f64")
_VECTORS = {"v2": 2, "v4": 4}
# JitInterface.h writes `is_constant` as a bfe with these operands, whose result is otherwise 0.
_IS_CONSTANT = (Number(211), Number(0))
_BARRIERS = {"bar.sync", "bar.cta.sync", "barrier.sync.aligned", "barrier.cta.sync.aligned"}


class Lifter:
    def __init__(self, out: Writer, spaces: Spaces, pointers: Pointers) -> None:
        self._out, self._spaces, self._pointers = out, spaces, pointers
        self._special: dict[str, Callable[[Instruction], bool]] = {
            "ld": self._load,
            "st": self._store,
            "mov": self._move,
            "selp": self._select,
            "cvta": self._cast,
            "cvt": self._convert,
            "setp": self._compare,
        }

    def lift(self, each: Instruction) -> None:
        out = self._out
        if each.mnemonic in _BARRIERS and each.operands == (Number(0),):
            out.do("call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)")
            return
        is_modelled = (
            len(each.operands) > 1
            and each.modifiers
            and _MODELLED_TYPE.fullmatch(each.modifiers[-1])
            and all(map(out.knows, inputs_of(each)))
        )
        try:
            if is_modelled and self._special.get(each.opcode, self._compute)(each):
                return
        except IndexError:
            raise Unsupported("too few operands") from None
        for name, value in assembled(out, self._spaces, each).items():
            out.write(name, value)

    def _operation(self, each: Instruction) -> Operation:
        *modes, type_ = each.modifiers
        made = Operation(self._out, each.opcode, modes, type_for(type_), each.operands[1:])
        made.is_signed = type_[0] == "s"
        return made

    def _result(self, each: Instruction, value: Value | None, is_signed: bool = False) -> bool:
        if value:
            self._out.write(each.operands[0], value, is_signed)
        return value is not None

    def _pointer_type(self, result: Operand) -> str:
        """Empty unless that register holds pointers."""
        is_pointer = isinstance(result, str) and result in self._pointers.spaces
        return self._out.type_of(str(result)) if is_pointer else ""

    def _where_constant(
        self, each: Instruction, models: Sequence[Value], operands: Sequence[Operand] = ()
    ) -> bool:
        """It stays the one instruction that it is, unless `operands` become constants, or if none
        are given all of its own."""
        out, is_known = self._out, integer("i1", 1)
        for name in (name for name in inputs_of(each) if not operands or name in operands):
            is_constant = out.intrinsic("is.constant", "i1", out.held_by(name))
            is_known = out.binary("and", is_known, is_constant)
        results = assembled(out, self._spaces, each)
        for (name, value), model in zip(results.items(), models, strict=True):
            out.write(name, out.select(is_known, out.convert(model, value.type), value))
        return True

    def _compute(self, each: Instruction) -> bool:
        if not all(isinstance(o, Number | ptx.Negated) or self._is_plain(o) for o in each.operands):
            return False
        out, operation = self._out, self._operation(each)
        if operation.type in ("float", "double"):
            return self._result(each, floats.operation(operation))
        if self._pointer_type(each.operands[0]):
            return self._result(each, self._step(each, operation))
        if each.opcode == "bfe" and each.operands[2:] == _IS_CONSTANT:
            answer = out.intrinsic("is.constant", "i1", operation[0])
            return self._result(each, out.convert(answer, "i32"))
        if each.opcode == "prmt" and out.is_register(each.operands[0]):
            model = integers.permuted(operation)
            return model is not None and self._where_constant(each, [model])
        if each.opcode in ("bfe", "bfi") and operation.bits == 32:
            place = each.operands[-2:]
            if not all(isinstance(operand, Number) for operand in place):
                return self._where_constant(each, [integers.any_field(operation)], place)
        lift = (integers.WITH_MODES if operation.modes else integers.PLAIN).get(each.opcode)
        return self._result(each, lift and lift(operation))

    @staticmethod
    def _is_plain(operand: Operand) -> bool:
        return isinstance(operand, str | ptx.Displaced)

    def _step(self, each: Instruction, operation: Operation) -> Value:
        out, base = self._out, self._pointers.base_of(each)
        assert base is not None
        if each.opcode == "mad":
            offset = integers.product(operation)
            assert offset
        else:
            offset = operation[base == each.operands[1]]
        if each.opcode == "sub":
            offset = out.binary("sub", integer(offset.type, 0), offset)
        return out.step(out.read(base, self._pointer_type(each.operands[0])), offset)

    def _move(self, each: Instruction) -> bool:
        out, (result, source), type_ = self._out, each.operands[:2], type_for(each.modifiers[-1])
        if len(each.modifiers) > 1 or (isinstance(result, Group) and isinstance(source, Group)):
            return False
        whole = f"i{bits_in(type_)}"
        if isinstance(result, Group):
            value, bits = out.read(source, whole), _lane_bits(result, type_)
            for number, lane in enumerate(result.items):
                out.write(lane, out.convert(out.binary("lshr", value, number * bits), f"i{bits}"))
            return True
        if isinstance(source, Group):
            value, bits = integer(whole, 0), _lane_bits(source, type_)
            for number, lane in enumerate(source.items):
                part = out.convert(out.read(lane, f"i{bits}"), whole)
                value = out.binary("or", value, out.binary("shl", part, number * bits))
            return self._result(each, value)
        if (symbol := out.symbols.get(str(source))) and bits_in(symbol.type) > bits_in(type_):
            raise Unsupported(f"a short pointer to {source}")
        return self._result(each, out.read(source, self._pointer_type(result) or type_))

    def _select(self, each: Instruction) -> bool:
        operation = self._operation(each)
        operation.type = self._pointer_type(each.operands[0]) or operation.type
        chosen = self._out.select(operation.read(2, "i1"), operation[0], operation[1])
        return self._result(each, chosen)

    def _cast(self, each: Instruction) -> bool:
        if not is_cast(each, self._spaces):
            return False
        out, source = self._out, each.operands[1]
        ends = [self._spaces.named_by(each.modifiers), GENERIC]
        given, made = ends[:: -1 if "to" in each.modifiers else 1]
        if isinstance(source, str):
            value = out.address(ptx.Address(source), given)
        else:
            value = out.read(source, pointer_to(given))
        if given != made:
            value = out.cast("addrspacecast", value, pointer_to(made))
        return self._result(each, value)

    def _convert(self, each: Instruction) -> bool:
        operation = self._operation(each)
        if len(each.operands) != 2 or not operation.modes:
            return False
        modes, to = operation.modes[:-1], operation.modes[-1]
        if not _MODELLED_TYPE.fullmatch(to):
            return False
        if to[0] == "f" or each.modifiers[-1][0] == "f":
            return self._result(each, floats.conversion(operation, modes, to), to[0] == "s")
        if pointer := self._pointer_type(each.operands[0]):
            return self._result(each, operation.read(0, pointer))
        if modes:
            return False
        value = self._out.convert(operation[0], type_for(to), operation.is_signed)
        return self._result(each, value, to[0] == "s")

    def _compare(self, each: Instruction) -> bool:
        out, operation, result = self._out, self._operation(each), each.operands[0]
        relation, *modes = operation.modes
        flushes, joins = "ftz" in modes, [mode for mode in modes if mode != "ftz"]
        if joins not in ([], ["and"], ["or"], ["xor"]):
            return False
        if operation.type[0] != "i":
            holds = floats.comparison(operation, relation, flushes)
        else:
            kinds = {self._pointer_type(operand) for operand in operation.sources[:2]}
            if len(kinds) == 1 and relation in ("eq", "ne"):
                operation.type = kinds.pop() or operation.type
            holds = integers.comparison(operation, relation)
        if holds is None:
            return False
        names = result.items if isinstance(result, Group) else (result,)
        values = [holds, *(out.binary("xor", holds, 1) for _ in names[1:])]
        if joins:
            values = [out.binary(joins[0], value, operation.read(2, "i1")) for value in values]
        if flushes:
            return len(set(results_of(each))) == len(values) and self._where_constant(each, values)
        for name, value in zip(names, values, strict=True):
            out.write(name, value)
        return True

    def _access(self, each: Instruction, data: Operand) -> tuple[Sequence[Operand], int] | None:
        """Its lanes and its address space, unless it has a qualifier that IR cannot express."""
        lanes = data.items if isinstance(data, Group) else (data,)
        words = set(each.modifiers[:-1]) - {"volatile", "weak", "nc", *self._spaces.numbers}
        if "local" in each.modifiers or "const" in each.modifiers:
            words -= {"lu", "ca", "cg", "cs", "wb"}  # no other thread writes there
        if len(each.operands) != 2 or words - set(_VECTORS):
            return None
        if len(lanes) != max((_VECTORS[word] for word in words), default=1):
            raise Unsupported("a vector with the wrong number of lanes")
        return lanes, self._spaces.named_by(each.modifiers)

    def _is_split(self, each: Instruction, count: int) -> bool:
        """Memory that may go to registers is accessed lane by lane. LLVM joins what remains."""
        named = (word for word in each.modifiers if word in self._spaces.numbers)
        return count == 1 or any(self._spaces.numbers[word] == GENERIC for word in named)

    def _load(self, each: Instruction) -> bool:
        if not (access := self._access(each, each.operands[0])):
            return False
        out, (lanes, space), type_ = self._out, access, type_for(each.modifiers[-1])
        address, size = out.address(each.operands[1], space), bits_in(type_) // 8
        load = "load volatile" if "volatile" in each.modifiers else "load"
        is_fixed = space == GLOBAL and not {"nc", "const"}.isdisjoint(each.modifiers)
        mark, align = ", !invariant.load !{}" * is_fixed, size * len(lanes)
        values = []
        if self._is_split(each, len(lanes)):
            for number, lane in enumerate(lanes):
                own, at = self._pointer_type(lane) or type_, out.step(address, number * size)
                aligned = _alignment(align, number * size)
                values.append(out.compute(own, f"{load} {own}, {at}, align {aligned}{mark}"))
        else:
            vector = f"<{len(lanes)} x {type_}>"
            whole = out.compute(vector, f"{load} {vector}, {address}, align {align}{mark}")
            values = [
                out.compute(type_, f"extractelement {whole}, i32 {n}") for n in range(len(lanes))
            ]
        for lane, value in zip(lanes, values, strict=True):
            out.write(lane, value, each.modifiers[-1][0] == "s")
        return True

    def _store(self, each: Instruction) -> bool:
        if not (access := self._access(each, each.operands[1])):
            return False
        out, (lanes, space), type_ = self._out, access, type_for(each.modifiers[-1])
        address, size = out.address(each.operands[0], space), bits_in(type_) // 8
        store = "store volatile" if "volatile" in each.modifiers else "store"
        align = size * len(lanes)
        if self._is_split(each, len(lanes)):
            for number, lane in enumerate(lanes):
                is_pointer = size == 8 and self._pointer_type(lane) == pointer_to(GENERIC)
                value = out.read(lane, pointer_to(GENERIC) if is_pointer else type_)
                at, aligned = out.step(address, number * size), _alignment(align, number * size)
                out.do(f"{store} {value}, {at}, align {aligned}")
            return True
        whole = Value(f"<{len(lanes)} x {type_}>", "poison")
        for number, lane in enumerate(lanes):
            value = out.read(lane, type_)
            whole = out.compute(whole.type, f"insertelement {whole}, {value}, i32 {number}")
        out.do(f"{store} {whole}, {address}, align {align}")
        return True


def _alignment(align: int, offset: int) -> int:
    return offset & -offset or align


def _lane_bits(vector: Group, type_: str) -> int:
    if len(vector.items) not in (1, 2, 4) or bits_in(type_) < 8 * len(vector.items):
        raise Unsupported(f"the vector {vector}")
    return bits_in(type_) // len(vector.items)
