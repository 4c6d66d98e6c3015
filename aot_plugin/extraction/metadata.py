"""Takes debug info out of IR text, and keeps the metadata that the optimizer uses."""

import re

from .ir_text import Module

# The program's own text may look like IR. Outside a string, the line's other quotes come in pairs.
_NOT_IN_STRING = r'(?=[^"\n]*(?:"[^"\n]*"[^"\n]*)*$)'
_SOURCE_ATTACHMENTS = re.compile(
    rf",? !(?:dbg|heapallocsite|DIAssignID) !\d+(?=,|$| [!{{]){_NOT_IN_STRING}", re.M
)
_NODES = re.compile(r'"[^"]*"|(!\d+)')
_DEBUG_FLAGS = re.compile(r'!"(?:Dwarf Version|Debug Info Version|debug-info-|DWARF64|CodeView)')


def without_debug_attachments(text: str) -> str:
    return _SOURCE_ATTACHMENTS.sub("", text)


def with_lines_for_remarks_only(text: str) -> str:
    """The passes still know the source's lines, but the object gets no debug info."""
    units = r"(?m)^(!\d+ = distinct !DICompileUnit\(.*, emissionKind: )FullDebug,"
    return re.sub(units, r"\1NoDebug,", text)


def module_flags(module: Module) -> list[str]:
    flags = module.node_items("!llvm.module.flags")
    return [flag for flag in flags if not _DEBUG_FLAGS.search(module.metadata[flag])]


def _is_debug_info(node: str) -> bool:
    return node.startswith(("!DI", "distinct !DI"))


def nodes_used_by(module: Module, text: str) -> list[str]:
    """Their definitions, in the order of first use. A loop's node loses its source lines."""
    order = list(dict.fromkeys(filter(None, _NODES.findall(text))))
    seen, lines = set(order), []
    for name in order:
        if name not in module.metadata:
            continue
        items = module.node_items(name)
        kept = [item for item in items if not _is_debug_info(module.metadata.get(item, ""))]
        distinct = "distinct " if module.metadata[name].startswith("distinct") else ""
        lines.append(f"{name} = {distinct}!{{{', '.join(kept)}}}")
        for item in kept:
            if item in module.metadata and item not in seen:
                seen.add(item)
                order.append(item)
    return lines
