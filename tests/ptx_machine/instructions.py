"""The registers of one call of a function, and the instructions that neither branch nor wait."""

import functools
import hashlib
import operator
import re

from . import floats, integers
from .floats import FORMATS
from .memory import JUNK, KERNEL_PARAMETERS, from_generic, to_generic

_SPACES = ("global", "shared", "local", "const", "param")
_UNWRITTEN = int.from_bytes(bytes([JUNK] * 16), "little")
_NO_EFFECT = ("fence", "membar", "prefetch", "nanosleep", "griddepcontrol")
# Their results are a hash of their operands, which serves to compare two builds of a kernel.
_HASHED = {"ex2", "lg2", "sin", "cos", "rsqrt", "tanh", "tex", "mma", "dp4a", "dp2a", "mul24"}
_HASHED |= {"vabsdiff4", "vadd", "vmin", "createpolicy"}


@functools.cache
def width_of(type_):
    if type_ == "pred" or type_[0] == "e":
        return 1 if type_ == "pred" else 16
    return int(re.search(r"\d+", type_)[0]) << type_.endswith("x2")


@functools.cache
def lanes(operand):
    return re.findall(r"[^{}()|,\s]+", operand)


def cut(bits, type_):
    width = width_of(type_)
    bits &= (1 << width) - 1
    return bits - (bits >> width - 1 << width) if type_[0] == "s" else bits


def literal(text):
    return int(text[2:], 16) if text[1:2] in ("f", "F", "d", "D") else int(text.rstrip("U"), 0)


def space_in(words):
    return next((word.partition(":")[0] for word in words if word.startswith(_SPACES)), "")


class Frame:
    def __init__(self, spaces, symbols, special):
        """`symbols` has the space and the address of each variable and function."""
        self.spaces, self.symbols, self._registers, self._carry = spaces, symbols, dict(special), 0

    def get(self, operand, type_="u64"):
        if (bits := self._registers.get(operand)) is None:
            if operand[0] in "-0123456789":
                bits = literal(operand) if type_ != "pred" else bool(literal(operand))
            elif operand[0] == "!":
                bits = not self.get(operand[1:], "pred")
            elif "+" in operand:
                bits = sum(map(self.get, operand.split("+")))
            elif "." in operand:  # a part of a register, for a hashed instruction
                bits = self.get(operand.partition(".")[0]) ^ int.from_bytes(operand[-2:].encode())
            else:
                bits = self.symbols[operand][1] if operand in self.symbols else _UNWRITTEN
        return cut(bits, type_)

    def set(self, operand, value, type_):
        """A narrow result is extended to any register."""
        self._registers[operand] = cut(int(value), type_)

    def bytes_at(self, space, address, size, alignment=1):
        if not space:
            space, address = from_generic(address)
        address %= 1 << 32 if space == "shared" else 1 << 64
        assert address % alignment == 0, f"{address:#x} is not aligned to {alignment}"
        is_own = space == "param" and address < KERNEL_PARAMETERS
        return self.spaces["local" if is_own else space].bytes_at(address, size)

    def _accessed(self, space, operand, size):
        address, symbol = self.get(operand[1:-1]), self.symbols.get(operand[1:-1].split("+")[0])
        if symbol and space and symbol[0] != space:
            assert {symbol[0], space} == {"param", "local"}, f"{operand} is not in .{space}"
        return self.bytes_at(symbol[0] if symbol else space, address, size, size)

    def _ld(self, words, types, result, address, *_):
        size, names = width_of(types[-1]) // 8, lanes(result)
        data = self._accessed(space_in(words), address, size * len(names)).tobytes()
        for n, name in enumerate(names):
            self.set(name, int.from_bytes(data[n * size :][:size], "little"), types[-1])

    def _st(self, words, types, address, source, *_):
        size = width_of(types[-1]) // 8
        values = (self.get(name, f"b{8 * size}").to_bytes(size, "little") for name in lanes(source))
        data = list(b"".join(values))
        self._accessed(space_in(words), address, len(data))[:] = data

    def _atom(self, words, types, result, address, *sources):
        type_, (name,) = types[-1], [word for word in words if word in integers.ATOMICS]
        place = self._accessed(space_in(words), address, width_of(type_) // 8)
        old = cut(int.from_bytes(place.tobytes(), "little"), type_)
        values = [old, *(self.get(source, type_) for source in sources)]
        if type_ in FORMATS:
            new = floats.compute(name, (), type_, values)
        else:
            new = integers.ATOMICS[name](words, width_of(type_), *values)
        place[:] = list((new % 256 ** len(place)).to_bytes(len(place), "little"))
        self.set(result, old, type_)

    def _red(self, words, types, *operands):
        self._atom(words, types, "_", *operands)

    def _cp(self, words, _, *operands):
        """A copy is done at once."""
        if len(operands) > 1:
            assert "bulk" not in words
            size, given = self.get(operands[2], "u32"), self.get(operands[-1], "u32")
            data = self.bytes_at("global", self.get(operands[1][1:-1]), given) if given else ()
            self._accessed("shared", operands[0], size)[:] = [*data, *[0] * (size - given)]

    def _mov(self, _, types, result, source):
        parts, results, width = lanes(source), lanes(result), width_of(types[-1])
        if len(parts) == len(results):
            bits = [self.get(part, types[-1]) for part in parts]
        else:
            step = width // len(parts)
            whole = sum(self.get(part, f"b{step}") << n * step for n, part in enumerate(parts))
            width //= len(results)
            bits = [whole >> n * width for n in range(len(results))]
        for name, value in zip(results, bits, strict=True):
            self.set(name, value, f"b{width}")

    def _cvta(self, words, types, result, source):
        base, address = to_generic(space_in(words), 0), self.get(source, types[-1])
        if "shared" in words and "to" not in words:
            address = cut(address, "s32")
        self.set(result, address - base if "to" in words else address + base, types[-1])

    def _isspacep(self, words, _, result, source):
        self.set(result, from_generic(self.get(source))[0] == space_in(words), "pred")

    def _alloca(self, _, types, result, size, alignment="8"):
        address = self.spaces["local"].place(self.get(size, types[-1]), self.get(alignment))
        self.set(result, address, types[-1])

    def _cvt(self, words, types, result, source):
        made, given = types
        value = self.get(source, given)
        if given in FORMATS:
            value = floats.convert(value, words, made, given)
        elif made in FORMATS:
            value = floats.bits_of(value, made, words)
        elif "sat" in words:
            least = -(made[0] == "s") << width_of(made) - 1
            value = min(max(value, least), least + (1 << width_of(made)) - 1)
        self.set(result, value, made)

    def _setp(self, words, types, result, *sources):
        type_, values = types[-1], [self.get(source, types[-1]) for source in sources[:2]]
        if type_ in FORMATS:
            values = [floats.value_of(each, type_, "ftz" in words) for each in values]
        holds = (floats if type_ in FORMATS else integers).holds(words[0], *values)
        answers = [holds, not holds]
        if len(sources) == 3:
            join = getattr(operator, f"__{words[1]}__")
            answers = [join(each, self.get(sources[2], "pred")) for each in answers]
        for name, answer in zip(lanes(result), answers, strict=False):
            self.set(name, answer, "pred")

    def _selp(self, _, types, result, a, b, condition):
        self.set(result, self.get(a if self.get(condition, "pred") else b, types[-1]), types[-1])

    def _testp(self, words, types, result, source):
        size = abs(floats.value_of(self.get(source, types[0]), types[0]))
        answers = {"finite": size < float("inf"), "infinite": size == float("inf")}
        self.set(result, (answers | {"notanumber": size != size})[words[0]], "pred")

    def _copysign(self, _, types, result, sign, size):
        top = 1 << width_of(types[0]) - 1
        self.set(result, self.get(sign) & top | self.get(size) & top - 1, types[0])

    def _carried(self, name, words, type_, result, sources):
        width, values = width_of(type_), [self.get(source, type_) for source in sources]
        if name.startswith("mad"):
            values[:2] = [integers.ARITHMETIC["mul"](words, width, *values[:2])]
        (a, b), carry = (value % (1 << width) for value in values), self._carry * (name[-1] == "c")
        total = a - b - carry if name.startswith("sub") else a + b + carry
        self._carry = total >> width & 1 if "cc" in words else self._carry
        self.set(result, total, type_)

    def _integer(self, name, words, type_, result, sources):
        assert "sat" not in words and "relu" not in words
        width, counts = width_of(type_), integers.COUNTS_FROM.get(name, len(sources))
        made = f"{type_[0]}{2 * width}" if "wide" in words else type_
        kinds = ["u32" if n >= counts else made if n == 2 else type_ for n in range(len(sources))]
        value = integers.ARITHMETIC[name](words, width, *map(self.get, sources, kinds))
        self.set(result, value, "u32" if name in integers.COUNTING else made)

    def _hashed(self, name, words, types, result, sources):
        width = min(map(width_of, types))
        width = width_of(types[-1]) if name == "cvt" else 32 if name in ("mma", "tex") else width
        names = [each for source in sources for each in lanes(source.strip("[]"))]
        values = [self.get(each, f"b{width}") for each in names]
        kept = sorted(word for word in words if word != "rn")
        for n, lane in enumerate(lanes(result)):
            digest = hashlib.sha256(repr((name, kept, values, n)).encode()).digest()
            made = "b64" if name == "createpolicy" else f"b{width_of(types[0])}"
            self.set(lane, int.from_bytes(digest), "b32" if name == "mma" else made)

    def run(self, name, words, types, operands):
        is_packed = any(each.endswith("x2") or each == "tf32" for each in types)
        if name in _HASHED or (is_packed and name not in ("ld", "st", "mov")):
            self._hashed(name, words, types, operands[0], operands[1:])
        elif own := getattr(self, f"_{name}", None):
            own(words, types, *operands)
        elif "cc" in words or name in ("addc", "subc", "madc"):
            self._carried(name, words, types[-1], operands[0], operands[1:])
        elif name in _NO_EFFECT:
            return
        elif (type_ := types[-1]) in FORMATS:
            values = [self.get(source, type_) for source in operands[1:]]
            self.set(operands[0], floats.compute(name, words, type_, values), type_)
        else:
            self._integer(name, words, type_, operands[0], operands[1:])
