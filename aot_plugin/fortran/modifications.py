"""Whether a procedure may change a variable before it returns."""

import re
from collections.abc import Container
from functools import cached_property

from proteus_py import ir
from proteus_py.core.places import Place

from ..extraction import llvm
from ..extraction.excerpt import Excerpt, entry_of
from ..extraction.writes import Writes
from .variables import Variable

# The offset and size of each variable that some procedure has in a COMMON block or an EQUIVALENCE.
Members = dict[str, set[tuple[int, int]]]

# These neither wait for another thread nor run a task.
_UNSYNCHRONIZED = re.compile(
    r"omp_(?:get_|in_)|__kmpc_(?:global_thread_num|threadprivate_cached|for_static_|dispatch_)"
)
_OF_OBJECTS = re.compile(r"_FortranA\w*(?:Assign|Deallocate|Destroy|Finalize|MoveAlloc|Source)")

_WRITTEN = "the procedure writes to it"
_ESCAPES = "it is passed to code that cannot be seen, which may write to it"


class Modifications:
    def __init__(
        self, excerpt: Excerpt, members: Members, harmful: Container[str], has_objects: bool
    ) -> None:
        """`excerpt` has a copy of each callee in the file. `harmful` are the other procedures,
        but for the pure ones. `has_objects` is whether it gives the runtime any of derived type."""
        self._excerpt, self._members = excerpt, members
        self._harmful, self._has_objects = harmful, has_objects

    def _symbol(self, root: str) -> str:
        return self._excerpt.imports.get(root, "")

    @cached_property
    def _module(self) -> ir.Module:
        """Each part of a block becomes a variable, so that a(i) is known not to reach the next."""
        module = self._excerpt.parsed()
        for block in filter(None, (module.variable(self._symbol(name)) for name in self._members)):
            for step in block.users:
                if isinstance(step, ir.Expression) and step.element is ir.types.I8:
                    name = f"{block.name}.at.{step.operands[1].spelling}"
                    part = ir.Variable(name, ir.types.array(0, ir.types.I8))
                    step.replace_with(module.variable(name) or module.add(part))
        return llvm.simplify(module)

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
        for function in self._module.definitions:
            if function.has_indirect_call:
                return "calls a procedure argument, pointer or binding, which may write to it"
            for used, is_call in function.direct_uses():
                is_unseen = is_call and not used.is_defined
                if is_unseen and (risk := self._risk_in_calling(own.get(used.name, used.name))):
                    return risk
        return None

    def _of_block(self, place: Place, size: int) -> Writes:
        """Through the parts that may reach the place. A write to one may be anywhere in it."""
        block, start = self._symbol(str(place.root)), place.offsets[0]
        touching = [
            range(offset, offset + length)
            for offset, length in self._members[str(place.root)]
            if offset < start + size and start < offset + length
        ]
        parts = [
            each
            for each in self._module.variables
            for name, _, offset in [each.name.partition(".at.")]
            if name == block and any(int(offset or 0) in span for span in touching)
        ]
        return Writes(self._module, parts, None)

    def _found(self, place: Place, size: int | None) -> str | None:
        """Each pointer on the way has to stay the same, and so do the bytes at the end."""
        if place.root in self._members:
            if len(place.offsets) != 1:
                return _ESCAPES
            writes = self._of_block(place, size or 1)
            return _WRITTEN if writes.ranges else _ESCAPES if writes.escapes else None
        starts: list[ir.Value]
        if isinstance(place.root, int):
            starts = [entry_of(self._module).parameters[place.root]]
        else:  # simplifying may have removed the last use of the variable
            starts = [*filter(None, [self._module.variable(self._symbol(place.root))])]
        escapes = False
        for offset in place.offsets[:-1]:
            writes = Writes(self._module, starts)
            if writes.overlap(offset, offset + 8):
                return _WRITTEN
            reads = [read for read in writes.reads if read.overlaps(offset, offset + 8)]
            escapes |= writes.escapes or not all(read.pointer for read in reads)
            starts = [read.pointer for read in reads if read.pointer]
        writes, start = Writes(self._module, starts), place.offsets[-1]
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
        if attribute := variable.volatility:
            return f"it has the {attribute} attribute, so it may change by another route"
        found = self._found(variable.place, variable.type.size)
        if found == _WRITTEN or variable.is_read_only:
            return found if found == _WRITTEN else None
        if variable.is_shared and self._risk:
            found = f"the procedure {self._risk}"
        remedy = "pass it as an intent(in) argument" if variable.is_shared else "make it intent(in)"
        return found and f"{found}; {remedy}"
