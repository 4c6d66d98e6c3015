"""Cuts one function, with all that it uses, out of a unit.

What has state or an identity stays the program's own, and becomes an import. The rest is copied
under names that say nothing of the unit, so that an edit elsewhere leaves the excerpt as it was.
Few bodies are parsed on the way, since a function may use thousands of others.
"""

import re
from collections.abc import Container
from typing import NamedTuple

from proteus_py import ir

from .names import source_names
from .writes import is_only_read

SYMBOL = "pj_generic"
_REGIONS = (".omp_outlined", "..omp_par")  # in the names that clang and flang give them

_LARGEST_COPY = 1 << 16  # of a constant that the program has too; each job would carry it
_INTERPOSABLE = ("weak", "linkonce", "common", "extern_weak")
_BOUND_LOCALLY = {"dso_local", "hidden", "protected"}
_KEEPS_ITS_NAME = ("llvm.", "__nv_", "__proteus_shared_array")
_BUILTIN_VARIABLES = ("%struct.__cuda_builtin_", "%struct.__hip_builtin_", '%"struct.__HIP_Coord')
_CLASS_TABLES = ("_ZTV", "_ZTT", "_ZTC", "_ZTI", "_ZTS")
# These name the source file, or count into the program's profile.
_DROPPED_CALLS = ("llvm.var.annotation", "llvm.ptr.annotation", "llvm.instrprof.")
_FLAGS_OF_THE_LINK = ("PIE Level", "direct-access", "Code Model", "SDK Version", "Semantic")
_MANGLED_TYPE = re.compile(r'_ZTS[^"]*')
_PLACEHOLDER = "proteus_unlinked_"
_SHARED_MEMORY = 3
_ANY_BYTES = ir.types.array(0, ir.types.I8)


class Unspecializable(Exception):
    """The function has to stay generic. The text says why, and follows "because"."""


class Excerpt(NamedTuple):
    text: str
    imports: dict[str, str]  # from the unit's symbol to the excerpt's
    names: tuple[tuple[str, str], ...]  # as in a NativeCode

    def parsed(self) -> ir.Module:
        """Each call gives a new module, which the caller may edit."""
        return ir.parse_module(self.text)


def entry_of(excerpt: ir.Module) -> ir.Function:
    entry = excerpt.function(SYMBOL)
    assert entry
    return entry


def is_region(symbol: str) -> bool:
    """Whether the function is the body of an OpenMP parallel region."""
    return any(mark in symbol for mark in _REGIONS)


def is_device(module: ir.Module) -> bool:
    return module.triple.startswith(("nvptx", "amdgcn"))


def is_placeholder(function: ir.Function) -> bool:
    """Whether <proteus/link.h> leaves it for a link input to define."""
    marker = function.module.function(_PLACEHOLDER)
    return marker is not None and (marker, True) in function.direct_uses()


def _has_label(value: ir.Value) -> bool:
    return isinstance(value, ir.Composite) and (
        value.opening == "blockaddress(" or any(map(_has_label, value.operands))
    )


def obstacle_to_copying(function: ir.Function) -> str | None:
    for each in function.search("indirectbr", "blockaddress"):
        if each.opcode == "indirectbr" or any(map(_has_label, each.operands)):
            return "it takes the address of a label"
    if "presplitcoroutine" in function.attributes:
        return "it is a coroutine"
    return "it is naked" if "naked" in function.attributes else None


def _drop_source_annotations(function: ir.Function) -> None:
    for each in function.search(*_DROPPED_CALLS):
        if each.operation.startswith(_DROPPED_CALLS):
            each.replace_with(each.operands[0])  # a field's annotation returns its address
            each.erase()


def _number_type_identities(metadata: ir.Metadata) -> None:
    """Alias analysis names a local class after its place among the others in the unit."""
    numbers: dict[str, int] = {}

    def numbered(name: re.Match[str]) -> str:
        return f"type {numbers.setdefault(name[0], len(numbers))}"

    for node in metadata:
        metadata.set_operands(
            node, [_MANGLED_TYPE.sub(numbered, o) for o in metadata.operands(node)]
        )


def _read_by_calls(variable: ir.Variable) -> ir.Function:
    """A thread-local variable has an address in each thread, so its import is a function."""
    module, users = variable.module, variable.users
    variable.erase()
    accessor = module.declare(variable.name, ir.types.PTR, [], "nounwind willreturn memory(none)")
    accessor.result_attributes += "nonnull"
    for user in users:
        if not isinstance(user, ir.Instruction) or user.opcode == "phi":
            raise Unspecializable(f"of the way it uses the thread-local variable '{variable.name}'")
        address = ir.Builder.before(module, user).call(accessor)
        if isinstance(user, ir.Call) and user.operation == "llvm.threadlocal.address":
            address.result_attributes = user.result_attributes
            user.substitute(address)
        else:
            user.replace_operand(variable, address)
    return accessor


class _Copier:
    def __init__(self, entry: ir.Function, dispatched: Container[str], standalone: bool) -> None:
        self._unit, self._dispatched, self._standalone = entry.module, dispatched, standalone
        self._is_device, self._layout = is_device(self._unit), ir.DataLayout(self._unit)
        # Only a host function that runs inside its program shares its constants and functions.
        self._copies_all = standalone or self._is_device
        self._is_interposed = self._unit.metadata.flag("SemanticInterposition") == "i32 1"
        self._module = ir.Subset(self._unit)
        self._entry = self._module.symbol(entry.name)
        self._addressed: set[ir.Global] = set()  # used other than by a call
        self._copied: set[ir.Global] = set()  # with their bodies or values

    def _may_be_replaced(self, function: ir.Function) -> bool:
        """Whether the linker or the loader can put another body behind the calls of this one."""
        if function.linkage != "external" or _BOUND_LOCALLY.intersection(function.qualifiers):
            return function.linkage in _INTERPOSABLE
        # Of a shared library's other functions, clang assumes that it may inline what it sees.
        return self._is_interposed or "noinline" in function.attributes

    def _calls_entry(self, function: ir.Function) -> bool:
        seen, pending = set(), [function]
        while pending:
            for used, _ in pending.pop().direct_uses():
                if isinstance(used, ir.Function) and used.name not in seen:
                    seen.add(used.name)
                    pending.append(used)
        return self._entry.name in seen

    def _has_usable_body(self, function: ir.Function) -> bool:
        original = self._unit.function(function.name)
        if function is self._entry:
            return True
        if not original or not original.is_defined or is_placeholder(original):
            return False
        if self._copies_all:
            return True
        # An annotated callee has specializations of its own, unless each level of a recursion
        # would then ask for a new one.
        if function.name in self._dispatched and not self._calls_entry(original):
            return False
        return not self._may_be_replaced(function) and not obstacle_to_copying(function)

    def _has_usable_value(self, variable: ir.Variable) -> bool:
        value = variable.initializer
        if not value or variable.kind == "ifunc" or variable.is_thread_local:
            return False
        if variable.kind == "alias":
            return self._copies_all
        # With no program around it, nothing can replace a value that the source gives.
        is_given = self._standalone and not ir.is_zero(value) and value.spelling != "undef"
        if "externally_initialized" in variable.qualifiers and not is_given:
            return False
        if self._copies_all:
            if variable.kind == "constant" or variable.type.address_space == _SHARED_MEMORY:
                return True
            is_private = is_given or variable.is_local
            return is_private and is_only_read(self._unit.globals[variable.name])
        return (
            variable.kind == "constant"
            and self._layout.size(variable.value_type) <= _LARGEST_COPY
            and variable.linkage not in _INTERPOSABLE
            and not variable.name.startswith(_CLASS_TABLES)  # they lead to every virtual function
            and variable.value_type.text != "%struct.ident_t"  # OpenMP's record of a source line
        )

    def _explore(self) -> list[ir.Global]:
        """Returns all that the excerpt names, in the order in which it is reached."""
        order, seen = [self._entry], {self._entry}
        for value in order:
            if isinstance(value, ir.Function) and self._has_usable_body(value):
                _drop_source_annotations(value)
                uses = [(value.personality, False)] if value.personality else []
                uses += value.direct_uses()
            elif isinstance(value, ir.Variable) and self._has_usable_value(value):
                uses = [(used, False) for used in value.references()]
            else:
                continue
            self._copied.add(value)
            self._addressed.update(used for used, is_call in uses if not is_call)
            order += dict.fromkeys(used for used, _ in uses if used not in seen)
            seen.update(used for used, _ in uses)
        return order

    def _relink_function(self, function: ir.Function) -> bool:
        """Gives it its linkage in the excerpt, and returns whether it is an import."""
        personality, is_weak = function.personality, function.linkage == "extern_weak"
        function.roles = ("personality",) if personality else ()
        function.set_operands([personality] if personality else [])
        function.options = {}
        if function not in self._copied:
            function.drop_body()
            function.linkage = "extern_weak" if is_weak else "external"
            return not self._is_device and not function.intrinsic
        if function is self._entry:
            function.linkage = "external"
        elif function not in self._addressed or self._copies_all or is_region(function.name):
            function.linkage = "internal"
        else:  # this lets the optimizer inline the body, while the address stays the program's
            function.linkage = "available_externally"
        return function.linkage == "available_externally"

    def _relink_variable(self, variable: ir.Variable) -> bool:
        """The same for a variable."""
        is_shared, is_weak = (
            variable.type.address_space == _SHARED_MEMORY,
            variable.linkage == "extern_weak",
        )
        variable.options = {key: text for key, text in variable.options.items() if key == "align"}
        variable.attributes = ir.NO_ATTRIBUTES
        if variable.value_type.text.startswith(_BUILTIN_VARIABLES):
            # threadIdx and its kin have no storage, only methods.
            variable.initializer = ir.literal(variable.value_type, "zeroinitializer")
        elif variable not in self._copied:
            variable.initializer = None
        if variable.kind in ("alias", "ifunc"):
            variable.value_type = _ANY_BYTES
            variable.kind = "alias" if variable.initializer else "global"
        if not variable.initializer:
            variable.linkage = "extern_weak" if is_weak else "external"
            variable.kind = "global" if self._is_device else variable.kind
        elif not self._copies_all:
            variable.linkage = "available_externally"
        else:
            variable.linkage = "internal"
            if variable.kind != "alias":
                variable.kind = "global" if is_shared else "constant"
        return not (self._copies_all and (variable.initializer or is_shared))

    def _keep_own_address(self, name: str) -> None:
        """Calls stay inside the specialization, but the function's address is the program's."""
        users = self._entry.users
        address = self._module.add(ir.Variable(name, _ANY_BYTES))
        for user in users:
            is_call = isinstance(user, ir.Call) and user.callee is self._entry
            user.replace_operand(self._entry, address)
            if is_call:
                user.set_operand(-1, self._entry)

    def cut(self) -> Excerpt:
        module, entry, order = self._module, self._entry, self._explore()
        module.keep(order)
        ir.strip_debug_info(module, also=("srcloc",), named=["!llvm.errno.tbaa"])
        for flag in module.metadata.flags():
            if flag.startswith(_FLAGS_OF_THE_LINK):
                module.metadata.set_flag(flag, None)
        _number_type_identities(module.metadata)

        # The optimizer knows the C library by its names, so public imports keep theirs.
        public = {v.name for v in order if not v.is_local and v.spelling == f"@{v.name}"}
        imported = []
        for value in order:
            if isinstance(value, ir.Variable) and value.is_thread_local:
                public.discard(value.name)
                imported.append(_read_by_calls(value).name)
                continue
            value.qualifiers, value.metadata = (), []
            if isinstance(value, ir.Function):
                imported += [value.name] * self._relink_function(value)
            elif isinstance(value, ir.Variable):
                imported += [value.name] * self._relink_variable(value)
        imported += [entry.name] * (entry in self._addressed and not self._copies_all)
        imports = {s: s if s in public else f"pj_import_{n}" for n, s in enumerate(imported)}

        names: dict[str, str] = {}
        for value in order:
            is_variable = isinstance(value, ir.Variable)
            if value.name in imports:
                names |= {} if value.name in public else {value.name: imports[value.name]}
            elif (is_variable or value in self._copied) and not value.name.startswith(
                _KEEPS_ITS_NAME
            ):
                names[value.name] = f"pj_{'v' if is_variable else 'f'}{len(names)}"
        names.pop(own := entry.name, None)
        module.rename({module.globals[old]: new for old, new in names.items()} | {entry: SYMBOL})
        if own in imports:
            self._keep_own_address(imports[own])
        return Excerpt(module.print("pj_t"), imports, source_names(names))


def cut_out(
    entry: ir.Function, dispatched: Container[str] = (), standalone: bool = False
) -> Excerpt:
    """`dispatched` are the unit's annotated functions that are called through their stubs.
    A `standalone` excerpt will run with no program, so it imports only what it cannot copy."""
    return _Copier(entry, dispatched, standalone).cut()
