"""Makes a module that was cut from a program a whole one, and checks that it needs nothing else."""

from ...core.errors import CompileError
from ...core.native import DEVICE_SERVICES
from ...ir import Module
from ..kernel import Kernel

_LOCALITY = ("dso_local", "hidden", "protected")


def drop_locality(module: Module) -> None:
    """The code is loaded anywhere, perhaps far from the program's own variables and functions."""
    module.comdats.clear()
    for value in list(module.globals.values()):
        value.qualifiers = tuple(each for each in value.qualifiers if each not in _LOCALITY)
        value.options.pop("comdat", None)


def drop_lists(module: Module, *names: str) -> None:
    """Those so named, or else all: the lists of constructors, and of what to keep."""
    for variable in module.variables:
        if variable.name in names if names else variable.name.startswith("llvm."):
            variable.erase()


def check_references(kernel: Kernel, is_gpu: bool) -> None:
    """Says in the user's terms what a linker or the loader would refuse."""
    module = kernel.code.view
    for variable in module.variables:
        if variable.is_thread_local:
            raise CompileError(
                f"{kernel.name} uses the thread-local variable `{variable.name}`; "
                "pass it as an argument"
            )
    for function in module.functions if is_gpu and not kernel.links else ():
        if not (function.is_defined or function.intrinsic or function.name in DEVICE_SERVICES):
            raise CompileError(
                f"{kernel.name} calls `{function.name}`, which its source file does not define; "
                "move the definition into a header"
            )
