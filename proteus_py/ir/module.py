"""Modules, and the functions and variables in them.

A unit of C++ may have thousands of functions, of which few matter. So each global keeps its text
until one of its fields is read, and a function's body stays text until its blocks are.
"""

import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, TypeVar

from .attributes import NO_ATTRIBUTES, Attributes
from .instructions import Block, Call, Instruction, Unknown
from .metadata import Metadata
from .syntax import (
    global_uses,
    has_indirect_call,
    references,
    spelled,
    unquoted,
    with_references_renamed,
)
from .types import PTR, VOID, Type, pointer
from .values import Composite, Constant, User, Value

_TYPE_SUFFIXES = re.compile(r"(?:\.(?:(?:nx)?v\d+)?(?:[ifp]\d+|bf16|ppcf128))+$")
_SUBPROGRAM = re.compile(r' !dbg (![0-9]+)[^"]*$')
_G = TypeVar("_G", bound="Global")


@functools.lru_cache(maxsize=1024)
def _intrinsic(name: str) -> str:
    return _TYPE_SUFFIXES.sub("", name) if name.startswith("llvm.") else ""


class Global(User, Constant):
    """`text` is its first line, until that is parsed."""

    linkage: str
    qualifiers: tuple[str, ...]  # such as dso_local, hidden, thread_local and unnamed_addr
    options: dict[str, str]  # the text that follows `section`, `comdat`, `align` and the like
    metadata: list[tuple[str, str]]

    text = ""
    module: "Module"
    _parse_text: Callable[[Any, str], None]

    def __init__(self, name: str, linkage: str) -> None:
        super().__init__(PTR, name)
        self.spelling, self.linkage = spelled(name), linkage
        self.qualifiers, self.options, self.metadata = (), {}, []

    @classmethod
    def unparsed(cls: type[_G], spelling: str, text: str, parse: Callable[[_G, str], None]) -> _G:
        self = cls.__new__(cls)
        name = unquoted(spelling[1:])
        vars(self).update(name=name, spelling=spelling, _users={}, _parse_text=parse, text=text)
        return self

    def parse(self) -> None:
        if text := vars(self).pop("text", ""):
            self._parse_text(self, text)

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if not self.text:
                raise AttributeError(name)
            self.parse()
            return getattr(self, name)

        def __setattr__(self, name, value):
            self.parse()
            super().__setattr__(name, value)

    @property
    def is_defined(self) -> bool:
        raise NotImplementedError

    @property
    def is_local(self) -> bool:
        return self.linkage in ("private", "internal")

    @property
    def users(self) -> list[User]:
        for other in list(self.module.globals.values()):
            other.parse_uses_of(self.spelling)
        return super().users

    def parse_uses_of(self, spelling: str) -> None:
        if spelling in self.text:
            self.parse()

    def references(self) -> "list[Global]":
        """The globals that it uses, each once, in order. No function's body is parsed for it."""
        self.parse()
        return list(dict.fromkeys(g for each in self.operands for g in globals_in(each)))

    def rename(self, name: str) -> None:
        self.module.rename({self: name})

    def erase(self) -> None:
        """Nothing may use it any more."""
        self.set_operands(())
        self.module.respell_in_metadata({self.spelling: "poison"})
        del self.module.globals[self.name]


def globals_in(value: Value) -> Iterator[Global]:
    """The value itself, or those in a constant."""
    if isinstance(value, Global):
        yield value
    elif isinstance(value, Composite):
        for each in value.operands:
            yield from globals_in(each)


class Variable(Global):
    """A global variable, an alias or an ifunc."""

    kind: str  # global, constant, alias or ifunc
    value_type: Type
    attributes: Attributes

    def __init__(
        self,
        name: str,
        value_type: Type,
        initializer: Value | None = None,
        kind: str = "global",
        linkage: str = "external",
        address_space: int = 0,
    ) -> None:
        super().__init__(name, linkage)
        self.type, self.value_type, self.kind = pointer(address_space), value_type, kind
        self.initializer, self.attributes = initializer, NO_ATTRIBUTES

    @property
    def initializer(self) -> Value | None:
        """Of an alias, what it stands for."""
        self.parse()
        return self.operands[0] if self.operands else None

    @initializer.setter
    def initializer(self, value: Value | None) -> None:
        self.set_operands([value] if value else [])

    @property
    def is_defined(self) -> bool:
        return self.initializer is not None

    @property
    def is_thread_local(self) -> bool:
        return any(each.startswith("thread_local") for each in self.qualifiers)


class Parameter(Value):
    parsed_for: "Function | None" = None

    def __init__(self, type_: Type, name: str = "", attributes: Attributes = NO_ATTRIBUTES) -> None:
        super().__init__(type_, name)
        self.attributes = attributes

    @property
    def users(self) -> list[User]:
        if self.parsed_for:
            self.parsed_for.parse_body()
        return super().users


class Function(Global):
    """`body` is the text between its braces, until that is parsed."""

    convention: str
    result: Type
    result_attributes: Attributes
    parameters: list[Parameter]
    is_variadic: bool
    attributes: Attributes
    roles: tuple[str, ...]  # of its operands: personality, prefix or prologue

    body = ""
    is_implicit = False  # LLVM declares an intrinsic that is called, from the types of the call
    _blocks: list[Block]
    _parse_body: Callable[["Function", str], list[Block]]

    def __init__(
        self,
        name: str,
        result: Type = VOID,
        parameters: Sequence[Parameter] = (),
        attributes: Attributes | str = NO_ATTRIBUTES,
        linkage: str = "external",
    ) -> None:
        super().__init__(name, linkage)
        self.convention, self.result, self.result_attributes = "", result, NO_ATTRIBUTES
        self.parameters, self.is_variadic = list(parameters), False
        self.attributes, self.roles, self._blocks = NO_ATTRIBUTES + attributes, (), []

    def set_body(self, text: str, parse: Callable[["Function", str], list[Block]]) -> None:
        vars(self).update(body=text, _parse_body=parse, _blocks=[])

    @property
    def intrinsic(self) -> str:
        """Its name with no types at the end, such as "llvm.smin"; empty for other functions."""
        return _intrinsic(self.name)

    @property
    def blocks(self) -> list[Block]:
        """The entry block comes first. The list may be changed."""
        self.parse_body()
        return self._blocks

    def parse_body(self) -> None:
        if text := self.body:
            self.body = ""
            self._blocks = self._parse_body(self, text)

    @property
    def is_defined(self) -> bool:
        return bool(self.body or self._blocks)

    @property
    def is_kernel(self) -> bool:
        if self.text and "_kernel " not in self.text:
            return False
        return self.convention in ("ptx_kernel", "amdgpu_kernel")

    @property
    def is_strong(self) -> bool:
        """Whether it is the program's one definition of its symbol. Most functions of C++ are not,
        and their headers are not parsed for it."""
        if self.text.startswith(("define linkonce_odr ", "define internal ")):
            return False
        return self.is_defined and self.linkage == "external"

    @property
    def personality(self) -> Global | None:
        given = dict(zip(self.roles, self.operands, strict=True)).get("personality")
        return next(globals_in(given), None) if given else None

    @property
    def subprogram(self) -> str:
        """The node of its debug info, or "". The header is not parsed for it."""
        if self.text:
            return found[1] if (found := _SUBPROGRAM.search(self.text)) else ""
        return dict(self.metadata).get("dbg", "")

    @property
    def size(self) -> int:
        """About the number of its instructions and blocks. The body is not parsed for it."""
        if self.body:
            return self.body.count("\n") - self.body.count("\n\n")
        return len(self._blocks) + sum(1 for _ in self.instructions())

    def instructions(self) -> list[Instruction]:
        return [each for block in self.blocks for each in block]

    def mentions(self, word: str) -> bool:
        """False only if no instruction has this opcode, type, flag or callee, which lets a pass
        leave the body unparsed."""
        return word in self.body if self.body else bool(self._blocks)

    def has_flag(self, flag: str) -> bool:
        """Whether any instruction has this flag of fast math. The body is not parsed for it."""
        if self.body and '"' not in self.body:
            return f" {flag} " in self.body or " fast " in self.body
        is_possible = self.mentions(flag) or self.mentions("fast")
        return is_possible and any(flag in each.flags for each in self.instructions())

    def search(self, *words: str) -> list[Instruction]:
        """Its instructions, or none if it `mentions` none of the words."""
        return self.instructions() if any(map(self.mentions, words)) else []

    def attachments(self, kind: str) -> list[str]:
        """That kind of metadata, of each instruction that has it. The body is not parsed for it."""
        if self.body:
            return re.findall(rf", !{re.escape(kind)} (![0-9]+)", self.body)
        return [each.metadata[kind] for each in self.instructions() if kind in each.metadata]

    def parse_uses_of(self, spelling: str) -> None:
        if self.text and self.text.count("@") > 1:  # it has a personality
            self.parse()
        if spelling in self.body:
            self.parse_body()

    def uses(self) -> list[Global]:
        """The globals in its body, once for each use, in order. The body is not parsed for it."""
        if self.body:
            names = (unquoted(each[1:]) for each in references(self.body) if each[0] == "@")
            return list(map(self.module.symbol, names))
        return [
            used
            for each in self.instructions()
            for operand in (
                (each.callee, *each.operands[:-1]) if isinstance(each, Call) else each.operands
            )
            for used in globals_in(operand)
        ]

    def direct_uses(self) -> list[tuple[Global, bool]]:
        """Each global that its code uses, with whether that use is a call of it. One that is both
        called and addressed comes twice. The body is not parsed for it."""
        if self.body:
            return [(self.module.symbol(name), called) for name, called in global_uses(self.body)]
        found: list[tuple[Global, bool]] = []
        for each in self.instructions():
            operands = () if isinstance(each, Unknown) and each.is_debug_record else each.operands
            if isinstance(each, Call) and isinstance(each.callee, Global):
                found.append((each.callee, True))
                operands = operands[:-1]
            found += ((used, False) for operand in operands for used in globals_in(operand))
        return list(dict.fromkeys(found))

    @property
    def has_indirect_call(self) -> bool:
        """The body is not parsed for it."""
        if self.body:
            return has_indirect_call(self.body)
        calls = (each for each in self.instructions() if isinstance(each, Call))
        return not all(isinstance(call.callee, Constant) for call in calls)

    def references(self) -> list[Global]:
        return list(dict.fromkeys([*super().references(), *self.uses()]))

    def calls(self) -> list[Call]:
        """Those whose callee it is."""
        return [user for user in self.users if isinstance(user, Call) and user.callee is self]

    def drop_body(self) -> None:
        """Makes it a declaration."""
        self.body, self.linkage, self.roles, self.metadata = "", "external", (), []
        self.options.pop("comdat", None)
        for each in [self, *self.instructions()]:
            each.set_operands(())
        self._blocks = []

    def erase(self) -> None:
        self.drop_body()
        super().erase()

    def move_body(self, name: str) -> "Function":
        """Adds a function with the same header, which takes the body, parsed or not, and the
        parameters. This one keeps its uses, and is left to get new parameters and blocks."""
        self.parse()
        moved = Function.__new__(Function)
        own = {"name": name, "spelling": spelled(name), "_users": {}, "operands": ()}
        vars(moved).update(vars(self), **own, options={**self.options}, metadata=[*self.metadata])
        moved.set_operands(self.operands)
        for each in moved.parameters:
            each.parsed_for = moved
        self.body, self._blocks, self.parameters = "", [], []
        return self.module.add(moved)

    def clone(
        self, name: str, replaced: Mapping[Value, Value] = MappingProxyType({})
    ) -> "tuple[Function, dict[Value, Value]]":
        """Returns a copy that is in no module, and the copy of each local value."""
        own = [Parameter(each.type, each.name, each.attributes) for each in self.parameters]
        copy = Function(name, self.result, own, self.attributes, self.linkage)
        for field in (
            "type",
            "qualifiers",
            "convention",
            "result_attributes",
            "is_variadic",
            "roles",
        ):
            setattr(copy, field, getattr(self, field))
        copy.options, copy.metadata = dict(self.options), list(self.metadata)
        copy.set_operands([replaced.get(each, each) for each in self.operands])
        copies: dict[Value, Value] = {**dict(zip(self.parameters, own, strict=True)), **replaced}
        for block in self.blocks:
            copies[block] = new = Block(block.name)
            copy.blocks.append(new)
            for each in block:
                copies[each] = new.insert(each.clone(copies))
        for each in copy.instructions():  # a use may come before its definition
            if not copies.keys().isdisjoint(each.operands):
                each.set_operands([copies.get(operand, operand) for operand in each.operands])
        return copy, copies


class Module:
    def __init__(self, triple: str = "", data_layout: str = "") -> None:
        self.triple, self.data_layout = triple, data_layout
        self.source_filename = ""
        self.assembly: list[str] = []  # the lines of `module asm`
        self.types: dict[str, str] = {}  # from a name with its % to the text of its fields
        self.comdats: dict[str, str] = {}  # from a name with its $ to its kind
        self.globals: dict[str, Global] = {}
        self.attribute_groups: dict[str, str] = {}  # unparsed text refers to these
        self.metadata = Metadata()

    @property
    def functions(self) -> list[Function]:
        return [each for each in self.globals.values() if isinstance(each, Function)]

    @property
    def definitions(self) -> list[Function]:
        return [each for each in self.functions if each.is_defined]

    @property
    def variables(self) -> list[Variable]:
        return [each for each in self.globals.values() if isinstance(each, Variable)]

    def function(self, name: str) -> Function | None:
        return found if isinstance(found := self.globals.get(name), Function) else None

    def variable(self, name: str) -> Variable | None:
        return found if isinstance(found := self.globals.get(name), Variable) else None

    def add(self, value: _G) -> _G:
        if self.globals.setdefault(value.name, value) is not value:
            raise ValueError(f"the module already has {value.spelling}")
        vars(value)["module"] = self
        return value

    def declare(
        self, name: str, result: Type, parameters: Sequence[Type], attributes: str = ""
    ) -> Function:
        """The function of that name, which is declared so unless the module has it."""
        own = list(map(Parameter, parameters))
        return self.function(name) or self.add(Function(name, result, own, attributes))

    def symbol(self, name: str) -> Global:
        """The global of that name. An intrinsic needs no declaration, and no types in its name."""
        if name not in self.globals and name.startswith("llvm."):
            self.add(Function(name)).is_implicit = True
        return self.globals[name]

    def rename(self, names: Mapping[Global, str]) -> None:
        """Names may be exchanged. Text that is not parsed yet stays so."""
        if not names:
            return
        order = list(self.globals.values())
        if len({names.get(each, each.name) for each in order}) < len(order):
            raise ValueError("two globals would have one name")
        spellings = {each.spelling: spelled(name) for each, name in names.items()}
        for each in order:
            fields = vars(each)
            for field in ("text", "body"):
                if field in fields and (
                    len(names) > 8 or any(s in fields[field] for s in spellings)
                ):
                    fields[field] = with_references_renamed(fields[field], spellings)
        self.respell_in_metadata(spellings)
        for each, name in names.items():
            vars(each).update(name=name, spelling=spelled(name))
            for call in list(each._users or ()):
                if isinstance(call, Call):
                    call.set_operands(call.operands)  # it may have become an intrinsic's
        self.globals = {each.name: each for each in order}

    def merge(self, declaration: Global, name: str) -> None:
        """Renames it. If that name is taken, its uses go to the global that has the name."""
        if (other := self.globals.get(name)) is None:
            self.rename({declaration: name})
        elif other is not declaration:
            declaration.replace_with(other)
            declaration.erase()

    def respell_in_metadata(self, spellings: Mapping[str, str]) -> None:
        for name, text in self.metadata.items():
            if "@" in text:
                self.metadata[name] = with_references_renamed(text, spellings)
