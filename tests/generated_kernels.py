"""A strategy for kernels and their arguments.

Expressions come in families that are closed under promotion, so that nearly every kernel is valid.
Nothing is generated that may differ between targets: no transcendental function, no look at the
bits of a NaN.
"""

import dataclasses

import numpy as np
from edge_values import COMPLEXES, FLOATS, INTEGERS, edges, spelled
from hypothesis import strategies as st

THREADS = 24

CLASSES = {
    "signed": [int, *(class_ for class_ in INTEGERS if class_ is not np.uint64)],
    "unsigned": [np.uint64, np.uint32, np.uint8],
    "real": [float, np.float32, *FLOATS],
    "complex": [complex, *COMPLEXES],
}
_ORDERED = ["signed", "unsigned", "real"]
_FLOAT_LITERALS = ["0.1", "-0.0", "0.0", "1.0", "2.5", "1e30", "1e-42", "math.inf", "math.nan"]
_LITERALS = {
    "signed": ["1", "0", "2", "3", "7", "31", "64", "127", "True", "i", "pj.block_dim.x"],
    "unsigned": ["1", "0", "2", "5", "8", "63", "255", "np.uint64(2**64 - 1)"],
    "real": [*_FLOAT_LITERALS, "2", "np.float32(0.3)"],
    "complex": ["1j", "(0.1 - 2j)", "np.complex64(0.5)"],
}
_INTEGER_OPERATORS = ["+", "-", "*", "//", "%", "<<", ">>", "&", "|", "^"]
_OPERATORS = {
    "signed": _INTEGER_OPERATORS,
    "unsigned": _INTEGER_OPERATORS,
    "real": ["+", "-", "*", "/", "//", "%"],
    "complex": ["+", "-", "*", "/"],
}

# In a form, {own} is an expression of the family itself and {any} one that has an order.
_EVERYWHERE = ["(-{own})", "({own} if {test} else {own})", "({own} or {own})", "({own} and {own})"]
_WITH_ORDER = ["abs({own})", "min({own}, {own})", "max({own}, {own})", "({own} ** +2)"]
_WITH_ORDER += ["choose({test}, {own}, {own})", "({own}, {own})[int({test})]"]
_ON_INTEGERS = ["(~{own})", "({own} ** +3)", "({own} ** ({own} & 7))", "pj.bit_reverse(+{own})"]
_FORMS = {
    "signed": [
        *(*_EVERYWHERE, *_WITH_ORDER, *_ON_INTEGERS, "int({test})", "round({any})"),
        *("math.floor({real})", "pj.popcount(+{unsigned})", "pj.leading_zeros(+{own})"),
        "pj.mul_hi(+{own}, +{own})",
    ],
    "unsigned": [*_EVERYWHERE, *_WITH_ORDER, *_ON_INTEGERS, "({own} + (int({any}) & 255))"],
    "real": [
        *(*_EVERYWHERE, *_WITH_ORDER, "{signed}", "({own} * {any})", "({any} / {any})"),
        *("math.sqrt({own})", "pj.fma({real} * 1.0, {real}, {real})", "({complex}).imag"),
        "({own} if {test} else {any})",
    ],
    "complex": [*_EVERYWHERE, "({own} * {real})", "complex({real}, {real})", "({own} ** 2)"],
}
_TESTS = [f"({{any}} {symbol} {{any}})" for symbol in ("<", "<=", "==", "!=", ">", ">=")]
_TESTS += ["({any} < {any} <= {any})", "(not {any})", "({test} and {test})", "({test} or {test})"]
_TESTS += ["math.isnan({real})", "(i % 3 == 0)", "bool({complex})"]

_PRELUDE = """\
def choose(test, first, second):
    if test:
        return first
    return second

"""


@dataclasses.dataclass
class Case:
    source: str
    inputs: dict
    outputs: dict  # their dtypes and shapes
    folded: list

    def __repr__(self):
        return f"\n{self.source}\ninputs = {self.inputs}\nfolded = {self.folded}"


class _Writer:
    def __init__(self, draw):
        self.draw, self.inputs, self.outputs = draw, {}, {}
        self.leaves = {family: [] for family in CLASSES}
        self.variables = {}

    def pick(self, options):
        return options[self.draw(st.integers(0, len(options) - 1))]

    def number(self, class_):
        if class_ is int and self.pick([False, True]):  # small ints take paths of their own
            return self.draw(st.integers(-70_000, 70_000))
        return self.pick(edges(class_))

    def add_inputs(self, family):
        class_, name = self.pick(CLASSES[family]), f"{family}_number"
        self.inputs[name] = self.number(class_)
        class_ = self.pick(CLASSES[family])
        rng = np.random.default_rng(self.draw(st.integers(0, 255)))
        self.inputs[f"{family}_array"] = rng.choice(np.array(edges(class_)), THREADS)
        item = ".item()" if not issubclass(class_, np.generic) else ""
        self.leaves[family] += [name, f"{family}_array[i]{item}", f"{family}_array[-3]{item}"]

    def __getitem__(self, key):
        """Fills a hole of a form."""
        family = {"own": self.family, "any": None}.get(key, key) or self.pick(_ORDERED)
        return self.expression(family, self.depth - 1)

    def fill(self, form, family, depth):
        outer = vars(self).get("family"), vars(self).get("depth")
        self.family, self.depth = family, depth
        text = form.format_map(self)
        self.family, self.depth = outer
        return text

    def expression(self, family, depth):
        if family == "test":
            return self.fill(self.pick(_TESTS if depth > 0 else _TESTS[:6]), family, depth)
        shape = self.pick(["leaf", "operator", "operator", "form", "form", "cast"])
        if depth <= 0 or shape == "leaf":
            own = [name for name, kind in self.variables.items() if kind == family]
            return self.pick(self.pick([self.leaves[family], own or ["1"], _LITERALS[family]]))
        if shape == "operator":
            # With the plus, a shift of literals wraps too, and is not an int beyond 64 bits.
            form = f"({{own}} {self.pick(_OPERATORS[family]).replace('<<', '<< +')} {{own}})"
        elif shape == "cast":
            class_ = self.pick(CLASSES[family])
            form = f"{spelled(class_)}({self.wrapped('{any}', class_)})"
        else:
            form = self.pick(_FORMS[family])
        return self.fill(form, family, depth)

    def wrapped(self, value, class_):
        """Mostly it wraps on purpose, since a kernel that fails shows no bits."""
        is_plain = class_ not in INTEGERS or self.pick([False] * 15 + [True])
        return value if is_plain else f"({value}).astype({spelled(class_)})"

    def store(self, value, class_):
        name = f"out_{np.dtype(class_).name}"
        rows = self.outputs.get(name, (None, 0))[1]
        self.outputs[name] = class_, rows + 1
        return f"{name}[{rows}, i] = {self.wrapped(value, class_)}"

    def statement(self, depth, in_loop):
        shapes = ["assign", "update", "store", *(["if", "if", "for", "while"] if depth else [])]
        shape = self.pick(shapes + ["jump"] * in_loop)
        name, family = self.pick(list(self.variables.items()))
        if shape == "assign":
            return [f"{name} = {self.expression(family, 3)}"]
        if shape == "update":
            return [f"{name} {self.pick(_OPERATORS[family])}= {self.expression(family, 2)}"]
        if shape == "store":
            class_ = self.pick(COMPLEXES if family == "complex" else [bool, *INTEGERS, *FLOATS])
            return [self.store(self.expression(family, 2), class_)]
        if shape == "jump":
            return [f"if {self.expression('test', 1)}:", f"    {self.pick(['break', 'continue'])}"]
        if shape == "if":
            lines = [f"if {self.expression('test', 2)}:", *self.block(depth - 1, in_loop)]
        elif shape == "for":
            bounds = self.pick(["{} & 3", "{} % 5, 0, -2", "-1, {} % 3"])
            stop = f"int({self.expression('signed', 1)})"
            lines = [f"for k{depth} in range({bounds.format(stop)}):"]
            self.leaves["signed"].append(f"k{depth}")
            lines += self.block(depth - 1, True)
            self.leaves["signed"].pop()
        else:
            lines = [f"n{depth} = 0", f"while n{depth} < 3 and {self.expression('test', 1)}:"]
            lines += [f"    n{depth} += 1", *self.block(depth - 1, True)]
        return lines + (["else:", *self.block(depth - 1, in_loop)] if self.pick([0, 1]) else [])

    def block(self, depth, in_loop, least=1):
        count = self.draw(st.integers(least, least + 2))
        return [f"    {line}" for _ in range(count) for line in self.statement(depth, in_loop)]


@st.composite
def cases(draw):
    writer = _Writer(draw)
    for family in CLASSES:
        writer.add_inputs(family)
    lines = ["    i = pj.grid(1)"]
    for name, family in zip("xyauvz", ["real", "real", *CLASSES], strict=True):
        lines.append(f"    {name} = {writer.expression(family, 1)}")
        writer.variables[name] = family
    lines += writer.block(2, False, least=4)
    widest = {"signed": np.int64, "unsigned": np.uint64, "real": np.float64}
    for name, family in writer.variables.items():
        lines.append(f"    {writer.store(name, widest.get(family, np.complex128))}")
    head = f"def kernel({', '.join([*writer.inputs, *writer.outputs])}):"
    folded = [name for name in writer.inputs if writer.pick([True, True, False])]
    outputs = {name: (class_, (rows, THREADS)) for name, (class_, rows) in writer.outputs.items()}
    return Case(_PRELUDE + "\n".join([head, *lines, ""]), writer.inputs, outputs, folded)
