"""Takes debug info out of a module. Text that is not parsed yet stays so."""

import functools
import re
from collections.abc import Iterable, Iterator

from .instructions import Unknown
from .metadata import Metadata
from .module import Function, Global, Module
from .syntax import nodes_in
from .types import METADATA

_ATTACHMENTS = ("dbg", "heapallocsite", "DIAssignID")
_FLAGS = ("Dwarf Version", "Debug Info Version", "debug-info-", "DWARF64", "CodeView")
_RECORD = re.compile(r"\n +#dbg_.*")
# The program's own text may look like IR. Outside a string, the line's other quotes come in pairs.
_NOT_IN_STRING = r'(?=[^"\n]*(?:"[^"\n]*"[^"\n]*)*$)'


@functools.cache
def _attachment(separator: str, kinds: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile(rf"{separator}!(?:{'|'.join(kinds)}) !\d+{_NOT_IN_STRING}", re.MULTILINE)


def _strip(value: Global, kinds: tuple[str, ...]) -> Iterator[str]:
    """Yields the nodes that it still uses."""
    fields = vars(value)
    if not value.text:
        value.metadata = [(kind, node) for kind, node in value.metadata if kind not in kinds]
        yield from (node for _, node in value.metadata)
    elif "!" in value.text:
        fields["text"] = _attachment(",? ", kinds).sub("", value.text)
        yield from nodes_in(value.text)
    if not isinstance(value, Function):
        return
    if value.body:
        fields["body"] = _attachment(", ", kinds).sub("", _RECORD.sub("", "\n" + value.body))[1:]
        yield from nodes_in(value.body)
        return
    for each in value.instructions():
        if isinstance(each, Unknown) and each.is_debug_record:
            each.erase()
            continue
        each.metadata = {kind: node for kind, node in each.metadata.items() if kind not in kinds}
        yield from (operand.spelling for operand in each.operands if operand.type is METADATA)
        yield from each.metadata.values()


def emit_no_debug_info(module: Module) -> None:
    """The passes still know the source's lines, for their remarks, but the object gets none."""
    for unit in module.metadata.operands("!llvm.dbg.cu"):
        module.metadata.set_field(unit, "emissionKind", "NoDebug")


def strip_debug_info(
    module: Module, also: tuple[str, ...] = (), named: Iterable[str] | None = None
) -> None:
    """The module gets new metadata, with only the nodes that it uses, in the order of their first
    use. `also` are more kinds of attachment to remove, and `named` is the named metadata to keep
    besides the module's flags, by default all."""
    old, new = module.metadata, Metadata()
    used = [node for each in module.globals.values() for node in _strip(each, _ATTACHMENTS + also)]
    flags = [node for name, node in old.flags().items() if not name.startswith(_FLAGS)]
    new.set_operands("!llvm.module.flags", flags)
    used += flags
    used += (name for name in old if not name[1].isdigit()) if named is None else named
    for name in used:
        if name in old and name not in new and name != "!llvm.dbg.cu" and not old.kind(name):
            # A loop's node has the loop's source lines among its hints.
            operands = [each for each in old.operands(name) if not old.kind(each)]
            new[name] = old[name]
            new.set_operands(name, operands)
            used += operands
    module.metadata = new
