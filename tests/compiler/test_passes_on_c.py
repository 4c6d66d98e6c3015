"""The passes for GPUs, on what clang makes of generated C. It runs on the CPU, against the same C
unoptimized."""

import ctypes
import random
from collections import Counter

import llvmlite.binding as llvm
import numpy as np
from native_jobs import bitcode

from proteus_py.compiler.backends.interface import backend_for
from proteus_py.compiler.code import Code, new_context
from proteus_py.compiler.optimizer import optimize, simplify, tidy
from proteus_py.compiler.passes.narrow_integers import narrow_integers
from proteus_py.compiler.passes.share_neighbours import share_neighbours
from proteus_py.compiler.passes.share_strides import share_strides
from proteus_py.core.candidate import Tuning
from proteus_py.ir import print_module

SEEDS = range(16)
EDGES = [0, 1, -1, 2, 7, 127, 128, 255, -128, 46341, 2**31 - 1, 2**31, -(2**31), 2**32 - 1, 2**32]
EDGES += [2**32 + 1, 2**63 - 1, -(2**63)]
TYPES = ["signed char", "unsigned char", "short", "int", "unsigned", "long", "unsigned long"]
MOST_RESULTS = 1024

HEADER = """
typedef struct { char tag; double weights[3]; struct { short low; long high; } inner[2]; } Record;
typedef struct __attribute__((packed)) { char tag; int value; } Packed;
typedef long Pair __attribute__((vector_size(16), aligned(8)));
typedef int Triple __attribute__((ext_vector_type(3)));
static const long table[8] __asm__("table.0") = {3, -1, 0, 1l << 32, 255, -129, 7, 1l << 31};
#define PUT(value) out[count++ % 1024] = (value)
"""
# Each reads at the indices {0} and {1}, which lie within ±300.
READS = [
    "((int *)memory)[{0}]",
    "((volatile short *)memory)[(long){0} + {1}]",
    "((Record *)memory)[{0}].inner[{1} & 1].high",
    "((Record *)memory)[{0}].inner[1].low",
    "((Packed *)memory)[{0}].value",
    "((int (*)[5][3])memory)[{0}][{1}][2]",
    "((Pair *)memory)[{0}][{1} & 1]",
    "((Triple *)memory)[{0}].y",
    "((__attribute__((address_space(1))) long *)(long)memory)[{0}]",
    "*(memory + ((long){0} + 1) * stride + ((long){1} - 2) * (stride + 8))",
    "(memory + (unsigned long)(unsigned)({0} + 300u))[{1} * 12l]",
]


class Program:
    """Arithmetic that could overflow is unsigned, or on numbers that are too small to."""

    def __init__(self, seed):
        self.random, self.names = random.Random(seed), ["a", "b", "c", "d", "e"]
        self.text = f"""void f{seed}(long a, int b, unsigned c, unsigned long d, char *memory,
                                     long *out) {{
            unsigned count = 0;
            volatile signed char hidden = 127 - (d & 3);
            signed char e = hidden;
            long stride = c & 15, unset;
            if (c > 5) unset = a & 255;
            {self.statements(7, depth=2)}
            if (c > 5) PUT(unset + 1);
        }}"""

    def number(self, depth=2):
        choice = self.random.choice
        if not depth:
            return choice([*self.names, *self.names, f"(long){choice(EDGES) % 2**64}ul"])
        a, b, type_ = self.number(depth - 1), self.number(depth - 1), choice(TYPES)
        wrapping = choice(["unsigned", "unsigned long"])
        return choice(
            [
                f"({type_})(({wrapping}){a} {choice('+-*&|^')} ({wrapping}){b})",
                f"((long)({choice(TYPES[:4])}){a} {choice('+-*')} ({choice(TYPES[:5])}){b})",
                f"(({type_}){a} {choice('/%')} (({choice(TYPES[3:])})({b} & 0x7ffffffe) + 1))",
                f"((unsigned long)({type_}){a} << ({b} & {choice([3, 31, 63])}))",
                f"((long)({type_}){a} >> ({b} & {choice([3, 31, 63])}))",
                f"({self.condition()} ? ({type_}){a} : {b})",
                f"__builtin_elementwise_{choice(['min', 'max'])}((long){a}, (long){b})",
                f"((Pair){{({type_}){a}, {b}}} >> (Pair){{1, 33}})[c & 1]",
                f"(long)((double)({type_}){a} / 4)",
                f"({type_})((__int128){a} * ({type_}){b} >> 31)",
                f"table[{a} & 7]",
            ]
        )

    def condition(self):
        choice = self.random.choice
        order = choice(["<", "<=", ">", ">=", "==", "!="])
        return f"({choice(TYPES[3:])}){choice(self.names)} {order} {self.number(0)}"

    def index(self, name, step):
        """One step from a neighbour, unless it wraps."""
        return self.random.choice(
            [
                f"((signed char){name} + {step})",
                f"(signed char)((unsigned){name} + {step})",
                f"(unsigned char)((unsigned){name} + {step})",
                f"((long)(unsigned char){name} - {step})",
                f"(int)(((unsigned){name} + {step}) % 200)",
                f"(((unsigned){name} & 63) * 2 | {step & 1})",
            ]
        )

    def neighbours(self):
        read, (x, y) = self.random.choice(READS), self.random.choices(self.names, k=2)
        x = self.random.choice([x, "e"])  # LLVM adds to it in 8 bits, where it wraps
        steps = [self.random.choices(range(4), k=2) for _ in range(5)]
        return "".join(f"PUT({read.format(self.index(x, i), self.index(y, j))});" for i, j in steps)

    def loop(self, depth):
        choice, name = self.random.choice, f"i{depth}"
        edge = choice([0, 0, 126, 254, 2**31 - 2, 2**32 - 2])
        type_ = choice(["unsigned char", "unsigned", "long", "unsigned long"])
        start = f"({type_})({edge}l{choice(['', ' - (c & 3)'])})"
        end = f"({type_})({edge}l + {choice(['4', '(d & 3) + 1'])})"
        self.names.append(name)
        body = f"PUT(table[{name} & 7]); {self.statements(2, depth - 1)}"
        self.names.pop()
        test = f"{name} {choice(['!=', '<'])} last"
        return f"for ({type_} {name} = {start}, last = {end}; {test}; {name}++) {{ {body} }}"

    def statement(self, depth):
        match self.random.randrange(6 if depth else 4):
            case 0:
                return self.neighbours()
            case 1:
                return f"PUT({self.random.choice('ab')} = {self.number()});"
            case 2 | 3:
                return f"PUT({self.number()});"
            case 4:
                yes, no = (self.statements(2, depth - 1) for _ in "yn")
                return f"if ({self.condition()}) {{ {yes} }} else {{ {no} }}"
        return self.loop(depth)

    def statements(self, count, depth):
        return "\n".join(self.statement(depth) for _ in range(count))


def results(text, names, inputs, memory):
    words = ctypes.c_int64, ctypes.c_int32, ctypes.c_uint32, ctypes.c_uint64
    prototype = ctypes.CFUNCTYPE(None, *words, ctypes.c_void_p, ctypes.c_void_p)
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(opt=0)
    out = np.zeros((len(names), len(inputs), MOST_RESULTS), np.int64)
    with llvm.create_mcjit_compiler(llvm.parse_assembly(text), machine) as engine:
        engine.finalize_object()
        for name, rows in zip(names, out, strict=True):
            function = prototype(engine.get_function_address(name))
            for row, arguments in zip(rows, inputs, strict=True):
                function(*arguments, memory.ctypes.data + memory.size // 2, row.ctypes.data)
    return out


def check(clang, source, seeds):
    """Returns how often each pass changed the code."""
    source.write_text("\n".join([HEADER, *(Program(seed).text for seed in seeds)]))
    machine, changes = backend_for("cpu", "", "").machine(), Counter()
    with new_context(machine, True, "the test") as context:
        code = Code(context, bitcode(clang, source, "-w", "-fno-strict-aliasing"))
        texts = [str(code)]

        def apply(*edits):
            for edit in edits:
                before = print_module(code.ir)
                for function in code.ir.definitions:
                    edit(function)
                changes[edit.__name__] += print_module(code.ir) != before
            texts.append(str(code))

        simplify(code), tidy(code)
        apply(share_strides, narrow_integers)
        optimize(code, False, Tuning())
        apply(share_neighbours, narrow_integers)
    pick, names = random.Random(0).choice, [f"f{seed}" for seed in seeds]
    inputs = [[pick(EDGES) for _ in "abcd"] for _ in range(150)]
    memory = np.random.default_rng(0).integers(0, 256, 1 << 17, np.uint8)
    expected, *others = (results(text, names, inputs, memory) for text in texts)
    for actual in others:
        assert not [n for n, a, b in zip(names, actual, expected, strict=True) if (a != b).any()]
    return changes


def test_the_passes_change_no_result(clang, tmp_path):
    changes = check(clang, tmp_path / "generated.c", SEEDS)
    assert changes == {"share_strides": 1, "narrow_integers": 2, "share_neighbours": 1}
