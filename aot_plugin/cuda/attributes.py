"""The attributes of kernels that clang leaves out of its IR, as the directives of PTX."""

import re

from proteus_py import ir

from ..extraction.annotations import annotation_table

_ENTRY = re.compile(r"^(?:\.\w+ )?\.entry ([\w$]+)\([^)]*\)([^{;]*(?:;\s*\.[^{;]*)*;?)\s*\{", re.M)
_PREFIX = "proteus."


def directives_in_ptx(ptx: str) -> dict[str, str]:
    """By each kernel's symbol."""
    return {symbol: directives.strip() for symbol, directives in _ENTRY.findall(ptx)}


def directives_in_ir(module: ir.Module) -> dict[str, str]:
    """The same, from the annotations that proteus_attributes.h makes."""
    found: dict[str, dict[str, str]] = {}
    for subject, text, _, arguments in annotation_table(module):
        if text.startswith(_PREFIX):
            own, name = found.setdefault(subject.name, {}), text.removeprefix(_PREFIX)
            own[name] = ", ".join(each.spelling for each in arguments) or own.get(name, "")
    for own in found.values():
        if "blocksareclusters" in own:
            own["reqnctapercluster"] = own["reqnctapercluster"] or "1, 1, 1"
            own.pop("explicitcluster", None)
    return {
        symbol: "\n".join(f".{name} {numbers}".rstrip() for name, numbers in sorted(own.items()))
        for symbol, own in found.items()
    }
