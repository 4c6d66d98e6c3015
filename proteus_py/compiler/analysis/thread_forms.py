"""Writes a GPU kernel's integers and addresses as exact sums over a thread's coordinates.

`addresses.py` compares the addresses of one thread, and these sums compare those of different
threads. So they see through quotients and loop counters, and prove from the conditions that hold in
a block that narrow arithmetic does not wrap. An address is taken not to wrap in 64 bits, since it
stays within one allocation.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from ...ir import Block, Call, DataLayout, Expression, Function, Instruction, Integer, Value
from . import intervals
from .accesses import coordinate_of
from .effects import effects_of
from .intervals import Interval, whole
from .linear_forms import ANYTHING, Atoms, Bounds, Form
from .origins import Argument, Origins
from .ranges import NEGATED, Ranges, comparisons

_DEEPEST, _MOST_QUOTIENTS = 48, 48  # a hash has far more of each than an index
_LARGEST_FACTOR = 1 << 40  # a larger one belongs to a hash, which is meant to wrap
_SAME_BITS = ("addrspacecast", "freeze", "trunc")
_DIVISIONS = ("udiv", "urem", "lshr", "and", "sdiv", "srem", "ashr")


class _Read(NamedTuple):
    form: Form
    is_exact: bool  # it is the signed value, and does not only agree with it in the type's bits


class ThreadForms:
    """For a launch that has this block, and at most `most_blocks` of them along each axis."""

    def __init__(
        self,
        function: Function,
        ranges: Ranges,
        origins: Origins,
        block: Sequence[int],
        most_blocks: Sequence[int],
    ) -> None:
        self.ranges, self.origins, self.block = ranges, origins, block
        self.most_blocks = tuple(most_blocks)
        self.layout, self.atoms = DataLayout(function.module), Atoms()
        # The index of a thread within the whole launch, along each axis.
        self.indices = [
            self.atoms.named(axis, (0, size * most - 1))
            for axis, (size, most) in enumerate(zip(block, most_blocks, strict=True))
        ]
        self.block_indices = [
            self.atoms.quotient(Form.of(index), size)
            for index, size in zip(self.indices, block, strict=True)
        ]
        self._names: dict[Value, Hashable | None] = {}
        self._scopes: dict[Block, Scope] = {}
        self._dominators: dict[Block, Block] = {}
        chain: list[Block] = []
        for each in ranges.dominance.order:
            self._dominators |= {each: chain[-1]} if chain else {}
            chain.append(each)
            while chain and ranges.dominance.last_dominated[chain[-1]] is each:
                chain.pop()

    def uniform_name(self, value: Value, depth: int = 0) -> Hashable | None:
        """The same for all copies of a value that is computed from the arguments alone."""
        if not isinstance(value, Instruction):
            return value
        if value not in self._names:
            place = self.origins.passed_in(value)
            name: Hashable | None = place if isinstance(place, Argument) else None
            is_pure = value.opcode not in ("phi", "call", "freeze") and not effects_of(value)
            if name is None and is_pure and depth < _DEEPEST:
                operands = tuple(self.uniform_name(each, depth + 1) for each in value.operands)
                details = value.opcode, value.predicate, value.element, value.indices
                name = None if None in operands else (details, operands)
            self._names[value] = name and (name, value.type)
        return self._names[value]

    def scope(self, block: Block) -> "Scope":
        pending = [block]
        while pending[-1] not in self._scopes and pending[-1] in self._dominators:
            pending.append(self._dominators[pending[-1]])
        scope = self._scopes.setdefault(pending.pop(), Scope(self, Bounds(self.atoms)))
        for each in reversed(pending):
            before, *others = self.ranges.dominance.predecessors[each]
            if not others and (branch := before.terminator).opcode == "br" and branch.operands[1:]:
                scope = scope.given(branch.operands[0], branch.operands[1] is each)
            self._scopes[each] = scope
        return scope


class Scope:
    """The forms of values where certain conditions hold."""

    def __init__(self, forms: ThreadForms, bounds: Bounds) -> None:
        self._forms, self._atoms, self.bounds = forms, forms.atoms, bounds
        self._known: dict[Value, _Read] = {}
        self._depth = 0

    def given(self, condition: Value, outcome: bool) -> "Scope":
        learned = []
        for test, holds in comparisons(condition, outcome):
            order = test.predicate[-2:] if holds else NEGATED[test.predicate[-2:]]
            read = self._unsigned if test.predicate[0] == "u" else self._signed
            low, high = ANYTHING
            gaps = {"lt": (low, -1), "le": (low, 0), "gt": (1, high), "ge": (0, high), "eq": (0, 0)}
            a, b = test.operands
            if order in gaps:
                learned.append((read(a).plus(read(b), -1), gaps[order]))
            # `x - 1 < n` without a sign says that x is at least 1.
            if test.predicate[0] == "u" and order in ("lt", "le") and isinstance(b, Integer):
                learned += [(self._signed(a), (0, b.value - (order == "lt")))] * (b.value > 0)
        bounds = self.bounds.copy()
        for form, interval in learned:
            bounds.learn(form, interval)
        return Scope(self._forms, bounds) if learned else self

    def offset(self, pointer: Value) -> Form:
        """In bytes, from its origin."""
        return self._signed(pointer)

    def _fits(self, form: Form, interval: Interval) -> bool:
        return intervals.within(self.bounds.of(form), interval)

    def _opaque(self, value: Value, is_unsigned: bool = False) -> Form:
        bounds, name = ANYTHING, self._forms.uniform_name(value)
        if value.type.kind == "integer":
            bits = value.type.bits
            # Copies of a uniform value share their atom, and not the conditions around them.
            is_shared = name is not None and isinstance(value, Instruction)
            bounds = (not is_shared and self._forms.ranges.anywhere(value)) or whole(bits)
            bounds = intervals.cast("zext", bounds, bits, bits + 1) if is_unsigned else bounds
        return Form.of(self._atoms.named((name or value, is_unsigned), bounds, name is not None))

    def _signed(self, value: Value) -> Form:
        form, is_exact = self._read(value)
        return form if is_exact else self._opaque(value)

    def _unsigned(self, value: Value) -> Form:
        for form in (self._read(value).form, self._signed(value)):
            if self._fits(form, (0, (1 << value.type.bits) - 1)):
                return form
        return self._opaque(value, is_unsigned=True)

    def _read(self, value: Value) -> _Read:
        if value not in self._known:
            self._depth += 1
            is_number = value.type.kind == "pointer" or 1 < value.type.bits <= 64
            read = self._compute(value) if is_number and self._depth < _DEEPEST else None
            self._depth -= 1
            if read is None or any(abs(c) > _LARGEST_FACTOR for _, c in read.form.terms):
                read = _Read(self._opaque(value), True)
            elif not read.is_exact:
                is_address = value.type.kind == "pointer"
                read = _Read(read.form, is_address or self._fits(read.form, whole(value.type.bits)))
            self._known[value] = read
        return self._known[value]

    def _compute(self, value: Value) -> _Read | None:
        if isinstance(value, Integer):
            return _Read(Form((), value.value), True)
        if value.type.kind == "pointer" and self._forms.origins.at(value):
            return _Read(Form(), True)
        if isinstance(value, Call):
            return self._coordinate(value)
        if not isinstance(value, Instruction | Expression):
            return None
        opcode, operands = value.opcode, value.operands
        if opcode in _SAME_BITS:
            return _Read(self._read(operands[0]).form, False)
        if opcode in ("sext", "zext") and operands[0].type.bits > 1:
            is_signed = opcode == "sext" or "nneg" in value.flags
            return _Read((self._signed if is_signed else self._unsigned)(operands[0]), True)
        if opcode == "getelementptr":
            constant, steps = self._forms.layout.steps(value)
            form = self._read(operands[0]).form.plus(Form((), constant))
            for index, scale in steps:
                is_wide = index.type.bits >= 64
                form = form.plus(self._read(index).form if is_wide else self._signed(index), scale)
            return _Read(form, True)
        if opcode == "phi" and isinstance(value, Instruction):
            return self._counter(value)
        if opcode in _DIVISIONS:
            return self._division(opcode, *operands)
        return self._arithmetic(value)

    def _coordinate(self, call: Call) -> _Read | None:
        name, axis = coordinate_of(call) or ("", 0)
        forms = self._forms
        own = Form.of(forms.indices[axis]).plus(forms.block_indices[axis], -forms.block[axis])
        form = {"tid": own, "ctaid": forms.block_indices[axis]}.get(name)
        return form and _Read(form, True)

    def _arithmetic(self, value: Instruction | Expression) -> _Read | None:
        opcode = "add" if "disjoint" in value.flags else value.opcode
        if opcode not in ("add", "sub", "mul", "shl", "xor"):
            return None
        (a, a_is_exact), (b, b_is_exact) = map(self._read, value.operands)
        is_exact = a_is_exact and b_is_exact and bool({"nsw", "disjoint"} & set(value.flags))
        if opcode in ("add", "sub"):
            return _Read(a.plus(b, 1 if opcode == "add" else -1), is_exact)
        if b.terms:
            return None
        if opcode == "xor":
            return _Read(b.plus(a, -1), a_is_exact) if b.constant == -1 else None
        if opcode == "mul":
            return _Read(a.times(b.constant), is_exact)
        is_defined = 0 <= b.constant < value.type.bits
        return _Read(a.times(1 << b.constant), is_exact) if is_defined else None

    def _division(self, opcode: str, a: Value, b: Value) -> _Read | None:
        if not isinstance(b, Integer) or len(self._atoms.remainders) > _MOST_QUOTIENTS:
            return None
        if opcode == "and" and b.value < 0 and b.value & -b.value == -b.value:
            return _Read(self._atoms.quotient(self._signed(a), -b.value).times(-b.value), True)
        if b.value < 1:
            return None
        divisor = 1 << min(b.value, 64) if opcode in ("lshr", "ashr") else b.value
        dividend = self._signed(a) if opcode in ("sdiv", "srem", "ashr") else self._unsigned(a)
        if opcode in ("sdiv", "srem") and self.bounds.of(dividend)[0] < 0:
            return None
        if opcode == "and":  # a run of ones keeps the digits between two powers of two
            low = divisor & -divisor
            if (high := divisor + low) & (high - 1):
                return None
            kept = self._atoms.quotient(dividend, low).times(low)
            if self.bounds.of(dividend)[1] >= high:
                kept = kept.plus(self._atoms.quotient(dividend, high), -high)
            return _Read(kept, True)
        quotient = self._atoms.quotient(dividend, divisor)
        is_rest = opcode in ("urem", "srem")
        return _Read(dividend.plus(quotient, -divisor) if is_rest else quotient, False)

    def _step(self, phi: Instruction, value: Value) -> tuple[int, bool] | None:
        """The constant that `value` adds to the phi, and whether that may wrap."""
        step, may_wrap = 0, False
        while value is not phi:
            if not isinstance(value, Instruction):
                return None
            if (
                value.opcode == "getelementptr"
                and not (moved := self._forms.layout.steps(value))[1]
            ):
                step += moved[0]
            elif value.opcode == "add" and isinstance(value.operands[1], Integer):
                step += value.operands[1].value
                may_wrap |= "nsw" not in value.flags
            else:
                return None
            value = value.operands[0]
        return step, may_wrap

    def _counter(self, phi: Instruction) -> _Read | None:
        """It is its start, and its step times the number of the loop's iteration."""
        values = [value for value, _ in phi.incoming]
        steps = [self._step(phi, value) for value in values]
        if (
            len(values) != 2
            or steps.count(None) != 1
            or not any(each and each[0] for each in steps)
        ):
            return None
        ((step, may_wrap),) = filter(None, steps)
        iteration = self._atoms.named(phi.block, (0, ANYTHING[1]))
        form = self._signed(values[steps.index(None)]).plus(Form.of(iteration), step)
        if phi.type.kind == "pointer":
            return _Read(form, True)
        least, greatest = everything = whole(phi.type.bits)
        low, high = self._forms.ranges.anywhere(phi) or everything
        if may_wrap and not (high + step <= greatest if step > 0 else low + step >= least):
            return None
        first = self.bounds.of(form.plus(Form.of(iteration), -step))
        distance = high - first[0] if step > 0 else first[1] - low
        self.bounds.learn(Form.of(iteration), (0, distance // abs(step)))
        self.bounds.learn(form, (low, high))
        return _Read(form, True)
