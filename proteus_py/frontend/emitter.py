"""The state of lowering: a Unit for the module, and an Emitter for each function in it."""

import ast
import os
import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..core import abi
from .llvm import ir
from .products import Products
from .refusal import Place, Refusal
from .routine import Closure, Options, Routine
from .types import Origin, Type
from .values import IR_TYPES, Operand, Value, i64, static

# A check that something captured is unchanged: see `guard` in runtime/python/binding.h.
Guard = tuple[int, object, object, object]


@dataclass(frozen=True)
class Site:
    """Somewhere that a kernel prints or fails. The IR has only its number, so that moving code
    within a file changes no key."""

    place: Place
    values: Type  # a tuple
    text: Callable[..., str]  # of the values
    is_failure: bool


@dataclass(frozen=True)
class Lowered:
    function: Any
    result: Type
    stack_bytes: int
    given: Products
    returned: Products


@dataclass
class Unit:
    """One kernel's module, and what has been learnt about the kernel."""

    call: Callable[["Emitter", Value, Sequence[Value], dict[str, Value]], Value]
    is_kernel: bool
    line_info: bool
    pinned_block: tuple[int, ...] | None = None  # set once folded values are literals
    module: Any = field(default_factory=lambda: ir.Module(context=ir.Context()))
    functions: dict[Hashable, Lowered] = field(default_factory=dict)
    unfinished: set[Hashable] = field(default_factory=set)
    stack: list["Emitter"] = field(default_factory=list)
    routines: dict[object, Routine] = field(default_factory=dict)
    guards: dict[Hashable, Guard] = field(default_factory=dict)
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
    compile_unit: Any = None
    linked: list[Any] = field(default_factory=list)  # see KernelCode

    def constant(self, contents: bytes) -> Operand:
        if contents not in self.constants:
            type_ = ir.ArrayType(IR_TYPES["i8"], len(contents))
            variable = ir.GlobalVariable(self.module, type_, f"constant.{len(self.constants)}")
            variable.initializer = type_(bytearray(contents))
            variable.global_constant = variable.unnamed_addr = True
            variable.linkage, variable.align, variable.type = "private", 16, IR_TYPES["ptr"]
            self.constants[contents] = variable
        return self.constants[contents]

    def text(self) -> str:
        """The module's own text would name a target."""
        return "\n".join([*self.module._get_body_lines(), *self.module._get_metadata_lines()])


@dataclass
class Edge:
    """A path that has come to the end of `block`, which has no terminator yet."""

    block: Any
    variables: dict[str, Value]


@dataclass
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
        name = re.sub(r"[^A-Za-z0-9]+", "_", self.definition.name)
        self.function = define(unit, f"py.{name}.{len(unit.module.globals)}", parts)
        self.function.linkage = "internal"
        self.thread = self.function.args[0]
        self.ir = ir.IRBuilder(self.function.append_basic_block())
        # Inlining gives code that has no lines the line of its call, which suits the library's.
        place = self.definition.place(self.node)
        self._scope = None if place.is_ours else describe(unit, self.function, place)
        self._allocas = ir.IRBuilder(self.ir.block)
        start = self.function.append_basic_block()
        self._allocas.position_before(self.ir.branch(start))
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

    def external(self, name: str, result: str, *operands: Operand) -> Operand:
        """Calls an intrinsic of LLVM's, or a function that compiler/support.py defines."""
        function = self.unit.module.globals.get(name)
        if function is None:
            type_ = ir.FunctionType(IR_TYPES.get(result, result), [o.type for o in operands])
            function = ir.Function(self.unit.module, type_, name)
        return self.ir.call(function, operands)

    def offset(self, pointer: Operand, bytes_: Operand | int) -> Operand:
        index = i64(bytes_) if isinstance(bytes_, int) else bytes_
        return self.ir.gep(pointer, [index], inbounds=True, source_etype=IR_TYPES["i8"])

    def allocate(self, size: int) -> Operand:
        memory = self._allocas.alloca(ir.ArrayType(IR_TYPES["i8"], size))
        memory.type, memory.align = IR_TYPES["ptr"], 16
        self.stack_bytes += size + 16
        return memory

    def give(self, parts: Sequence[Operand]) -> None:
        """Ends the function, whose result is now known."""
        packed = ir.LiteralStructType([part.type for part in parts])(ir.Undefined)
        for number, part in enumerate(parts):
            packed = self.ir.insert_value(packed, part, number)
        self.ir.ret(packed)
        function = self.function
        function.ftype = ir.FunctionType(packed.type, function.ftype.args)
        function.type, function.return_value.type = function.ftype.as_pointer(), packed.type

    def require_kernel(self) -> None:
        if not self.unit.is_kernel:
            raise Refusal(
                "a function that is called from Python has no threads",
                "call it from a kernel, or pass it what it needs as arguments",
            )

    def slot(self, name: str, type_: str = "i64") -> Operand:
        self.unit.reads.add(name)
        return self.ir.load(self.offset(self.thread, abi.slot_offset(name)), typ=IR_TYPES[type_])


def define(unit: Unit, name: str, parts: Sequence[str]) -> Any:
    """A function of a thread and `parts`. Its result is set later, when it is known."""
    type_ = ir.FunctionType(IR_TYPES["void"], [IR_TYPES[part] for part in ("ptr", *parts)])
    function = ir.Function(unit.module, type_, name)
    for attribute in ("alwaysinline", "convergent", "nounwind"):
        function.attributes.add(attribute)
    return function


def describe(unit: Unit, function: Any, place: Place) -> Any:
    """Gives `function` a scope for line information, if that is wanted."""
    if not unit.line_info:
        return None
    module = unit.module
    folder, name = os.path.split(os.fsencode(place.file).decode(errors="replace"))
    file = module.add_debug_info("DIFile", {"filename": name, "directory": folder})
    if unit.compile_unit is None:
        members = {
            "language": ir.DIToken("DW_LANG_Python"),
            "file": file,
            "emissionKind": ir.DIToken("DebugDirectivesOnly"),
        }
        unit.compile_unit = module.add_debug_info("DICompileUnit", members, is_distinct=True)
        module.add_named_metadata("llvm.dbg.cu", unit.compile_unit)
        version = [IR_TYPES["i32"](2), "Debug Info Version", IR_TYPES["i32"](3)]
        module.add_named_metadata("llvm.module.flags", version)
    members = {
        "name": function.name,
        "linkageName": function.name.replace(".", "_"),
        "file": file,
        "line": place.node.lineno,
        "type": module.add_debug_info("DISubroutineType", {"types": module.add_metadata([])}),
        "unit": unit.compile_unit,
        "spFlags": ir.DIToken("DISPFlagDefinition"),
    }
    scope = module.add_debug_info("DISubprogram", members, is_distinct=True)
    function.set_metadata("dbg", scope)
    return scope


def locate(unit: Unit, scope: Any, line: int) -> Any:
    return unit.module.add_debug_info("DILocation", {"line": line, "scope": scope})
