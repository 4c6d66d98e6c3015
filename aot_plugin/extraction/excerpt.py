"""Cuts one function, with all that it uses, out of a unit.

What has state or an identity stays the program's own, and becomes an import. The rest is copied
under names that say nothing of the unit, so that an edit elsewhere leaves the excerpt as it was.
"""

import re
from collections.abc import Callable, Container
from dataclasses import dataclass

from proteus_py.core.ir_syntax import plain_name

from .ir_text import OPENMP_REGION, Function, Module, Variable, names_in, references, rename
from .layout import size_of
from .metadata import module_flags, nodes_used_by, without_debug_attachments
from .names import source_names
from .placeholders import is_placeholder
from .writes import is_only_read

SYMBOL = "pj_generic"

_LARGEST_COPY = 1 << 16  # of a constant that the program has too; each job would carry it
_INTERPOSABLE = {"weak", "linkonce", "common", "extern_weak"}
_LOCAL = {"private", "internal"}
_KEEPS_ITS_NAME = ("@llvm.", "@__nv_", "@__proteus_shared_array")
_BUILTIN_VARIABLES = ("%struct.__cuda_builtin_", "%struct.__hip_builtin_", '%"struct.__HIP_Coord')
_ZERO = re.compile(r"zeroinitializer|null|undef|0|0\.0+e\+00")
_CLASS_TABLES = re.compile(r'@"?_ZT[VTCIS]')
# These name the source file, or count into the program's profile.
_DROPPED_CALLS = re.compile(r"^  call void @llvm\.(?:var\.annotation|instrprof\.).*\n", re.M)
_FIELD_ANNOTATIONS = re.compile(r"call ptr @llvm\.ptr\.annotation[\w.]*\((ptr [^,]+),.*")
_SOURCE_OFFSETS = re.compile(r", !srcloc !\d+")
_TYPE_IDENTITIES = re.compile(r'_ZTS[^"]*')
_FLAGS_OF_THE_LINK = re.compile(r'!"(?:PIE Level|direct-access|Code Model|SDK Version|Semantic)')


class Unspecializable(Exception):
    """The function has to stay generic. The text says why, and follows "because"."""


@dataclass(frozen=True)
class Excerpt:
    text: str
    imports: dict[str, str]  # from the unit's symbol to the excerpt's
    names: tuple[tuple[str, str], ...]  # as in a NativeCode


def obstacle_to_copying(module: Module, function: Function) -> str | None:
    if "indirectbr " in function.body or "blockaddress(" in function.body:
        return "it takes the address of a label"
    if module.has_attribute(function, "presplitcoroutine"):
        return "it is a coroutine"
    if module.has_attribute(function, "naked"):
        return "it is naked"
    return None


def _may_be_replaced(module: Module, function: Function) -> bool:
    """Whether the linker or the loader can put another body behind the calls of this one."""
    linkage = set(function.header.linkage)
    if linkage & _INTERPOSABLE:
        return True
    if linkage:  # it is local, or all of its definitions are the same
        return False
    # Of a shared library's other functions, clang assumes that it may inline what it sees.
    flags = (module.metadata[flag] for flag in module_flags(module))
    is_semantic = any('!"SemanticInterposition", i32 1' in flag for flag in flags)
    return is_semantic or module.has_attribute(function, "noinline")


def _clean_body(function: Function) -> str:
    body = _SOURCE_OFFSETS.sub("", without_debug_attachments(function.body))
    return _FIELD_ANNOTATIONS.sub(r"getelementptr i8, \1, i64 0", _DROPPED_CALLS.sub("", body))


def _header(function: Function, keyword: str, is_definition: bool) -> str:
    header = function.header
    arguments = [argument.text for argument in header.arguments] + ["..."] * header.is_variadic
    wanted = r"#\d+| personality ptr @\S+" if is_definition else r"#\d+"
    rest = " ".join(re.findall(wanted, header.rest))
    return f"{keyword} {header.result} {function.symbol}({', '.join(arguments)}) {rest}"


class _Cutter:
    def __init__(
        self, module: Module, entry: Function, dispatched: Container[str], standalone: bool
    ) -> None:
        self._module, self._entry, self._dispatched = module, entry, dispatched
        self._standalone = standalone
        # Only a host function that runs inside its program shares its constants and functions.
        self._copies_all = standalone or module.is_device
        self._order = [entry.symbol]
        self._addressed: set[str] = set()  # used other than by a call
        self._bodies: dict[str, str] = {}
        self._imports: list[str] = []

    def _visit(self, text: str) -> None:
        for symbol, is_call in references(text):
            if not is_call:
                self._addressed.add(symbol)
            if symbol not in self._bodies:
                self._bodies[symbol] = ""
                self._order.append(symbol)

    def _calls_entry(self, function: Function) -> bool:
        seen, pending = set(), [function]
        while pending:
            for symbol, _ in pending.pop().references:
                if symbol in self._module.functions and symbol not in seen:
                    seen.add(symbol)
                    pending.append(self._module.functions[symbol])
        return self._entry.symbol in seen

    def _has_usable_body(self, function: Function) -> bool:
        if function is not self._entry and is_placeholder(function):
            return False
        if function is self._entry or self._copies_all:
            return function.is_defined
        if not function.is_defined or _may_be_replaced(self._module, function):
            return False
        # An annotated callee has specializations of its own, unless each level of a recursion
        # would then ask for a new one.
        if function.symbol in self._dispatched and not self._calls_entry(function):
            return False
        return obstacle_to_copying(self._module, function) is None

    def _has_usable_value(self, symbol: str, variable: Variable) -> bool:
        if not variable.initializer or variable.kind == "ifunc" or variable.is_thread_local:
            return False
        if variable.kind == "alias":
            return self._copies_all
        # With no program around it, nothing can replace a value that the source gives.
        is_given = self._standalone and not _ZERO.fullmatch(variable.initializer)
        if "externally_initialized" in variable.qualifiers and not is_given:
            return False
        if self._copies_all:
            is_private = is_given or bool(_LOCAL.intersection(variable.linkage))
            is_fixed = variable.kind == "constant" or variable.address_space == "addrspace(3) "
            return is_fixed or (is_private and is_only_read(self._module, symbol))
        return (
            variable.kind == "constant"
            and size_of(self._module, variable.type) <= _LARGEST_COPY
            and not _INTERPOSABLE.intersection(variable.linkage)
            and not _CLASS_TABLES.match(symbol)  # which would bring every virtual function along
            and variable.type != "%struct.ident_t"  # OpenMP's record of a line in the source
        )

    def _read_thread_locals_by_calls(self, body: str) -> str:
        """Their addresses differ between threads, so the import is a function that gives one."""
        module = self._module
        variables = {symbol for symbol, _ in references(body) if symbol in module.variable_lines}
        per_thread = {symbol for symbol in variables if module.variable(symbol).is_thread_local}
        if not per_thread:
            return body
        lines = []
        for number, line in enumerate(body.split("\n")):
            used = sorted(per_thread.intersection(names_in(line)))
            line = re.sub(r"@llvm\.threadlocal\.address\.p0\(ptr [^@]*(@.*)\)", r"\1()", line)
            for index, symbol in enumerate(s for s in used if f"{s}()" not in line):
                if re.search(rf"= phi |(?:getelementptr[\w ]*|ptrtoint) \([^)]*{symbol}", line):
                    name = plain_name(symbol)
                    raise Unspecializable(f"of the way it uses the thread-local variable '{name}'")
                lines.append(f"  %thread.{number}.{index} = call ptr {symbol}()")
                line = rename(line, {symbol: f"%thread.{number}.{index}"})
            lines.append(line)
        return "\n".join(lines)

    def _explore(self) -> None:
        self._bodies[self._entry.symbol] = ""
        for symbol in self._order:
            if function := self._module.functions.get(symbol):
                if self._has_usable_body(function):
                    self._bodies[symbol] = self._read_thread_locals_by_calls(_clean_body(function))
                    self._visit(_header(function, "define", True))
            elif self._has_usable_value(symbol, variable := self._module.variable(symbol)):
                self._bodies[symbol] = variable.initializer
            self._visit(self._bodies[symbol])

    def _function_text(self, function: Function) -> str:
        symbol, body = function.symbol, self._bodies[function.symbol]
        if not body:
            if not self._module.is_device and not symbol.startswith("@llvm."):
                self._imports.append(symbol)
            is_weak = "extern_weak" in function.header.linkage
            return _header(function, "declare extern_weak" if is_weak else "declare", False)
        keyword = "define internal"
        if function is self._entry:
            keyword = "define"
        elif symbol in self._addressed and not (self._copies_all or OPENMP_REGION in symbol):
            # This lets the optimizer inline the body, while the address stays the program's.
            keyword = "define available_externally"
            self._imports.append(symbol)
        return f"{_header(function, keyword, True)} {{\n{body}"

    def _variable_text(self, symbol: str) -> str:
        variable, value = self._module.variable(symbol), self._bodies[symbol]
        space, type_, kind = variable.address_space, variable.type, variable.kind
        is_shared = space == "addrspace(3) "
        if variable.is_thread_local:
            self._imports.append(symbol)
            return f"declare nonnull ptr {symbol}() nounwind willreturn memory(none)"
        if type_.startswith(_BUILTIN_VARIABLES):
            value = "zeroinitializer"  # threadIdx and its kin have no storage, only methods
        if kind == "alias" and value:
            return f"{symbol} = internal alias [0 x i8], {value}"
        if kind in ("alias", "ifunc"):
            type_, kind = "[0 x i8]", "global"
        if not (self._copies_all and (value or is_shared)):
            self._imports.append(symbol)
        if not value:
            linkage = "extern_weak" if "extern_weak" in variable.linkage else "external"
            kind = "global" if self._module.is_device else kind
        elif self._copies_all:
            linkage, kind = "internal", "global" if is_shared else "constant"
        else:
            linkage = "available_externally"
        return f"{symbol} = {linkage} {space}{kind} {type_} {value}{variable.alignment}"

    def _names(self) -> dict[str, str]:
        names = {}
        for symbol in self._order:
            function = self._module.functions.get(symbol)
            variable = None if function else self._module.variable(symbol)
            if symbol in self._imports:
                linkage = function.header.linkage if function else variable and variable.linkage
                is_public = not _LOCAL.intersection(linkage or ()) and not symbol.startswith('@"')
                # The optimizer knows the C library by its names.
                if not is_public or (variable and variable.is_thread_local):
                    names[symbol] = f"@pj_import_{self._imports.index(symbol)}"
            elif not symbol.startswith(_KEEPS_ITS_NAME) and (variable or self._bodies[symbol]):
                names[symbol] = f"@pj_{'f' if function else 'v'}{len(names)}"
        return names

    def cut(self) -> Excerpt:
        self._explore()
        functions, entry = self._module.functions, self._entry.symbol
        parts = [
            self._function_text(functions[symbol])
            if symbol in functions
            else self._variable_text(symbol)
            for symbol in self._order
        ]
        has_own_address = entry in self._addressed and not self._copies_all
        if has_own_address:
            self._imports.append(entry)
        names = self._names()
        known = source_names({symbol: name for symbol, name in names.items() if symbol != entry})
        if has_own_address:
            parts.append(f"{entry} = external global [0 x i8]")
        else:
            names[entry] = f"@{SYMBOL}"
        text = _complete(self._module, "\n".join(parts))
        types = (name for name in dict.fromkeys(names_in(text)) if name in self._module.types)
        names.update((name, f"%pj_t{index}") for index, name in enumerate(types))
        imports = {symbol: names.get(symbol, symbol) for symbol in self._imports}
        return Excerpt(rename(text, names, {entry: f"@{SYMBOL}"}), imports, known)


def _numbered() -> Callable[[re.Match[str]], str]:
    numbers: dict[str, int] = {}
    return lambda found: f"type {numbers.setdefault(found[0], len(numbers))}"


def _complete(module: Module, code: str) -> str:
    """Adds the target, types, attributes and metadata that the code refers to."""
    flags = [f for f in module_flags(module) if not _FLAGS_OF_THE_LINK.search(module.metadata[f])]
    named = [f"!llvm.module.flags = !{{{', '.join(flags)}}}"]
    named += [f"{n} = {module.metadata[n]}" for n in ("!llvm.errno.tbaa",) if n in module.metadata]
    # Alias analysis names a local class after its place among the others in the unit.
    nodes = "\n".join(nodes_used_by(module, "\n".join([code, *named])))
    nodes = _TYPE_IDENTITIES.sub(_numbered(), nodes)
    groups = dict.fromkeys(re.findall(r'"[^"]*"|(#\d+)', code))
    attributes = [f"attributes {g} = {{ {module.attributes[g]} }}" for g in groups if g]
    types = [name for name in dict.fromkeys(names_in(code)) if name in module.types]
    for name in types:
        types += [
            inner for inner in dict.fromkeys(names_in(module.types[name])) if inner not in types
        ]
    definitions = [f"{name} = type {module.types[name]}" for name in types]
    return "\n".join([*module.target, *definitions, code, *attributes, *named, nodes])


def cut_out(
    module: Module, entry: Function, dispatched: Container[str], standalone: bool = False
) -> Excerpt:
    """`dispatched` are the unit's annotated functions that are called through their stubs.
    A `standalone` excerpt will run with no program, so it imports only what it cannot copy."""
    return _Cutter(module, entry, dispatched, standalone).cut()
