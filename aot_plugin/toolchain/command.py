"""A compiler's command line, taken apart."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

from .names import count_launchers
from .options import Option, expand_response_files, group_options

Family = Literal["clang", "flang", "nvcc", "gcc", "other"]
# "query" makes no code for a program: -E, -M, -fsyntax-only, --version, -ptx and the like.
# "archive" gathers objects for a later link: -r, and nvcc's -lib and -dlink.
Stage = Literal["query", "assembly", "object", "archive", "link"]

# What `--auto` and `--auto=all` become, so that a compiler cache tells such objects from others.
GUESS_KERNELS, GUESS_ALL = "-DPROTEUS_AUTO=1", "-DPROTEUS_AUTO=2"
GUESSES = {"--auto": GUESS_KERNELS, "--auto=all": GUESS_ALL}

# As in proteus_py.core.fortran, which every command would otherwise have to load.
_FORTRAN_SUFFIXES = (".f", ".for", ".fpp", ".f77", ".f90", ".f95", ".f03", ".f08", ".f18")
LANGUAGES = {
    ".c": "c",
    ".i": "cpp-output",
    ".ii": "c++-cpp-output",
    ".cu": "cuda",
    ".hip": "hip",
    **dict.fromkeys((".cppm", ".ccm", ".cxxm", ".c++m"), "c++-module"),
    **dict.fromkeys((".pcm", ".pch", ".ast"), "pcm"),
    ".iim": "c++-module-cpp-output",
    **dict.fromkeys((".cc", ".cp", ".cpp", ".cxx", ".c++", ".C", ".CC", ".CPP", ".CXX"), "c++"),
    **dict.fromkeys((".h", ".H", ".hh", ".hpp", ".hxx"), "c++-header"),
    **dict.fromkeys((*_FORTRAN_SUFFIXES, *map(str.upper, _FORTRAN_SUFFIXES)), "f95"),
}
PRECOMPILED = ("pcm", "ast")
_PREPROCESSED = ("cpp-output", "c++-cpp-output", "c++-module-cpp-output")
FORTRAN_LANGUAGES = ("f95", "f95-cpp-input", "f77", "f77-cpp-input", "fortran")  # the last is ours
SOURCE_LANGUAGES = ("c", "c++", "c++-module", "cuda", "hip", *_PREPROCESSED, *PRECOMPILED)

_QUERIES = ("-E", "-M", "-MM", "-###", "--version", "--help", "-fsyntax-only")
_GNU_QUERIES = (*_QUERIES, "--analyze", "--precompile", "-emit-ast", "-fdriver-only")
_NVCC_OUTPUTS = ("cuda", "cubin", "fatbin", "ptx", "optix-ir", "ltoir", "dryrun", "clean")
_NVCC_QUERIES = (*_QUERIES, "-V", "-h", *(d + name for name in _NVCC_OUTPUTS for d in ("-", "--")))
_STAGES: dict[str, Stage] = {"-S": "assembly", "-c": "object", "-dc": "object", "-dw": "object"}
_STAGES |= {"-r": "archive", "-lib": "archive", "-dlink": "archive"}
_RELOCATABLE = re.compile(
    r"-dc|-f(no-)?(gpu|cuda)-rdc|--?(rdc|relocatable-device-code)=(true|false)"
)
_TARGET = re.compile(r"--?target=")
_PROCESSOR = re.compile(r"((?:aarch64|arm|i.86|mips|p(?:ower)?pc|riscv|s390|wasm|x86)\w*)-\w+-")
_DEPENDENCIES = ("-MD", "-MMD", "-MP", "-MG", "-MV", "-MF", "-MT", "-MQ", "-MJ")


@dataclass(frozen=True)
class Input:
    path: str  # "-" is the standard input
    language: str  # as clang's -x names it; empty for objects, libraries and all else


@dataclass(frozen=True)
class Command:
    compiler: tuple[str, ...]  # after any launcher, such as ccache
    family: Family
    parts: tuple[Option | Input, ...]  # the whole line in order, with response files expanded
    stage: Stage

    @property
    def inputs(self) -> list[Input]:
        return [part for part in self.parts if isinstance(part, Input)]

    @property
    def sources(self) -> list[Input]:
        """The inputs that are compiled as C, C++ or CUDA."""
        return [part for part in self.inputs if part.language in SOURCE_LANGUAGES]

    @property
    def fortran_sources(self) -> list[Input]:
        return [part for part in self.inputs if part.language in FORTRAN_LANGUAGES]

    @property
    def options(self) -> list[Option]:
        """How to compile, without what and where to: no inputs, -x, -o, stage or dependency file.

        A run with these writes nothing that the build system watches.
        """
        dropped = {"-x", "-o", "-odir", "-link", "-run", *_STAGES, *_DEPENDENCIES}
        kept = [
            part
            for part in self.parts
            if isinstance(part, tuple)
            and part[0] not in dropped
            and not part[0].startswith(("-Wp,-MD,", "-Wp,-MMD,"))
        ]
        return [*kept, ("-rdc=true",)] if self.has("-dc") else kept

    @property
    def is_for_another_processor(self) -> bool:
        """The runtime library is built for this one."""
        said = [word for word in map("=".join, self.options) if _TARGET.match(word)]
        name = said[-1].partition("=")[2] if said else os.path.basename(self.compiler[-1])
        named = _PROCESSOR.match(name)
        return self.has("-m32", "-mx32") or bool(named and named[1] != os.uname().machine)

    @property
    def is_relocatable(self) -> bool:
        """Whether its device code may call that of other files."""
        said = [word for word in map("=".join, self.options) if _RELOCATABLE.fullmatch(word)]
        return bool(said) and not said[-1].startswith("-fno-") and not said[-1].endswith("false")

    @property
    def guesses_host_functions(self) -> bool:
        return self.family == "clang" and GUESS_ALL in map("".join, self.options)

    def guesses_in(self, source: Input) -> bool:
        """Whether code of this source is to be specialized though it has no annotation."""
        has_kernels = source.language in ("cuda", "hip") and self.family in ("clang", "nvcc")
        is_asked = not {GUESS_KERNELS, GUESS_ALL}.isdisjoint(map("".join, self.options))
        return self.guesses_host_functions or (has_kernels and is_asked)

    def has(self, *flags: str) -> bool:
        return any(isinstance(part, tuple) and part[0] in flags for part in self.parts)

    def value(self, flag: str) -> str | None:
        """That of the last such option. See options.py for the spelling."""
        values = [p[1] for p in self.parts if isinstance(p, tuple) and p[0] == flag and p[1:]]
        return values[-1] if values else None


def flatten(parts: Sequence[Option | Input]) -> list[str]:
    return [word for p in parts for word in ((p.path,) if isinstance(p, Input) else p)]


@cache
def _family(compiler: str) -> Family:
    """By name where that tells, since asking costs a process."""
    for path in (compiler, os.path.realpath(shutil.which(compiler) or compiler)):
        words = os.path.basename(path).split("-")
        if "nvcc" in words:
            return "nvcc"
        if {"clang", "clang++"}.intersection(words):
            return "clang"
        if "flang" in words:
            return "flang"
    if {"gcc", "g++", "gfortran"}.intersection(words):
        return "gcc"
    version = subprocess.run([compiler, "--version"], capture_output=True, input=b"").stdout
    if b"Cuda compiler driver" in version:
        return "nvcc"
    if b"clang version" in version:
        return "clang"
    if b"flang version" in version:
        return "flang"
    return "gcc" if b"Free Software Foundation" in version else "other"


def parse_command(words: Sequence[str]) -> Command:
    """`words` start with the compiler. Raises OSError if that cannot be run."""
    count = count_launchers(words) + 1
    family = _family(words[count - 1])
    is_nvcc = family == "nvcc"
    options = list(group_options(expand_response_files(words[count:], is_nvcc), is_nvcc))
    is_cxx = "++" in os.path.basename(words[count - 1])

    # nvcc's -x holds for the whole line, and the others' from where it stands.
    chosen = next((o[-1] for o in options if o[0] == "-x"), "none") if is_nvcc else "none"
    parts: list[Option | Input] = []
    for option in options:
        if option[0] == "-x":
            chosen = option[-1]
        if option[0]:
            parts.append(option)
            continue
        language = LANGUAGES.get(os.path.splitext(option[1])[1], "")
        if chosen != "none":
            language = "cuda" if chosen == "cu" else chosen
        elif is_cxx and language == "c":
            language = "c++"
        parts.append(Input(option[1], language))

    flags = {option[0] for option in options}
    stage: Stage = next((stage for flag, stage in _STAGES.items() if flag in flags), "link")
    inputs = [part for part in parts if isinstance(part, Input)]
    links_libraries = not inputs and any(flag.startswith(("-l", "-Wl,")) for flag in flags)
    only_headers = all(part.language.endswith("-header") for part in inputs)
    if (
        flags.intersection(_NVCC_QUERIES if is_nvcc else _GNU_QUERIES)
        or any(flag.startswith(("-print-", "--print-")) for flag in flags)
        or (only_headers and not links_libraries)
    ):
        stage = "query"
    return Command(tuple(words[:count]), family, tuple(parts), stage)
