"""proteus-cc --bundle: the annotated code of some files, for Python to load."""

import codecs
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from proteus_py.core.bundle import write_bundle
from proteus_py.core.native import NativeCode

from . import installation, programs
from .clang import find_clang
from .command import Command, Input, flatten, parse_command
from .extraction import CLANG_FLAGS
from .extraction.unit import extract
from .messages import BuildError, warn_placed
from .scanning import STANDARD_INPUT
from .unit import Unit

_DEFAULTS = ("-O2", "-fPIC", "-iquote.", "-Qunused-arguments")
_UNNAMED = "<source>"


def _is_ir(source: Input) -> bool:
    return source.language == "ir" or (not source.language and source.path.endswith((".ll", ".bc")))


def _read_ir(path: str) -> str:
    import llvmlite.binding as llvm

    data = Path(path).read_bytes()
    context = llvm.create_context()
    try:
        if data.startswith((b"BC\xc0\xde", b"\xde\xc0\x17\x0b")):
            module = llvm.parse_bitcode(data, context)
        else:
            module = llvm.parse_assembly(data.decode("utf-8-sig"), context)
        with module:
            module.verify()
            # Printed afresh, the text has the one form that extraction reads.
            return str(module)
    except (RuntimeError, UnicodeDecodeError) as error:
        version = llvm.llvm_version_info[0]
        reason = " ".join(str(error).strip().splitlines()[:2])
        raise BuildError(
            f"{path}: error: not the IR of LLVM {version} or earlier: {reason}"
        ) from None


def _code_in(ir_text: str, unannotated: bool = False) -> list[NativeCode]:
    functions = extract(ir_text, unannotated=unannotated, standalone=True)
    for message in dict.fromkeys(m for function in functions for m in function.warnings):
        warn_placed(message)
    return [function.code for function in functions if function.code]


def _compile(command: Command, source: Input, scratch: Path) -> Iterator[NativeCode]:
    if source.path in STANDARD_INPUT:
        # Messages and __FILE__ must not name the scratch folder.
        text = sys.stdin.buffer.read().removeprefix(codecs.BOM_UTF8)
        (scratch / "source").write_bytes(f'#line 1 "{_UNNAMED}"\n'.encode() + text)
        source = Input(str(scratch / "source"), source.language)
    if not os.path.isfile(source.path):
        raise BuildError(f"{source.path}: error: there is no such file")
    words = [*command.compiler, *flatten(command.options), "-x", source.language, source.path]
    if source.language == "cuda":
        from .cuda import device_code

        yield from device_code(Unit(command, source, scratch))
        return
    ir = scratch / "host.ll"
    programs.run([*words, *CLANG_FLAGS, "-S", "-emit-llvm", "-o", str(ir)])
    yield from _code_in(ir.read_text("latin-1"))


def _write_dependencies(command: Command, output: str, sources: Sequence[Input]) -> None:
    """One rule for each source file, as make reads them."""
    words = [*command.compiler, *flatten(command.options), "--cuda-host-only", "-w", "-MQ", output]
    words.append("-M" if command.has("-MD") else "-MM")
    with open(command.value("-MF") or Path(output).with_suffix(".d"), "wb") as rules:
        for source in sources:
            if source.path not in STANDARD_INPUT:
                subprocess.run([*words, "-x", source.language, source.path], stdout=rules)


def write_bundle_file(words: Sequence[str]) -> None:
    """`words` are the output, and then inputs and clang's flags in any order."""
    flags = [*_DEFAULTS, *words[1:], *installation.COMPILE_FLAGS, *installation.CLANG_CUDA_FLAGS]
    inputs = parse_command(["clang", *flags]).inputs
    if not inputs:
        raise BuildError("--bundle takes an output and at least one input; see proteus-cc --help")
    for source in inputs:
        if not _is_ir(source) and source.language not in ("c", "c++", "cuda"):
            raise BuildError(f"{source.path}: error: not a C, C++, CUDA, .ll or .bc file")

    sources = [source for source in inputs if not _is_ir(source)]
    clang = find_clang(f"{sources[0].path}:1") if sources else "clang"
    command = parse_command([clang, *flags])
    codes: list[NativeCode] = []
    for source in inputs:
        with tempfile.TemporaryDirectory(prefix="proteus-cc-") as scratch:
            if _is_ir(source):
                codes += _code_in(_read_ir(source.path), unannotated=True)
            else:
                codes += _compile(command, source, Path(scratch))
    if not codes:
        name = _UNNAMED if inputs[0].path in STANDARD_INPUT else inputs[0].path
        raise BuildError(
            f"{name}: error: nothing here can be specialized. Mark a function with "
            '__attribute__((annotate("jit"))); a template, and a static or inline function, must '
            "also be instantiated or used"
        )
    if command.has("-MD", "-MMD"):
        _write_dependencies(command, words[0], sources)
    Path(words[0]).write_bytes(write_bundle(list(dict.fromkeys(codes))))
