"""Which operands an instruction writes, and what else it does.

An instruction that is not listed here is taken to do all that it could: to read and write its first
operand and any memory, and to involve other threads.
"""

import enum
from collections.abc import Iterator

from .operands import Address, names_in
from .statements import Instruction


class Effect(enum.Enum):
    NONE = enum.auto()  # its results follow from its operands
    READS = enum.auto()  # a load that may be repeated, merged or dropped
    WRITES = enum.auto()  # a store of the same kind
    ORDERED = enum.auto()  # it keeps its place among its like, but leaves memory alone
    ANY = enum.auto()


_ARITHMETIC = frozenset(
    """abs add and bfe bfi bfind bmsk brev clz cnot copysign cos createpolicy cvt cvta div dp2a dp4a
    ex2 fma fns isspacep lg2 lop3 mad mad24 max min mov mul mul24 neg not or popc prmt rcp rem rsqrt
    sad selp set setp shf shl shr sin slct sqrt sub szext tanh testp vabsdiff vabsdiff2 vabsdiff4
    vadd vadd2 vadd4 vavrg2 vavrg4 vmad vmax vmax2 vmax4 vmin vmin2 vmin4 vset vset2 vset4 vshl vshr
    vsub vsub2 vsub4 xor""".split()  # noqa: SIM905 (a list would take a line for each)
)
_ARITHMETIC |= {"mulscaled"}  # not of PTX: see compiler/backends/nvptx/approximations.py
_CARRYING = frozenset(["addc", "subc", "madc"])
IN_WARP = frozenset(["activemask", "elect", "match", "mma", "movmatrix", "redux", "shfl", "vote"])
_FETCHES = frozenset(["ld", "ldu", "tex", "tld4", "txq", "suq"])
_WITH_RESULT = _ARITHMETIC | _CARRYING | IN_WARP | _FETCHES
_WITH_RESULT |= {"alloca", "atom", "getctarank", "ldmatrix", "mapa", "stacksave", "suld"}
_WITHOUT_RESULT = frozenset(["bra", "brx", "nanosleep", "pmevent", "setmaxnreg", "stackrestore"])

# A program may count on such an access to see what another thread has done, or to be seen.
SIGNALLING = frozenset(
    ["volatile", "relaxed", "acquire", "release", "mmio", "cg", "cv", "wt", "async", "bulk"]
)
_CHANGING_REGISTERS = ("%clock", "%globaltimer", "%pm", "%smid", "%warpid")


def is_fully_written(each: Instruction) -> bool:
    """Whether nothing depends on what its results held before, where it runs."""
    if each.opcode in ("wmma", "mbarrier", "bar", "barrier", "call"):
        return True
    return each.opcode in _WITH_RESULT


def has_results(each: Instruction) -> bool:
    """If so, they are its first operand."""
    if not each.operands or isinstance(each.operands[0], Address):
        return False
    if each.opcode in ("bar", "barrier"):
        return "red" in each.modifiers
    if each.opcode == "call":
        return len(each.operands) > 1 and not isinstance(each.operands[0], str)
    return each.opcode not in _WITHOUT_RESULT


def results_of(each: Instruction) -> list[str]:
    if not has_results(each):
        return []
    first = each.operands[0]
    return [name for name in ([first] if type(first) is str else names_in(first)) if name != "_"]


def inputs_of(each: Instruction) -> Iterator[str]:
    """The registers and symbols that it reads, apart from its guard."""
    for operand in each.operands[has_results(each) and is_fully_written(each) :]:
        yield from names_in(operand)


def effect_of(each: Instruction) -> Effect:
    opcode, modifiers = each.opcode, each.modifiers
    if opcode in _ARITHMETIC:
        if any(name.startswith(_CHANGING_REGISTERS) for name in inputs_of(each)):
            return Effect.ANY
        return Effect.ORDERED if "cc" in modifiers else Effect.NONE
    if opcode in _CARRYING or opcode in IN_WARP or (opcode, *modifiers[:1]) == ("wmma", "mma"):
        return Effect.ORDERED
    if SIGNALLING.isdisjoint(modifiers):
        if opcode in _FETCHES:
            return Effect.READS
        if opcode == "st":
            return Effect.WRITES
    return Effect.ANY
