"""The attributes of kernels that clang leaves out of its IR, as the directives of PTX."""

import re

from proteus_py.core.ir_syntax import plain_name, split_list, value_of

from ..extraction.ir_text import Module, references

_ENTRY = re.compile(r"^(?:\.\w+ )?\.entry ([\w$]+)\([^)]*\)([^{;]*(?:;\s*\.[^{;]*)*;?)\s*\{", re.M)
_TABLE = "@llvm.global.annotations"


def directives_in_ptx(ptx: str) -> dict[str, str]:
    """By each kernel's symbol."""
    return {symbol: directives.strip() for symbol, directives in _ENTRY.findall(ptx)}


def directives_in_ir(module: Module) -> dict[str, str]:
    """The same, from the annotations that proteus_attributes.h makes."""

    def values(operand: str) -> str:
        return "".join(module.variable(symbol).initializer for symbol, _ in references(operand))

    found: dict[str, dict[str, str]] = {}
    table = module.variable(_TABLE).initializer if _TABLE in module.variable_lines else "[]"
    for entry in split_list(table, 1)[0]:
        subject, text, _, _, arguments = split_list(entry, entry.index("} {") + 3)[0]
        if name := re.fullmatch(r'c"proteus\.(\w+)\\00"', values(text)):
            numbers = ", ".join(map(value_of, split_list(values(arguments) or "{}", 1)[0]))
            own = found.setdefault(plain_name(references(subject)[0][0]), {})
            own[name[1]] = numbers or own.get(name[1], "")
    for own in found.values():
        if "blocksareclusters" in own:
            own["reqnctapercluster"] = own["reqnctapercluster"] or "1, 1, 1"
            own.pop("explicitcluster", None)
    return {
        symbol: "\n".join(f".{name} {numbers}".rstrip() for name, numbers in sorted(own.items()))
        for symbol, own in found.items()
    }
