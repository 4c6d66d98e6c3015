"""Reads the symbols of a relocatable cubin.

nvJitLink compares prototypes too, but after a mismatch it prints a line and reports success.
"""

import struct
from collections import defaultdict
from dataclasses import dataclass

from ...core.elf import Elf, Section, Symbol, string_at, symbols_in
from ..cuda.variables import is_fixed
from .signatures import Signature, of_prototype

_PROTOTYPES = 0x70000002  # types of sections
_UNSET_GLOBALS, _GLOBALS, _CONSTANTS = 0x70000007, 0x70000008, 0x70000067
_GLOBAL, _WEAK = 1, 2
_VARIABLE, _COMMON = 13, 0xFFF2  # a symbol's type, and its section
_FUNCTION = 2
_MEMORY_OPERATIONS = range(0x180, 0x1C0)
# Loads from each space, stores to local and shared memory, shuffles, and uniform loads.
_HARMLESS_OPERATIONS = {*range(0x180, 0x185), 0x187, 0x188, 0x189, 0x1AC}
_IS_KERNEL = 0x10
_NEW_HEADER = 8  # from this version of the ABI the architecture is the flags' second byte


@dataclass(frozen=True)
class Cubin:
    data: bytes
    architecture: int
    defines: dict[str, Signature | None]
    needs: dict[str, Signature | None]
    strong: set[str]  # what no other module may define, kernels too
    state: dict[str, str]  # for a function, a variable that it reaches, and that may change


def _may_store(code: bytes) -> bool:
    """To global memory. An instruction has 16 bytes, and its operation is in the lowest 9 bits."""
    operations = {word & 0x1FF for (word,) in struct.iter_unpack("<H14x", code)}
    return any(each in _MEMORY_OPERATIONS for each in operations - _HARMLESS_OPERATIONS)


def _may_change(symbol: Symbol, sections: list[Section], stores: bool) -> bool:
    """A cubin does not say what is const, so if it `stores` at all, any global variable may."""
    if symbol.type != _VARIABLE or symbol.size <= 1:  # an empty C++ object has one byte
        return False
    if symbol.section == _COMMON or sections[symbol.section].type == _UNSET_GLOBALS:
        return True
    _, type_, body, _, _ = sections[symbol.section]
    if type_ == _GLOBALS:
        return stores and not is_fixed(symbol.name)
    if type_ != _CONSTANTS or any(body[symbol.start : symbol.start + symbol.size]):
        return False
    # An address is zero too, until it is relocated.
    return not any(each.info == symbol.section and each.relocated_symbols() for each in sections)


def _state(
    symbols: list[Symbol], changing: set[Symbol], sections: list[Section]
) -> dict[int, Symbol]:
    """One of `changing` for each section that reaches any. A function has a section to itself."""
    users: dict[int, set[int]] = defaultdict(set)
    found: dict[int, Symbol] = {}
    for each in sections:
        for number in each.relocated_symbols():
            users[symbols[number].section].add(each.info)
            if symbols[number] in changing:
                found[each.info] = symbols[number]
    for section in (waiting := list(found)):
        for user in sorted(users[section] - found.keys()):
            found[user] = found[section]
            waiting.append(user)
    return found


def _read(data: bytes) -> Cubin:
    file = Elf(data)
    sections = file.sections()
    symbols, strings = symbols_in(sections)
    listed = b"".join(section.body for section in sections if section.type == _PROTOTYPES)
    prototypes = {
        n: of_prototype(string_at(strings, at)) for n, at in struct.iter_unpack("<II", listed)
    }
    cubin = Cubin(
        data, file.flags >> 8 * (file.abi_version >= _NEW_HEADER) & 0xFF, {}, {}, set(), {}
    )
    stores = any(
        _may_store(sections[s.section].body) for s in symbols if s.type == _FUNCTION and s.section
    )
    changing = {each for each in symbols if _may_change(each, sections, stores)}
    state = _state(symbols, changing, sections)
    for n, symbol in enumerate(symbols):
        name, binding = symbol.name, symbol.binding
        if symbol.section and binding == _GLOBAL:
            cubin.strong.add(name)
        if symbol.section and binding in (_GLOBAL, _WEAK) and not symbol.other & _IS_KERNEL:
            cubin.defines[name] = prototypes.get(n)
            if variable := symbol if symbol in changing else state.get(symbol.section):
                cubin.state[name] = variable.name
        elif not symbol.section and binding == _GLOBAL and n in prototypes:
            cubin.needs[name] = prototypes[n]
    return cubin


def read_cubin(data: bytes) -> Cubin | None:
    """None if it is damaged."""
    try:
        return _read(data)
    except (struct.error, IndexError, ValueError):
        return None
