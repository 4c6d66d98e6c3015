"""Adds kernels' bundles to an object, with the code that registers them: see registration.c."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from proteus_py.core.bundle import write_bundle
from proteus_py.core.native import Declined, NativeCode

from ..sources.unit import Unit
from .matching import Address
from .parts import WAITING, framed
from .side_run import output_of

_FAILURE = "their bitcode cannot be added to the object"


@dataclass(frozen=True)
class Variant:
    """One kernel for one architecture."""

    code: NativeCode
    imports: tuple[Address, ...]


Kernels = Mapping[Address, Sequence[Variant]]


def _literal(data: bytes | str) -> str:
    return '"' + "".join(map("\\{:o}".format, os.fsencode(data))) + '"'


def _forward(owner: str) -> str:
    return f"proteus_notice_{owner}"


def _tables(kernels: Kernels) -> Iterator[str]:
    """Each kernel is a unit of its own, so that an address that never comes holds up no other."""
    symbols: dict[str, str] = {}
    owners = {"": 0}
    slots: list[str] = []
    tables = []

    def symbol(name: str) -> str:
        return symbols.setdefault(name, f"symbol{len(symbols)}")

    def initial(address: Address, place: str, kernel: str) -> str:
        if address.way == "linked":
            return symbol(address.name)
        entry = symbol(f".offloading.entry.{address.name}") if address.way == "entry" else "0"
        owner = owners.setdefault(address.owner, len(owners))
        slots.append(f"{{{_literal(address.name)}, {owner}, &{place}, &{kernel}, {entry}}},")
        return "0"

    for k, (stub, variants) in enumerate(kernels.items()):
        before = len(slots)
        functions = []
        for v, variant in enumerate(variants):
            name = f"imports{k}_{v}"
            values = [
                initial(a, f"{name}[{i}]", f"kernel{k}") for i, a in enumerate(variant.imports)
            ]
            tables.append(f"static const void *{name}[] = {{{', '.join([*values, '0'])}}};")
            generic = initial(stub, f"functions{k}[{v}].generic", f"kernel{k}")
            functions.append(f"{{{generic}, {name}, {len(values)}, 0}}")
        bundle = write_bundle([variant.code for variant in variants])
        unit = f"{_literal(bundle)}, {len(bundle)}, functions{k}, {len(variants)}, python"
        tables.append(f"static function functions{k}[] = {{{', '.join(functions)}}};")
        tables.append(f"static kernel kernel{k} = {{{{{unit}}}, {len(slots) - before}}};")

    yield f"#define NEEDS_RUNTIME {int(bool(kernels))}"
    yield f"static const char python[] = {_literal(sys.executable)};"
    shared = '__attribute__((weak, visibility("hidden"))) const char proteus_python_v1[]'
    yield f"{shared} = {_literal(sys.executable)};"
    # Weak, since they may be in a member of an archive that the linker leaves out.
    for name, alias in symbols.items():
        yield f"extern const void *const {alias}[] __asm__({_literal(name)}) __attribute__((weak));"
    yield from tables
    yield f"static slot slots[] = {{{' '.join(slots)} {{0}}}};"
    for owner, number in list(owners.items())[1:]:
        signature = f"HIDDEN void {_forward(owner)}(const char *name, const void *address)"
        yield f"{signature} {{ notice({number}, name, address); }}"


def _carried(owner: str, part: bytes, scratch: Path) -> Iterator[str]:
    (scratch / "part").write_bytes(framed(part))
    yield f"#define FORWARD {_forward(owner)}"
    yield "HIDDEN __attribute__((weak)) void FORWARD(const char *, const void *);"
    assembly = '.pushsection .proteus.device, "e"\n.incbin "part"\n.popsection'
    yield f"__asm__({_literal(assembly)});"


def _link_warning() -> Iterator[str]:
    text = (
        "kernels that call other files stay generic: put proteus-cc in front of this link, and "
        "name their objects and libraries by path or with -L [proteus-cc]"
    )
    assembly = f'.pushsection .gnu.warning.{WAITING}\n.string "{text}"\n.popsection'
    yield f"__asm__({_literal(assembly)});"
    yield f"extern __attribute__((weak)) const char {WAITING};"
    yield f"__attribute__((used, retain)) static const void *const waiting = &{WAITING};"


def _tool(name: str, clang: str) -> str:
    beside_clang = os.path.dirname(os.path.realpath(shutil.which(clang) or clang))
    llvms = {"ld": "ld.lld", "objcopy": "llvm-objcopy"}[name]
    return shutil.which(name) or shutil.which(llvms, path=beside_clang) or name


def registration_object(
    kernels: Kernels,
    declined: Sequence[Declined],
    clang: str,
    scratch: Path,
    more: Iterable[str] = (),
) -> Path:
    if declined:
        listed = _literal(write_bundle(declined))
        more = [*more, f"__attribute__((used, retain)) static const char declined[] = {listed};"]
    (scratch / "tables.h").write_text("\n".join([*_tables(kernels), *more]) + "\n")
    source, output = Path(__file__).with_name("registration.c"), scratch / "kernels.o"
    flags = ["-x", "c", "-c", "-fPIC", "-w", "-fno-ident", "-I", str(scratch)]
    output_of([clang, *flags, str(source), "-o", str(output)], _FAILURE)
    return output


def register(
    kernels: Kernels,
    declined: Sequence[Declined],
    part: tuple[str, bytes] | None,
    waits: bool,
    output: Path,
    clang: str,
    unit: Unit,
) -> None:
    """`part` is the object's name as an owner, and what it carries for the link. `waits` is
    whether that has kernels to complete. `output` changes only if every step succeeds."""
    scratch, runtime = unit.scratch, "hip" if unit.source.language == "hip" else "cuda"
    interposed = f"__{runtime}RegisterFunction", f"__{runtime}RegisterVar"
    more = [
        f"#define INTERPOSE(side, name) __##side##___{runtime}##name",
        *(_carried(*part, scratch) if part else ()),
    ]
    more += _link_warning() if waits else ()
    inputs = [
        os.path.abspath(output),
        str(registration_object(kernels, declined, clang, scratch, more)),
    ]
    merged, final = str(scratch / "merged.o"), str(scratch / "final.o")
    wraps = [f"--wrap={name}" for name in interposed]
    output_of([_tool("ld", clang), "-r", *wraps, *inputs, "-o", merged], _FAILURE)
    private = [f"--localize-symbol=__wrap_{name}" for name in interposed]
    output_of([_tool("objcopy", clang), *private, merged, final], _FAILURE)
    shutil.copyfile(final, output)
