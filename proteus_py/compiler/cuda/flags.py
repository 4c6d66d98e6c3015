"""Reads flags as nvcc, NVRTC, CuPy or clang spell them, and writes them for NVRTC or for clang."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

# The flags that take a value, by the name that this file gives each. An empty one is dropped, since
# it is for the host's compiler or for a link.
_VALUED = {
    spelling: name
    for name, spellings in {
        "-I": "-I -isystem -iquote --include-path --system-include",
        "-include": "-include --pre-include",
        "-D": "-D --define-macro",
        "-U": "-U --undefine-macro",
        "-arch": "-arch --gpu-architecture --offload-arch --cuda-gpu-arch -gencode --generate-code",
        "-std": "-std --std",
        "-maxrregcount": "-maxrregcount --maxrregcount",
        "-Xptxas": "-Xptxas --ptxas-options",
        **{f"--{n}": f"-{n} --{n}" for n in ("fmad", "ftz", "prec-div", "prec-sqrt")},
        "": """-Xcompiler --compiler-options -Xlinker --linker-options -Xcudafe -ccbin -code -rdc
        --compiler-bindir --gpu-code --relocatable-device-code -cudart --cudart --threads -Werror
        --Werror --optimize --default-stream -default-stream -x""",
    }.items()
    for spelling in spellings.split()
}
_ATTACHED = re.compile(r"(-isystem|-iquote|-include|-[IDU])(.+)", re.DOTALL)
_SPELLINGS = {
    "-ffast-math": "--use_fast_math",
    "-use_fast_math": "--use_fast_math",
    "--use-fast-math": "--use_fast_math",
    "-ffp-contract=off": "--fmad=false",
    "--generate-line-info": "-lineinfo",
}
_IGNORED = re.compile(
    r"-O[0-3s]?|-W.*|-[gwGc]|--debug|--device-debug|--disable-warnings|-fPIC|-m64|-d[cw]|--device-c"
    r"|--?expt-.*|--?extended-lambda|--?shared|--?ptx|--?cubin|-L.+|-l(?!ineinfo$).+"
)
_ARCHITECTURE = re.compile(r"(?:sm|compute)_(\d+a?)")
# CCCL, on which the standard headers are built, needs C++17. That also reads the older dialects.
_OLD_DIALECT = re.compile(r"(?:c|gnu)\+\+(?:98|03|11|14)")
_FOR_CLANG = {
    "--use_fast_math": ["-ffast-math", "-fgpu-flush-denormals-to-zero"],
    "--fmad=false": ["-ffp-contract=off"],
    "--ftz=true": ["-fgpu-flush-denormals-to-zero"],
    "-lineinfo": [],
}
_NVIDIAS_OWN = ("--fmad", "--ftz", "--prec-", "-maxrregcount", "-Xptxas")


def _pairs(flags: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each flag by its one name here, with its value. Another word has the name "word"."""
    words = iter(flags)
    for word in map(str.strip, words):
        flag, *value = re.split(r"=|\s+", word, maxsplit=1)
        if flag not in _VALUED and (attached := _ATTACHED.fullmatch(word)):
            flag, *value = attached.groups()
        if flag not in _VALUED:
            if word and not _IGNORED.fullmatch(word):
                yield "word", _SPELLINGS.get(word, word)
        elif _VALUED[flag] or not (value or flag == "-Werror"):
            yield _VALUED[flag], value[0] if value else next(words, "")


@dataclass(frozen=True)
class Flags:
    folders: tuple[str, ...]  # of headers
    first: tuple[str, ...]  # the headers to include before the source
    architectures: tuple[str, ...]  # such as "sm_90a"
    options: tuple[str, ...]  # all else, as NVRTC takes it
    toolkit: tuple[str, ...]  # clang's --cuda-path

    def for_clang(self) -> list[str]:
        own = (each for each in self.options if not each.startswith(_NVIDIAS_OWN))
        return [
            *(f"-I{folder}" for folder in self.folders),
            *(word for name in self.first for word in ("-include", name)),
            *(f"--offload-arch={name}" for name in self.architectures),
            *(each for each in own if each not in _FOR_CLANG),
            *(word for each in self.options for word in _FOR_CLANG.get(each, ())),
            *self.toolkit,
        ]


def read_flags(flags: Sequence[str]) -> Flags:
    folders, first, architectures, options, toolkit = (list[str]() for _ in range(5))
    for name, value in _pairs(flags):
        if name == "-I":
            folders.append(value)
        elif name == "-include":
            first.append(value)
        elif name == "-arch":
            architectures += (f"sm_{number}" for number in _ARCHITECTURE.findall(value))
        elif name in ("-D", "-U"):
            options.append(name + value)
        elif name == "word":
            (toolkit if value.startswith("--cuda-path=") else options).append(value)
        elif name == "-Xptxas":
            options += (f"{name}={each}" for each in re.findall(r"-d[ls]cm=\w+", value))
        elif name and not _OLD_DIALECT.fullmatch(value):
            plain = {"0": "false", "1": "true"}.get(value) if name.startswith("--") else None
            options.append(f"{name}={plain or value.replace('gnu++', 'c++')}")
    found = folders, first, dict.fromkeys(architectures), options, toolkit
    return Flags(*map(tuple, found))
