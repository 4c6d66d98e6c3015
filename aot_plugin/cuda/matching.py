"""Which kernel or variable of the user's object a symbol in clang's IR stands for.

Names are only ever compared within one object, so that static symbols of other files cannot be
confused with its own. Whatever has no certain match raises Unmatched.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

from proteus_py import ir
from proteus_py.core.directives import unknown_directive
from proteus_py.core.elf import Elf
from proteus_py.core.packable import packable

from .nvcc import DevicePass
from .side_run import NoDeviceCode, output_of

if TYPE_CHECKING:
    from ..extraction.functions import Extracted
    from .layouts import Captures

# With relocatable device code, both compilers make static names unique to their file.
_FILE_TAG = re.compile(r"__(intern|static)__[0-9a-f]+$")
_NVCC_FILE_TAG = re.compile(r"__nv_static_(\d+)_")
_GLOBAL_AND_CONSTANT_MEMORY = (1, 4)


class Unmatched(Exception):
    """A kernel stays generic, for the reason given."""


@packable
@dataclass(frozen=True)
class Address:
    """How the registration object finds an address in host code."""

    name: str
    # By the name that the object gives to CUDA, by that of an offload entry, or as a linker symbol.
    way: Literal["registered", "entry", "linked"] = "registered"
    owner: str = ""  # the object that registers it, unless that is the one that asks


class Matcher(Protocol):
    captures: "Captures | None"  # None if clang laid them out

    def kernel(self, found: "Extracted") -> Address: ...

    def directives(self, found: "Extracted") -> str:
        """PTX for the attributes of the generic kernel that its IR may lack."""

    def variable(self, symbol: str) -> Address: ...


def variables_in(module: ir.Module) -> list[str]:
    """Those that it defines in global or constant memory."""
    variables = (each for each in module.variables if not _is_external(each))
    return [v.name for v in variables if v.type.address_space in _GLOBAL_AND_CONSTANT_MEMORY]


def _is_external(variable: ir.Variable | None) -> bool:
    return variable is not None and variable.linkage == "external" and not variable.is_defined


def _demangle(symbols: Iterable[str], scratch: Path) -> dict[str, str]:
    """What each symbol names, without the marks by which a compiler makes it private."""

    def untagged(symbol: str) -> str:
        tag = _NVCC_FILE_TAG.match(symbol)
        return symbol[tag.end() + int(tag[1]) + 1 :] if tag else _FILE_TAG.sub("", symbol)

    listed = list(symbols)
    if not listed:
        return {}
    (scratch / "symbols").write_bytes(os.fsencode("\n".join(map(untagged, listed))))
    words = ["c++filt", "--no-recurse-limit", f"@{scratch / 'symbols'}"]
    lines = output_of(words, "names cannot be compared").stdout.splitlines()
    plain = (re.sub(r"\b_INTERNAL_\w+::", "", line) for line in lines)
    return dict(zip(listed, plain, strict=True))


def unregistered(symbol: str) -> Unmatched:
    # A mangled name ends with the length and spelling of the variable's own.
    ends = [m for m in re.finditer(r"(?=(\d+)(\w+?)(?:E|_\d)?$)", symbol) if int(m[1]) == len(m[2])]
    name = ends[0][2] if ends and symbol.startswith("_Z") else symbol
    return Unmatched(
        f"it uses the variable {name}, which has no address that host code can ask for. Make the "
        "variable const, or a __device__ variable at namespace scope that is not static or managed"
    )


class ClangMatcher:
    """The side run is the build's own, so the names are the same but for the tag of the file."""

    captures: "Captures | None" = None

    def __init__(self, elf: bytes, module: ir.Module) -> None:
        strings = [
            os.fsdecode(string)
            for section in Elf(elf).sections()
            if section.name.startswith((".rodata.str", ".llvm.rodata.offloading"))
            for string in section.body.split(b"\0")
        ]
        self._registered = {_FILE_TAG.sub("", string): string for string in strings}
        self._module = module
        self._has_entries = b"\0.offloading.entry." in elf

    def _address(self, name: str) -> Address:
        return Address(name, "entry" if self._has_entries else "registered")

    def kernel(self, found: "Extracted") -> Address:
        if name := self._registered.get(_FILE_TAG.sub("", found.symbol)):
            return self._address(name)
        raise Unmatched("host code does not know it by the same name")

    def directives(self, found: "Extracted") -> str:
        return ""

    def variable(self, symbol: str) -> Address:
        if _is_external(self._module.variable(symbol)):
            return Address(symbol, "linked")
        if name := self._registered.get(_FILE_TAG.sub("", symbol)):
            return self._address(name)
        raise unregistered(symbol)


def _by_name(symbols: Iterable[str], names: dict[str, str]) -> dict[str, set[str]]:
    groups = defaultdict(set)
    for symbol in symbols:
        groups[names[symbol]].add(symbol)
    return groups


def _unnumbered(name: str) -> str:
    return re.sub(r"#\d+\}", "}", name)


def refusal(found: "Extracted", name: str, reason: Unmatched) -> str:
    """A warning. A library's kernel is known to the user by its lambda."""
    source = found.closures[0] if found.closures else found
    name = name.partition("<")[0] if found.closures else name
    return f"{source.file}:{source.line}: {name} stays generic: {reason}"


class NvccMatcher:
    """Compares demangled names with those that nvcc registers, which it left in its own files."""

    def __init__(
        self, passes: Sequence[DevicePass], device: DevicePass, module: ir.Module, scratch: Path
    ):
        from .attributes import directives_in_ir, directives_in_ptx
        from .layouts import Layouts, captures_in

        def kept(one: DevicePass, flag: str) -> str:
            return os.fsdecode(Path(one.value(flag)).read_bytes())

        try:
            # Host code includes the stubs of the last pass.
            stubs = kept(passes[-1], "--stub_file_name")
            captures = captures_in(kept(device, "--gen_device_file_name"))
            # For code=lto_90 alone, nvcc writes no PTX.
            ptx = kept(device, "-o") if device.value("-o").endswith(".ptx") else ""
        except (OSError, ValueError):
            raise NoDeviceCode("nvcc did not leave the list of its kernels") from None
        self.captures: Captures | None = captures
        self._layouts = Layouts(module, captures)
        self._in_ptx, self._in_ir = directives_in_ptx(ptx), directives_in_ir(module)
        kernels = re.findall(r"__cudaRegisterEntry\([^;]*, (\w+), [^,;]*\);", stubs)
        variables = re.findall(r"__cudaRegisterVariable\(\w+, __shadow_var\((\w+),", stubs)
        ours = {each.name for each in (*module.definitions, *module.variables)}
        ours = {symbol for symbol in ours if re.fullmatch(r"[\w$]+", symbol)}
        self._names = _demangle({*kernels, *variables, *ours}, scratch)
        self._kernels = _by_name(kernels, self._names)
        self._variables = _by_name(variables, self._names)
        self._ours = _by_name(ours, self._names)
        self._module = module

    def _match(self, symbol: str, theirs: dict[str, set[str]]) -> str | None:
        name = self._names.get(symbol, "")
        if len(theirs.get(name, ())) == len(self._ours.get(name, ())) == 1:
            return next(iter(theirs[name]))
        return None

    def _check_numbering(self, name: str) -> None:
        """Both compilers number a function's lambdas in order, but they may count different ones.
        If they launch the same set of numbers, each number means the same lambda."""
        ours, theirs = (
            {other for other in names if _unnumbered(other) == _unnumbered(name)}
            for names in (self._ours, self._kernels)
        )
        if ours != theirs:
            raise Unmatched("nvcc and clang number the lambdas of its caller differently")

    def kernel(self, found: "Extracted") -> Address:
        name = self._match(found.symbol, self._kernels)
        if name is None:
            raise Unmatched("nvcc has no kernel that is certainly the same")
        if "{lambda" in self._names[name] or "{unnamed" in self._names[name]:
            self._check_numbering(self._names[name])
        if found.code and (difference := self._layouts.difference(found.symbol)):
            raise Unmatched(difference)
        return Address(name)

    def directives(self, found: "Extracted") -> str:
        name = self._match(found.symbol, self._kernels) or ""
        directives = self._in_ptx.get(name, self._in_ir.get(found.symbol, ""))
        if unknown := unknown_directive(directives):
            raise Unmatched(f"nvcc gives it {unknown}, which proteus-cc does not know")
        return directives

    def variable(self, symbol: str) -> Address:
        if _is_external(self._module.variable(symbol)):
            return Address(symbol, "linked")
        if name := self._match(symbol, self._variables):
            return Address(name)
        raise unregistered(symbol)
