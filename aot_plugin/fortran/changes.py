"""Whether a procedure may change a variable before it returns."""

import re
from collections.abc import Container, Sequence
from functools import cached_property

from proteus_py.core.ir_syntax import plain_name, spelled
from proteus_py.core.places import Place, through_locals

from ..extraction import llvm
from ..extraction.excerpt import SYMBOL, Excerpt
from ..extraction.ir_text import Function, Module, parse_instruction
from ..extraction.writes import Writes, writes_from
from .variables import Variable

# The offset and size of each variable that some procedure has in a COMMON block or an EQUIVALENCE.
Members = dict[str, set[tuple[int, int]]]

_Start = tuple[Function, str, int | None]  # a pointer in a function, and its offset

# These neither wait for another thread nor run a task.
_UNSYNCHRONIZED = re.compile(
    r"omp_(?:get_|in_)|__kmpc_(?:global_thread_num|threadprivate_cached|for_static_|dispatch_)"
)
_OF_OBJECTS = re.compile(r"_FortranA\w*(?:Assign|Deallocate|Destroy|Finalize|MoveAlloc|Source)")

_WRITTEN = "the procedure writes to it"
_ESCAPES = "it is passed to code that cannot be seen, which may write to it"


class Changes:
    def __init__(
        self, excerpt: Excerpt, members: Members, harmful: Container[str], has_objects: bool
    ) -> None:
        """`excerpt` has a copy of each callee in the file. `harmful` are the other procedures,
        but for the pure ones. `has_objects` is whether it gives the runtime any of derived type."""
        self._excerpt, self._members = excerpt, members
        self._harmful, self._has_objects = harmful, has_objects

    def _symbol(self, root: str) -> str:
        return self._excerpt.imports.get(spelled(root), "")

    @cached_property
    def _module(self) -> Module:
        """Each part of a block becomes a variable, so that a(i) is known not to reach the next."""
        text, parts = self._excerpt.text, set()

        def part(found: re.Match[str]) -> str:
            parts.add(name := f"{found[1]}.at.{found[2]}")
            return name

        for block in filter(None, map(self._symbol, self._members)):
            step = rf"getelementptr(?: \w+)* \(i8, ptr ({re.escape(block)}), i64 (\d+)\)"
            text = re.sub(step, part, text)
        declarations = (f"{name} = external global [0 x i8]" for name in sorted(parts))
        return llvm.simplify("\n".join([text, *declarations]))

    def _risk_in_calling(self, name: str) -> str | None:
        if _UNSYNCHRONIZED.match(name):
            return None
        if name.startswith("__kmpc_"):
            return "starts or waits for OpenMP threads, which may write to it"
        if re.fullmatch(r"_FortranAio\w+Namelist", name):
            return "reads or writes a namelist, which may change it"
        if re.fullmatch(r"_FortranAio\w+DerivedType", name):
            return "reads or writes a derived type, whose own I/O procedure may write to it"
        if self._has_objects and _OF_OBJECTS.match(name):
            return "may run a finalizer or a defined assignment, which may write to it"
        if name in self._harmful:
            own = re.sub(r"^_Q.*P|_$", "", name)
            return f"calls '{own}', which cannot be seen from this file and may write to it"
        return None

    @cached_property
    def _risk(self) -> str | None:
        """What the procedure does that may change any variable that is not an argument."""
        own = {theirs: ours for ours, theirs in self._excerpt.imports.items()}
        for function in self._module.functions.values():
            for call in filter(None, map(parse_instruction, function.lines[1:])):
                if call.opcode != "call" or not call.callee:
                    continue
                if call.callee[0] == "%":
                    return "calls a procedure argument, pointer or binding, which may write to it"
                callee = self._module.functions.get(call.callee)
                if callee and callee.is_defined:
                    continue
                if risk := self._risk_in_calling(plain_name(own.get(call.callee, call.callee))):
                    return risk
        return None

    def _uses(self, symbol: str) -> list[_Start]:
        starts: list[_Start] = []
        for function in self._module.functions.values():
            if symbol in function.body:
                first, lines = through_locals(function.lines[1:], symbol, "%proteus.root")
                steps = (f"  {line}" for line in first[1:])
                edited = Function(function.symbol, [function.lines[0], *steps, *lines], 0)
                starts += [(edited, "%proteus.root", 0), (edited, symbol, None)]
        return starts

    def _of_block(self, place: Place, size: int) -> Sequence[Writes]:
        """For each part that may reach the place. What is written in one may be anywhere in it."""
        block, start = self._symbol(str(place.root)), place.offsets[0]
        touching = [
            range(offset, offset + length)
            for offset, length in self._members[str(place.root)]
            if offset < start + size and start < offset + length
        ]
        offsets = {
            symbol: int(symbol[len(block) + len(".at.") :] or 0)
            for symbol in self._module.variable_lines
            if symbol == block or symbol.startswith(f"{block}.at.")
        }
        return [
            writes_from(self._module, [(f, pointer, None) for f, pointer, _ in self._uses(symbol)])
            for symbol, offset in offsets.items()
            if any(offset in span for span in touching)
        ]

    def _found(self, place: Place, size: int | None) -> str | None:
        """Each pointer on the way has to stay the same, and so do the bytes at the end."""
        if place.root in self._members:
            found = (
                self._of_block(place, size or 1) if len(place.offsets) == 1 else [Writes([], True)]
            )
            if any(writes.ranges for writes in found):
                return _WRITTEN
            return _ESCAPES if any(writes.escapes for writes in found) else None
        if isinstance(place.root, str):
            starts = self._uses(self._symbol(place.root))
        else:
            entry = self._module.functions[f"@{SYMBOL}"]
            starts = [(entry, entry.header.arguments[place.root].name, 0)]
        escapes = False
        for offset in place.offsets[:-1]:
            writes = writes_from(self._module, starts)
            if writes.overlap(offset, offset + 8):
                return _WRITTEN
            reads = [read for read in writes.reads if read.overlaps(offset, offset + 8)]
            escapes |= writes.escapes or not all(read.pointer for read in reads)
            starts = [(read.function, read.pointer, 0) for read in reads if read.pointer]
        writes, start = writes_from(self._module, starts), place.offsets[-1]
        if writes.overlap(start, size and start + size):
            return _WRITTEN
        return _ESCAPES if escapes or writes.escapes else None

    def may_be_written(self, variable: Variable) -> bool:
        return bool(variable.place and self._found(variable.place, variable.type.size))

    def obstacle(self, variable: Variable) -> str | None:
        """Why its value at the call may not hold throughout."""
        if not variable.place:
            return None
        if isinstance(variable.place.root, str) and not self._symbol(variable.place.root):
            return "the procedure does not use it"
        if attribute := variable.unsteadiness:
            return f"it has the {attribute} attribute, so it may change by another route"
        found = self._found(variable.place, variable.type.size)
        if found == _WRITTEN or variable.is_read_only:
            return found if found == _WRITTEN else None
        if variable.is_shared and self._risk:
            found = f"the procedure {self._risk}"
        remedy = "pass it as an intent(in) argument" if variable.is_shared else "make it intent(in)"
        return found and f"{found}; {remedy}"
