"""Narrowing runs only for GPUs, so here its output is run on the CPU, against its input."""

import ctypes
import itertools
import math
import random
import re

import llvmlite.binding as llvm
import numpy as np
import pytest
from ir_passes import after_pass, function_in

from proteus_py.compiler.analysis.ranges import Ranges
from proteus_py.compiler.passes.narrow_integers import narrow_integers

SMALL = [0, 1, -1, 2, -2, 3, 7, 31, 32, 255, 46340, 46341, -46341, 65536]
EDGES = [
    sign * 2**power + step for sign in (1, -1) for power in (30, 31, 32) for step in (-1, 0, 1)
]
NUMBERS = [*SMALL, *EDGES, 2**63 - 1, -(2**63)]
FLOATS = [*map(float, NUMBERS), -0.5, 2**31 - 0.5, -(2**31) - 0.5, math.nan, math.inf, -math.inf]
PREDICATES = ["eq", "ne", *(sign + order for sign in "su" for order in ("lt", "le", "gt", "ge"))]
VARIABLES = ["%v0", "%v1", "%v2", "%v3"]
SIMPLIFY = ["simplify_cfg", "instruction_combine", "simplify_cfg"]
MOST_RESULTS = 512


class Program:
    """Random IR with no undefined behaviour, that stores each value it assigns."""

    def __init__(self, seed):
        self.random, self.numbers, self.results = random.Random(seed), itertools.count(), 0
        self.lines = [f"{variable} = alloca i64" for variable in VARIABLES]
        self.emit("%wide.b = sext i32 %b to i64", "%wide.c = zext i32 %c to i64")
        for variable, value in zip(VARIABLES, ("%a", "%wide.b", "%wide.c", "%d"), strict=True):
            self.emit(f"store i64 {value}, ptr {variable}")
        self.statements(8, depth=2)

    def __str__(self):
        parameters = f"i64 %a, i32 %b, i32 %c, i64 range(i64 -9, {2**31}) %d, double %x, ptr %out"
        return "\n".join([f"define void @f({parameters}) {{", "start:", *self.lines, "ret void\n}"])

    def emit(self, *lines):
        self.lines += lines

    def value(self, operation):
        self.emit(f"%t{(number := next(self.numbers))} = {operation}")
        return f"%t{number}"

    def call(self, name, a, b):
        return self.value(f"call i64 @llvm.{name}.i64(i64 {a}, i64 {b})")

    def variable(self):
        return self.value(f"load i64, ptr {self.random.choice(VARIABLES)}")

    def operand(self):
        return self.variable() if self.random.random() < 0.4 else self.random.choice(NUMBERS)

    def clamp(self, a, choices=SMALL + EDGES):
        low, high = sorted(self.random.sample(choices, 2))
        return self.call("smin", self.call("smax", a, low), high)

    def condition(self, depth=2):
        kind = self.random.randrange(8) if depth else 7
        if kind > 3:
            a, b = self.random.sample([self.variable(), self.operand()], 2)
            return self.value(f"icmp {self.random.choice(PREDICATES)} i64 {a}, {b}")
        a, b = self.condition(depth - 1), self.condition(depth - 1)
        forms = [f"and i1 {a}, {b}", f"or i1 {a}, {b}", f"xor i1 {a}, true"]
        arms = self.random.sample([b, self.random.choice(["true", "false"])], 2)
        return self.value([*forms, f"select i1 {a}, i1 {arms[0]}, i1 {arms[1]}"][kind])

    def expression(self):
        choice, a = self.random.choice, self.variable()
        a = self.clamp(a) if self.random.random() < 0.3 else a
        match choice(["plain", "plain", "shift", "divide", "limit", "select", "float", "cast"]):
            case "plain":
                opcode = choice(["add", "sub", "mul", "and", "or", "xor", "or disjoint"])
                if opcode == "or disjoint":
                    mask = choice([7, 2**31, -(2**31)])
                    b = self.value(f"and i64 {self.operand()}, {mask}")
                    return self.value(f"{opcode} i64 {self.value(f'and i64 {a}, {~mask}')}, {b}")
                return self.value(f"{opcode} i64 {a}, {self.operand()}")
            case "shift":
                count = self.clamp(self.operand(), [0, 1, 2, 31, 32, 33, 63])
                return self.value(f"{choice(['shl', 'ashr', 'lshr'])} i64 {a}, {count}")
            case "divide":
                a = self.call("smax", a, choice([1 - 2**63, -(2**31), 1 - 2**31, 0]))
                divisor = self.clamp(self.operand(), [1, 2, 2**31 - 1, 2**31, 2**32])
                divisor = self.value(f"mul i64 {divisor}, {choice([1, -1])}")
                return self.value(f"{choice(['sdiv', 'srem', 'udiv', 'urem'])} i64 {a}, {divisor}")
            case "limit":
                name = choice(["smin", "smax", "umin", "umax", "usub.sat"])
                a = self.clamp(a, [0, 9, 2**31 - 1, 2**31]) if name == "usub.sat" else a
                return self.call(name, a, self.operand())
            case "select":
                return self.value(f"select i1 {self.condition()}, i64 {a}, i64 {self.operand()}")
            case "float":
                x = choice(["%x", self.value(f"{choice('su')}itofp i64 {a} to double")])
                whole = self.value(f"call i64 @llvm.fpto{choice('ssu')}i.sat.i64.f64(double {x})")
                return choice([self.clamp(whole), self.call("umin", whole, self.operand())])
        short = choice(["i8", "i32"])
        low = self.value(f"trunc i64 {a} to {short}")
        return self.value(f"{choice('sz')}ext {short} {low} to i64")

    def assign(self, value):
        at = self.value(f"getelementptr i64, ptr %out, i64 {self.results % MOST_RESULTS}")
        self.emit(*(f"store i64 {value}, ptr {p}" for p in (at, self.random.choice(VARIABLES))))
        self.results += 1

    def branch(self, label, depth):
        self.emit(f"br i1 {self.condition()}, label %{label}.yes, label %{label}.no")
        for side in ("yes", "no"):
            self.emit(f"{label}.{side}:")
            self.statements(self.random.randrange(3), depth)
            self.emit(f"br label %{label}.end")
        self.emit(f"{label}.end:")

    def loop(self, label, depth):
        """A few rounds of a counter that may cross an edge."""
        choice = self.random.choice
        edge, step = choice([0, *EDGES]), choice([1, 2, -1, -3])
        start = self.clamp(self.variable(), range(edge - 5, edge + 5))
        stop = self.clamp(self.variable(), range(edge - 5, edge + 5))
        predicate = ("sl" if step > 0 else "sg") + choice("te")
        if self.random.random() < 0.3:
            start, stop, predicate = edge - 2, edge - 2 + step * choice([1, 2, 4]), "ne"
        self.emit(
            f"br label %{label}.before", f"{label}.before:", f"br label %{label}", f"{label}:"
        )
        self.emit(f"%{label}.i = phi i64 [{start}, %{label}.before], [%{label}.j, %{label}.latch]")
        self.assign(f"%{label}.i")
        self.statements(2, depth)
        self.emit(f"br label %{label}.latch", f"{label}.latch:")
        self.emit(f"%{label}.j = add {choice(['', 'nsw'])} i64 %{label}.i, {step}")
        more = self.value(f"icmp {predicate} i64 %{label}.{choice('ij')}, {stop}")
        self.emit(f"br i1 {more}, label %{label}, label %{label}.end", f"{label}.end:")
        self.assign(f"%{label}.j")

    def statements(self, count, depth):
        for _ in range(count):
            if depth and self.random.random() < 0.4:
                nested = self.random.choice([self.branch, self.branch, self.loop])
                nested(f"b{next(self.numbers)}", depth - 1)
            else:
                self.assign(self.expression())


def machine():
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(opt=0)


def after_passes(text, *names):
    module, manager = llvm.parse_assembly(text), llvm.create_new_module_pass_manager()
    module.verify()
    for name in names:
        getattr(manager, f"add_{name}_pass")()
    manager.run(module, llvm.create_pass_builder(machine(), llvm.create_pipeline_tuning_options()))
    return str(module)


def results(text, inputs):
    integers = [ctypes.c_int64, ctypes.c_int32, ctypes.c_int32, ctypes.c_int64]
    prototype = ctypes.CFUNCTYPE(None, *integers, ctypes.c_double, ctypes.c_void_p)
    out = np.zeros((len(inputs), MOST_RESULTS), np.int64)
    with llvm.create_mcjit_compiler(llvm.parse_assembly(text), machine()) as engine:
        engine.finalize_object()
        function = prototype(engine.get_function_address("f"))
        for row, arguments in zip(out, inputs, strict=True):
            function(*arguments, row.ctypes.data)
    return out


def count(opcode, text):
    return len(re.findall(rf"= {opcode}(?: \w+)* i32 |call i32 @llvm\.{opcode}\b", text))


@pytest.mark.parametrize("passes", [[], SIMPLIFY], ids=["as written", "simplified"])
def test_narrowed_programs_give_the_same_numbers(passes):
    pick, bounded = random.Random(0).choice, [n for n in NUMBERS if -9 <= n < 2**31]
    inputs = [(*(pick(NUMBERS) for _ in "abc"), pick(bounded), pick(FLOATS)) for _ in range(300)]
    before = after = ""
    for seed in range(120):
        wide = after_passes(str(Program(seed)), "sroa", *passes)
        narrowed = after_pass(narrow_integers, wide)
        # Combining acts on the promises that the new instructions make, such as `nsw`.
        combined = after_passes(narrowed, "instruction_combine")
        expected = results(wide, inputs)
        assert np.array_equal(results(narrowed, inputs), expected), seed
        assert np.array_equal(results(combined, inputs), expected), seed
        before, after = before + wide, after + narrowed
    opcodes = "add sub mul and or xor shl ashr lshr sdiv srem udiv urem icmp phi sitofp"
    for opcode in [*opcodes.split(), "smin", "smax", "umin", "umax", "usub", "fptosi"]:
        assert count(opcode, after) > count(opcode, before), opcode


COUNTING = """
define void @f(i64 range(i64 0, 1000) %n, i64 %any, ptr %out) {
start:
  br label %loop
loop:
  %i = phi i64 [0, %start], [%next, %loop]
  %next = add nsw i64 %i, 1
  %more = icmp slt i64 %next, %n
  br i1 %more, label %loop, label %test
test:
  %small = icmp ult i64 %any, 50
  br i1 %small, label %guarded, label %end
guarded:
  %inside = mul i64 %any, -2
  br label %end
dead:
  br label %end
end:
  %joined = phi i64 [%inside, %guarded], [%i, %test], [7, %dead]
  %outside = mul i64 %any, -2
  %chosen = select i1 %small, i64 %any, i64 -1, !prof !0
  ret void
}
!0 = !{!"branch_weights", i32 1, i32 9}
"""


def intervals_in(text):
    ranges = Ranges(function_in(after_passes(text)))
    return {f"%{each.name}": ranges.anywhere(each) for each in ranges.instructions if each.name}


def test_loops_and_guards_bound_values_only_where_they_hold():
    found = intervals_in(COUNTING)
    assert found["%i"] == (0, 998)
    assert found["%inside"] == (-98, 0)
    assert found["%joined"] == (-98, 998)
    assert found["%chosen"] == (-1, 49)
    assert found["%outside"] == (-(2**63), 2**63 - 1)


@pytest.mark.parametrize(("end", "greatest"), [(81, 78), (80, 2**63 - 1), (-3, 2**63 - 1)])
def test_an_exit_on_equality_bounds_a_counter_only_if_it_is_reached(end, greatest):
    text = COUNTING.replace("%i, 1", "%i, 3").replace("slt i64 %next, %n", f"ne i64 %next, {end}")
    assert intervals_in(text)["%i"] == (0, greatest)


def test_dead_blocks_and_branch_weights_leave_valid_ir():
    narrowed = after_passes(after_pass(narrow_integers, after_passes(COUNTING)))
    assert count("phi", narrowed) == 2
    assert "%outside = mul i64" in narrowed
