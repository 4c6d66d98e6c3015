"""Builds a file of CUDA C: generic by nvcc, with constants pasted in by NVRTC, or annotated.

A file starts each kernel with KERNEL and each device function with INLINE. FIXED marks a loop of
a fixed count, to be unrolled always, and UNROLL one to be unrolled once the constants are known.
"""

import re
import subprocess
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

_MACROS = """
#define KERNEL extern "C" __global__ void
#define INLINE static __device__ __forceinline__
#define FIXED _Pragma("unroll")
"""
_SIGNATURE = r"KERNEL (?:\S+ )?{}\((.*?)\) \{{"
_SCALARS = {"int": np.int32, "float": np.float32, "double": np.float64}


class Parameter(NamedTuple):
    declaration: str
    type: str  # of a pointer's element
    name: str
    is_pointer: bool


def parameters(source: str, kernel: str) -> list[Parameter]:
    [text] = re.findall(_SIGNATURE.format(kernel), source, re.DOTALL)
    return [
        Parameter(" ".join(words), words[words[0] == "const"], words[-1], "*" in "".join(words))
        for words in map(str.split, text.split(","))
    ]


def bind(source: str, kernel: str, arguments: Mapping[str, Any]) -> dict[Parameter, Any]:
    """By name, in C's order and types. C takes the fields of a named tuple one by one."""
    named = dict(arguments)
    for value in arguments.values():
        named |= value._asdict() if isinstance(value, tuple) else {}
    return {
        p: named[p.name] if p.is_pointer else _SCALARS[p.type](named[p.name])
        for p in parameters(source, kernel)
    }


def _literal(number: Any) -> str:
    return str(number) if number.dtype.kind == "i" else float(number).hex()


def _array(p: Parameter, value: Any) -> str:
    return f"{p.type} {p.name}[] = {{{', '.join(map(_literal, value.flat))}}};"


def paste(
    source: str, kernel: str, arguments: Mapping[str, Any], tables: Collection[str], threads: int
) -> str:
    """Turns a kernel's scalars and tables into constants, and bounds its block, as one does for
    Jitify. The parameters that remain are its other pointers."""
    constants, remaining = [], []
    for p, value in bind(source, kernel, arguments).items():
        if p.name in tables:
            constants.append(f"static constexpr {_array(p, value)}")
        elif p.is_pointer:
            remaining.append(p.declaration)
        else:
            constants.append(f"constexpr {p.type} {p.name} = {_literal(value)};")
    head = f"KERNEL __launch_bounds__({threads}) {kernel}({', '.join(remaining)}) {{"
    return re.sub(_SIGNATURE.format(kernel), "\n".join([head, *constants]), source, flags=re.DOTALL)


def instantiate(
    source: str,
    kernel: str,
    arguments: Mapping[str, Any],
    sizes: Collection[str],
    tables: Collection[str],
) -> str:
    """What a template on a kernel's sizes gives, with its other tables in constant memory. The
    compiler cannot fold those, since the host may change them."""
    variables, constants, remaining = [], [], []
    for p, value in bind(source, kernel, arguments).items():
        if p.name not in (*sizes, *tables):
            remaining.append(p.declaration)
        elif not p.is_pointer:
            constants.append(f"constexpr {p.type} {p.name} = {_literal(value)};")
        elif p.name in sizes:
            constants.append(f"static constexpr {_array(p, value)}")
        else:
            variables.append(f"__constant__ {_array(p, value)}")
    head = [*variables, f"KERNEL {kernel}({', '.join(remaining)}) {{", *constants]
    source = re.sub(_SIGNATURE.format(kernel), "\n".join(head), source, flags=re.DOTALL)
    return source.replace("UNROLL", "FIXED") if sizes else source


def annotate(
    source: str, kernel: str, arguments: Mapping[str, Any], tables: Collection[str]
) -> str:
    """Marks a kernel's scalars and tables to be folded."""
    marks = [
        f"proteus::jit_array({p.name}, {value.size});"
        if p.is_pointer
        else f"proteus::jit_arg({p.name});"
        for p, value in bind(source, kernel, arguments).items()
        if p.name in tables or not p.is_pointer
    ]
    return re.sub(_SIGNATURE.format(kernel), "\n".join([r"\g<0>", *marks]), source, flags=re.DOTALL)


def for_proteus(source: str) -> str:
    """With no pragma on a loop whose count is folded."""
    return f"#include <proteus/JitInterface.h>\n{_MACROS}#define UNROLL\n{source}"


def by_nvcc(source: str, target: str, *flags: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        text, cubin = Path(folder, "kernels.cu"), Path(folder, "kernels.cubin")
        text.write_text(f"{_MACROS}#define UNROLL\n{source}")
        options = ["-O3", f"-arch={target}", "-Werror=all-warnings", "-cubin", *flags]
        subprocess.run(["nvcc", *options, "-o", cubin, text], check=True)
        return cubin.read_bytes()


def by_nvrtc(source: str, target: str, *flags: str) -> bytes:
    from cuda.bindings import nvrtc  # a program that only loads a cubin must not pay for this

    def fetch(what: str) -> bytes:
        buffer = bytearray(getattr(nvrtc, f"nvrtcGet{what}Size")(program)[1])
        getattr(nvrtc, f"nvrtcGet{what}")(program, buffer)
        return bytes(buffer)

    text = f"{_MACROS}#define UNROLL FIXED\n{source}"
    _, program = nvrtc.nvrtcCreateProgram(text.encode(), b"pasted.cu", 0, [], [])
    options = [option.encode() for option in (f"-arch={target}", "--no-cache", *flags)]
    try:
        if nvrtc.nvrtcCompileProgram(program, len(options), options)[0]:
            raise SystemExit(fetch("ProgramLog").decode())
        return fetch("CUBIN")
    finally:
        nvrtc.nvrtcDestroyProgram(program)
