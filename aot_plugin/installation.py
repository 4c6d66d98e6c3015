"""The files that come with proteus-cc, and the flags that bring them into a build."""

import os
import re
import sys

from .messages import BuildError

_HERE = os.path.dirname(os.path.abspath(__file__))
INCLUDE = os.path.join(_HERE, "include")
COMPILE_FLAGS = ("-isystem", INCLUDE)
FORTRAN_MODULE = os.path.join(_HERE, "fortran", "module", "proteus.f90")
FORTRAN_FLAGS = (f"-I{os.path.dirname(FORTRAN_MODULE)}",)  # flang's proteus.mod is there too
CLANG_CUDA_FLAGS = ("-idirafter", os.path.join(_HERE, "toolkit"))


def cmake_folder() -> str:
    """The copy in the environment, if there is one: from there CMake finds this command."""
    shared = os.path.join(sys.prefix, "share", "cmake", "proteus")
    is_ours = os.path.isfile(os.path.join(shared, "ask-proteus-cc.cmake"))
    return shared if is_ours else os.path.join(_HERE, "cmake")


def python_flags() -> list[str]:
    """They tell a program's modules which Python has proteus-py. nvcc and make would garble an
    unusual path, and the program then looks on PATH."""
    is_plain = re.fullmatch(r"[\w/.+@-]+", sys.executable, re.ASCII)
    return [f'-DPROTEUS_BUILT_BY="{sys.executable}"'] if is_plain else []


def _built(name: str) -> str:
    # An editable install keeps what was built apart from the sources.
    folders = (_HERE, *(os.path.join(entry, "aot_plugin") for entry in sys.path))
    for folder in folders:
        if os.path.isfile(path := os.path.join(folder, "lib", name)):
            return os.path.abspath(path)
    raise BuildError(f"the runtime's {name} is missing from {_HERE}; install proteus-py again")


def library() -> str:
    return _built("libproteus.a")


def interceptor() -> str:
    return _built("libproteus-cc.so")


def for_linker(path: str, is_nvcc: bool) -> list[str]:
    """As a plain input it would be compiled in the language of an earlier -x."""
    return ["-Xlinker", f'"{path}"' if is_nvcc else path]


def link_flags(is_nvcc: bool) -> list[str]:
    """They go last. A program takes from the library only what it uses."""
    with open(_built("wrapped.txt")) as file:
        wraps = ",".join(f"--wrap={symbol}" for symbol in file.read().split())
    # A table of imports names pow, say, even where the optimizer has removed each call of it.
    own = f"{wraps},--push-state,--as-needed,-lm,--pop-state"
    flags = ["-Xlinker", own] if is_nvcc else [f"-Wl,{own}"]
    return [*flags, *for_linker(library(), is_nvcc), "-ldl", "-lpthread"]
