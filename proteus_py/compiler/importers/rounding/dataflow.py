"""Follows the values through machine code, and lists each place where the assembler had a choice.

Each loop is followed once. What is not understood blurs some labels, which makes a comparison
fall back on coarser ones.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from .registers import REGISTER, UNKNOWN, Registers, float_bits, is_number
from .sass import Operation, Program
from .values import (
    LEVELS,
    Values,
    computed,
    constant,
    constant_in,
    is_negated,
    labels_of,
    leaf,
    negated,
    number_of,
)

SCALES = {"D8": 0.125, "D4": 0.25, "D2": 0.5, "M2": 2.0, "M4": 4.0, "M8": 8.0}
SEPARATE, FUSED = 0, 2  # decisions. With two products, 1 and 3 say which of them is fused

_SCALE_BITS = {name: float_bits(str(value), "f") for name, value in SCALES.items()}
_ONE = {"f32": 0x3F800000, "f64": 0x3FF00000, "f16": 0x3C003C00, "bf16": 0x3F803F80}
_TYPES = {"F": "f32", "UF": "f32", "D": "f64", "H": "f16"}
_ARITHMETIC = {
    f"{letter}{step}{suffix}": (type_, step)
    for letter, type_ in _TYPES.items()
    for step in ("ADD", "MUL", "FMA")
    for suffix in ("", "2", "32I", "2_32I")
}
_FLAGS = frozenset(["FTZ", "FMZ", "SAT", "RZ", "RM", "RP", "RELU"])
_LOADS = ("LD", "LDG", "LDS", "LDL", "LDSM")
_COPIES = ("MOV", "MOV32I", "R2UR", "LDC", "LDCU", "CS2R", "S2R", "S2UR")
_WRITE_NOTHING = ("BRA", "BRX", "RET", "CALL", "BAR", "WARPSYNC", "NANOSLEEP", "FCHK", "R2P", "R2B")
_AFTER_PREDICATE = ("SHFL", "ATOM", "ATOMG", "LOP3", "TEX", "TLD", "MATCH")
_NO_PRODUCT = [negated(constant(0)), constant(0)]
_RESULTS_OF_CALL = frozenset(("R", number) for number in range(4, 16))


class Step(NamedTuple):
    """A sum, or a product by a small power of two."""

    labels: tuple[int, ...]
    decisions: tuple[int, ...]  # at each level
    line: int
    block: int  # where its basic block starts


@dataclass
class Dataflow:
    steps: list[Step] = field(default_factory=list)
    approximations: Counter[tuple[str, int]] = field(default_factory=Counter)  # by kind and line
    constants: set[int] = field(default_factory=set)  # that arithmetic or stores use, with no sign


def _words(each: Operation) -> int:
    """Of the result."""
    modifiers = each.modifiers
    if (
        "128" in modifiers
        or each.name.endswith("MMA")
        or (each.name, "4") == ("LDSM", *modifiers[-1:])
    ):
        return 4
    is_double = each.name[0] == "D" or (each.name != "F2I" and "F64" in modifiers[:1])
    is_pair = each.name == "CS2R" and "32" not in modifiers
    return 1 + (is_double or is_pair or "64" in modifiers or "WIDE" in modifiers)


def _split(each: Operation) -> tuple[list[tuple[str, int]], list[str]]:
    """The registers that it writes, and what it reads but for predicates."""
    operands = [text for text in each.operands if not text.lstrip("!U").startswith("P")]
    is_first = operands[:1] == each.operands[:1] or each.name in _AFTER_PREDICATE
    found = operands and is_first and REGISTER.match(operands[0])
    if not found or each.name in _WRITE_NOTHING:
        return [], operands
    words = range(_words(each) if found[2] != "Z" else 0)
    return [(found[1], int(found[2]) + word) for word in words], operands[1:]


class _Reader:
    def __init__(self, program: Program, lines: Mapping[int, int]) -> None:
        self._program, self.flow = program, Dataflow()
        self._registers = Registers(program.literals)
        self._clobbered: dict[int, frozenset[tuple[str, int]]] = {}
        after: dict[range, Registers] = {}
        for block, earlier in program.blocks().items():
            known = [after[each] for each in earlier if each in after]
            after[block] = self._registers = Registers(program.literals, known)
            self._block = block.start
            for at in block:
                if not (each := program.operations[at]).is_in_helper:
                    self._registers.guard, self._line = each.guard, lines.get(at, 0)
                    self._run(each, at)

    def _clobbered_by(self, call: int) -> frozenset[tuple[str, int]]:
        operations, start = self._program.operations, self._program.targets.get(call)
        if start is None:
            return _RESULTS_OF_CALL
        if start not in self._clobbered:
            ends = (at for at in range(start, len(operations)) if operations[at].name == "RET")
            body = operations[start : next(ends, start)]
            self._clobbered[start] = frozenset(name for each in body for name in _split(each)[0])
        return self._clobbered[start]

    def _run(self, each: Operation, at: int) -> None:
        registers, (written, inputs) = self._registers, _split(each)
        if each.name == "CALL":
            for name in self._clobbered_by(at):
                registers.set(name, UNKNOWN)
        elif each.name in ("ST", "STG", "STS", "STL"):
            for word in range(_words(each)):
                self._note_constants(values := registers.read(inputs[-1], word))
                if each.name == "STL":
                    registers.set(("stack", registers.address(inputs[0]) + 4 * word), values)
        elif each.name in _ARITHMETIC and "F32" not in each.modifiers and written:
            values = self._arithmetic(each, inputs)
            for name in written:
                registers.set(name, values)
        else:
            if each.name == "MUFU":
                self.flow.approximations[each.modifiers[0], self._line] += 1
            results = [self._other(each, inputs, word) for word in range(len(written))]
            for name, values in zip(written, results, strict=True):
                registers.set(name, values)

    def _note_constants(self, values: Values) -> None:
        self.flow.constants.update(v.constant & 0x7FFFFFFF for v in values if v.constant)

    def _other(self, each: Operation, inputs: list[str], word: int) -> Values:
        read, name = self._registers.read, each.name.removeprefix("U")
        if name in _COPIES or (name == "IMAD" and inputs[:2] == ["RZ", "RZ"]):
            return read(inputs[-1], word) if inputs else UNKNOWN
        if name in ("SEL", "FSEL"):
            return self._float(inputs[0], "f32", word) | self._float(inputs[1], "f32", word)
        if name == "PRMT":
            return read(inputs[0]) | read(inputs[0 if inputs[2] == "RZ" else 2])
        if name in _LOADS:
            address = self._registers.address(inputs[0]) + 4 * word
            if name == "LDL" and (kept := self._registers.get(("stack", address))) is not UNKNOWN:
                return kept
            return leaf("load", hash(("load", address & 0xFFFFFFFF)))
        values = [read(text) for text in inputs if not is_number(text) or "0x" in text]
        if not word and (number := _integer(name, each.modifiers, values)) is not None:
            return leaf("other", number)
        unknown = [value for value in values if constant_in(value) is None]
        if name in ("MUFU", "FMNMX", "F2F", "F2FP", "HADD2"):
            return computed(each.modifiers[0] if name == "MUFU" else name[:3], unknown)
        return leaf("other", hash((word, *sorted(map(number_of, unknown)))))

    def _float(self, operand: str, type_: str, word: int) -> Values:
        if is_number(operand) and "0x" not in operand:
            return constant(float_bits(operand, "d" if type_ == "f64" else "f"))
        return self._registers.read(operand, word)

    def _floats(self, operands: list[str], type_: str) -> list[Values]:
        """A double is known by its upper word, and a constant by its size and its sign."""
        inputs, texts = [], iter(operands)
        for text in texts:
            if type_.endswith("16") and is_number(text):
                layout, shift = ("e", 0) if type_ == "f16" else ("f", 16)
                upper, lower = (float_bits(half, layout) >> shift for half in (text, next(texts)))
                inputs.append(constant(upper << 16 | lower))
            else:
                inputs.append(self._float(text, type_, type_ == "f64"))
        return inputs

    def _arithmetic(self, each: Operation, operands: list[str]) -> Values:
        type_, step = _ARITHMETIC[each.name]
        type_ = "bf16" if any(word.startswith("BF16") for word in each.modifiers) else type_
        inputs = self._floats(operands, type_)
        if step == "FMA" and type_.endswith("16") and inputs[:2] == _NO_PRODUCT:
            return inputs[2]  # This is how a constant is often moved.
        inputs = [_without_sign(values, type_) for values in inputs]
        for values in inputs:
            self._note_constants(values)
        kind = type_, _FLAGS.intersection(each.modifiers)
        if step == "ADD":
            return self._sum(each, kind, inputs[0], inputs[1], is_fused=False)
        if step == "MUL" or _is_negative_zero(inputs[2]):
            return self._product(each, kind, inputs[0], inputs[1])
        if (alone := _times_one(type_, inputs[0], inputs[1])) is not None:
            return self._sum(each, kind, alone, inputs[2], is_fused=False)
        product = _multiplied((type_, kind[1] & {"FTZ"}), inputs[0], inputs[1])
        return self._sum(each, kind, product, inputs[2], is_fused=True)

    def _sum(self, each: Operation, kind: "_Kind", a: Values, b: Values, is_fused: bool) -> Values:
        if not is_fused and (_is_negative_zero(a) or _is_negative_zero(b)):
            return b if _is_negative_zero(a) else a
        if "SAT" in kind[1] and 0 in (constant_in(a), constant_in(b)):
            return computed("clamp", (a, b))  # It gives the same bits whether or not it is fused.
        result, decisions = computed(("sum", kind), (a, b)), (SEPARATE,) * LEVELS
        if is_fused:
            terms = [[(label, is_negated(term)) for label in labels_of(term)] for term in (a, b)]
            order = [FUSED + (x > y) - (x < y) for x, y in zip(*terms, strict=True)]
            decisions = (FUSED, *order[: LEVELS - 3], *order[-2:])
        self.flow.steps.append(Step(labels_of(result), decisions, self._line, self._block))
        return result

    def _product(self, each: Operation, kind: "_Kind", a: Values, b: Values) -> Values:
        scale = next((_SCALE_BITS[word] for word in each.modifiers if word in SCALES), None)
        if scale is not None:
            a, b = _multiplied((kind[0], kind[1] & {"FTZ"}), a, b), constant(scale)
        elif (alone := _times_one(kind[0], a, b)) is not None:
            return alone
        result = _multiplied(kind, a, b)
        if kind[0] == "f32" and {constant_in(a), constant_in(b)} & set(_SCALE_BITS.values()):
            decisions = (SEPARATE if scale is None else FUSED,) * LEVELS
            self.flow.steps.append(Step(labels_of(result), decisions, self._line, self._block))
        return result


_Kind = tuple[str, frozenset[str]]  # the type, and how it rounds


def _multiplied(kind: _Kind, a: Values, b: Values) -> Values:
    return computed(("product", kind), (a, b), is_negated(a) != is_negated(b))


def _is_negative_zero(values: Values) -> bool:
    return constant_in(values) == 0 and is_negated(values)


def _times_one(type_: str, a: Values, b: Values) -> Values | None:
    for one, other in ((a, b), (b, a)):
        if constant_in(one) == _ONE[type_]:
            return negated(other) if is_negated(one) else other
    return None


def _without_sign(values: Values, type_: str) -> Values:
    signs = 0x80008000 if type_.endswith("16") else 0x80000000
    negative = [each for each in values if each.constant and each.constant & signs == signs]
    for each in negative:
        size = constant((each.constant or 0) ^ signs)
        values = values - {each} | (size if each.is_negated else negated(size))
    return values


def _integer(name: str, modifiers: tuple[str, ...], inputs: list[Values]) -> int | None:
    """The low word of the arithmetic that addresses are made of."""
    if "HI" in modifiers or "X" in modifiers:
        return None
    match name, [number_of(each) for each in inputs]:
        case "IADD3" | "IADD" | "VIADD", numbers:
            return sum(numbers)
        case "IMAD", [a, b, c]:
            return a * b + c
        case "LEA", [a, b, shift]:
            return (a << (shift & 31)) + b
        case "SHF", [a, shift, _] if "L" in modifiers and constant_in(inputs[1]) is not None:
            return a << (shift & 31)
    return None


def dataflow_of(program: Program, lines: Mapping[int, int]) -> Dataflow:
    return _Reader(program, lines).flow
