"""Lists what a thread of an NVIDIA GPU's kernel does that other threads can notice."""

import functools
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from ... import ir, ptx
from ...ir import Call, Function, Instruction, Parameter, Value, Variable
from ...ir.control_flow import is_static_alloca
from ...ptx.body_parser import parse_body
from ...ptx.semantics import IN_WARP, SIGNALLING, Effect, effect_of
from .effects import BULK_WRITES, LIFETIME_MARKS, Effects, effects_of
from .origins import CONSTANT, SHARED, Argument, Origin, Origins, is_private

REGISTER_READER = "llvm.nvvm.read.ptx.sreg"
ANY_SIZE = 1 << 56

_COORDINATES = {
    f"{REGISTER_READER}.{name}.{letter}": (name, axis)
    for name in ("tid", "ctaid", "ntid", "nctaid")
    for axis, letter in enumerate("xyz")
}
_FAILURES = ("__assertfail", "llvm.trap")  # each ends the launch, whichever thread comes to it
_WARP_INTRINSICS = tuple(f"llvm.nvvm.{name}" for name in (*IN_WARP, "bar.warp"))
_COMMUTING = {"add", "sub", "and", "or", "xor", "min", "max", "umin", "umax"}
_DEEPEST_CALL = 8
_OPERAND_SLOT = re.compile(r"\$(?:\{(\d+)(?::\w+)?\}|(\d+)|\$)")  # of inline assembly
_ACCESSES = ("ld", "ldu", "st", "atom", "red")
_HARMLESS = ("tex", "tld4", "txq", "suld", "suq", "prefetch", "prefetchu", "nanosleep", "trap")


class Access(NamedTuple):
    """Of global memory."""

    instruction: Instruction
    pointer: Value
    size: int
    origin: Origin | None  # None if it is not known
    writes: bool
    is_plain: bool = True  # neither volatile nor atomic
    commutes_as: str = ""  # atomic operations that agree in this can run in any order
    float_bytes: int = 0  # of the floats that an atomic operation adds


@dataclass
class ThreadEffects:
    accesses: list[Access] = field(default_factory=list)
    barriers: list[Instruction] = field(default_factory=list)
    warp_operations: list[Instruction] = field(default_factory=list)
    signals: list[Instruction] = field(default_factory=list)  # they may read other blocks' writes
    uses_shared: bool = False
    reads_lane: bool = False
    has_fence: bool = False
    overlaps: bool = False  # with other kernels, by its own design
    is_placed: bool = False  # in some other way, it matters where or in what order threads run
    unseen: str = ""  # an effect that is not listed here, as the end of "it ..."


def coordinate_of(each: Instruction) -> tuple[str, int] | None:
    """Such as ("tid", 0), for a call that reads threadIdx.x."""
    return _COORDINATES.get(each.operation)


def _is_own_table(origin: Origin | None) -> bool:
    """A variable of the program's is an import, so any other is a table of the compiler's."""
    if isinstance(origin, Variable):
        return origin.is_local or origin.type.address_space == CONSTANT
    return isinstance(origin, Parameter)


@functools.lru_cache(maxsize=1024)
def _instructions_in(code: str) -> list[ptx.Instruction] | None:
    """An operand's name is `slot` and its number. Only special registers keep their `%`."""
    text = _OPERAND_SLOT.sub(lambda m: f"slot{n}" if (n := m[1] or m[2]) else "$", code)
    try:
        body = parse_body(text)
    except ptx.ParseError:
        return None
    own = {each.name for each in body if isinstance(each, ptx.Variable)}

    def plain(operand: ptx.Operand) -> ptx.Operand:
        return ptx.renamed(operand, lambda name: name.lstrip("%") if name in own else name)

    found = (each for each in body if isinstance(each, ptx.Instruction))
    return [each._replace(operands=tuple(map(plain, each.operands))) for each in found]


class _Scan:
    def __init__(self, function: Function, origins: Origins, depth: int = 0) -> None:
        self._function, self._origins, self._depth = function, origins, depth
        self._layout, self.found = ir.DataLayout(function.module), ThreadEffects()
        self._callees: dict[Function, ThreadEffects] = {}
        for each in function.instructions():
            self._instruction(each)

    def _touch(self, access: Access) -> None:
        found, origins = self.found, self._origins.of(access.pointer)
        if access.pointer.type.address_space == SHARED:
            found.uses_shared = True
            return
        for origin in origins:
            if isinstance(origin, Variable) and origin.type.address_space == SHARED:
                found.uses_shared = True
            elif _is_own_table(origin):
                if access.writes and isinstance(origin, Variable):
                    found.unseen = "writes to a variable"
                found.is_placed |= access.writes
            elif not is_private(origin):
                found.accesses.append(access._replace(origin=origin))
                if not access.is_plain and access.instruction.users:
                    found.signals.append(access.instruction)

    def _atomic(self, each: Instruction, pointer: Value, size: int, kind: str) -> None:
        commutes = kind in _COMMUTING and not each.users
        commutes_as = f"{kind.replace('sub', 'add')} {size}" * commutes
        floats = size * (kind in ("fadd", "fsub") and size >= 4)
        self._touch(Access(each, pointer, size, None, True, False, commutes_as, floats))
        self.found.is_placed |= not commutes

    def _in_assembly(self, call: Call, each: ptx.Instruction, pointers: list[Value | None]) -> None:
        """`pointers` are those of its addresses."""
        found, opcode, words = self.found, each.opcode, each.modifiers
        spaces = {word.partition(":")[0] for word in words}
        if "shared" in spaces:
            found.uses_shared = True
        if opcode in IN_WARP or opcode in ("wmma", "ldmatrix", "stmatrix") or "warp" in words:
            found.warp_operations.append(call)
        elif opcode in ("bar", "barrier"):
            found.barriers.append(call)
            found.is_placed |= len(each.operands) > (3 if "red" in words else 1)  # not for all
        elif opcode == "griddepcontrol":
            found.is_placed = found.overlaps = True
        elif opcode in ("membar", "fence"):
            found.has_fence = True
        elif opcode in ("addc", "subc", "madc", "exit", "mbarrier") or "cc" in words:
            found.is_placed = True
        elif opcode == "cp" and "bulk" not in words:
            found.is_placed, words, pointers = True, ("b128",), pointers[1:]
            opcode, spaces = "ld", set()
        elif opcode not in (*_ACCESSES, "mov", *_HARMLESS) and effect_of(each) is not Effect.NONE:
            found.unseen = f"uses `{opcode}`"
        if opcode in _HARMLESS or not pointers or not spaces.isdisjoint(("shared", "local")):
            return
        if (pointer := pointers[0]) is None:
            found.unseen = "has assembly with an address of its own"
            return
        lanes = max((int(word[1:]) for word in words if word in ("v2", "v4", "v8")), default=1)
        size = ANY_SIZE if opcode == "wmma" else lanes * max(map(ptx.bits_of, words)) // 8
        if opcode in ("atom", "red"):
            kind = next((word for word in words if word in _COMMUTING), "")
            kind = {"f": "f", "b": "f" * words[-1].startswith("bf")}.get(words[-1][0], "") + kind
            is_scalar = lanes == 1 and not words[-1].endswith("x2")
            kind = "u" * (kind in ("min", "max") and words[-1][0] == "u") + kind
            self._atomic(call, pointer, size, kind if is_scalar else "")
        else:
            writes = opcode == "st" or "store" in words
            self._touch(Access(call, pointer, size, None, writes, SIGNALLING.isdisjoint(words)))

    def _assembly(self, call: Call, assembly: ir.InlineAssembly) -> None:
        if (instructions := _instructions_in(assembly.code)) is None:
            self.found.unseen = "has assembly that cannot be read"
            return
        first = assembly.constraints.count("=")
        slots = {f"slot{first + number}": each for number, each in enumerate(call.arguments)}
        for each in instructions:
            names = (name for operand in each.operands for name in ptx.names_in(operand))
            for name in (name for name in names if name[0] == "%"):
                self._special_register(name[1:])
            addresses = (o.base for o in each.operands if isinstance(o, ptx.Address))
            self._in_assembly(call, each, list(map(slots.get, addresses)))

    def _special_register(self, name: str) -> None:
        self.found.reads_lane |= name.startswith("lane")
        self.found.is_placed |= not name.startswith(("lane", "warpsize"))

    def _callee(self, call: Call, callee: Function) -> None:
        found = self.found
        if callee.name.startswith("__nv_") and not callee.is_defined:
            for each in (each for each in call.arguments if each.type.kind == "pointer"):
                self._touch(Access(call, each, 8, None, True))
            return
        if not callee.is_defined or self._depth == _DEEPEST_CALL:
            found.unseen = "prints" if callee.name == "vprintf" else f"calls `{callee.name}`"
            return
        if callee not in self._callees:
            self._callees[callee] = _Scan(callee, Origins(callee), self._depth + 1).found
        inner = self._callees[callee]
        found.unseen = found.unseen or inner.unseen
        if inner.signals:
            found.unseen = "may wait for another block"
        found.has_fence |= inner.has_fence
        found.overlaps |= inner.overlaps
        found.uses_shared |= inner.uses_shared
        found.is_placed |= inner.is_placed or inner.uses_shared or inner.reads_lane
        found.is_placed |= bool(inner.barriers or inner.warp_operations)
        for access in inner.accesses:
            access, origin = access._replace(instruction=call, size=ANY_SIZE), access.origin
            if isinstance(origin, Argument) and not ir.copied_type(callee.parameters[origin[0]]):
                self._touch(access._replace(pointer=call.arguments[origin.number]))
            elif isinstance(origin, Variable):
                self._touch(access._replace(pointer=origin))
            else:
                found.accesses.append(access._replace(pointer=ir.NULL, origin=None))

    def _call(self, call: Call) -> None:
        found, callee, operation = self.found, call.callee, call.operation
        if isinstance(callee, ir.InlineAssembly):
            self._assembly(call, callee)
        elif not isinstance(callee, Function) or call.opcode != "call":
            found.unseen = "calls through a pointer"
        elif callee.name in _FAILURES or operation in (*LIFETIME_MARKS, "llvm.is.constant"):
            return
        elif operation in BULK_WRITES:
            target, source, length, is_volatile = call.arguments
            size = length.value if isinstance(length, ir.Integer) else ANY_SIZE
            self._touch(Access(call, target, size, None, True, is_volatile is ir.FALSE))
            if operation != "llvm.memset":
                self._touch(Access(call, source, size, None, False, is_volatile is ir.FALSE))
        elif operation.startswith("llvm.nvvm.barrier.cta"):
            found.barriers.append(call)
            found.is_placed |= not operation.endswith(".all")
        elif operation.startswith(_WARP_INTRINSICS):
            found.warp_operations.append(call)
        elif operation.startswith(REGISTER_READER):
            if self._depth or not coordinate_of(call):
                self._special_register(operation.removeprefix(f"{REGISTER_READER}."))
        elif not callee.intrinsic and (callee.is_defined or effects_of(call)):
            self._callee(call, callee)
        elif effects_of(call):
            found.unseen = f"uses `{operation}`"

    def _instruction(self, each: Instruction) -> None:
        found = self.found
        if isinstance(each, Call):
            self._call(each)
        elif each.opcode in ("load", "store"):
            writes = each.opcode == "store"
            size = self._layout.stored_size((each.operands[0] if writes else each).type)
            self._touch(Access(each, each.address, size, None, writes, each.is_plain_access))
        elif each.opcode in ("atomicrmw", "cmpxchg"):
            size = self._layout.stored_size(each.operands[1].type)
            self._atomic(each, each.address, size, each.predicate)
            found.has_fence |= set(each.orderings) != {"monotonic"}
        elif each.opcode == "alloca":
            found.is_placed |= not is_static_alloca(each, self._function)
        elif each.opcode == "fence":
            found.has_fence = True
        elif effects_of(each) != Effects.NONE:
            found.unseen = f"uses `{each.opcode}`"


def thread_effects(function: Function, origins: Origins) -> ThreadEffects:
    return _Scan(function, origins).found
