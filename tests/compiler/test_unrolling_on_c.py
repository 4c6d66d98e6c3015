"""Unrolling by partial evaluation, on generated nests of loops over tables and local arrays. They
run on the CPU, against the same C with its loops."""

import ctypes
import random

import llvmlite.binding as llvm
import numpy as np
import pytest
from native_jobs import bitcode

from proteus_py.compiler.analysis.dominators import dominance
from proteus_py.compiler.analysis.loops import find_loops
from proteus_py.compiler.backends.interface import backend_for
from proteus_py.compiler.code import Code, new_context
from proteus_py.compiler.optimizer import tidy
from proteus_py.compiler.passes.unrolling import unroll_indexing_loops

INTEGERS = np.int32([3, 0, 2, -1, 5, 1, -(2**31), 4, 2**31 - 1, 0, 7, -3, 1, 6, 2, 255])
FLOATS = np.float32([0, 1.5, -0.0, np.nan, 3, -2.75, 1e-40, 0, 2, 7.9, 1, -1, 0.5, 4, 100, 0])


def table(name, symbol, values):
    data = ", ".join(map(str, values.tobytes()))
    kind = "float" if values.dtype.kind == "f" else "int"
    return f"""
    _Alignas(8) static const unsigned char {name}_[] __asm__("{symbol}") = {{{data}}};
    #define {name} ((const {kind} *){name}_)
    """


HEADER = table("integers", "table.0", INTEGERS) + table("floats", "table.1", FLOATS)


class Program:
    def __init__(self, seed):
        self.random, self.counters, self.labels = random.Random(seed), [], 0
        self.text = f"""
        unsigned f{seed}(unsigned a, unsigned b) {{
            unsigned local[8] = {{1, a, 3, b}}, carried = 0, sum = a;
            {self.loop(3)} {self.loop(2)}
          end:
            return sum + carried * 31 + local[0] + local[3] * 7 + local[5] * 13;
        }}"""

    def known(self, depth=2):
        pick = self.random.choice
        if not depth or self.random.random() < 0.4:
            return pick([*self.counters * 3, "1", "2", "-3", "(int)carried"])
        x, y = self.known(depth - 1), self.known(depth - 1)
        return pick(
            [
                f"({x} {pick('+-*&|^')} {y})",
                f"({x} {pick('/%')} {pick(['3', '-2', '5u'])})",
                f"({x} {pick(['<<', '>>'])} ({y} & 31))",
                f"(int)((unsigned){x} >> ({y} & 31))",
                f"({x} {pick(['<', '>=', '=='])} {pick(['', '(unsigned)'])}{y})",
                f"({x} < {y} ? {x} : {y})",
                f"({pick(['signed char', 'unsigned char', 'short'])}){x}",
                f"integers[{x} & 15]",
                f"(floats[{x} & 15] {pick(['<', '!=', '==', '>='])} {pick(['0', '1.5f'])})",
                f"(int)floats[8 + ({x} & 7)]",
                f"__builtin_popcount({x})",
            ]
        )

    def condition(self):
        return self.random.choice(
            [f"{self.known()} & 1", f"(sum >> {self.random.randrange(8)}) & 1"]
        )

    def loop(self, depth):
        pick, i = self.random.choice, f"i{len(self.counters)}"
        start, end = (f"({self.known(1)} & {mask})" for mask in (1, 3))
        end = pick([end, end, "3", "4", "(int)(b & 3)"])
        head = pick(
            [
                f"for (int {i} = {start}; {i} < {end}; {i}++) {{",
                f"for (int {i} = {end}; {i} >= 0; {i} -= 2) {{",
                f"for (const int *p{i} = integers, *e{i} = p{i} + {end}; p{i} != e{i}; p{i}++) {{"
                f" int {i} = *p{i};",
                f"for (unsigned long u{i} = a, e{i} = u{i} + 3; u{i} != e{i}; u{i}++) {{"
                f" int {i} = u{i} - a;",
            ]
        )
        self.counters.append(i)
        body = " ".join(self.statement(depth - 1) for _ in range(3))
        return f"{head} sum = sum * 33 + integers[{self.counters.pop()} & 15]; {body} }}\n"

    def statement(self, depth):
        match self.random.randrange(9 if depth else 6):
            case 0:
                return f"sum = sum * 17 + {self.known()};"
            case 1:
                return f"local[{self.known()} & 7] += sum;"
            case 2:
                return f"sum ^= local[{self.random.choice([self.known(), 'sum'])} & 7];"
            case 3:
                return f"carried += {self.known()};"
            case 4:
                leave = self.random.choice(["break", "continue", "continue", "goto end"])
                return f"if (({self.condition()}) && ({self.condition()})) {leave};"
            case 5:
                cases = (f"case {n}: sum += {self.known()}; {'break;' * (n % 2)}" for n in range(3))
                return f"switch ({self.known()} & 3) {{ {' '.join(cases)} }}"
            case 6:
                yes, no = (self.statement(depth - 1) for _ in "yn")
                return f"if ({self.condition()}) {{ {yes} }} else {{ {no} }}"
        return self.loop(depth)


def loops_in(code):
    return {f.name: len(find_loops(dominance(f))) for f in code.view.definitions}


def unrolled(clang, source, text, unroll=""):
    """The IR and the number of loops in each function, before and after."""
    source.write_text(HEADER + text)
    flags = "-w", "-fwrapv", "-fno-strict-aliasing", "-O1", "-Xclang", "-disable-llvm-passes"
    with new_context(backend_for("cpu", "", "").machine(), True, "the test") as context:
        code = Code(context, bitcode(clang, source, *flags, "-funroll-loops"))
        tidy(code)
        before = str(code), loops_in(code)
        unroll_indexing_loops(code, unroll)
        return before, (str(code), loops_in(code))


def results(text, names):
    prototype = ctypes.CFUNCTYPE(*[ctypes.c_uint32] * 3)
    inputs = np.random.default_rng(0).integers(0, 2**32, (40, 2)).tolist()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(opt=0)
    with llvm.create_mcjit_compiler(llvm.parse_assembly(text), machine) as engine:
        engine.finalize_object()
        functions = {name: prototype(engine.get_function_address(name)) for name in names}
        return {name: [call(*each) for each in inputs] for name, call in functions.items()}


def check(clang, source, seeds):
    text = "\n".join(Program(seed).text for seed in seeds)
    (rolled, before), (flat, after) = unrolled(clang, source, text)
    assert results(flat, before) == results(rolled, before)
    return sum(after[name] == 0 for name in before)


def test_unrolling_changes_no_result(clang, tmp_path):
    assert check(clang, tmp_path / "generated.c", range(24)) >= 6


STEP = " ".join(f"sum = sum * {n} + (sum >> 7);" for n in range(3, 43, 2))


@pytest.mark.parametrize(
    ("body", "unroll", "loops_left"),
    [
        (f"EACH(t, 50) EACH(i, 4) {{ sum += integers[i]; {STEP} }}", "", 1),
        (f"EACH(i, 8) EACH(j, i) {{ local[j] += sum; {STEP} }}", "", 0),
        (f"EACH(i, 8) {{ local[i] += sum; {STEP} }}", "less", 1),
        (f"EACH(i, 8) {{ local[i] += sum; {STEP} }} sum += local[sum & 7];", "", 1),
        (f"EACH(i, 64) {{ local[i & 7] += sum; {STEP} }}", "", 1),
        (f"EACH(i, 64) {{ local[i & 7] += sum; {STEP} }}", "more", 0),
        ("EACH(i, 16) { if (sum & 64) break; sum = sum * 3 + integers[i]; }", "", 0),
        ("EACH(i, n) sum = sum * 3 + integers[i];", "", 1),
        ('_Pragma("nounroll") EACH(i, 4) sum = sum * 3 + integers[i];', "", 1),
        (
            "int i = 0; if (n) goto in; for (; i < 4; i++) { sum *= 3; in: sum += integers[i]; }",
            "",
            1,
        ),
    ],
    ids=[
        "not the time steps",
        "a triangle over an array",
        "not when told less",
        "not for an array that stays in memory",
        "not for much code",
        "much code when told more",
        "with a break",
        "not with an unknown count",
        "not against a pragma",
        "not with two entries",
    ],
)
def test_which_loops_are_unrolled(clang, tmp_path, body, unroll, loops_left):
    text = f"""
    #define EACH(i, count) for (int i = 0; i < count; i++)
    unsigned f(unsigned sum, int n) {{ unsigned local[8] = {{0}}; {body} return sum + local[2]; }}
    """
    _, (_, loops) = unrolled(clang, tmp_path / "loops.c", text, unroll)
    assert loops["f"] == loops_left
