"""Joins the modules of relocatable code into one, as NVIDIA's linker would."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from .module import Function, Module
from .statements import Location, Variable


def _strength(symbol: Function | Variable | None) -> int:
    return -1 if symbol is None else {"extern": 0, "weak": 1, "common": 1}.get(symbol.linkage, 2)


def _without_lines(function: Function) -> Function:
    return function.with_body([each for each in function.body if not isinstance(each, Location)])


def join(modules: Sequence[Module]) -> tuple[Module, dict[str, tuple[int, str]]]:
    """Also gives, for each symbol, the number of the module that it came from and its name there.
    The first module keeps its names and its line info, and wins among weak definitions."""
    counts = Counter(name for each in modules for name in (*each.functions, *each.variables))
    version = max(each.version for each in modules)
    whole = replace(modules[0], version=version, functions={}, variables={}, aliases={})
    origins: dict[str, tuple[int, str]] = {}
    for number, module in enumerate(modules):
        symbols: dict[str, Function | Variable] = {**module.functions, **module.variables}
        private = (name for name, each in symbols.items() if not each.linkage and counts[name] > 1)
        names = {name: f"{name}$file{number}" for name in private if number}
        renamed = module.renamed(names)
        whole.aliases |= renamed.aliases
        for old in symbols:
            name = names.get(old, old)
            found = renamed.functions.get(name) or renamed.variables[name]
            if _strength(found) <= _strength(
                whole.functions.get(name) or whole.variables.get(name)
            ):
                continue
            origins[name] = number, old
            if isinstance(found, Variable):
                whole.variables[name] = found
            else:
                has_lines = number and module.files and found.is_defined
                whole.functions[name] = _without_lines(found) if has_lines else found
    return whole, origins
