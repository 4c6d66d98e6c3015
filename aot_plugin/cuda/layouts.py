"""Whether nvcc and clang agree on the layout of each type that a kernel's code can name.

They agree on C++'s own rules. Those leave closures and long double to the compiler, and a kernel
may read one through any pointer or buffer, so its parameters do not tell.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property

from proteus_py import ir

from ..extraction.debug_info import DebugInfo
from ..sources.unit import marked_path

# For each file and line, the members of the lambdas that start there, in nvcc's order.
Captures = Mapping[str, Sequence[Sequence[str]]]

_TYPE_FIELDS = ("baseType", "elements", "templateParams", "type", "types", "var", "value")
_DESCRIBING = ("DISubprogram", "DILocalVariable", "DIGlobalVariableExpression")
_STRUCT = re.compile(r'%"?(?:struct|class|union)\.(?:.*?::)?(\w+)(?:[.", )]|$)')
_HOLDERS = {f"DW_TAG_{tag}" for tag in ("member", "pointer_type", "reference_type", "array_type")}


def captures_in(declarations: str) -> Captures:
    """From the C declarations that nvcc makes of device code."""
    pattern = r'^# (\d+) "(.*)"[ \d]*\nstruct (?:__align__\(\d+\) )?\w*Ul\w* \{([^{}]*)\}'
    closures = defaultdict(list)
    for line, file, body in re.findall(pattern, declarations, re.MULTILINE):
        declared = re.sub(r"(?m)^#.*", "", body).split(";")[:-1]
        members = [member for member in declared if "__nv_no_debug_dummy" not in member]
        closures[f"{os.path.basename(marked_path(file))}:{line}"].append(
            [_declared(m) for m in members]
        )
    return dict(closures)


def _declared(declaration: str) -> str:
    """The name in `int *p`, `float a[2]` or `void (*f)(int)`."""
    if re.search(r"(?<!void \*)\b__T\d+$", declaration):
        return "this"  # which has no name; nor has the pointer that a __host__ lambda ends with
    found = re.search(r"(\w+)\s*(?:[)\[]|$)", declaration.strip())
    return found[1] if found else ""


def _reached(start: Iterable[str], step: Callable[[str], set[str]]) -> set[str]:
    reached, fresh = set[str](), set(start)
    while fresh:
        reached |= fresh
        fresh = set[str]().union(*map(step, fresh)) - reached
    return reached


class Layouts:
    def __init__(self, module: ir.Module, captures: Captures) -> None:
        self._module, self._debug, self._captures = module, DebugInfo(module), captures
        self._metadata, self._parts = module.metadata, cache(self._nodes_in)
        self._named, self._is_unportable = cache(self._named_by), cache(self._may_differ)

    def _named_by(self, symbol: str) -> tuple[set[str], set[str], set[str]]:
        """The globals that it uses, the nodes that describe it, and the structs in its IR."""
        names = ir.names_in(self._module.symbol(symbol))
        return (
            {ir.syntax.unquoted(name[1:]) for name in names if name[0] == "@"},
            {name for name in names if name[0] == "!" and self._metadata.kind(name) in _DESCRIBING},
            {n[1] for name in names if name in self._module.types and (n := _STRUCT.match(name))},
        )

    def _nodes_in(self, node: str) -> set[str]:
        metadata = self._metadata
        if not (kind := metadata.kind(node)):  # a class's methods count only where they are called
            items = (item for item in metadata.operands(node) if item in metadata)
            return {item for item in items if metadata.kind(item) != "DISubprogram"}
        fields = self._debug.fields(node)
        owner = fields.get("scope", "") if kind == "DISubprogram" else ""
        types = (fields[name] for name in _TYPE_FIELDS if fields.get(name) in metadata)
        return {*types, *[owner] * (metadata.kind(owner) == "DICompositeType")}

    @cached_property
    def _cast_to(self) -> dict[str, set[str]]:
        """The structs in casts, by name. Debug info lists them only for the whole file."""
        debug, found = self._debug, defaultdict(set)
        for unit in self._metadata.operands("!llvm.dbg.cu"):
            for type_ in self._metadata.operands(debug.fields(unit).get("retainedTypes", "")):
                struct = debug.bare(debug.pointee(type_) or type_)
                found[debug.fields(struct).get("name", "").partition("<")[0]].add(struct)
        return found

    def _may_differ(self, node: str) -> bool:
        debug = self._debug
        fields = debug.fields(node)
        if fields.get("tag") not in _HOLDERS or "DIFlagStaticMember" in fields.get("flags", ""):
            return debug.is_closure(node)
        return debug.fields(debug.bare(fields.get("baseType", ""))).get("name") == "long double"

    def _types_of(self, kernel: str) -> set[str]:
        named = list(map(self._named, _reached([kernel], lambda symbol: self._named(symbol)[0])))
        nodes = _reached((node for _, described, _ in named for node in described), self._parts)
        for name in set[str]().union(*(structs for _, _, structs in named)):
            if nodes.isdisjoint(cast := self._cast_to.get(name, set())):
                nodes |= _reached(cast, self._parts)
        return nodes

    def _members(self, closure: str) -> list[str]:
        return ["this" if m.name == "__this" else m.name for m in self._debug.members(closure)]

    def _is_alike(self, closure: str, others: list[list[str]], is_own: bool) -> bool:
        """Lambdas are told apart only by their lines and captures, so each that may be this one
        has to match. One that the kernel makes itself `is_own`, and nvcc may have no such type."""
        ours, place = self._members(closure), self._debug.location(closure)
        at_line = self._captures.get(f"{os.path.basename(place.file)}:{place.line}", ())
        alike = [list(theirs) for theirs in at_line if set(theirs) >= set(ours)]
        alike = [theirs for theirs in alike if len(theirs) == len(ours) or theirs not in others]
        if is_own:
            return all(theirs == ours for theirs in alike if len(theirs) == len(ours))
        return bool(alike) and all(theirs == ours for theirs in alike)

    def difference(self, kernel: str) -> str | None:
        """Why the kernel with this symbol has to stay generic, if it does."""
        debug, nodes = self._debug, self._types_of(kernel)
        unportable = sorted(filter(self._is_unportable, nodes))
        if not all(map(debug.is_closure, unportable)):
            return (
                "it can reach a long double in memory, which has 16 bytes for nvcc and 8 for "
                "clang. Use double"
            )
        function = self._module.function(kernel)
        own = debug.fields(function.subprogram if function else "")
        given = _reached([own.get("type", ""), own.get("templateParams", "")], self._parts)
        others = list(map(self._members, unportable))
        for closure in unportable:
            is_own = closure not in given and debug.fields(closure).get("scope") in nodes
            if not self._is_alike(closure, others, is_own):
                return (
                    f"nvcc lays out the lambda at {debug.location(closure)} in another way than "
                    "clang. Make the lambda __device__ only, and name each capture in its brackets"
                )
        return None
