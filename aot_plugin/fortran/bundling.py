"""The marked procedures of Fortran sources, for a bundle.

A program keeps a procedure's variables and has Fortran's runtime in it. For a bundle, a shared
library of the same sources does that. It exports only what the procedures import, under names that
no other library has.
"""

import graphlib
import hashlib
import os
import re
import subprocess
import sys
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from proteus_py.core.ir_syntax import spelled
from proteus_py.core.native import NativeCode

from .. import installation, programs
from ..command import Command, Input, flatten, parse_command
from ..extraction.ir_text import Module
from ..extraction.unit import Extracted
from ..jobs import plan_jobs
from ..messages import BuildError, CompilerFailed, warn_placed
from ..scanning import STANDARD_INPUT
from .directives import Marks
from .flang import Compile, compile_in, find_flang
from .unit import Unit, without_markers

_FOR_THE_LINK = ("-l", "-L", "-Wl,", "-Xlinker")
_FOR_CLANG = ("--offload-arch", "--cuda-", "-std=c", "-std=gnu")


def _in_order(sources: Sequence[Input]) -> list[Input]:
    """Each after those that define the modules that it uses."""

    def names(pattern: str, source: Input) -> set[str]:
        text = Path(source.path).read_text("latin-1") if os.path.isfile(source.path) else ""
        return set(re.findall(rf"^[ \t]*{pattern}[ \t]*(\w+)", text.lower(), re.MULTILINE))

    defined = {source: names(r"module\b", source) for source in sources}
    used = {source: names(r"(?:use\b(?:.*::)?|submodule *\()", source) for source in sources}
    needs = {a: [b for b in sources if b != a and used[a] & defined[b]] for a in sources}
    try:
        return list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError:  # an #if may break the cycle
        return list(sources)


def _plan(command: Command, source: str, scratch: Path) -> Compile:
    options = [option for option in command.options if not option[0].startswith(_FOR_THE_LINK)]
    words = [*command.compiler, *flatten(options), "-c", source, "-o", str(scratch / "unit.o")]
    for job in plan_jobs(words, scratch).jobs:
        if step := compile_in(job):
            return step
    programs.run(words)  # which says what it objects to
    raise BuildError(f"{source}: error: flang makes no code of it with these flags")


def _exports(ir: str, extracted: Sequence[Extracted]) -> tuple[str, list[str]]:
    """The IR and the linker's flags that give each import its name in the bundle."""
    module, lines, flags = Module(ir), [ir], []
    for item in extracted:
        assert item.code
        for own, name in zip(item.imports, item.code.imports, strict=True):
            function = module.functions.get(symbol := spelled(own))
            linkage = function.header.linkage if function else module.variable(symbol).linkage
            if {"internal", "private"}.intersection(linkage):
                lines.append(f"@{name} = alias i8, ptr {symbol}")
            elif name != own:
                flags += [f"-Wl,-u,{own}", f"-Wl,--defsym={name}={own}"]
    return "\n".join([*lines, ""]), flags


def _link(command: Command, words: Sequence[str], prefix: str, scratch: Path) -> bytes:
    (script := scratch / "exports").write_text(f"{{ global: {prefix}*; local: *; }};")
    flags = ["-shared", f"-Wl,-s,--version-script={script},--gc-sections,--no-undefined"]
    output = scratch / "library.so"
    link = [*command.compiler, *words, *flatten(command.options), *flags, "-o", str(output)]
    if (run := subprocess.run([*link, "-w"], capture_output=True)).returncode:
        os.write(2, run.stderr)
        print("proteus-cc: note: give each file that the procedures call into", file=sys.stderr)
        raise CompilerFailed(run.returncode)
    return zlib.compress(output.read_bytes())


def procedures_in(
    sources: Sequence[Input], flags: Sequence[str], scratch: Path
) -> tuple[list[NativeCode], list[str]]:
    """Also returns the files that were read."""
    flang = find_flang(f"{sources[0].path}:1")
    ours = ["-O2", "-fPIC", "-I.", "-module-dir", str(scratch), *installation.FORTRAN_FLAGS]
    options = [o for o in parse_command([flang, *flags]).options if not o[0].startswith(_FOR_CLANG)]
    command = parse_command([flang, *ours, *flatten(options)])
    units, read = [], []
    for number, source in enumerate(_in_order(sources)):
        (folder := scratch / str(number)).mkdir()
        path = source.path
        if path in STANDARD_INPUT:
            Path(path := str(folder / "source.F90")).write_bytes(sys.stdin.buffer.read())
        if not os.path.isfile(path):
            raise BuildError(f"{path}: error: there is no such file")
        step, marks = _plan(command, path, folder), Marks(command, path)
        units.append((step, folder, without_markers(step.ir(folder)), marks, step.hlfir(folder)))
        read += marks.files[source.path in STANDARD_INPUT :]

    # Two bundles with the same name for their library share it, and its variables.
    texts = [*flatten(options), *(f"{ir}{marks.directives}" for _, _, ir, marks, _ in units)]
    prefix = "pj_" + hashlib.sha256(os.fsencode("\0".join(texts))).hexdigest()[:24]
    codes, exports = [], []
    for number, (step, folder, ir, marks, hlfir) in enumerate(units):
        unit = Unit(ir, hlfir, marks.directives)
        extracted = unit.extract(f"{prefix}_{number}")
        for message in dict.fromkeys(unit.warnings):
            warn_placed(message)
        codes += [item.code for item in extracted if item.code]
        exports.append((step, folder, *_exports(ir, extracted)))

    users = [n for n, code in enumerate(codes) if any(s.startswith(prefix) for s in code.imports)]
    words = []
    for step, folder, ir, own in exports if users else ():
        step.finish(ir, folder)
        words += [step.output, *own]
    for number in users:
        library = _link(command, words, prefix, scratch) if number == users[0] else b""
        procedure = codes[number].procedure
        assert procedure
        procedure = replace(procedure, library_name=prefix, library=library)
        codes[number] = replace(codes[number], procedure=procedure)
    return codes, read
