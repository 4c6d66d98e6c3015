"""Whether a call may change folded memory by another route than the pointer that leads to it.

Most writes are ruled out as the compiler itself would: they go to local memory, or a pointer is
`restrict`, or the types differ. For each of the others, the stub of a host function compares the
addresses at the call, and a kernel's launch compares the allocations.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property

from proteus_py import ir
from proteus_py.compiler.analysis.addresses import Addresses
from proteus_py.compiler.analysis.effects import BULK_WRITES, may_write_through, written_memory
from proteus_py.core.folded_memory import MayChange
from proteus_py.core.native import CType, Fold

from .excerpt import Excerpt
from .runtime_bounds import Arithmetic, Interval, Intervals, Term, Unbounded, bits_of, constant
from .stub import Stub
from .writes import DERIVING

_MOST_CALLS = 300  # that are followed; their number can grow exponentially with their depth
_PRIVATE_SPACES = (3, 5)  # a GPU's shared and local memory
_HARMLESS_CALLS = {
    *("printf", "vprintf", "fprintf", "puts", "fputs", "putchar", "fputc", "fwrite", "fflush"),
    *("malloc", "calloc", "aligned_alloc", "free", "__assertfail", "__cxa_allocate_exception"),
}
_HARMLESS_FAMILIES = (
    *("__ockl_printf", "__ockl_fprintf", "_Zn", "_Zd"),
    *("llvm.lifetime", "llvm.assume", "llvm.prefetch", "llvm.stack"),
)
_SELF_CONTAINED = ("llvm.", "__nv_", "__ocml_", "__ockl_", "__mul", "__div", "__proteus_")
# What alias analysis calls the types that can hold no other.
_KINDS = {
    **dict.fromkeys(("float", "double", "long double"), "float"),
    **dict.fromkeys(("bool", "_Bool", "short", "int", "long", "long long"), "int"),
}

_Kind = tuple[str, int]  # "float", "int" or "pointer", and a size


@dataclass(eq=False)
class _Frame:
    """One call of a function, as the entry point reaches it."""

    function: ir.Function
    caller: "_Frame | None" = None
    arguments: Sequence[ir.Value] = ()  # values of the caller

    def argument(self, parameter: ir.Parameter) -> "tuple[_Frame, ir.Value] | None":
        if not self.caller or "byval" in parameter.attributes:
            return None
        return self.caller, self.arguments[self.function.parameters.index(parameter)]

    def is_within(self, function: ir.Function) -> bool:
        return self.function is function or bool(self.caller and self.caller.is_within(function))


@dataclass
class _Write:
    frame: _Frame
    address: ir.Value
    size: ir.Value | int | None  # None if it may be anywhere in the object
    kind: _Kind | None = None

    @cached_property
    def roots(self) -> list[ir.Value]:
        """The pointers that the address may be computed from, but for those to local memory."""
        found, seen = [], set()
        waiting = [(self.frame, self.address)]
        while waiting:
            if (item := waiting.pop()) in seen:
                continue
            seen.add(item)
            frame, value = item
            opcode = getattr(value, "opcode", "")
            if _is_local(value):
                continue
            if isinstance(value, ir.Parameter) and (given := frame.argument(value)):
                waiting.append(given)
            elif isinstance(value, ir.User) and opcode in DERIVING:
                waiting += [(frame, v) for v in value.operands if v.type.kind == "pointer"]
            elif isinstance(value, ir.Call) and "__proteus_shared" in value.callee.name:
                waiting.append((frame, value.arguments[0]))
            else:
                found.append(value)
        return found


@dataclass
class _Region:
    """Bytes that must not change during the call."""

    root: ir.Value
    kinds: frozenset[_Kind] | None  # None if they may be written as any type
    addresses: Interval | None = None
    is_folded: bool = False  # then writes.py has looked at the writes through its own pointer


def _is_local(value: ir.Value) -> bool:
    if isinstance(value, ir.Parameter):
        return "byval" in value.attributes or "sret" in value.attributes
    if isinstance(value, ir.Call):
        return "noalias" in value.result_attributes
    is_private = value.type.address_space in _PRIVATE_SPACES
    return is_private or isinstance(value, ir.Literal) or getattr(value, "opcode", "") == "alloca"


def _is_restrict(value: ir.Value) -> bool:
    return isinstance(value, ir.Parameter) and "noalias" in value.attributes


def _kinds_in(type_: CType) -> frozenset[_Kind] | None:
    if type_.kind in ("array", "struct"):
        parts = [type_.element] if type_.element else [part for _, _, part in type_.fields]
        kinds = [found for part in parts if (found := _kinds_in(part)) is not None]
        return frozenset().union(*kinds) if parts and len(kinds) == len(parts) else None
    kind = {"uint": "int", "bool": "int", "reference": "pointer"}.get(type_.kind, type_.kind)
    # Bytes may be the storage of anything.
    is_known = kind in ("int", "float", "pointer") and (type_.size > 1 or type_.kind == "bool")
    return frozenset([(kind, type_.size)]) if is_known else None


class Aliases:
    def __init__(
        self, entry: ir.Function, stub: Stub, excerpt: Excerpt, is_fortran: bool = False
    ) -> None:
        """`entry` is the excerpt's, simplified. The checks go into the stub."""
        self._module, self._stub, self._is_fortran = entry.module, stub, is_fortran
        self._variables = {ours: theirs for theirs, ours in excerpt.imports.items()}
        self._layout, self._pointers = ir.DataLayout(self._module), Addresses(self._module)
        self.math = Arithmetic(stub.build)
        self._read = cache(lambda type_, *at: stub.build.load(type_, stub.address_in(*at), 1))
        self._entry, self._calls = _Frame(entry), 0
        self._obstacles: list[str] = []  # what may change any memory
        self._writes = list(self._writes_in(self._entry))
        self._intervals: dict[_Frame, Intervals] = {}
        self._loaded: list[_Region] = []  # the bounds rest on what these held at the call
        self._checked: set[ir.Value] = {ir.TRUE}

    def _kind(self, access: ir.Instruction) -> _Kind | None:
        metadata = self._module.metadata
        if "tbaa" not in access.metadata:
            return None
        name = metadata.label(metadata.operands(access.metadata["tbaa"])[1])
        type_ = access.operands[0].type if access.opcode == "store" else access.type
        is_pointer = type_.kind == "pointer" and name != "omnipotent char"
        kind = "pointer" if is_pointer else _KINDS.get(name)
        return (kind, self._layout.size(type_.scalar)) if kind else None

    def _writes_in(self, frame: _Frame) -> Iterator[_Write]:
        for each in frame.function.instructions():
            is_ordered = {"acquire", "acq_rel", "seq_cst"}.intersection(each.orderings)
            if is_ordered and each.opcode != "store" and not self._entry.function.is_kernel:
                self._obstacles.append("synchronizes with other threads")
            if each.opcode in ("store", "atomicrmw", "cmpxchg"):
                size = self._layout.stored_size(each.operands[each.opcode != "store"].type)
                yield _Write(frame, each.address, size, self._kind(each))
            elif isinstance(each, ir.Call):
                yield from self._writes_by(frame, each)

    def _writes_by(self, frame: _Frame, call: ir.Call) -> Iterator[_Write]:
        callee = call.callee
        name = callee.name if isinstance(callee, ir.Function) else ""
        through_arguments, elsewhere = written_memory(call)
        is_last = call.next is not None and call.next.opcode == "unreachable"
        if is_last or name in _HARMLESS_CALLS or name.startswith(_HARMLESS_FAMILIES):
            return
        if name.startswith(BULK_WRITES):
            yield _Write(frame, call.arguments[0], call.arguments[2])
            return
        if isinstance(callee, ir.Function) and callee.is_defined:
            self._calls += 1
            if self._calls > _MOST_CALLS:
                self._obstacles += ["makes too many calls to follow"] * (
                    through_arguments or elsewhere
                )
            elif not frame.is_within(callee):
                yield from self._writes_in(_Frame(callee, frame, call.arguments))
            elif through_arguments or elsewhere:
                self._obstacles.append("writes to memory in a recursion")
            return
        if isinstance(callee, ir.InlineAssembly):
            is_device = self._entry.function.is_kernel
            through_arguments &= bool(callee.code) and not callee.code.startswith("ld.")
            elsewhere = bool(callee.code) and "{memory}" in callee.constraints and not is_device
        if elsewhere and not name.startswith(_SELF_CONTAINED):
            self._obstacles.append("calls code that cannot be seen from this file")
        for number, argument in enumerate(call.arguments if through_arguments else ()):
            if argument.type.scalar.kind == "pointer" and may_write_through(call, number):
                yield _Write(frame, argument, None)

    def _may_reach(self, write: _Write, region: _Region) -> bool:
        others = [root for root in write.roots if root is not region.root]
        if len(others) < len(write.roots) and not region.is_folded:
            return True
        if self._is_fortran:  # distinct variables never overlap, but arguments do in real programs
            variables = isinstance(region.root, ir.Variable)
            return any(not (variables and isinstance(root, ir.Variable)) for root in others)
        if write.kind and region.kinds is not None and write.kind not in region.kinds:
            return False
        own = self._entry.function.parameters
        return not all(root in own and _is_restrict(root) for root in others)

    def _of(self, frame: _Frame, value: ir.Value) -> Interval:
        if frame not in self._intervals:
            self._intervals[frame] = Intervals(
                self.math, self._layout, lambda v: self._leaf(frame, v)
            )
        return self._intervals[frame].of(value)

    def _in_stub(self, value: ir.Value) -> ir.Value:
        if value in (own := self._entry.function.parameters):
            return self._stub.parameters[own.index(value)]
        if isinstance(value, ir.Variable) and value.name in self._variables:
            return self._stub.module.globals[self._variables[value.name]]
        raise Unbounded

    def _base_and_offset(self, pointer: ir.Value) -> tuple[ir.Value, int]:
        if not (found := self._pointers.fixed(pointer)):
            raise Unbounded
        return found

    def _leaf(self, frame: _Frame, value: ir.Value) -> Interval:
        if isinstance(value, ir.Parameter) and frame.caller:
            if not (given := frame.argument(value)):
                raise Unbounded
            return self._of(*given)
        if not isinstance(value, ir.Instruction):
            return self.math.given(self._in_stub(value))
        root, offset = self._base_and_offset(value.address)
        while isinstance(root, ir.Parameter) and (given := frame.argument(root)):
            frame, (root, more) = given[0], self._base_and_offset(given[1])
            offset += more
        pointer, size = self._in_stub(root), bits_of(value.type) // 8
        if not value.is_plain_access or not self._is_readable(value, root, offset + size):
            raise Unbounded
        kind, start = self._kind(value), self.math.add(self.math.given(pointer), constant(offset))
        addresses = self._bytes_at(start, constant(size))
        self._loaded.append(_Region(root, frozenset([kind]) if kind else None, addresses))
        # What is absent is not used, so any bytes will do in its place.
        return self.math.given(self._read(value.type, pointer, offset))

    def _is_readable(self, load: ir.Instruction, root: ir.Value, end: int) -> bool:
        """Whether the stub may read what the function perhaps would not have."""
        if not isinstance(root, ir.Parameter):
            return True
        if "byval" in root.attributes:  # the stub has the bytes, but not the function's own copy
            return "readonly" in root.attributes or "readnone" in root.attributes
        is_first = load.block is self._entry.function.blocks[0]
        return self._is_fortran or is_first or end <= int(root.attributes.get("dereferenceable", 0))

    def _extent(self, write: _Write) -> Interval:
        if write.size is None:
            raise Unbounded
        size = write.size
        length = constant(size) if isinstance(size, int) else self._of(write.frame, size)
        return self._bytes_at(self._of(write.frame, write.address), length)

    def _keep_apart(self, region: _Region) -> None:
        extents: dict[frozenset[ir.Value], list[Interval]] = {}
        for write in self._writes:
            if self._may_reach(write, region):
                try:
                    extents.setdefault(frozenset(write.roots), []).append(self._extent(write))
                except Unbounded:
                    if not self._is_fortran:  # its standard forbids what cannot be checked
                        raise
        assert region.addresses
        for low, high in map(self.math.union, filter(None, extents.values())):
            below = self.math.at_most(Term(high.value, high.number + 1), region.addresses.low)
            above = self.math.at_most(region.addresses.high, Term(low.value, low.number - 1))
            self.math.conditions.append(self.math.binary("or", below, above))

    def protect_place(self, fold: Fold) -> None:
        """For Fortran, whose stub has the addresses of the value and its count."""
        math, own = self.math, self._entry.function.parameters
        passed, load = self._stub.passed, self._stub.build.load
        assert fold.place
        name = fold.place.root
        if not (root := own[name] if isinstance(name, int) else self._module.variable(name)):
            return
        slot = passed[fold.argument]
        start = math.given(load(ir.types.PTR, slot) if fold.indirect else slot)
        count = constant(fold.count)
        if fold.count_argument >= 0:
            count = math.given(load(ir.types.I64, passed[fold.count_argument]))
        addresses = self._bytes_at(start, math.scale(count, fold.type.size))
        self._check(_Region(root, None, addresses, is_folded=True))

    def _bytes_at(self, start: Interval, size: Interval) -> Interval:
        return self.math.add(start, Interval(Term(None), self.math.add(size, constant(-1)).high))

    def _check(self, region: _Region) -> None:
        try:
            self._keep_apart(region)
            for loaded in self._loaded:  # which grows meanwhile
                self._keep_apart(loaded)
            for condition in self.math.conditions:
                if condition not in self._checked:
                    self._checked.add(condition)
                    self._stub.may_fold = self.math.binary("and", self._stub.may_fold, condition)
        finally:
            # The next region may use none of these bounds, and then needs none of their conditions.
            self._intervals, self._loaded, self.math.conditions = {}, [], []

    def _addresses(self, fold: Fold) -> Interval:
        math, own = self.math, self._entry.function.parameters
        factors = fold.count_factors or [(fold.count_argument, 0, 1, 0)] * (
            fold.count_argument >= 0
        )
        size = constant(fold.type.size * (1 if factors else fold.count))
        for argument, _, scale, shift in factors:
            factor = math.scale(self._of(self._entry, own[argument]), scale)
            size = math.multiply(size, math.add(factor, constant(shift)))
        start = math.add(self._of(self._entry, own[fold.argument]), constant(fold.offset))
        return self._bytes_at(start, size)

    def _place_of(self, root: ir.Value) -> tuple[int, int]:
        """The argument of a kernel that holds this pointer, and its offset there."""
        own, offset = self._entry.function.parameters, 0
        if isinstance(root, ir.Instruction) and root.opcode == "load":
            root, offset = self._base_and_offset(root.address)
            if not (isinstance(root, ir.Parameter) and ir.copied_type(root)):
                raise Unbounded
        if root not in own:
            raise Unbounded
        return own.index(root), offset

    def protected(self, fold: Fold) -> Fold:
        """Returns the fold of memory with any check that it needs, or raises MayChange."""
        root = self._entry.function.parameters[fold.argument]
        if _is_restrict(root):
            return fold
        if self._obstacles:
            raise MayChange(f"the function {self._obstacles[0]}, which may write to it")
        region = _Region(root, _kinds_in(fold.type), is_folded=True)
        writes = [write for write in self._writes if self._may_reach(write, region)]
        with suppress(Unbounded):
            if self._entry.function.is_kernel:
                others = {each for write in writes for each in write.roots if each is not root}
                return replace(fold, writers=tuple(sorted(map(self._place_of, others))))
            if writes:
                region.addresses = self._addresses(fold)
                self._check(region)
            return fold
        raise MayChange("the function writes to memory that may be the same")
