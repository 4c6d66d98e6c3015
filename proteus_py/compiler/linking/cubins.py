"""Reads the symbols of a relocatable cubin.

nvJitLink compares prototypes too, but after a mismatch it prints a line and reports success.
"""

import struct
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from ..cuda.ptx import COMPILERS_OWN
from .signatures import Signature, of_prototype

_SYMBOLS, _PROTOTYPES = 2, 0x70000002  # types of sections
_UNSET_GLOBALS, _GLOBALS, _CONSTANTS = 0x70000007, 0x70000008, 0x70000067
_RELOCATIONS = {4: "<12xI8x", 9: "<12xI"}  # by type of section, where each has its symbol
_GLOBAL, _WEAK = 1, 2
_VARIABLE, _COMMON = 13, 0xFFF2  # a symbol's type, and its section
_FUNCTION = 2
_MEMORY_OPERATIONS = range(0x180, 0x1C0)
# Loads from each space, stores to local and shared memory, shuffles, and uniform loads.
_HARMLESS_OPERATIONS = {*range(0x180, 0x185), 0x187, 0x188, 0x189, 0x1AC}
_IS_KERNEL = 0x10
_NEW_HEADER = 8  # from this version of the ABI the architecture is the flags' second byte


class _Section(NamedTuple):
    type: int
    body: bytes
    link: int
    info: int


class _Symbol(NamedTuple):
    name: int
    info: int
    other: int
    section: int
    start: int
    size: int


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


def _may_change(symbol: _Symbol, name: str, sections: list[_Section], stores: bool) -> bool:
    """A cubin does not say what is const, so if it `stores` at all, any global variable may."""
    if symbol.info & 0xF != _VARIABLE or symbol.size <= 1:  # an empty C++ object has one byte
        return False
    if symbol.section == _COMMON or sections[symbol.section].type == _UNSET_GLOBALS:
        return True
    type_, body, _, _ = sections[symbol.section]
    if type_ == _GLOBALS:
        return stores and not COMPILERS_OWN.match(name)
    if type_ != _CONSTANTS or any(body[symbol.start : symbol.start + symbol.size]):
        return False
    # An address is zero too, until it is relocated.
    return not any(each.type in _RELOCATIONS and each.info == symbol.section for each in sections)


def _state(
    symbols: list[_Symbol], changing: set[_Symbol], sections: list[_Section]
) -> dict[int, _Symbol]:
    """One of `changing` for each section that reaches any. A function has a section to itself."""
    users: dict[int, set[int]] = defaultdict(set)
    found: dict[int, _Symbol] = {}
    for type_, body, _, user in sections:
        for (number,) in (
            struct.iter_unpack(_RELOCATIONS[type_], body) if type_ in _RELOCATIONS else ()
        ):
            users[symbols[number].section].add(user)
            if symbols[number] in changing:
                found[user] = symbols[number]
    for section in (waiting := list(found)):
        for user in sorted(users[section] - found.keys()):
            found[user] = found[section]
            waiting.append(user)
    return found


def _read(data: bytes) -> Cubin:
    table, flags, _, _, _, step, count = struct.unpack_from("<QI5H", data, 40)
    headers = [struct.unpack_from("<4xI16xQQII", data, table + n * step) for n in range(count)]
    sections = [_Section(type_, data[at : at + size], *more) for type_, at, size, *more in headers]
    listing = next(section for section in sections if section.type == _SYMBOLS)
    symbols = list(map(_Symbol._make, struct.iter_unpack("<IBBHQQ", listing.body)))
    strings = sections[listing.link].body

    def string(start: int) -> str:
        return strings[start : strings.index(0, start)].decode(errors="replace")

    listed = b"".join(section.body for section in sections if section.type == _PROTOTYPES)
    prototypes = {n: of_prototype(string(at)) for n, at in struct.iter_unpack("<II", listed)}
    cubin = Cubin(data, flags >> 8 * (data[8] >= _NEW_HEADER) & 0xFF, {}, {}, set(), {})
    stores = any(
        _may_store(sections[s.section].body)
        for s in symbols
        if s.info & 0xF == _FUNCTION and s.section
    )
    changing = {each for each in symbols if _may_change(each, string(each.name), sections, stores)}
    state = _state(symbols, changing, sections)
    for n, symbol in enumerate(symbols):
        name, binding = string(symbol.name), symbol.info >> 4
        if symbol.section and binding == _GLOBAL:
            cubin.strong.add(name)
        if symbol.section and binding in (_GLOBAL, _WEAK) and not symbol.other & _IS_KERNEL:
            cubin.defines[name] = prototypes.get(n)
            if variable := symbol if symbol in changing else state.get(symbol.section):
                cubin.state[name] = string(variable.name)
        elif not symbol.section and binding == _GLOBAL and n in prototypes:
            cubin.needs[name] = prototypes[n]
    return cubin


def read_cubin(data: bytes) -> Cubin | None:
    """None if it is damaged."""
    try:
        return _read(data)
    except (struct.error, StopIteration, IndexError, ValueError, OverflowError):
        return None
