"""Checks each access to a Fortran array of assumed size, which has no bound to check before a call.

The caller passes the array through `ptr @ASSUMED_SIZE(ptr %array, i64 %bytes, ptr %reason)`.
"""

import itertools

from ... import ir
from ...core.errors import CompileError
from ...core.fortran import ASSUMED_SIZE
from ...ir.faults import fault_if, forget_promises
from ...ir.types import I64, PTR
from ..analysis.effects import BULK_WRITES
from ..code import Code

_DERIVING = ("getelementptr", "phi", "select", "freeze")
_HARMLESS = ("icmp", "ptrtoint", "llvm.prefetch", "llvm.assume")
_MOST_DEPTH = 8

# The address of an array, its bytes, and what to report of an access outside them.
Bounds = tuple[ir.Value, ...]
_UNBOUNDED: Bounds = (ir.NULL, ir.integer(I64, -1), ir.NULL)


def _pointers_from(markers: list[ir.Call]) -> dict[ir.Value, ir.Call]:
    """Each pointer that may lead into a marked array, and one such marker."""
    found: dict[ir.Value, ir.Call] = {marker: marker for marker in markers}
    waiting = list(found)
    for pointer in waiting:  # the list grows while it is walked
        for user in pointer.users:
            if isinstance(user, ir.Instruction) and user.opcode in _DERIVING and user not in found:
                found[user] = found[pointer]
                waiting.append(user)
    return found


class _Checker:
    def __init__(self, function: ir.Function, markers: list[ir.Call]) -> None:
        self._function, self._module = function, function.module
        self._pointers = _pointers_from(markers)
        self._bounds: dict[ir.Value, Bounds] = {each: tuple(each.arguments) for each in markers}
        self._uses = [
            (user, pointer)
            for pointer in self._pointers
            for user in pointer.users
            if isinstance(user, ir.Instruction) and user.operation not in (*_DERIVING, *_HARMLESS)
        ]

    def callees(self) -> list[ir.Function]:
        """Those that are given an array, and can be inlined."""
        called = (user.callee for user, _ in self._uses if isinstance(user, ir.Call))
        return [each for each in called if isinstance(each, ir.Function) and each.is_defined]

    def _bounds_of(self, pointer: ir.Value) -> Bounds:
        """Where the code chooses among pointers, it chooses among their bounds alike."""
        if pointer in self._bounds or pointer not in self._pointers:
            return self._bounds.get(pointer, _UNBOUNDED)
        assert isinstance(pointer, ir.Instruction)
        builder = ir.Builder.before(self._module, pointer)
        if pointer.opcode == "phi":
            self._bounds[pointer] = phis = tuple(builder.phi(t, []) for t in (PTR, I64, PTR))
            for value, block in pointer.incoming:
                for phi, part in zip(phis, self._bounds_of(value), strict=True):
                    phi.set_operands([*phi.operands, part, block])
        elif pointer.opcode == "select":
            condition, *choices = pointer.operands
            pairs = zip(*map(self._bounds_of, choices), strict=True)
            self._bounds[pointer] = tuple(builder.select(condition, a, b) for a, b in pairs)
        else:
            self._bounds[pointer] = self._bounds_of(pointer.operands[0])
        return self._bounds[pointer]

    def _size_of(self, access: ir.Instruction, pointer: ir.Value) -> ir.Value:
        if access.operation in BULK_WRITES:
            return access.operands[2]
        if access.opcode == "load" or (
            access.opcode == "store" and access.operands[0] is not pointer
        ):
            type_ = access.type if access.opcode == "load" else access.operands[0].type
            return ir.integer(I64, ir.DataLayout(self._module).stored_size(type_))
        raise CompileError(
            "an array of assumed size is passed on to another file, to Fortran's runtime or down a "
            "recursion, so nothing can check its bounds; declare it with its size in place of the *"
        )

    def check(self) -> None:
        for access, pointer in self._uses:
            size, (start, length, reason) = self._size_of(access, pointer), self._bounds_of(pointer)
            at = ir.Builder.before(self._module, access)
            address, first = (at.cast("ptrtoint", each, I64) for each in (pointer, start))
            offset = at.binary("sub", address, first)
            room = at.intrinsic("llvm.usub.sat", I64, length, offset)
            fault_if(self._function, access, at.compare("ult", room, size), reason)


def check_assumed_sizes(code: Code) -> None:
    """The procedure has been inlined. So is each callee that it passes such an array to."""
    for depth in itertools.count() if code.has_function(ASSUMED_SIZE) else ():
        code.run("always_inliner", "sroa", "global_dead_code_eliminate")
        module = code.ir
        calls = marker.calls() if (marker := module.function(ASSUMED_SIZE)) else []
        owned = {f: [c for c in calls if c.block in f.blocks] for f in module.definitions}
        checkers = [_Checker(function, own) for function, own in owned.items() if own]
        callees = [callee for checker in checkers for callee in checker.callees()]
        for callee in callees:
            callee.attributes = callee.attributes - ("noinline", "optnone") + "alwaysinline"
        if not callees or depth > _MOST_DEPTH:
            for checker in checkers:
                checker.check()
            forget_promises(module)
            for call in calls:
                call.substitute(call.arguments[0])
            return
