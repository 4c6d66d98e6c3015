"""Runs simple PTX on the CPU, one thread after another, on the memory of the fake driver. It knows
the instructions of kernels that copy and combine numbers, and fails on any other."""

import ctypes
import itertools
import math
import mmap
import operator
import re
from fractions import Fraction

import ml_dtypes
import numpy as np

_MAP_32BIT = 0x40
_FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
_TYPE = re.compile(r"[busf]\d+|bf16|pred")
_DECLARATION = re.compile(
    r"\.(param|local|global) (?:\.align (\d+) )?\.\w(\d+) "
    r".*?([\w$]+)(?:\[(\d+)\])?(?: = \{(.*)\})?[,;]?$",
    re.M,
)
_ARITHMETIC = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "mad": lambda a, b, c: a * b + c,
    "fma": lambda a, b, c: float(a) * float(b) + float(c),
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.invert,
    "neg": operator.neg,
    "abs": abs,
    "min": lambda a, b: b if a != a else min(a, b, key=_order),
    "max": lambda a, b: b if a != a else max(a, b, key=_order),
    "div": lambda a, b: int(Fraction(a, b)) if isinstance(a, int) else a / b,
    "rem": lambda a, b: a - b * int(Fraction(a, b)),
    "rcp": lambda a: 1 / a,
    "sqrt": np.sqrt,
    "copysign": lambda sign, a: np.copysign(a, sign),
}
_ROUNDINGS = {"rzi": np.trunc, "rni": np.rint, "rmi": np.floor, "rpi": np.ceil}


def _order(number):
    """-0.0 is less than 0.0."""
    return number, math.copysign(1, number)


def _bits(type_):
    return 1 if type_ == "pred" else int(type_.lstrip("bfsu"))


def _decode(bits, type_):
    width = _bits(type_)
    bits &= (1 << width) - 1
    if type_ in _FLOATS:
        return np.frombuffer(bits.to_bytes(width // 8, "little"), _FLOATS[type_])[0]
    return bits - (bits >> width - 1 << width) if type_[0] == "s" else bits


def _encode(value, type_):
    if type_ in _FLOATS:
        return int.from_bytes(np.array(value).astype(_FLOATS[type_]).tobytes(), "little")
    return _decode(int(value), type_)


def _converted(value, words, type_):
    """A float that becomes an integer saturates."""
    if words[0] in _ROUNDINGS:
        value = _ROUNDINGS[words[0]](value)
    if isinstance(value, int) or type_ in _FLOATS:
        return value
    least = -(type_[0] == "s") << _bits(type_) - 1
    return 0 if value != value else min(max(float(value), least), least + (1 << _bits(type_)) - 1)


def _program(body):
    """Each statement with the blocks that it is in, and the block that declares each name."""
    statements, labels, declared, blocks = [], {}, set(), (0,)
    tokens = re.findall(r"[{}]|[\w$]+:(?!:)|[@.a-z][^;]*;", re.sub(r"//.*", "", body))
    for number, token in enumerate(tokens, 1):
        if token in "{}":
            blocks = (number, *blocks) if token == "{" else blocks[1:]
        elif token.endswith(":"):
            labels[token[:-1]] = len(statements)
        elif token.startswith(".reg"):
            for name, count in re.findall(r"([%\w]+)(?:<(\d+)>)?[,;]", token):
                names = [f"{name}{n}" for n in range(int(count))] if count else [name]
                declared |= {(blocks[0], each) for each in names}
        elif not token.startswith("."):
            guard, name, rest = re.match(r"(@\S+\s+)?([^\s;]+)([^;]*)", token).groups("")
            operands = re.findall(r"\{.*?\}|[^,\s]+", rest)
            statements.append((blocks, guard.strip()[1:], name.split("."), operands))
    return statements, labels, declared


class _Thread:
    def __init__(self, declared, known):
        self.declared, self.values, self.blocks = declared, dict(known), ()

    def place(self, name):
        return next(((b, name) for b in self.blocks if (b, name) in self.declared), name)

    def get(self, operand, type_="u64"):
        if operand.startswith("["):
            return sum(self.get(part, "s64") for part in operand[1:-1].split("+"))
        if operand[0] in "-0123456789":
            is_float = operand[1:2] in ("f", "d")
            return _decode(int(operand[2:], 16) if is_float else int(operand, 0), type_)
        return _decode(self.values[self.place(operand)], type_)

    def set(self, operand, value, type_):
        self.values[self.place(operand)] = _encode(value, type_)

    def step(self, name, words, result, sources):
        types = [word for word in words if _TYPE.fullmatch(word)]
        type_, lanes = types[-1], lambda operand: re.findall(r"[^{},\s]+", operand)
        size, raw = _bits(type_) // 8, type_ if type_[0] == "s" else f"b{_bits(type_)}"
        if name == "ld":
            for n, lane in enumerate(lanes(result)):
                data = ctypes.string_at(self.get(sources[0]) + n * size, size)
                self.set(lane, int.from_bytes(data, "little"), raw)
        elif name == "st":
            for n, lane in enumerate(lanes(sources[0])):
                data = self.get(lane, f"b{8 * size}").to_bytes(size, "little")
                ctypes.memmove(self.get(result) + n * size, data, size)
        elif name in ("mov", "cvta"):
            parts, results = lanes(sources[0]), lanes(result)
            step = _bits(type_) // len(parts)
            bits = sum(self.get(part, f"b{step}") << n * step for n, part in enumerate(parts))
            step = _bits(type_) // len(results)
            for n, lane in enumerate(results):
                self.set(lane, bits >> n * step, f"b{step}")
        elif name == "cvt":
            self.set(result, _converted(self.get(sources[0], type_), words, types[0]), types[0])
        elif name == "setp":
            values = [self.get(source, type_) for source in sources]
            is_unordered = any(value != value for value in values)
            compare = getattr(operator, words[0][:2], lambda *_: words[0] == "num")
            self.set(
                result, words[0][2:] in ("u", "n") if is_unordered else compare(*values), "pred"
            )
        elif name == "selp":
            self.set(result, self.get(sources[1 - self.get(sources[2], "pred")], raw), raw)
        elif name in ("shl", "shr"):
            value, count = self.get(sources[0], type_), min(self.get(sources[1], "u32"), 64)
            self.set(result, value << count if name == "shl" else value >> count, type_)
        elif name == "clz":
            self.set(result, _bits(type_) - self.get(sources[0], type_).bit_length(), "u32")
        elif name == "mul" and "hi" in words:
            a, b = (self.get(source, type_) for source in sources)
            self.set(result, a * b >> _bits(type_), type_)
        elif name == "prmt":
            low, high, picks = (self.get(source, "b32") for source in sources)
            data = (high << 32 | low).to_bytes(8, "little")
            picked = bytes(data[picks >> 4 * n & 7] for n in range(4))
            self.set(result, int.from_bytes(picked, "little"), "b32")
        elif name == "bfe":
            value, start, length = (self.get(source, type_) for source in sources)
            self.set(result, _decode(value >> start, f"{type_[0]}{length}"), type_)
        elif name == "bfi":
            field, base, start, length = (self.get(source, type_) for source in sources)
            mask = (1 << length) - 1 << start
            self.set(result, base & ~mask | field << start & mask, type_)
        else:
            wide = f"{type_[0]}{2 * _bits(type_)}" if "wide" in words else type_
            values = map(self.get, sources, (type_, type_, wide))
            self.set(result, _ARITHMETIC[name](*values), wide)


def _body(ptx, start):
    depth, start = 0, ptx.index("{", start)
    for brace in re.finditer("[{}]", ptx[start:]):
        if not (depth := depth + (1 if brace[0] == "{" else -1)):
            return ptx[start : start + brace.end()]


def _function(ptx, name):
    """The names of its parameters, and its program."""
    header = re.search(rf"{re.escape(name)}\s*\([^{{;]*(?=\{{)", ptx)
    return re.findall(r"[\w$]+_param_\d+", header[0]), _program(_body(ptx, header.end()))


def _run(ptx, program, known):
    (statements, labels, declared), at = program, 0
    thread = _Thread(declared, known)
    while True:
        thread.blocks, guard, (name, *words), operands = statements[at]
        at += 1
        if guard and thread.get(guard.lstrip("!"), "pred") == guard.startswith("!"):
            continue
        if name == "ret":
            return
        if name == "bra":
            at = labels[operands[0]]
        elif name == "call":  # of a function that has a result
            result, callee, *arguments = re.findall(r"[\w$]+", " ".join(operands))
            names, inner = _function(ptx, callee)
            passed = zip(["func_retval0", *names], [result, *arguments], strict=True)
            _run(ptx, inner, known | {theirs: known[ours] for theirs, ours in passed})
        else:
            thread.step(name, words, operands[0], operands[1:])


@np.errstate(all="ignore")
def run_ptx(ptx, grid, block, parameters):
    """`parameters` are the bytes that the launch passed."""
    buffer, known, offset, memory = ctypes.create_string_buffer(parameters), {}, 0, []
    start = ptx.index(".entry")
    header, program = ptx[start : ptx.index("{", start)], _program(_body(ptx, start))
    for space, alignment, bits, name, count, values in _DECLARATION.findall(ptx):
        size = int(bits) // 8 * int(count or 1)
        if space == "param" and name in re.findall(r"[\w$]+", header):
            offset += -offset % int(alignment or size)
            known[name], offset = ctypes.addressof(buffer) + offset, offset + size
        else:
            contents = bytes(int(value) % 256 for value in values.split(",") if value)
            # Local and shared addresses have 32 bits.
            memory.append(mmap.mmap(-1, size + 64, mmap.MAP_PRIVATE | _MAP_32BIT))
            known[name] = ctypes.addressof(ctypes.c_char.from_buffer(memory[-1]))
            ctypes.memmove(known[name], contents, len(contents))
    assert offset == len(parameters)
    for index in itertools.product(*map(range, (*grid, *block))):
        sizes = {"ctaid": index[:3], "tid": index[3:], "nctaid": grid, "ntid": block}
        known |= {f"%{r}.{a}": v[n] for r, v in sizes.items() for n, a in enumerate("xyz")}
        _run(ptx, program, known)
