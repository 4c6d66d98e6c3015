"""proteus-cc --bundle: the annotated code of some files, for Python to load."""

import codecs
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from proteus_py import ir
from proteus_py.core.bundle import write_bundle
from proteus_py.core.module import HOST_MODULE_FLAG, NO_CODE, UNNAMED
from proteus_py.core.native import NativeCode
from proteus_py.core.packing import pack
from proteus_py.core.snapshot import SNAPSHOT_FLAG

from .. import installation
from ..extraction import CLANG_FLAGS, Declared
from ..extraction.functions import extract
from ..extraction.llvm import machine_for
from ..messages import BuildError, warn_placed
from ..sources.dependencies import Dependencies
from ..sources.preprocessing import STANDARD_INPUT
from ..sources.unit import Unit
from ..toolchain import programs
from ..toolchain.clang import find_clang
from ..toolchain.command import FORTRAN_LANGUAGES, Command, Input, flatten, parse_command

_DEFAULTS = ("-O2", "-fPIC", "-iquote.", "-Qunused-arguments")
_LANGUAGES = ("c", "c++", "cuda", "hip", *FORTRAN_LANGUAGES)
_ARCHITECTURE = ("--offload-arch", "--cuda-gpu-arch")
_OLDEST_GPU = ("--offload-arch=sm_75",)  # clang's own default is one that CUDA 13 has dropped
_TARGET = "--target="


def _is_ir(source: Input) -> bool:
    return source.language == "ir" or (not source.language and source.path.endswith((".ll", ".bc")))


def _read_ir(path: str, triple: str) -> str:
    """Unless `triple` is empty, the IR must be for its processor, or name none."""
    import llvmlite.binding as llvm

    data = Path(path).read_bytes()
    context = llvm.create_context()
    try:
        if data.startswith((b"BC\xc0\xde", b"\xde\xc0\x17\x0b")):
            module = llvm.parse_bitcode(data, context)
        else:
            module = llvm.parse_assembly(data.decode("utf-8-sig"), context)
        with module:
            if triple and not module.triple:
                module.triple = triple
            if triple and module.triple.partition("-")[0] != triple.partition("-")[0]:
                raise BuildError(f"{path}: error: it is for {module.triple}, and not for {triple}")
            if triple and not module.data_layout:
                module.data_layout = str(machine_for(triple).target_data)
            module.verify()
            # Printed afresh, the text has the one form that extraction reads.
            return str(module)
    except (RuntimeError, UnicodeDecodeError) as error:
        version = llvm.llvm_version_info[0]
        reason = " ".join(str(error).strip().splitlines()[:2])
        raise BuildError(
            f"{path}: error: not the IR of LLVM {version} or earlier: {reason}"
        ) from None


def _code_in(ir_text: str, declared: Sequence[Declared] | None = None) -> list[NativeCode]:
    """IR that has no source counts as annotated throughout."""
    is_bare = declared is None
    module = ir.parse_module(ir_text)
    functions = extract(module, unannotated=is_bare, standalone=True, declared=declared or ())
    for message in dict.fromkeys(m for function in functions for m in function.warnings):
        warn_placed(message)
    return [function.code for function in functions if function.code]


def _host_ir(command: Command, source: Input, scratch: Path) -> tuple[str, list[Declared]]:
    words = [*command.compiler, *flatten(command.options), "-x", source.language, source.path]
    path = scratch / "host.ll"
    with ThreadPoolExecutor(1) as pool:
        declared = pool.submit(Unit(command, source, scratch).declared)
        programs.run([*words, *CLANG_FLAGS, "-S", "-emit-llvm", "-o", str(path)])
    return path.read_text("latin-1"), declared.result()


def _compile(command: Command, source: Input, stdin: bytes, scratch: Path) -> Iterator[NativeCode]:
    if source.path in STANDARD_INPUT:
        # Messages and __FILE__ must not name the scratch folder.
        (scratch / "source").write_bytes(f'#line 1 "{UNNAMED}"\n'.encode() + stdin)
        source = Input(str(scratch / "source"), source.language)
    if not os.path.isfile(source.path):
        raise BuildError(f"{source.path}: error: there is no such file")
    if source.language in ("cuda", "hip"):
        from ..cuda.bitcode import device_code

        named = [o[-1] for o in command.options if o[0].startswith(_ARCHITECTURE)]
        if source.language == "cuda" and all("gfx" in name for name in named):
            command = replace(command, parts=(*command.parts, _OLDEST_GPU))
        yield from device_code(Unit(command, source, scratch))
        return
    yield from _code_in(*_host_ir(command, source, scratch))


def _write_dependencies(
    command: Command, output: str, sources: Sequence[Input], read: Sequence[str]
) -> None:
    """One rule for each source file, as make reads them, and one for the Fortran files `read`."""
    words = [*command.compiler, *flatten(command.options), "--cuda-host-only", "-w", "-MQ", output]
    words.append("-M" if command.has("-MD") else "-MM")
    with open(command.value("-MF") or Path(output).with_suffix(".d"), "wb") as rules:
        for source in sources:
            if source.path not in STANDARD_INPUT:
                subprocess.run([*words, "-x", source.language, source.path], stdout=rules)
        if read:
            names = [re.sub(r"[ #]", r"\\\g<0>", n).replace("$", "$$") for n in (output, *read)]
            rules.write(os.fsencode(f"{names[0]}: {' '.join(names[1:])}\n"))


def _check_output(output: str) -> None:
    """`--bundle *.c` would write over the first source."""
    parts = parse_command(["clang", output]).parts
    if not all(isinstance(part, Input) and not (part.language or _is_ir(part)) for part in parts):
        raise BuildError(
            f"--bundle takes its output first, and {output} is a source or a flag; write it as in "
            "`proteus-cc --bundle out.pjb a.c b.c`"
        )


def _write_bitcode(words: Sequence[str], stdin: bytes, found: Dependencies | None) -> None:
    """An input for link=, which is wanted whole."""
    command = [find_clang("link="), *_DEFAULTS, *words[1:]]
    programs.run([*command, "-c", "-o", words[0]], stdin)
    if found:
        parsed = parse_command(command)
        found.add_clang(parsed, parsed.inputs[-1].language, "", os.fsdecode(stdin))


def _triple_in(words: Sequence[str]) -> str:
    return next((word.removeprefix(_TARGET) for word in words if word.startswith(_TARGET)), "")


def _write_host_module(words: Sequence[str], scratch: Path, found: Dependencies | None) -> None:
    """`words` are the output, the flag with the name of a template if any, flags and one input."""
    from ..extraction.host_module import host_module

    flags = [*_DEFAULTS, *installation.COMPILE_FLAGS, *words[2:]]
    if not (inputs := parse_command(["clang", *flags]).inputs):
        raise BuildError(f"the flag {words[-2]} lacks its value")
    source = inputs[-1]
    if _is_ir(source):
        text, declared = _read_ir(source.path, _triple_in(words)), list[Declared]()
    else:
        command = parse_command([find_clang(f"{UNNAMED}:1"), *flags])
        text, declared = _host_ir(command, source, scratch)
        if found:
            found.add_clang(command, source.language, source.path, "")
    built = host_module(ir.parse_module(text), declared, words[1].partition("=")[2])
    Path(words[0]).write_bytes(pack(built))


def write_bundle_file(words: Sequence[str]) -> None:
    """`words` are the output, and then inputs and clang's flags in any order."""
    snapshot = next((word for word in words if word.startswith(SNAPSHOT_FLAG)), None)
    words = [word for word in words if word != snapshot]
    reads_stdin = any(
        each.path in STANDARD_INPUT for each in parse_command(["clang", *words]).inputs
    )
    stdin = sys.stdin.buffer.read().removeprefix(codecs.BOM_UTF8) if reads_stdin else b""
    with tempfile.TemporaryDirectory(prefix="proteus-cc-") as scratch:
        found = Dependencies(Path(scratch)) if snapshot else None
        if "-emit-llvm" in words[1:2]:
            _write_bitcode(words, stdin, found)
        elif "".join(words[1:2]).startswith(HOST_MODULE_FLAG):
            _write_host_module(words, Path(scratch), found)
        else:
            _write_bundle(words, stdin, Path(scratch), found)
        if snapshot and found:
            found.add_command_line(words[1:])
            if taken := found.snapshot():
                Path(snapshot.removeprefix(SNAPSHOT_FLAG)).write_bytes(pack(taken))


def _write_bundle(
    words: Sequence[str], stdin: bytes, scratch: Path, found: Dependencies | None
) -> None:
    flags = [*_DEFAULTS, *words[1:], *installation.COMPILE_FLAGS, *installation.CLANG_CUDA_FLAGS]
    inputs = parse_command(["clang", *flags]).inputs
    if not inputs:
        raise BuildError("--bundle takes an output and at least one input; see proteus-cc --help")
    _check_output(words[0])
    for source in inputs:
        if not _is_ir(source) and source.language not in _LANGUAGES:
            raise BuildError(
                f"{source.path}: error: not a C, C++, CUDA, HIP, Fortran, .ll or .bc file"
            )

    in_fortran = [source for source in inputs if source.language in FORTRAN_LANGUAGES]
    codes, read = list[NativeCode](), list[str]()
    if in_fortran:
        from ..fortran.library import procedures_in

        codes, read = procedures_in(in_fortran, words[1:], stdin, scratch)
    others = [source for source in inputs if source not in in_fortran]
    sources = [source for source in others if not _is_ir(source)]
    clang = find_clang(f"{sources[0].path}:1") if sources else "clang"
    command = parse_command([clang, *flags])
    for source in others:
        if _is_ir(source):
            codes += _code_in(_read_ir(source.path, _triple_in(words)))
            continue
        codes += _compile(command, source, stdin, Path(tempfile.mkdtemp(dir=scratch)))
        if found:
            path, text = ("", stdin) if source.path in STANDARD_INPUT else (source.path, b"")
            found.add_clang(command, source.language, path, os.fsdecode(text))
    if found and in_fortran:
        found.add_fortran(command, [source.path for source in in_fortran], os.fsdecode(stdin))
    if not codes:
        name = UNNAMED if inputs[0].path in STANDARD_INPUT else inputs[0].path
        if in_fortran:
            raise BuildError(
                f"{name}: error: {NO_CODE}. Mark a procedure with the comment !$proteus jit"
            )
        raise BuildError(
            f"{name}: error: {NO_CODE}. Mark a function with "
            '__attribute__((annotate("jit"))); a template, and a static or inline function, must '
            "also be instantiated or used"
        )
    if command.has("-MD", "-MMD"):
        _write_dependencies(command, words[0], sources, read)
    Path(words[0]).write_bytes(write_bundle(list(dict.fromkeys(codes))))
