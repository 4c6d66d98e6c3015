"""The state of lowering: a Unit for the module, and an Emitter for each function in it."""

import ast
import os
import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...core import abi
from ..library import CHECKED
from ..model import ir
from ..model.fusion import Products
from ..model.types import Origin, Type
from ..model.values import IR_TYPES, Operand, Value, i64, static
from ..refusal import Place, Refusal
from ..source.program import Site
from ..source.reads import Reads
from ..source.routine import Closure, Options, Routine


class Lowered(NamedTuple):
    function: ir.Function
    result: Type
    stack_bytes: int
    given: Products
    returned: Products


@dataclass(eq=False, repr=False)
class Unit:
    """One kernel's module, and what has been learnt about the kernel."""

    call: Callable[["Emitter", Value, Sequence[Value], dict[str, Value]], Value]
    is_kernel: bool
    line_info: bool
    pinned_block: tuple[int, ...] | None = None  # set once folded values are literals
    module: ir.Module = field(default_factory=ir.Module)
    functions: dict[Hashable, Lowered] = field(default_factory=dict)
    unfinished: set[Hashable] = field(default_factory=set)
    stack: list["Emitter"] = field(default_factory=list)
    routines: dict[object, Routine] = field(default_factory=dict)
    outside: Reads = field(default_factory=Reads)
    captures: dict[int, tuple[object, Value]] = field(default_factory=dict)  # by id
    named: dict[str, object] = field(default_factory=dict)  # those that the user's code names
    tables: dict[int, tuple[Type, Type, list[Operand]]] = field(default_factory=dict)  # by id
    constants: dict[bytes, Operand] = field(default_factory=dict)
    sites: list[Site] = field(default_factory=list)
    shared: dict[Hashable, int] = field(default_factory=dict)  # sizes in bytes
    reads: set[str] = field(default_factory=set)  # slots
    written: dict[Origin, Place] = field(default_factory=dict)
    communicates: bool = False  # a thread may see what another wrote
    blockwise: bool = False
    logs: bool = False
    wants_pins: bool = False  # the size of an array is not a literal
    linked: list[Any] = field(default_factory=list)  # see KernelCode
    externals: list[Any] = field(default_factory=list)  # likewise
    inputs: list[Any] = field(default_factory=list)  # likewise

    def constant(self, contents: bytes) -> Operand:
        if contents not in self.constants:
            name = f"constant.{len(self.constants)}"
            self.constants[contents] = self.module.constant(name, contents)
        return self.constants[contents]

    def text(self) -> str:
        return str(self.module)


@dataclass(eq=False, repr=False)
class Edge:
    """A path that has come to the end of `block`, which has no terminator yet."""

    block: ir.Block
    variables: dict[str, Value]


@dataclass(eq=False, repr=False)
class Loop:
    breaks: list[Edge] = field(default_factory=list)
    continues: list[Edge] = field(default_factory=list)
    is_unrolled: bool = False


class Emitter:
    def __init__(
        self, unit: Unit, closure: Closure, options: Options, parts: Sequence[str]
    ) -> None:
        self.unit, self.closure, self.options = unit, closure, options
        self.definition = closure.definition
        self.node: ast.stmt | ast.expr = self.definition.node
        self.variables: dict[str, Value] = {}
        self.loops: list[Loop] = []
        self.returns: list[Edge] = []
        self.loop_types: dict[Hashable, dict[str, Type]] = {}
        self.stack_bytes = 0
        # The library's own integers fit, or wrap on purpose.
        self.is_checked = not self.definition.is_library or closure.outer in CHECKED
        name = re.sub(r"[^A-Za-z0-9]+", "_", self.definition.name)
        self.function = define(unit, f"py.{name}.{len(unit.module.globals)}", parts)
        self.function.linkage = "internal"
        self.thread = self.function.args[0]
        self.ir = ir.IRBuilder(self.function.append_basic_block())
        # Inlining gives code that has no lines the line of its call, which suits the library's.
        place = self.definition.place(self.node)
        self._scope = None if place.is_ours else describe(unit, self.function, place)
        self.ir.branch(start := self.function.append_basic_block())
        self.ir.position_at_end(start)
        self.move_to(self.node)

    def move_to(self, node: ast.stmt | ast.expr) -> None:
        self.node = node
        if self._scope:
            self.ir.debug_metadata = locate(self.unit, self._scope, node.lineno)

    @property
    def user(self) -> "Emitter":
        """That of the user's code, also while a routine of the library is being lowered."""
        return next((e for e in reversed(self.unit.stack) if not e.definition.is_ours), self)

    @property
    def place(self) -> Place:
        return self.user.definition.place(self.user.node)

    def call(self, function: Callable[..., object], *arguments: Value) -> Value:
        """Calls a Python function as the kernel would."""
        return self.unit.call(self, static(function), arguments, {})

    def external(
        self, name: str, result: str, *operands: Operand, flags: Sequence[str] = ()
    ) -> Operand:
        """Calls an intrinsic of LLVM's, or a function that the back end defines."""
        function = self.unit.module.globals.get(name)
        if function is None:
            function = self.unit.module.function(name, ir.Type(result), [o.type for o in operands])
        return self.ir.call(function, operands, flags)

    def offset(self, pointer: Operand, bytes_: Operand | int) -> Operand:
        index = i64(bytes_) if isinstance(bytes_, int) else bytes_
        return self.ir.gep(pointer, index, IR_TYPES["i8"], inbounds=True)

    def allocate(self, size: int) -> Operand:
        self.stack_bytes += size + 16
        return self.ir.alloca(self.function.blocks[0], size)

    def give(self, parts: Sequence[Operand]) -> None:
        """Ends the function, whose result is now known."""
        self.ir.ret(packed := self.ir.pack(parts))
        self.function.result = packed.type

    def require_kernel(self) -> None:
        if not self.unit.is_kernel:
            raise Refusal(
                "a function that is called from Python has no threads",
                "call it from a kernel, or pass it what it needs as arguments",
            )

    def slot(self, name: str, type_: str = "i64") -> Operand:
        self.unit.reads.add(name)
        return self.ir.load(self.offset(self.thread, abi.slot_offset(name)), typ=IR_TYPES[type_])


def define(unit: Unit, name: str, parts: Sequence[str]) -> ir.Function:
    """A function of a thread and `parts`. Its result is set later, when it is known."""
    function = unit.module.function(name, ir.VOID, [IR_TYPES[part] for part in ("ptr", *parts)])
    function.attributes = "alwaysinline convergent nounwind"
    return function


def describe(unit: Unit, function: ir.Function, place: Place) -> str | None:
    """Gives `function` a scope for line information, if that is wanted."""
    if not unit.line_info:
        return None
    note, named = unit.module.note, unit.module.named_notes
    from ...ir.syntax import quoted  # few kernels have line info, and the model is slow to import

    folder, name = map(quoted, os.path.split(os.fsencode(place.file).decode(errors="replace")))
    file = note(f"!DIFile(directory: {folder}, filename: {name})")
    if not named:
        named["llvm.dbg.cu"] = note(
            "distinct !DICompileUnit(emissionKind: DebugDirectivesOnly, "
            f"file: {file}, language: DW_LANG_Python)"
        )
        named["llvm.module.flags"] = note('!{ i32 2, !"Debug Info Version", i32 3 }')
    type_ = note(f"!DISubroutineType(types: {note('!{ }')})")
    scope = note(
        f"distinct !DISubprogram(file: {file}, line: {place.node.lineno}, "
        f'linkageName: "{function.name.replace(".", "_")}", name: "{function.name}", '
        f"spFlags: DISPFlagDefinition, type: {type_}, unit: {named['llvm.dbg.cu']})"
    )
    function.attributes += f" !dbg {scope}"
    return scope


def locate(unit: Unit, scope: str, line: int) -> str:
    return ", !dbg " + unit.module.note(f"!DILocation(line: {line}, scope: {scope})")
