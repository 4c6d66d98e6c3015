"""Runs simple machine code for sm_90 on the CPU, all threads of one block at once.

It shows what the assembler did, which no run of PTX can. As on a GPU, the approximate instructions
do not round correctly. It fails on an instruction that it does not know.
"""

import itertools
import operator
import re

import numpy as np
import sass_floats
from sass_floats import relation

from proteus_py.compiler.disassemblers import find_nvdisasm, run_disassembler
from proteus_py.core.elf import Elf

_ROW = re.compile(r"^\s+/\*[\da-f]+\*/\s+(?:@(\S+)\s+)?([\w.]+)([^;]*);", re.M)
_OPERAND = re.compile(r"([-~]?)(\|?)(?:(U?R)(\d+|Z)|c\[(\w+)\]\[(.*)\]|(.*?))\|?(?:\.(H\d_H\d))?")
_PARAMETERS, _MOST_STEPS, _WORD = 0x210, 100_000, 0xFFFFFFFF
_IGNORED = ("NOP", "BSSY", "BSYNC", "BREAK", "WARPSYNC", "YIELD")
_JOINS = {"AND": operator.and_, "OR": operator.or_, "XOR": operator.xor}
_PURE_MOVES = ("MOV", "CS2R", "S2R", "S2UR", "R2UR")


def _signed(words):
    return (words ^ 0x80000000) - 0x80000000


def _looked_up(table, a, b, c, ones):
    terms = (
        (a ^ ones * (not n & 4)) & (b ^ ones * (not n & 2)) & (c ^ ones * (not n & 1))
        for n in range(8)
        if table >> n & 1
    )
    return sum(terms, a & 0)


class Program:
    def __init__(self, rows, first, code, banks):
        self.first, self.code, self.banks = first, code, banks
        self.rows = [
            (guard, *mnemonic.partition(".")[::2], text.replace(".reuse", "").replace(",", " "))
            for guard, mnemonic, text in rows
        ]

    def mnemonics(self):
        return [".".join(filter(None, row[1:3])) for row in self.rows]

    def run(self, threads, parameters, memory):
        """An address is an offset into `memory`, an array of bytes."""
        with np.errstate(all="ignore"):
            _Block(self, threads, parameters, memory).run()


def programs_in(kernels):
    """Of pairs of a cubin and a kernel's name. They are read together, which is much quicker."""
    sections = {c: {s.name: s.body for s in Elf(c).sections()} for c in {c for c, _ in kernels}}
    codes = [sections[cubin][f".text.{name}"] for cubin, name in kernels]
    command = [find_nvdisasm(), "--no-dataflow", "--binary", "SM90"]
    rows = _ROW.findall(run_disassembler(command, b"".join(codes), "sm_90"))
    starts = [0, *itertools.accumulate(len(code) // 16 for code in codes)]
    programs = []
    for (cubin, name), code, first, end in zip(kernels, codes, starts, starts[1:], strict=False):
        banks = {2: f".nv.constant2.{name}", 3: ".nv.constant3"}
        banks = {number: sections[cubin].get(section, b"") for number, section in banks.items()}
        programs.append(Program(rows[first:end], first, code, banks))
    return programs


class _Block:
    """A word is an array of int64, with an element for each thread."""

    def __init__(self, program, threads, parameters, memory):
        self._program, self._memory, self._threads = program, memory, np.arange(threads)
        sizes = np.array([threads, 1, 1, 1, 1, 1, 0, 0, 0, 0, 1024], "u4").tobytes()
        banks = program.banks | {0: sizes.ljust(_PARAMETERS, b"\0") + parameters}
        self._banks = {number: np.frombuffer(data, "u1") for number, data in banks.items()}
        self._stacks, self._held = np.zeros(1024 * threads, "u1"), {}
        self._zero = self._threads * 0
        self._places = self._zero.copy()

    def run(self):
        end = len(self._program.rows)
        for _ in range(_MOST_STEPS):
            if (at := self._places.min()) == end:
                return
            guard, name, modifiers, text = self._program.rows[at]
            self._at, self._active = at, self._places == at
            self._places += self._active
            self._active &= self.truth(guard or "PT")
            if name not in _IGNORED and self._active.any():
                self._execute(name.removeprefix("U"), modifiers.split("."), text.split())
        raise AssertionError("the kernel does not end")

    def _execute(self, name, modifiers, operands):
        if name in sass_floats.INSTRUCTIONS:
            sass_floats.INSTRUCTIONS[name](self, name, modifiers, *operands)
        elif name in _PURE_MOVES:
            for word in range(1 + (name == "CS2R" or "64" in modifiers)):
                self.write(operands[0], self.word(operands[1], word), word)
        else:
            getattr(self, f"_{name.lower()}")(modifiers, *operands)

    def truth(self, text):
        name = text.lstrip("!")
        return (self._held.get(name, self._zero + name.endswith("T")) != 0) ^ (name != text)

    def write(self, text, value, word=0):
        if text[-1] not in "ZT":
            name = f"{text.rstrip('0123456789')}{int(text.lstrip('UPR')) + word}"
            self._held[name] = np.where(self._active, value & _WORD, self._held.get(name, 0))

    def _address(self, text):
        terms = text.rpartition("[")[2].rstrip("]").replace(".64", "").split("+")
        return sum(self.word(term) for term in terms) & _WORD

    def _read(self, memory, address, size=4):
        address = np.where(self._active, address, 0)
        return sum(memory[address + n].astype("i8") << 8 * n for n in range(size))

    def parts(self, text, word=0):
        """An operand's sign, whether its size is taken, its word, and its choice of halves."""
        sign, bar, file, number, bank, place, other, halves = _OPERAND.fullmatch(text).groups()
        if file:
            name = "" if number == "Z" else f"{file}{int(number) + word}"
            return sign, bar, self._held.get(name, self._zero), halves
        if bank:
            address = self._address(place) + 4 * word
            return sign, bar, self._read(self._banks[int(bank, 16)], address), halves
        if other.startswith("SR"):
            return "", "", {"SRZ": self._zero, "SR_TID.X": self._threads}[other], None
        if other.startswith("0x"):
            return "", "", self._zero + (int(text, 16) >> 32 * word & _WORD), None
        # The text of a float leaves out a NaN's payload, so it is read from the instruction.
        bits = int.from_bytes(self._program.code[16 * self._at + 4 :][:4], "little")
        return "", "", self._zero + bits, "literal"

    def word(self, text, word=0):
        sign, _, value, _ = self.parts(text, word)
        return {"": value, "-": -value, "~": ~value}[sign] & _WORD

    def _jump(self, where, address):
        self._places[where] = (self._zero + address)[where] // 16

    def _bra(self, _, *operands):
        where = self._active & self.truth(operands[0] if len(operands) > 1 else "PT")
        self._jump(where, int(operands[-1], 16) - 16 * self._program.first)

    _call = _bra

    def _ret(self, _, register, start):
        self._jump(self._active, self.word(register))

    def _exit(self, _, condition="PT"):
        self._jump(self._active & self.truth(condition), 16 * len(self._program.rows))

    def _accesses(self, modifiers):
        words = next((int(each) // 32 for each in modifiers if each in ("64", "128")), 1)
        return range(words), 2 if "U16" in modifiers else 4

    def _ldc(self, modifiers, result, source):
        words, size = self._accesses(modifiers)
        for word, value in enumerate([self.word(source, word) for word in words]):
            self.write(result, value % 256**size, word)

    def _ldg(self, modifiers, result, source, memory=None, start=0):
        (words, size), address = self._accesses(modifiers), self._address(source) + start
        for word in words:
            value = self._read(self._memory if memory is None else memory, address + 4 * word, size)
            self.write(result, value, word)

    def _stg(self, modifiers, place, source, memory=None, start=0):
        (words, size), address = self._accesses(modifiers), self._address(place) + start
        for word, byte in itertools.product(words, range(size)):
            value, places = self.word(source, word) >> 8 * byte, address + 4 * word + byte
            (self._memory if memory is None else memory)[places[self._active]] = value[self._active]

    def _ldl(self, *arguments):
        self._ldg(*arguments, self._stacks, 1024 * self._threads)

    def _stl(self, *arguments):
        self._stg(*arguments, self._stacks, 1024 * self._threads)

    def _add(self, result, others, terms):
        """Of the `others`, the first predicates carry out, and the last ones carry in."""
        is_predicate = ["P" in each for each in others]
        first = is_predicate.index(False)
        total = sum(terms) + sum(self.truth(each) for each in others[first:] if "P" in each)
        self.write(result, total)
        for number, carry in enumerate(others[:first]):
            self.write(carry, total >> 32 > number)

    def _terms(self, operands):
        """A negation carries as a complement plus one does."""
        texts = (each for each in operands if "P" not in each)
        is_negated = re.compile("-U?R").match
        return [self.word("~" + x[1:]) + 1 if is_negated(x) else self.word(x) for x in texts]

    def _iadd3(self, _, result, *operands):
        self._add(result, operands, self._terms(operands))

    _viadd = _iadd3

    def _imad(self, modifiers, result, *operands):
        a, b, c = (each & _WORD for each in self._terms(operands))
        product = a * b if "U32" in modifiers else _signed(a) * _signed(b)
        if "WIDE" in modifiers or "HI" in modifiers:
            total = product + c + (self.word(operands[-1], 1) << 32)
            for word, shift in enumerate((0, 32) if "WIDE" in modifiers else (32,)):
                self.write(result, total >> shift, word)
        else:
            self._add(result, operands, [product & _WORD, c])

    def _lea(self, modifiers, result, *operands):
        a, b, *high, shift = (each & _WORD for each in self._terms(operands))
        whole = (_signed(a) if "SX32" in modifiers else sum(high) << 32 | a) << shift
        self._add(result, operands, [whole >> 32 * ("HI" in modifiers) & _WORD, b])

    def _shf(self, modifiers, result, *operands):
        low, count, high = map(self.word, operands)
        most = 64 if modifiers[-1 - ("HI" in modifiers)].endswith("64") else 32
        count = count % most if "W" in modifiers else np.minimum(count, most)
        whole = high << 32 | low
        if not any(each.startswith("S") for each in modifiers):
            whole, count = whole.astype("u8"), count.astype("u8")
        shifted = (whole << count if "L" in modifiers else whole >> count).astype("i8")
        self.write(result, shifted >> 32 * ("HI" in modifiers))

    def _lop3(self, _, *operands):
        *predicate, result, a, b, c, table, _ = operands
        value = _looked_up(int(table, 16), *map(self.word, (a, b, c)), _WORD)
        self.write(result, value)
        for each in predicate:
            self.write(each, value != 0)

    def _plop3(self, _, result, other, a, b, c, table, other_table):
        inputs = [self.truth(each).astype("i8") for each in (a, b, c)]
        self.write(result, _looked_up(int(table, 16), *inputs, 1))
        self.write(other, _looked_up(int(other_table, 16), *inputs, 1))

    def _prmt(self, _, result, low, selector, high):
        whole, choices = self.word(high) << 32 | self.word(low), self.word(selector)
        for_bytes = [choices >> 4 * n for n in range(4)]
        picked = [(whole >> 8 * (each & 7) & 255, each & 8) for each in for_bytes]
        picked = [np.where(is_sign, (byte >> 7) * 255, byte) for byte, is_sign in picked]
        self.write(result, sum(byte << 8 * n for n, byte in enumerate(picked)))

    def _sgxt(self, modifiers, result, a, count):
        value, count = self.word(a), self.word(count)
        count = count % 32 if "W" in modifiers else np.minimum(count, 32)
        sign = (1 << count >> 1) * ("U32" not in modifiers)
        self.write(result, (value % (1 << count) ^ sign) - sign)

    def _bmsk(self, _, result, start, length):
        start, length = (np.minimum(self.word(each), 32) for each in (start, length))
        self.write(result, (1 << length) - 1 << start)

    def _sel(self, _, result, a, b, condition):
        self.write(result, np.where(self.truth(condition), self.word(a), self.word(b)))

    def _integers(self, modifiers, *words):
        return words if "U32" in modifiers else map(_signed, words)

    def _iabs(self, _, result, a):
        self.write(result, abs(_signed(self.word(a))))

    def _vimnmx(self, modifiers, result, a, b, is_least, addend="RZ"):
        a, b = self._integers(modifiers, self.word(a) + self.word(addend) & _WORD, self.word(b))
        self.write(result, np.where(self.truth(is_least) == (a < b), a, b))

    def _viaddmnmx(self, modifiers, result, a, addend, b, is_least):
        self._vimnmx(modifiers, result, a, b, is_least, addend)

    def decide(self, modifiers, results, holds, condition):
        join = next(_JOINS[each] for each in modifiers if each in _JOINS)
        values = [join(each, self.truth(condition)) for each in (holds, ~holds)]
        for result, value in zip(results, values, strict=True):
            self.write(result, value)

    def _isetp(self, modifiers, result, other, a, b, condition, *of_low_words):
        a, b = self._integers(modifiers, self.word(a), self.word(b))
        holds = relation(modifiers[0], a, b)
        holds = np.where(a == b, self.truth(*of_low_words), holds) if of_low_words else holds
        self.decide(modifiers, (result, other), holds, condition)
