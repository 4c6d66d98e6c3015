"""Decides what a command needs: most need only the headers and the runtime library.

Every command of a build comes through here, so the rest is imported only for an annotated file.
"""

import shutil
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from .. import installation
from ..cuda.parts import find_parts
from ..extraction import may_be_annotated
from ..messages import BuildError
from ..sources.cxx_modules import annotated_modules
from ..sources.preprocessing import STANDARD_INPUT, preprocessed, shows_annotation
from ..toolchain import programs
from ..toolchain.command import Command, Input, flatten, parse_command
from .linking import link_with_parts

if TYPE_CHECKING:
    from ..fortran.directives import Marks
    from ..sources.unit import Unit

_PREPROCESSED = ("c", "c++", "cuda", "hip", "c-header", "c++-header", "c++-module")
_OPENS_MODULE = b"proteus_module_open"
_HEADER_UNITS = ("c++-user-header", "c++-system-header", "c++-header-unit-header")


def _complete(words: Sequence[str], defines: Sequence[str]) -> list[str]:
    """The command with our headers on its path, and our library at the end of a link."""
    command = parse_command(words)
    count = len(command.compiler)
    if words[count:] and not isinstance(parse_command([*words, "-"]).parts[-1], Input):
        return list(words)  # the last option lacks its value, and would take a flag of ours for it
    arguments = list(words[count:])
    languages = {part.language for part in command.inputs}
    # clang warns of an include path where nothing is preprocessed.
    if languages.intersection((*_PREPROCESSED, *_HEADER_UNITS)):
        arguments = _append(arguments, [*installation.COMPILE_FLAGS, *defines])
        if not command.is_for_another_processor:
            arguments.append("-DPROTEUS_CC=1")  # the link will have the runtime
    if command.family == "flang" and command.fortran_sources:
        arguments = _append(arguments, [*installation.FORTRAN_FLAGS, "-DPROTEUS_CC=1"])
    if command.family == "clang" and "cuda" in languages:
        arguments = _append(arguments, installation.CLANG_CUDA_FLAGS)
    if command.stage == "link" and not command.is_for_another_processor:
        flags = installation.link_flags(command.family == "nvcc")
        if not command.has("-nostdlib", "-nodefaultlibs", "-nolibc"):
            arguments = _append(arguments, flags)
        elif command.has("-lc"):  # as libtool links
            arguments = _append(arguments, [*flags, "-lc"])
    return [*words[:count], *arguments]


def _append(arguments: list[str], flags: Sequence[str]) -> list[str]:
    # After "--" all is an input. Without it the same inputs need no protection but a leading "./".
    end = arguments.index("--") if "--" in arguments else len(arguments)
    inputs = [f"./{p}" if p.startswith("-") and p != "-" else p for p in arguments[end + 1 :]]
    return [*arguments[:end], *inputs, *flags]


def _stay_generic(
    words: Sequence[str], units: Sequence["Unit"], reason: str, stdin: bytes | None
) -> None:
    for unit in units:
        if unit.is_annotated:
            unit.stays_generic(reason)
    # gcc would say the same of each annotation.
    programs.run([*words, "-Wno-attributes"] if units[0].command.family == "gcc" else words, stdin)


def _build(
    words: Sequence[str], command: Command, texts: dict[Input, bytes | None], stdin: bytes | None
) -> None:
    import tempfile
    from pathlib import Path

    from ..sources.unit import Unit

    with tempfile.TemporaryDirectory(prefix="proteus-cc-") as folder:
        units = [
            Unit(command, source, Path(tempfile.mkdtemp(dir=folder)), text)
            for source, text in texts.items()
        ]
        if command.is_for_another_processor:
            _stay_generic(words, units, "the runtime is not built for its processor", stdin)
        elif command.family == "clang":
            from .with_clang import build_with_clang

            build_with_clang(words, units, Path(folder), stdin)
        elif command.family == "nvcc" and stdin is not None:
            _stay_generic(words, units, "nvcc is given the standard input; give it a file", stdin)
        elif command.family == "nvcc":
            from .with_nvcc import build_with_nvcc

            build_with_nvcc(command, units, Path(folder))
        else:
            reason = (
                f"{command.compiler[-1]} is neither clang nor nvcc; choose clang, for example "
                "with CXX, CMAKE_CXX_COMPILER, MPICH_CXX or OMPI_CXX"
            )
            _stay_generic(words, units, reason, stdin)


def _marked_fortran(command: Command) -> dict[str, "Marks"]:
    if command.stage == "query" or not command.fortran_sources:
        return {}
    from ..fortran.directives import Marks

    found = {source.path: Marks(command, source.path) for source in command.fortran_sources}
    return {path: marks for path, marks in found.items() if marks.first_place}


def wrap(words: Sequence[str], defines: Sequence[str]) -> None:
    """`words` start with the compiler. Returns only if the command succeeded."""
    if not shutil.which(words[0]):
        raise BuildError(
            f"the compiler {words[0]} is not on the PATH, or cannot be run; install it, "
            "or give its full path"
        )
    words = _complete(words, defines)
    command = parse_command(words)
    sources = [] if command.stage == "query" else command.sources
    reads_stdin = any(source.path in STANDARD_INPUT for source in sources)
    stdin = sys.stdin.buffer.read() if reads_stdin else None
    texts: dict[Input, bytes | None] = {}
    has_modules = False  # an annotated object names its Python in any case
    for source in sources:
        # nvcc's own build leaves the preprocessed text, so a run for it would only cost time.
        if shows_annotation(source) or (command.family == "nvcc" and command.guesses_in(source)):
            texts[source] = None
            continue
        text = preprocessed(command, source, stdin)
        has_modules |= _OPENS_MODULE in text
        is_cuda = source.language == "cuda" and command.family in ("clang", "nvcc")
        if (
            may_be_annotated(text)
            or annotated_modules(command, source, text)
            or command.guesses_in(source)
            or (is_cuda and command.is_relocatable)
        ):
            texts[source] = text
    if has_modules:
        words = [*words, *installation.python_flags()]
        command = parse_command(words)
    if marked := _marked_fortran(command):
        from .with_flang import build_fortran

        build_fortran(words, command, marked)
    elif texts:
        _build(words, command, texts, stdin)
    elif command.stage == "link" and (parts := find_parts(flatten(command.parts))):
        link_with_parts(words, parts, command.family, stdin)
    elif reads_stdin:
        programs.run(words, stdin)
    else:
        programs.become(words)
