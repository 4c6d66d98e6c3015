"""How the drivers spell their options: as much as it takes to tell an input from a value."""

import os
import re
from collections.abc import Iterator, Sequence

Option = tuple[str, ...]  # a flag with its values, such as ("-I", "include") or ("-O2",)


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_GNU_TAKES_VALUE = _names("""
    -A -B -D -F -G -I -L -MF -MJ -MQ -MT -T -U -Xanalyzer -Xassembler -Xclang -Xclangas
    -Xcuda-fatbinary -Xcuda-ptxas -Xlinker -Xpreprocessor -arch -aux-info -ccc-gcc-name
    -ccc-install-dir -cxx-isystem -dependency-dot -dependency-file -dumpbase -dumpbase-ext
    -dumpdir -e -fdebug-compilation-dir -fmodules-user-build-path -gen-cdb-fragment-path -idirafter
    -iframework -imacros -imultilib -include -include-pch -iprefix -iquote -isysroot -isystem
    -isystem-after -ivfsoverlay -iwithprefix -iwithprefixbefore -iwithsysroot -l -meabi -mllvm
    -module-dependency-dir -mthread-model -o -resource-dir -rpath -serialize-diagnostics -specs
    -stdlib++-isystem -target -u -vfsoverlay -working-directory -wrapper -x -z --config
    --define-macro --for-linker --force-link --imacros --include --include-directory --language
    --library-directory --output --param --prefix --serialize-diagnostics --std --stdlib
    --sysroot --undefine-macro
    -J -Xflang -fintrinsic-modules-path -mmlir -module-dir -module-suffix
""")
_GNU_TAKES_VALUE_AFTER = ("-Xarch_", "-Xoffload-", "-Xopenmp-target")

_NVCC_TAKES_VALUE = _names("""
    -D -I -L -MF -MT -O -Ofc -U -Werror -Xarchive -Xcicc -Xcompiler -Xcudafe -Xfatbin -Xlinker
    -Xnvlink -Xptxas -arbin -arch -brief-diag -ccbin -code -compress-mode -cudadevrt -cudart -ddp
    -default-stream -device-entity-has-hidden-visibility -device-stack-protector -diag-error
    -diag-suppress -diag-warn -dopt -dp -e -fdevice-time-trace -fmad -frandom-seed
    -ftemplate-backtrace-limit -ftemplate-depth -ftz -gencode -hls -idp -include -isystem -jtd
    -keep-dir -l -ldir -m -maxrregcount -o -odir -opt-info -optf -prec-div -prec-sqrt -rdc
    -run-args -sanitize -split-compile -split-compile-extended -static-global-template-stub -std
    -t -target-dir -time -x
    --Ofast-compile --archive-options --archiver-binary --brief-diagnostics --compiler-bindir
    --compiler-options --define-macro --dependency-drive-prefix --dependency-output
    --dependency-target-name --drive-prefix --entries --generate-code --gpu-architecture
    --gpu-code --host-linker-script --include-path --input-drive-prefix --jump-table-density
    --libdevice-directory --library --library-path --linker-options --machine --nvlink-options
    --optimization-info --optimize --options-file --output-directory --output-file --pre-include
    --ptxas-options --relocatable-device-code --run-args --system-include --target-directory
    --threads --undefine-macro
""")

# One spelling for each option that proteus-cc itself looks at.
_GNU_ALIASES = {
    "--output": "-o",
    "--language": "-x",
    "--compile": "-c",
    "--assemble": "-S",
    "--preprocess": "-E",
    "--dependencies": "-M",
    "--user-dependencies": "-MM",
    "--write-dependencies": "-MD",
    "--write-user-dependencies": "-MMD",
}
_NVCC_ALIASES = {
    "--output-file": "-o",
    "--output-directory": "-odir",
    "--x": "-x",
    "--compile": "-c",
    "--device-c": "-dc",
    "--device-w": "-dw",
    "--device-link": "-dlink",
    "--link": "-link",
    "--lib": "-lib",
    "--run": "-run",
    "--preprocess": "-E",
    "--generate-dependencies": "-M",
    "--generate-nonsystem-dependencies": "-MM",
    "--generate-dependencies-with-compile": "-MD",
    "--generate-nonsystem-dependencies-with-compile": "-MMD",
    "--dependency-output": "-MF",
    "--dependency-target-name": "-MT",
    "--generate-dependency-targets": "-MP",
    "--options-file": "-optf",
    "--gpu-architecture": "-arch",
    "--gpu-code": "-code",
    "--generate-code": "-gencode",
    "--relocatable-link": "-r",
}


def _gnu_option(word: str) -> tuple[Option, bool]:
    name, equals, value = word.partition("=")
    if equals and name in _GNU_ALIASES:
        return (_GNU_ALIASES[name], value), False
    if joined := re.fullmatch(r"(-o(?!bj)|-x|-M[FJQT])(.+)", word):
        return joined.groups(), False
    takes_value = word in _GNU_TAKES_VALUE or word.startswith(_GNU_TAKES_VALUE_AFTER)
    return (_GNU_ALIASES.get(word, word),), takes_value


def _nvcc_option(word: str) -> tuple[Option, bool]:
    name, equals, value = word.partition("=")
    # Most long names are the short one with a second dash.
    takes_value = name in _NVCC_TAKES_VALUE or (name[1] == "-" and name[1:] in _NVCC_TAKES_VALUE)
    name = _NVCC_ALIASES.get(name, name)
    if equals and takes_value and name in _NVCC_ALIASES.values():
        return (name, value), False
    return ((word,), False) if equals else ((name,), takes_value)


def group_options(words: Sequence[str], is_nvcc: bool) -> Iterator[Option]:
    """An input comes as ("", path)."""
    rest = iter(words)
    for word in rest:
        if word == "-" or not word.startswith("-"):
            yield "", word
        elif word == "--":
            yield from (("", path) for path in rest)
        else:
            option, takes_value = (_nvcc_option if is_nvcc else _gnu_option)(word)
            value = next(rest, None) if takes_value else None
            yield option if value is None else (*option, value)


_WORD = re.compile(r"""(?:\\.|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\S)+""", re.DOTALL | re.ASCII)
_QUOTED = re.compile(r"""\\(.)|"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'""", re.DOTALL)


def split_words(text: str) -> list[str]:
    """As gcc and clang split a response file. Unlike a shell, they unescape inside any quotes."""

    def unquote(part: re.Match[str]) -> str:
        return part[1] or re.sub(r"(?s)\\(.)", r"\1", part[2] or part[3] or "")

    return [_QUOTED.sub(unquote, word) for word in _WORD.findall(text)]


def expand_response_files(
    words: Sequence[str], is_nvcc: bool, parents: tuple[str, ...] = ()
) -> list[str]:
    """What cannot be read, or names itself, is left for the compiler to complain of."""
    expanded: list[str] = []
    rest = iter(words)
    for word in rest:
        name, equals, value = word.partition("=")
        if is_nvcc and name in ("-optf", "--options-file"):
            paths = (value if equals else next(rest, "")).split(",")
            spelling = "-optf="
        elif word.startswith("@"):
            paths, spelling = [word[1:]], "@"
        else:
            expanded.append(word)
            continue
        for path in paths:
            if path in parents or not os.path.isfile(path) or not os.access(path, os.R_OK):
                expanded.append(spelling + path)
                continue
            with open(path, "rb") as file:
                text = os.fsdecode(file.read()).removeprefix("\ufeff")
            expanded += expand_response_files(split_words(text), is_nvcc, (*parents, path))
    return expanded
