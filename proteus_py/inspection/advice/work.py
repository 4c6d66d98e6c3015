"""Lists the work of one thread in generic IR: how often each operation runs for the values that
were seen, and which arguments would have to be constants for it to fold away.

It is an estimate. A branch that depends on the thread or on a loop counts with both of its sides,
as it does in a warp or a vector, and a loop whose length cannot be worked out runs a few times.
"""

import functools
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ... import ir
from ...compiler.analysis.dominators import dominance, immediate_dominators
from ...compiler.analysis.effects import Effects, effects_of
from ...compiler.analysis.loops import Loop, find_loops
from ...compiler.analysis.partial_values import Partial, Place, Rules, inputs_of
from ...core.errors import CompileError

# What a value needs is a set of these three, of the names of arguments, and of loops.
THREAD = "<thread>"  # it differs between threads
RUN_TIME = "<run time>"  # it is the same for all of them, but cannot be folded
LOCAL = "<local>"  # it points into an array of the thread's own

TOO_LARGE = "the kernel is too large to analyse"

Needs = frozenset[Hashable]

_UNKNOWN_TRIPS = 4
_ENDLESS = 1 << 30  # an exit that is this far away is a check for overflow
_MOST_STEPS, _DEEPEST = 400_000, 24
_ROUNDS = 3  # two give each counter's start and step, and the last one counts
_NOTHING, _PER_THREAD = Needs(), Needs([THREAD])

_FREE = {"phi", "ret", "unreachable", "alloca", "freeze", "extractvalue", "insertvalue"}
_FREE |= {"zext", "sext", "trunc", "bitcast", "addrspacecast", "ptrtoint", "inttoptr"}
_KINDS = {
    **dict.fromkeys(("sdiv", "udiv", "srem", "urem"), "division"),
    **dict.fromkeys(("fdiv", "llvm.sqrt"), "root"),
    **dict.fromkeys(("load", "store", "atomicrmw", "cmpxchg"), "access"),
    **dict.fromkeys(("fadd", "fsub", "fmul", "llvm.fma", "llvm.fmuladd"), "float"),
    "mul": "product",
    **dict.fromkeys(("br", "switch"), "branch"),
    **dict.fromkeys(("frem", "llvm.pow", "llvm.exp", "llvm.log", "llvm.sin", "llvm.cos"), "call"),
}
_NO_CODE = ("llvm.assume", "llvm.lifetime", "llvm.experimental", "llvm.is.constant", "llvm.expect")
_HARDWARE_MATH = ("sqrt", "fabs", "floor", "ceil", "trunc", "rint", "copysign", "fmin", "fmax")


class Known(NamedTuple):
    sample: Partial | None  # its value in this run, as far as that can be told
    needs: Needs
    members: "Mapping[tuple[int, ...], Known] | None" = None  # of a tuple, by their indices
    array: ir.Value | None = None  # a pointer comes from it, and may lead to global memory


@dataclass(eq=False)
class Repeat:
    """A loop, in one call of its function."""

    outer: "Repeat | None"
    trips: float = _UNKNOWN_TRIPS
    bound: Needs = _PER_THREAD  # what its number of trips needs
    is_counted: bool = False  # its trips are worked out
    size: int = 0  # its operations that are not on integers, without the loops inside it
    gaps: dict[ir.Instruction, list[int]] = field(default_factory=dict)  # of each exit, by round

    @property
    def runs(self) -> float:
        """Of its body, in one thread."""
        return self.trips * (self.outer.runs if self.outer else 1)


class Operation(NamedTuple):
    kind: str  # a value of _KINDS, or "integer", "double" or "local"
    needs: Needs
    easing: Needs  # with these known it costs less: a divisor, a factor, or a local array's index
    inside: Repeat | None


class Work(NamedTuple):
    operations: Counter[Operation]
    loops: list[Repeat]  # an outer one comes before those inside it
    # The bytes that a thread has to itself, by the array and by whether it writes them. What else
    # it reads there is taken to be its neighbours', and so to be in a cache.
    traffic: dict[tuple[ir.Value, bool], int]


class _Shape:
    """Of a function, for all its calls."""

    def __init__(self, function: ir.Function) -> None:
        self.flow = dominance(function)
        self.parents = immediate_dominators(
            function.blocks[0], {block: block.successors for block in function.blocks}
        )
        self.loops = find_loops(self.flow)
        self.innermost = {block: loop for loop in self.loops for block in loop.blocks}
        self.outer: dict[Loop, Loop | None] = {}
        for number, loop in enumerate(self.loops):
            around = (each for each in reversed(self.loops[:number]) if loop.header in each.blocks)
            self.outer[loop] = next(around, None)


@dataclass
class _Frame:
    """One call. It lasts through the rounds, which carry values back to the heads of loops."""

    values: dict[ir.Value, Known] = field(default_factory=dict)
    repeats: dict[Loop, Repeat] = field(default_factory=dict)
    callees: dict[ir.Instruction, "_Frame"] = field(default_factory=dict)


def _union(known: Iterable[Known]) -> Needs:
    return _NOTHING.union(*(each.needs for each in known))


def _kind_of(each: ir.Instruction) -> str | None:
    if each.opcode in _FREE or each.operation.startswith(_NO_CODE) or each.opcode[0] == "#":
        return None
    if each.opcode == "br" and len(each.operands) == 1:
        return None
    if isinstance(each, ir.Call) and each.operation == each.opcode:
        name = each.callee.name if isinstance(each.callee, ir.Function) else ""
        if not name or any(word in name for word in _HARDWARE_MATH):
            return "root" if "sqrt" in name else "float"
        return "call" if each.type.kind == "float" or name[:8] != "proteus." else "integer"
    return _KINDS.get(each.operation, "integer")


def _eased(kind: str, each: ir.Instruction, given: Sequence[Known]) -> tuple[str, Needs]:
    if kind == "access" and LOCAL in (address := given[each.opcode == "store"].needs):
        return "local", address - {LOCAL}
    if kind == "float" and each.type is ir.types.DOUBLE:
        return "double", _PER_THREAD
    if kind == "product":
        return kind, min((known.needs for known in given), key=lambda n: (THREAD in n, len(n)))
    return kind, given[1].needs if kind == "division" or each.opcode == "fdiv" else _PER_THREAD


def _is_pure(each: ir.Instruction) -> bool:
    if isinstance(each, ir.Call) and isinstance(each.callee, ir.Function):
        name = each.callee.name
        if name.startswith(("llvm.nvvm.read.", "llvm.amdgcn.work")):
            return False
        if name.startswith(("proteus.math.", "llvm.")) or each.type.kind == "float":
            return all(argument.type.kind != "pointer" for argument in each.arguments)
    return effects_of(each) in (Effects.NONE, Effects.READS)


class _Walk:
    def __init__(self, module: ir.Module, memory: Mapping[Place, Known]) -> None:
        self.work = Work(Counter(), [], {})
        self._layout = ir.DataLayout(module)
        self.round = self._steps = 0
        self._rules, self._memory = Rules(module, {}), dict(memory)
        self._rule_for = functools.cache(self._rules.rule_for)
        self._shape_of = functools.cache(_Shape)

    def _of(self, frame: _Frame, value: ir.Value) -> Known:
        if (known := frame.values.get(value)) is not None:
            return known
        if not isinstance(value, ir.Constant):
            return Known(None, _NOTHING)
        sample = self._rules.of_outside(value)
        root = sample.root if isinstance(sample, Place) else None
        may_change = isinstance(root, ir.Variable) and root.kind != "constant"
        return Known(sample, Needs([RUN_TIME] * may_change))

    def _phi(
        self, frame: _Frame, shape: _Shape, each: ir.Instruction, taken: set[tuple[object, object]]
    ) -> Known:
        loop = shape.innermost.get(each.block)
        arrivals = [self._of(frame, v) for v, b in each.incoming if (b, each.block) in taken]
        if loop and loop.header is each.block:
            carried = [v for v, b in each.incoming if b in loop.latches]
            earlier = [frame.values[value] for value in carried if value in frame.values]
            sample = (earlier or arrivals)[0].sample
            return Known(sample, _union([*arrivals, *earlier]) | {frame.repeats[loop]})
        samples = {known.sample for known in arrivals}
        deciding = self._of(frame, shape.parents[each.block].terminator.operands[0])
        chosen = [deciding] * (len(each.incoming) > 1)
        return Known(samples.pop() if len(samples) == 1 else None, _union([*arrivals, *chosen]))

    def _member(self, each: ir.Instruction, given: Sequence[Known]) -> Known | None:
        """What it takes from a known place in memory, a tuple, or a struct in an integer."""
        if each.opcode == "insertvalue":
            return Known(None, _union(given), {**(given[0].members or {}), each.indices: given[1]})
        if each.opcode == "extractvalue":
            return (given[0].members or {}).get(each.indices)
        if each.opcode == "load" and isinstance(place := given[0].sample, Place):
            return self._memory.get(place)
        if each.opcode in ("trunc", "lshr", "ashr") and isinstance(each.operands[0], ir.Parameter):
            bits = given[1].sample if given[1:] else 0
            if isinstance(bits, int) and bits % 32 == 0 and len(given[0].needs) > 1:
                return self._memory.get(Place(each.operands[0], bits // 8))
        return None

    def _result(self, each: ir.Instruction, given: Sequence[Known], is_in_loop: bool) -> Known:
        samples = [known.sample for known in given]
        if each.opcode == "store" and LOCAL in given[1].needs and isinstance(samples[1], Place):
            if is_in_loop:
                self._memory.pop(samples[1], None)
            else:
                self._memory[samples[1]] = given[0]  # such as a struct for a callee
        if each.opcode == "alloca":
            return Known(None, Needs([LOCAL]))
        if not _is_pure(each) or (each.opcode == "load" and LOCAL in given[0].needs):
            return Known(None, _union(given) - {LOCAL} | _PER_THREAD)
        if each.opcode == "select" and isinstance(samples[0], int):
            chosen = given[2 - samples[0]]
            return Known(chosen.sample, given[0].needs | chosen.needs)
        if None in samples or not samples or each.opcode in ("br", "switch", "ret", "load"):
            return Known(None, _union(given))
        return Known(self._rule_for(each)(samples), _union(given))  # type: ignore[arg-type]

    def _array_of(self, frame: _Frame, pointer: ir.Instruction) -> ir.Value | None:
        if pointer.opcode in ("load", "extractvalue", "inttoptr"):
            return pointer
        return next(filter(None, (self._of(frame, each).array for each in pointer.operands)), None)

    def _note_traffic(self, each: ir.Instruction, given: Sequence[Known]) -> None:
        is_store = each.opcode == "store"
        if (address := given[is_store]).array and THREAD in address.needs:
            size = self._layout.size(each.operands[0].type if is_store else each.type)
            key = address.array, each.opcode != "load"
            self.work.traffic[key] = max(size, self.work.traffic.get(key, 0))

    def _note_exit(self, frame: _Frame, repeat: Repeat, branch: ir.Instruction) -> None:
        """The gap between a counter and its bound shrinks by the same step in each trip."""
        test = branch.operands[0]
        if not isinstance(test, ir.Instruction) or test.opcode != "icmp":
            return
        a, b = (self._of(frame, operand).sample for operand in test.operands)
        needs = frame.values[test].needs - {repeat}
        if not repeat.is_counted:
            repeat.bound = needs
        if isinstance(a, Place) and isinstance(b, Place) and a.root == b.root:
            a, b, needs = a.offset, b.offset, needs - {THREAD, RUN_TIME}
        if not (isinstance(a, int) and isinstance(b, int)):
            return
        span = 1 << (test.operands[0].type.bits or 64)
        gaps = repeat.gaps.setdefault(branch, [])
        gaps.append((a - b + span // 2) % span - span // 2)
        if len(gaps) != 2 or gaps[0] == gaps[1]:
            return
        is_halved = gaps[0] > 2 and gaps[1] == gaps[0] // 2  # as the exponent of a power is
        trips = 1 + (gaps[0].bit_length() if is_halved else gaps[0] / (gaps[0] - gaps[1]))
        if 1 <= trips < (repeat.trips if repeat.is_counted else _ENDLESS):
            repeat.trips, repeat.bound, repeat.is_counted = trips, needs, True

    def _onward(self, branch: ir.Instruction, test: Known) -> list[ir.Block]:
        """Only a test of the arguments alone is known to go one way."""
        successors = branch.block.successors
        is_fixed = all(isinstance(each, str) and each != THREAD for each in test.needs)
        if branch.opcode == "br" and is_fixed and isinstance(test.sample, int):
            return [successors[-1 + test.sample]]
        return successors

    def call(
        self,
        frame: _Frame,
        function: ir.Function,
        arguments: Sequence[Known],
        around: Repeat | None,
        depth: int = 0,
    ) -> Known:
        shape, results = self._shape_of(function), []
        frame.values.update(zip(function.parameters, arguments, strict=False))
        for loop in shape.loops if not frame.repeats else ():
            outer = shape.outer[loop]
            frame.repeats[loop] = Repeat(frame.repeats[outer] if outer else around)
            self.work.loops.append(frame.repeats[loop])
        taken, reached = set[tuple[object, object]](), {function.blocks[0]}
        for block in (each for each in shape.flow.order if each in reached):
            own = shape.innermost.get(block)
            inside = frame.repeats[own] if own else around
            frame.values |= {phi: self._phi(frame, shape, phi, taken) for phi in block.phis}
            for each in block:
                known = frame.values.get(each) if each.opcode == "phi" else None
                known = known or self._step(frame, each, inside, depth)
                is_unknown = known.sample is None and each.type.kind in ("integer", "pointer")
                known = (
                    Known(Place(each, 0), known.needs, array=known.array) if is_unknown else known
                )
                if each.type.kind == "pointer" and not known.array:
                    known = known._replace(array=self._array_of(frame, each))
                frame.values[each] = known
            branch = block.terminator
            test = self._of(frame, branch.operands[0]) if branch.operands else Known(None, _NOTHING)
            results += [test] * (branch.opcode == "ret")
            if own and not own.blocks.issuperset(block.successors):
                self._note_exit(frame, frame.repeats[own], branch)
            reached.update(onward := self._onward(branch, test))
            taken.update((block, successor) for successor in onward)
        return results[0] if len(results) == 1 else Known(None, _union(results))

    def _step(
        self, frame: _Frame, each: ir.Instruction, inside: Repeat | None, depth: int
    ) -> Known:
        if (steps := self._steps + 1) > _MOST_STEPS:
            raise CompileError(TOO_LARGE)
        self._steps = steps
        given = [self._of(frame, operand) for operand in inputs_of(each)]
        callee = each.callee if isinstance(each, ir.Call) else None
        if isinstance(callee, ir.Function) and callee.is_defined and depth < _DEEPEST:
            own = frame.callees.setdefault(each, _Frame())
            return self.call(own, callee, given, inside, depth + 1)
        if member := self._member(each, given):
            return member
        known = self._result(each, given, inside is not None)
        if self.round == _ROUNDS - 1 and (kind := _kind_of(each)):
            kind, easing = _eased(kind, each, given)
            self.work.operations[Operation(kind, known.needs - {LOCAL}, easing, inside)] += 1
            if kind == "access":
                self._note_traffic(each, given)
            if inside and kind not in ("integer", "product"):
                inside.size += 1
        return known


def work_in(
    function: ir.Function, arguments: Sequence[Known], memory: Mapping[Place, Known]
) -> Work:
    """`memory` has what lies at known places, such as the members of a struct. Raises CompileError
    for a kernel that would take more than a few seconds."""
    walk, frame = _Walk(function.module, memory), _Frame()
    arguments = [
        known._replace(array=value)
        if value.type.kind == "pointer" and THREAD not in known.needs
        else known
        for known, value in zip(arguments, function.parameters, strict=False)
    ]
    for walk.round in range(_ROUNDS):
        walk.call(frame, function, arguments, None)
    return walk.work
