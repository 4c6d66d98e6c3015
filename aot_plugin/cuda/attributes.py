"""The attributes of kernels that clang leaves out of its IR, as the directives of PTX."""

from proteus_py import ir

from ..extraction.annotations import annotation_table

_PREFIX = "proteus."


def directives_in_ir(module: ir.Module) -> dict[str, str]:
    """By each kernel's symbol, from the annotations that proteus_attributes.h makes."""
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
