"""Whether nvcc and clang agree on the layout of each type that a kernel's code can name.

They agree on C++'s own rules. Those leave closures and long double to the compiler, and a kernel
may read one through any pointer or buffer, so its parameters do not tell.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property

from proteus_py.core.ir_syntax import spelled

from ..extraction.debug_info import DebugInfo
from ..extraction.ir_text import Module, references
from ..unit import marked_path

# For each file and line, the members of the lambdas that start there, in nvcc's order.
Captures = Mapping[str, Sequence[Sequence[str]]]

_TYPE_FIELDS = re.compile(r"\b(?:baseType|elements|templateParams|types?|var|value): (!\d+)")
_DESCRIBED = re.compile(r"#dbg_\w+\(.*?, (!\d+), !DIExpression|^(?:define |@).* !dbg (!\d+)", re.M)
_STRUCT = re.compile(r'%"?(?:struct|class|union)\.(?:[^"\n]*?::)?(\w+)(?=[.", )])')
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
    def __init__(self, module: Module, captures: Captures) -> None:
        self._module, self._debug, self._captures = module, DebugInfo(module), captures
        self._uses, self._parts = cache(self._symbols_in), cache(self._nodes_in)
        self._names, self._is_doubtful = cache(self._types_in), cache(self._may_differ)

    def _text(self, symbol: str) -> str:
        if function := self._module.functions.get(symbol):
            return "\n".join(function.lines)
        return self._module.lines[self._module.variable_lines[symbol]]

    def _symbols_in(self, symbol: str) -> set[str]:
        return {used for used, _ in references(self._text(symbol))}

    def _types_in(self, symbol: str) -> tuple[set[str], set[str]]:
        """The nodes of debug info that it leads to, and the names of the structs in its IR."""
        text = self._text(symbol)
        return set(map("".join, _DESCRIBED.findall(text))), set(_STRUCT.findall(text))

    def _nodes_in(self, node: str) -> set[str]:
        metadata = self._module.metadata
        text = metadata.get(node, "")
        if text.startswith("!{"):  # a class's methods count only where they are called
            items = re.findall(r"!\d+", text)
            return {item for item in items if "!DISubprogram(" not in metadata.get(item, "")}
        owner = self._debug.fields(node).get("scope", "") if "!DISubprogram(" in text else ""
        is_method = "!DICompositeType(" in metadata.get(owner, "")
        return {*_TYPE_FIELDS.findall(text), *[owner] * is_method}

    @cached_property
    def _cast_to(self) -> dict[str, set[str]]:
        """The structs in casts, by name. Debug info lists them only for the whole file."""
        debug, found = self._debug, defaultdict(set)
        for unit in self._module.node_items("!llvm.dbg.cu"):
            for type_ in self._module.node_items(debug.fields(unit).get("retainedTypes", "")):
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
        named = [self._names(symbol) for symbol in _reached([spelled(kernel)], self._uses)]
        nodes = _reached((node for described, _ in named for node in described), self._parts)
        for name in set[str]().union(*(structs for _, structs in named)):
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
        doubtful = sorted(filter(self._is_doubtful, nodes))
        if not all(map(debug.is_closure, doubtful)):
            return (
                "it can reach a long double in memory, which has 16 bytes for nvcc and 8 for "
                "clang. Use double"
            )
        own = debug.fields(self._module.functions[spelled(kernel)].subprogram or "")
        given = _reached([own.get("type", ""), own.get("templateParams", "")], self._parts)
        others = list(map(self._members, doubtful))
        for closure in doubtful:
            is_own = closure not in given and debug.fields(closure).get("scope") in nodes
            if not self._is_alike(closure, others, is_own):
                return (
                    f"nvcc lays out the lambda at {debug.location(closure)} in another way than "
                    "clang. Make the lambda __device__ only, and name each capture in its brackets"
                )
        return None
