"""Copies some of a module's globals into a module of their own. No body is parsed for it."""

from collections.abc import Iterable

from .module import Global, Module
from .parser import parse_into
from .printer import Printer, print_module
from .syntax import groups_in, references, with_references_renamed


class Subset(Module):
    """It starts empty, and copies each global of `whole` when that is first asked for, as it is
    when a copy that uses it is parsed. The metadata is shared until `strip_debug_info`."""

    def __init__(self, whole: Module) -> None:
        super().__init__(whole.triple, whole.data_layout)
        self._whole, self._printer = whole, Printer(whole)
        self.types, self.metadata = whole.types, whole.metadata
        self.attribute_groups = self._printer.groups

    def symbol(self, name: str) -> Global:
        if name not in self.globals and (original := self._whole.globals.get(name)):
            parse_into(self, self._printer.definition(original))
        return super().symbol(name)

    def keep(self, values: Iterable[Global]) -> None:
        """Leaves only these, in this order. They may use no others."""
        self.globals = {each.name: each for each in values}

    def print(self, type_prefix: str) -> str:
        """The text has only the types that it uses. They are numbered in that order, so their
        names say nothing of the whole."""
        types, self.types = self.types, {}
        printer = Printer(self)
        code = "\n".join(map(printer.definition, self.globals.values()))
        used = [name for name in dict.fromkeys(references(code)) if name in types]
        for name in used:
            used += [inner for inner in dict.fromkeys(references(types[name])) if inner not in used]
        module = Module(self.triple, self.data_layout)
        module.types = {name: types[name] for name in used}
        module.attribute_groups = {name: printer.groups[name] for name in groups_in(code)}
        module.metadata, self.types = self.metadata, types
        names = {name: f"%{type_prefix}{number}" for number, name in enumerate(used)}
        return with_references_renamed(f"{print_module(module)}{code}\n", names)
