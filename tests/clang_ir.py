"""Source text to extracted functions, by way of a real clang."""

import toolchains

from aot_plugin.extraction import CLANG_FLAGS, functions
from proteus_py.ir import parse_module

HEADER = "#include <proteus/JitInterface.h>\n"
JIT = '-DJIT(...)=__attribute__((annotate("jit", ##__VA_ARGS__)))'

# All that device code needs of CUDA's headers here, which take a second to parse.
_CUDA = [
    *("-x", "cuda", "--cuda-device-only", "--cuda-gpu-arch=sm_90", "-nocudainc", "-nocudalib"),
    *(f"-D__{name}__=__attribute__(({name}))" for name in ("global", "device", "host", "shared")),
    *("-D__constant__=__attribute__((constant))", "-include", "__clang_cuda_builtin_vars.h", "-w"),
]
_LANGUAGES = {"c": ["-x", "c"], "c++": ["-x", "c++"], "cuda": _CUDA}


def ir_of(source, *flags, language="c++", base=CLANG_FLAGS):
    """The source is on standard input, and its lines are counted from 1 as `app.src`."""
    clang = toolchains.require("clang-22")
    options = [*_LANGUAGES[language], f"-I{toolchains.INCLUDE}", JIT, "-O2", *base, *flags]
    text = f'{HEADER}#line 1 "app.src"\n{source}'
    return toolchains.run(clang, *options, "-S", "-emit-llvm", "-", "-o-", input=text).stdout


def extract(text, **options):
    return functions.extract(parse_module(text), **options)


def by_name(extracted):
    return {item.code.name if item.code else item.symbol: item for item in extracted}


def extracted_from(source, *flags, **options):
    return by_name(extract(ir_of(source, *flags, **options)))


def fold_names(item):
    return [fold.name for fold in item.code.folds]


def text_of(item):
    import llvmlite.binding as llvm

    return str(llvm.parse_bitcode(item.code.bitcode, llvm.create_context()))
