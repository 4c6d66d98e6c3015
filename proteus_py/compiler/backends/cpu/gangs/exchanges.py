"""The meetings of a gang whose threads stay together, as operations on whole columns."""

from collections.abc import Iterable

from ..... import ir
from .....core.abi import WARP
from .....ir import Builder, Instruction, Integer, Type, Value
from .....ir.types import I1, I8, I16, I32, vector
from .meetings import BUTTERFLY, DOWN, INDEX, SOME_AGAINST, SOME_FOR, UP
from .memory import LINE
from .outlining import Columns, stored
from .widening import splat, zeros

_POLLING = "cpu.polling"
_POLLING_LOOP = f"""
define internal i8 @{_POLLING}(ptr %live, ptr %votes, i64 %span) nounwind {{
start:
br label %thread
thread:
%number = phi i64 [0, %start], [%next, %thread]
%before = phi i8 [0, %start], [%result, %thread]
%live.at = getelementptr inbounds i8, ptr %live, i64 %number
%vote.at = getelementptr inbounds i8, ptr %votes, i64 %number
%life = load i8, ptr %live.at
%vote = load i8, ptr %vote.at
%is.live = icmp ne i8 %life, 0
%is.for = icmp ne i8 %vote, 0
%bit = select i1 %is.for, i8 {SOME_FOR}, i8 {SOME_AGAINST}
%counted = select i1 %is.live, i8 %bit, i8 0
%result = or i8 %before, %counted
%next = add nuw nsw i64 %number, 1
%more = icmp slt i64 %next, %span
br i1 %more, label %thread, label %done
done:
ret i8 %result
}}"""


def _numbers(numbers: Iterable[int]) -> Value:
    listed = [f"i32 {number}" for number in numbers]
    return ir.literal(vector(len(listed), I32), f"<{', '.join(listed)}>")


def _source(mode: int, lane: int, operand: int) -> int:
    return {UP: lane - operand, DOWN: lane + operand, BUTTERFLY: lane ^ operand}[mode]


class Exchanges:
    """`common` has what stands, in the gang's code, for each value that its threads share."""

    def __init__(
        self,
        build: Builder,
        columns: Columns,
        common: dict[Value, Value],
        is_complete: bool,
    ) -> None:
        self._build, self._columns = build, columns
        self._common, self._is_complete = common, is_complete

    def _make(self, opcode: str, type_: Type, *operands: Value) -> Value:
        return self._build.insert(Instruction(opcode, type_, operands))

    def _moved(self, values: Value, sources: Iterable[int]) -> Value:
        """A source beyond the gang gives zero."""
        count = self._columns.threads
        order = _numbers(each if 0 <= each < count else count for each in sources)
        result = vector(count, values.type.scalar)
        return self._make("shufflevector", result, values, zeros(values.type), order)

    def _splat(self, value: Value) -> Value:
        return splat(self._build, value, self._columns.threads)

    def _load(self, column: Value, type_: Type) -> Value:
        build, whole = self._build, vector(self._columns.threads, stored(type_))
        values = build.load(whole, column, LINE)
        return build.compare("ne", values, zeros(whole)) if type_ is I1 else values

    def _all(self, value: Value) -> Value:
        if value in self._columns.varying:
            return self._load(self._columns.of(value), value.type)
        return self._splat(self._common.get(value, value))

    def _live(self) -> Value:
        return self._splat(ir.TRUE) if self._is_complete else self._load(self._columns.live, I1)

    def _votes(self, vote: Value) -> Value:
        votes = self._all(vote)
        return self._build.select(self._live(), votes, zeros(votes.type))

    def poll(self, vote: Value, span: Value | None) -> Value:
        """With a span, only the first so many threads are asked."""
        build, module = self._build, self._build.module
        if span:
            if not module.function(_POLLING):
                ir.parse_into(module, _POLLING_LOOP)
            live = self._columns.live
            if vote in self._columns.varying:
                return build.call(module.symbol(_POLLING), live, self._columns.of(vote), span)
            some = build.call(module.symbol(_POLLING), live, live, span)
            return build.select(self._common.get(vote, vote), some, build.binary("shl", some, 1))
        bits = [self._splat(ir.integer(I8, each)) for each in (SOME_FOR, SOME_AGAINST, 0)]
        votes = build.select(self._live(), build.select(self._all(vote), *bits[:2]), bits[2])
        return build.intrinsic("llvm.vector.reduce.or", I8, votes)

    def count(self, vote: Value) -> Value:
        votes = self._votes(vote)
        ones = self._build.cast("zext", votes, votes.type.with_scalar(I16))
        total = self._build.intrinsic("llvm.vector.reduce.add", I16, ones)
        return self._build.cast("zext", total, I32)

    def ballot(self, vote: Value) -> Value:
        return self._build.cast("bitcast", self._votes(vote), I32)

    def _shifted(self, values: Value, mode: int, operand: Value) -> Value:
        """An operand that is known only at run time takes a step for each of its bits."""
        build = self._build
        if isinstance(operand, Integer):
            by = operand.value % WARP
            return self._moved(values, (_source(mode, lane, by) for lane in range(WARP)))
        for bit in (1, 2, 4, 8, 16):
            is_set = build.compare("ne", build.binary("and", operand, bit), 0)
            values = build.select(is_set, self._shifted(values, mode, ir.integer(I32, bit)), values)
        return values

    def _gathered(self, value: Value, mode: int, operand: Value) -> Value:
        build, lanes = self._build, _numbers(range(WARP))
        by = build.binary("and", self._all(operand), _numbers([WARP - 1] * WARP))
        steps = {UP: "sub", DOWN: "add", BUTTERFLY: "xor"}
        sources = by if mode == INDEX else build.binary(steps[mode], lanes, by)
        is_inside = build.compare("ult", sources, _numbers([WARP] * WARP))
        sources = build.select(is_inside, sources, lanes)
        live = self._splat(build.cast("bitcast", self._live(), I32))
        is_live = build.cast("trunc", build.binary("lshr", live, sources), is_inside.type)
        column = self._columns.of(value)
        places = Instruction("getelementptr", vector(WARP, column.type), (column, sources))
        places.element, own = value.type, self._all(value)
        return build.intrinsic("llvm.masked.gather", own.type, build.insert(places), is_live, own)

    def _broadcast(self, value: Value, lane: Value) -> Value:
        """The first live lane stands in for one that has ended, whose value is undefined."""
        build, live = self._build, self._build.cast("bitcast", self._live(), I32)
        lane = build.binary("and", lane, WARP - 1)
        is_live = build.cast("trunc", build.binary("lshr", live, lane), I1)
        lane = build.select(is_live, lane, build.intrinsic("llvm.cttz", I32, live, ir.TRUE))
        return self._make("extractelement", value.type, self._all(value), lane)

    def shuffle(self, call: Instruction) -> Value | None:
        """Fills the call's column, or returns the value that all lanes get."""
        build, varying, (value, mode, operand) = (
            self._build,
            self._columns.varying,
            call.operands[2:5],
        )
        assert isinstance(mode, Integer)
        by = self._common.get(operand, operand)
        if call not in varying:
            is_own = value in varying
            return self._broadcast(value, by) if is_own else self._common.get(value, value)
        if value not in varying:
            result = self._all(value)
        elif operand in varying:
            result = self._gathered(value, mode.value, operand)
        else:
            own, is_there = self._all(value), self._shifted(self._live(), mode.value, by)
            result = build.select(is_there, self._shifted(own, mode.value, by), own)
        build.store(result, self._columns.of(call), LINE)
        return None
