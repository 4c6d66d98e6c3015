"""What a back end provides. A new target is a subclass, and a row of `targets.FAMILIES`."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Mapping
from importlib import import_module
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from ... import ir
from ...core.effort import HIGH
from ...core.job import Compiled, Job, Shape
from ...core.native import NativeCode
from ..code import Code, Context
from ..kernel import Kernel
from ..levels import LEVELS
from ..targets import family_of


class Product(NamedTuple):
    """A floating-point product, as seen from one sum that uses it."""

    is_in_same_block: bool
    uses: int
    uses_by_sums: int


class Backend(ABC):
    is_gpu = True
    kept_apart: tuple[str, ...] = ()  # functions of a launcher that `prepare` must still find

    def __init__(self, target: str, linker: str = "", libraries: str = "") -> None:
        """The paths are those that `toolchain.worker_tools` finds."""
        self.target, self.linker, self.libraries = target, linker, libraries

    @abstractmethod
    def create_machine(self, level: int) -> Any: ...

    def machine(self, effort: str = HIGH) -> Any:
        return _machine(type(self), self.target, LEVELS[effort].codegen)

    # For the Python importer, whose IR names no target and is the code of one thread.

    def adopt(self, text: str, context: Context) -> Code:
        """Makes IR that names no target this target's."""
        return Code(context, context.targeted(text))

    @abstractmethod
    def launcher(self, job: Job, attributes: ir.Attributes) -> str:
        """IR that defines the job's symbol with these attributes, and calls abi.BODY for each
        thread of a launch."""

    def extra_shared_bytes(self, job: Job) -> int:
        """How much of the static shared arrays the launcher puts in dynamic shared memory."""
        return 0

    @abstractmethod
    def operations(self, has_log: bool) -> tuple[Mapping[str, str], str]:
        """The bodies of the `proteus.*` functions (see operations.py), and IR that they need."""

    @abstractmethod
    def math_function(self, name: str, bits: int, is_fast: bool = False) -> str:
        """The symbol of a function of C's math library, such as "sin", for floats of that size."""

    # For the importer of clang's code, in the order of use.

    def open_native(self, entry: ir.Function, code: NativeCode) -> None:
        """Readies a module that clang built for this target for the passes that follow."""
        self.use_this_target(entry.module)

    def use_this_target(self, module: ir.Module) -> None:
        """The job's GPU decides what instructions there are, and not that of the build. A CPU's
        features stay for now, since they tell what the build fused."""
        for function in module.definitions if self.is_gpu else ():
            function.attributes -= PROCESSOR_ATTRIBUTES

    @abstractmethod
    def link_math(self, code: Code, precise_sqrt: bool) -> None:
        """Defines the functions of the math library that the code calls, unless the loader does."""

    fuses_libraries = False  # the math library's products fuse wherever the kernel's may

    def has_fma(self, function: ir.Function) -> bool:
        return True

    @abstractmethod
    def fuses(self, product: Product) -> bool:
        """Whether the program's own build made one instruction of the product and the sum."""

    def settle_native(self, module: ir.Module) -> None:  # noqa: B027 (it is optional)
        """The last edit of the generic code, once its roundings are fixed."""

    # For the pipeline.

    def fold_launch(self, module: ir.Module, shape: Shape) -> None:  # noqa: B027 (it is optional)
        """Tells the code that reads the sizes of the launch what they are."""

    guards_tables = False  # it can check on the GPU that folded memory has not changed

    def arrange(self, kernel: Kernel) -> None:  # noqa: B027 (it is optional)
        """Remaps the threads as the candidate asks, and sets the kernel's `behaviour`."""

    def prepare(self, kernel: Kernel) -> None:  # noqa: B027 (it is optional)
        """The target's own passes before the optimizer."""

    def finish(self, code: Code) -> None:  # noqa: B027 (it is optional)
        """The target's own passes after the optimizer, and its workarounds."""

    @abstractmethod
    def emit(self, kernel: Kernel) -> Compiled:
        """What is loaded, with its use of resources."""


PROCESSOR_ATTRIBUTES = frozenset(["target-cpu", "tune-cpu", "target-features"])


@functools.cache
def _machine(kind: type[Backend], target: str, level: int) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return kind(target).create_machine(level)


def backend_for(target: str, linker: str = "", libraries: str = "") -> Backend:
    """A worker loads only the back end that it needs."""
    kind: type[Backend] = import_module(f".{family_of(target).name}.backend", __package__).BACKEND
    return kind(target, linker, libraries)
