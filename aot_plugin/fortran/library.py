"""The marked procedures of Fortran sources, for a bundle.

A program keeps a procedure's variables and has Fortran's runtime in it. For a bundle, a shared
library of the same sources does that. It exports only what the procedures import, under names that
no other library has.
"""

import ctypes
import graphlib
import hashlib
import os
import re
import subprocess
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from proteus_py import ir
from proteus_py.core.native import NativeCode
from proteus_py.ir.faults import report_faults

from .. import installation
from ..messages import BuildError, warn_placed
from ..sources.preprocessing import STANDARD_INPUT
from ..toolchain import programs
from ..toolchain.command import Command, Input, flatten, parse_command
from ..toolchain.jobs import plan_jobs
from .bounds import Bounds
from .directives import Marks
from .flang import Compile, compile_in, find_flang
from .hlfir import read_subprograms
from .procedures import Exported, Unit, without_markers

_FOR_THE_LINK = ("-l", "-L", "-Wl,", "-Xlinker")
_FOR_CLANG = ("--offload-arch", "--cuda-", "-std=c", "-std=gnu")

# STOP and the runtime's errors would end Python. They unwind to the caller instead, which catches
# any exception. The one that is raised is all zeros: of no language, and with nothing to clean up.
# A parallel region cannot be left, since the other threads would go on with the caller's stack.
_UNWINDING = """
define hidden void @__wrap_exit(i32) {
  call void @__wrap_abort()
  unreachable
}
define hidden void @__wrap_abort() {
  %has_openmp = icmp ne ptr @omp_in_parallel, null
  br i1 %has_openmp, label %ask, label %raise
ask:
  %answer = call i32 @omp_in_parallel()
  %is_parallel = icmp ne i32 %answer, 0
  br i1 %is_parallel, label %end, label %raise
raise:
  %exception = call ptr @calloc(i64 1, i64 32)
  call i32 @_Unwind_RaiseException(ptr %exception)
  br label %end
end:
  call void @__real_abort()
  unreachable
}
@format = private constant [19 x i8] c"Fortran error: %s\\0A\\00"
define hidden void @proteus_fault(ptr %reason) {
  call i32 (i32, ptr, ...) @dprintf(i32 2, ptr @format, ptr %reason)
  call void @__wrap_abort()
  unreachable
}
declare i32 @dprintf(i32, ptr, ...)
declare extern_weak i32 @omp_in_parallel()
declare ptr @calloc(i64, i64)
declare i32 @_Unwind_RaiseException(ptr)
declare void @__real_abort()
"""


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


@dataclass(frozen=True)
class _Source:
    step: Compile
    scratch: Path
    text: str  # its IR
    hlfir: str
    marks: Marks

    @cached_property
    def definitions(self) -> dict[str, bool]:
        """Whether each is the unit's alone."""
        values = ir.parse_module(self.text).globals.values()
        return {each.name: each.is_local for each in values if each.is_defined}


def _read(command: Command, path: str, stdin: bytes, scratch: Path) -> _Source:
    scratch.mkdir()
    if path in STANDARD_INPUT:
        # Messages must not name the scratch folder.
        text = b'#line 1 "<source>"\n' + stdin
        Path(path := str(scratch / "source.F90")).write_bytes(text)
    if not os.path.isfile(path):
        raise BuildError(f"{path}: error: there is no such file")
    step = _plan(command, path, scratch)
    ir_text = without_markers(step.ir(scratch))
    return _Source(step, scratch, ir_text, step.hlfir(scratch), Marks(command, path))


def _with_bounds(codes: list[NativeCode], source: _Source, exported: Exported) -> list[NativeCode]:
    named = {each.name: each for each in read_subprograms(source.hlfir) if each.is_defined}
    bounds = [Bounds(named[code.name], code) for code in codes]
    if not (added := "".join(each.hlfir() for each in bounds if each.wanted)):
        return codes
    before, brace, after = source.hlfir.rpartition("\n}")
    edited = f"{before}\n{added}{brace}{after}"
    module = ir.parse_module(source.step.ir_of(edited, source.scratch))
    pairs = zip(bounds, codes, strict=True)
    return [each.completed(module, exported) if each.wanted else code for each, code in pairs]


class _Library:
    def __init__(self, command: Command, sources: Sequence[_Source], flags: Sequence[str]) -> None:
        self._command, self._sources = command, sources
        # Two bundles with the same name for their library share it, and its variables.
        texts = [
            _UNWINDING,
            *flags,
            *(f"{source.text}{source.marks.directives}" for source in sources),
        ]
        self.name = "pj_" + hashlib.sha256(os.fsencode("\0".join(texts))).hexdigest()[:24]
        self._exports: dict[tuple[int | None, str], str] = {}  # by the source, for a local symbol
        self.roots: list[str] = []  # whatever these call has to be there

    def export(self, number: int, symbol: str) -> str:
        """What comes from another library, as sin does, keeps its name."""
        owner = number if self._sources[number].definitions.get(symbol) else None
        is_ours = symbol.startswith("_Fortran") or any(
            symbol in s.definitions for s in self._sources
        )
        name = f"{self.name}_{len(self._exports)}" if is_ours else symbol
        return self._exports.setdefault((owner, symbol), name)

    def link(self, scratch: Path) -> bytes:
        words = [*self._command.compiler, "-shared", "-o", str(output := scratch / "library.so")]
        for number, source in enumerate(self._sources):
            report_faults(module := ir.parse_module(source.text))
            for (owner, symbol), name in self._exports.items():
                if owner == number:
                    module.add(ir.Variable(name, ir.types.I8, module.globals[symbol], "alias"))
            source.step.finish(ir.print_module(module), source.scratch)
            words.append(source.step.output)
        (unwinding := scratch / "unwinding.ll").write_text(_UNWINDING)
        words.append(str(unwinding))
        exported = "".join(f'"{name}"; ' for name in self._exports.values())
        (script := scratch / "exports").write_text(f"{{ global: {exported}local: *; }};")
        flags = ["-s", "--gc-sections", "--no-undefined", f"--version-script={script}"]
        flags += ["--wrap=exit", "--wrap=abort", *(f"--undefined={root}" for root in self.roots)]
        for (owner, symbol), name in self._exports.items():
            if owner is None and name != symbol:
                flags += [f"--undefined={symbol}", f"--defsym={name}={symbol}"]
        words += [
            *(w for flag in flags for w in ("-Xlinker", flag)),
            *flatten(self._command.options),
        ]
        if (run := subprocess.run([*words, "-w"], capture_output=True)).returncode:
            raise BuildError(
                f"{os.fsdecode(run.stderr)}proteus-cc: error: the procedures cannot be linked; "
                "give each source that they call into, or its library with -L and -l"
            )
        return zlib.compress(output.read_bytes())


def _needs_library(code: NativeCode) -> bool:
    return not all(hasattr(ctypes.CDLL("libm.so.6"), name) for name in code.imports)


def _check_module_files(scratch: Path) -> None:
    """flang looks in the working folder before any other."""
    for fresh in scratch.glob("*.mod"):
        if (old := Path(fresh.name)).is_file() and old.read_bytes() != fresh.read_bytes():
            raise BuildError(
                f"{old}: error: this file is not of the module's present source, and flang would "
                "read it in place of that; delete it"
            )


def procedures_in(
    inputs: Sequence[Input], flags: Sequence[str], stdin: bytes, scratch: Path
) -> tuple[list[NativeCode], list[str]]:
    """Also returns the files that were read."""
    flang = find_flang(f"{inputs[0].path}:1")
    ours = ["-O2", "-fPIC", f"-I{scratch}", "-I.", "-module-dir", str(scratch)]
    given = parse_command([flang, *flags]).options
    flags = flatten([option for option in given if not option[0].startswith(_FOR_CLANG)])
    command = parse_command([flang, *ours, *flags, *installation.FORTRAN_FLAGS])
    ordered = enumerate(_in_order(inputs))
    sources = [_read(command, each.path, stdin, scratch / str(n)) for n, each in ordered]
    if len(sources) > 1:
        _check_module_files(scratch)
    library, codes = _Library(command, sources, flags), []
    for number, source in enumerate(sources):
        unit = Unit(source.text, source.hlfir, source.marks.directives)
        items = unit.extract(exported := partial(library.export, number))
        codes += _with_bounds([item.code for item in items if item.code], source, exported)
        library.roots += (item.symbol for item in items)
        for message in dict.fromkeys(unit.warnings):
            warn_placed(message)
    users = [number for number, code in enumerate(codes) if _needs_library(code)]
    for number in users:
        procedure = codes[number].procedure
        assert procedure
        contents = library.link(scratch) if number == users[0] else b""
        procedure = replace(procedure, library_name=library.name, library=contents)
        codes[number] = replace(codes[number], procedure=procedure)
    files = (file for source in sources for file in source.marks.files)
    return codes, [file for file in files if not file.startswith(str(scratch))]
