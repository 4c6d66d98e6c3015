"""Adds kernels' bundles to an object, with the code that registers them: see registration.c."""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from proteus_py.core.bundle import write_bundle

from ..sources.unit import Unit
from .device_code import Address
from .kernels import Kernels
from .parts import WAITING, framed
from .tools import output_of

_FAILURE = "their code cannot be added to the object"


def _literal(text: str) -> str:
    def escaped(found: re.Match[bytes]) -> bytes:
        return b"\\%03o" % found[0][0]

    return '"' + re.sub(rb"[^\w ./$-]", escaped, os.fsencode(text)).decode() + '"'


def _included(data: bytes, section: str, label: str, scratch: Path) -> str:
    """The assembler copies a file far faster than a compiler reads a literal."""
    (path := scratch / label).write_bytes(data)
    lines = [
        f".pushsection {section}",
        f"{label}:",
        f".incbin {_literal(str(path))}",
        ".popsection",
    ]
    return f"__asm__({_literal(chr(10).join(lines))});"


def _forward(owner: str) -> str:
    return f"proteus_notice_{owner}"


def _tables(kernels: Kernels, scratch: Path) -> Iterator[str]:
    """Each kernel is a unit of its own, so that an address that never comes holds up no other."""
    symbols: dict[str, str] = {}
    owners = {"": 0}
    slots: list[tuple[int, bytes, str]] = []
    tables, bundles = [], bytearray()

    def symbol(name: str) -> str:
        return symbols.setdefault(name, f"symbol{len(symbols)}")

    def initial(address: Address, place: str, kernel: str) -> str:
        if address.way == "linked":
            return symbol(address.name)
        entry = symbol(f".offloading.entry.{address.name}") if address.way == "entry" else "0"
        owner = owners.setdefault(address.owner, len(owners))
        slot = f"{{{_literal(address.name)}, {owner}, &{place}, &{kernel}, {entry}}},"
        slots.append((owner, os.fsencode(address.name), slot))
        return "0"

    for k, (stub, variants) in enumerate(kernels.variants.items()):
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
        unit = f"bundles + {len(bundles)}, {len(bundle)}, functions{k}, {len(variants)}, python"
        bundles += bundle
        tables.append(f"static function functions{k}[] = {{{', '.join(functions)}}};")
        tables.append(f"static kernel kernel{k} = {{{{{unit}}}, {len(slots) - before}}};")

    yield f"#define NEEDS_RUNTIME {int(bool(kernels.variants))}"
    yield 'HIDDEN extern const char bundles[] __asm__("proteus_bundles");'
    yield _included(bytes(bundles), ".rodata", "proteus_bundles", scratch)
    if kernels.declined:  # Nothing refers to these, and the linker is to keep them all the same.
        listed = write_bundle(kernels.declined)
        yield _included(listed, '.proteus.declined, ""', "proteus_declined", scratch)
    yield f"static const char python[] = {_literal(sys.executable)};"
    shared = '__attribute__((weak, visibility("hidden"))) const char proteus_python_v1[]'
    yield f"{shared} = {_literal(sys.executable)};"
    # Weak, since they may be in a member of an archive that the linker leaves out.
    for name, alias in symbols.items():
        yield f"extern const void *const {alias}[] __asm__({_literal(name)}) __attribute__((weak));"
    yield from tables
    yield f"static slot slots[] = {{{' '.join(slot for *_, slot in sorted(slots))} {{0}}}};"
    for owner, number in list(owners.items())[1:]:
        signature = f"HIDDEN void {_forward(owner)}(const char *name, const void *address)"
        yield f"{signature} {{ notice({number}, name, address); }}"


def _carried(owner: str, part: bytes, scratch: Path) -> Iterator[str]:
    yield f"#define FORWARD {_forward(owner)}"
    yield "HIDDEN __attribute__((weak)) void FORWARD(const char *, const void *);"
    yield _included(framed(part), '.proteus.device, "e"', ".Lproteus_part", scratch)


def _link_warning() -> Iterator[str]:
    text = (
        "kernels that call other files stay generic: put proteus-cc in front of this link, and "
        "name their objects and libraries by path or with -L [proteus-cc]"
    )
    assembly = f'.pushsection .gnu.warning.{WAITING}\n.string "{text}"\n.popsection'
    yield f"__asm__({_literal(assembly)});"
    yield f"extern __attribute__((weak)) const char {WAITING};"
    yield f"__attribute__((used, retain)) static const void *const waiting = &{WAITING};"


def _tool(name: str, compiler: str) -> str:
    beside = os.path.dirname(os.path.realpath(shutil.which(compiler) or compiler))
    llvms = {"ld": "ld.lld", "objcopy": "llvm-objcopy"}[name]
    return shutil.which(name) or shutil.which(llvms, path=beside) or name


def registration_object(
    kernels: Kernels, compiler: str, scratch: Path, more: Iterable[str] = ()
) -> Path:
    (scratch / "tables.h").write_text("\n".join([*_tables(kernels, scratch), *more]) + "\n")
    source, output = Path(__file__).with_name("registration.c"), scratch / "kernels.o"
    flags = ["-x", "c", "-c", "-fPIC", "-w", "-fno-ident", "-I", str(scratch)]
    output_of([compiler, *flags, str(source), "-o", str(output)], _FAILURE)
    return output


def register(
    kernels: Kernels,
    part: tuple[str, bytes] | None,
    waits: bool,
    output: Path,
    compiler: str,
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
        str(registration_object(kernels, compiler, scratch, more)),
    ]
    merged, final = str(scratch / "merged.o"), str(scratch / "final.o")
    wraps = [f"--wrap={name}" for name in interposed]
    output_of([_tool("ld", compiler), "-r", *wraps, *inputs, "-o", merged], _FAILURE)
    private = [f"--localize-symbol=__wrap_{name}" for name in interposed]
    output_of([_tool("objcopy", compiler), *private, merged, final], _FAILURE)
    shutil.copyfile(final, output)
