"""`proteus-py build`: writes a bundle."""

import argparse
import importlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from ..api.decorators import Function, Kernel
from ..api.loading import named_items
from ..compiler.targets import check_gpus
from ..core.bundle import TypedCode, bundle_in_file, read_bundle, write_bundle
from ..core.errors import CompileError, ConfigError, ProteusError
from ..core.precompiled import Precompiled
from ..loading import typed
from ..loading.precompiling import precompile
from ..loading.reading import Options, read_file
from ..loading.sources import bundle_of
from . import architectures
from .terminal import printable

_PASSED_ON = {"-I": "a folder of headers", "-D": "a macro", "-std": "the language standard"}


def declare(commands: Any) -> None:
    parser = commands.add_parser(
        "build",
        help="pack kernels and functions into one file, a bundle, for pj.load",
        description="Writes the kernels and functions of some files to one bundle.",
        epilog="Whatever follows -- goes to clang.",
    )
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="a C, C++, CUDA, Fortran, .ll, .bc, .pjb or .py file, or the name of a Python module",
    )
    parser.add_argument(
        "-o", "--output", help="the bundle to write; by default the first input's name with .pjb"
    )
    for flag, meaning in _PASSED_ON.items():
        parser.add_argument(flag, action="append", default=[], help=meaning, metavar="VALUE")
    architectures.declare(
        parser, "GPUs to precompile each kernel for; without any, CUDA is built for sm_75 and later"
    )
    parser.set_defaults(run=_build)


def _is_python(name: str) -> bool:
    is_module = all(map(str.isidentifier, name.split("."))) and not os.path.isfile(name)
    return name.endswith(".py") or (is_module and _can_import(name))


def _can_import(name: str) -> bool:
    try:
        return importlib.util.find_spec(name) is not None
    except (ImportError, ValueError):
        return False


def _imported(name: str) -> ModuleType:
    try:
        if not name.endswith(".py"):
            return importlib.import_module(name)
        if not os.path.isfile(name):
            raise CompileError(f"{name}: there is no such file")
        specification = importlib.util.spec_from_file_location(Path(name).stem, name)
        assert specification and specification.loader
        module = importlib.util.module_from_spec(specification)
        sys.modules.setdefault(specification.name, module)
        sys.path.insert(0, os.path.dirname(os.path.abspath(name)))
        specification.loader.exec_module(module)
    except ProteusError:
        raise
    except (Exception, SystemExit):
        raise CompileError(f"cannot import {name}\n{traceback.format_exc(-1)}") from None
    return module


def _typed_code(name: str) -> Iterator[TypedCode]:
    """A function without types is taken for a helper, which its callers hold a copy of."""
    for key, value in vars(_imported(name)).items():
        if not isinstance(value, Kernel | Function) or key.startswith("_"):
            continue
        if not (untyped := typed.untyped_parameters(value._routine)):
            yield typed.build(key, value._routine, value._specialize_names, value._jit)
        elif isinstance(value, Kernel):
            code = value.py_func.__code__
            raise CompileError(
                f"{code.co_filename}:{code.co_firstlineno}: `{untyped[0]}` of {key} has no full "
                "type; annotate each parameter, as in `n: int` or `x: pj.Array[pj.f32, 2]`"
            )


def _is_source_file(name: str) -> bool:
    """A bundle may be built over itself, to add a GPU's code."""
    return os.path.isfile(name) and not name.endswith(".pjb")


def _build(options: argparse.Namespace) -> None:
    targets = check_gpus(options.arch)
    kept = [os.path.realpath(name) for name in options.inputs if _is_source_file(name)]
    if options.output and os.path.realpath(options.output) in kept:
        raise ConfigError(f"{options.output} is one of the inputs; name another output")
    sys.path.insert(0, os.getcwd())
    items: list[object] = []
    sources = []
    flags = [*(f"-I{folder}" for folder in options.I), *(f"-D{macro}" for macro in options.D)]
    flags += (f"-std={standard}" for standard in options.std)
    for name in options.inputs:
        if _is_python(name):
            if not (found := list(_typed_code(name))):
                raise CompileError(f"{name} has no kernel, and no function with typed parameters")
            items += found
        elif os.path.isdir(Path(name)):
            raise CompileError(f"{Path(name)} is a folder; name the files to build")
        elif name.endswith(".pjb") and os.path.isfile(name):
            items += read_bundle(bundle_in_file(name), name)
        elif name.endswith(".ltoir"):
            items += read_file(name, Options([], [], None))
        elif name.endswith(".cu"):
            own = [*flags, *(f"-arch={target}" for target in targets), *options.after_dashes]
            items += read_file(name, Options(own, [], None))
        else:
            sources.append(name)
    output = options.output or Path(options.inputs[0]).with_suffix(".pjb").name
    if sources:
        flags += (f"--offload-arch={architecture}" for architecture in targets)
        items += read_bundle(bundle_of([*sources, *flags, *options.after_dashes]), output)
    names = named_items(items, output)
    items = [i for i in items if not isinstance(i, Precompiled) or i.target not in targets]
    items += precompile(names.values(), targets)
    try:
        Path(output).write_bytes(write_bundle(items))
    except OSError as error:
        raise CompileError(f"cannot write {output}: {error.strerror}") from None
    print(printable(f"{output}: {', '.join(names)}"))
