"""The module being compiled, on which LLVM's passes and ours take turns.

llvmlite cannot edit a module, so ours work on the model in `proteus_py.ir`. The module passes from
one to the other as text, and only when a pass asks for the form that it is not in.
"""

import contextlib
from collections.abc import Collection, Iterator
from typing import Any

import llvmlite.binding as llvm

from ..core.errors import CompileError
from ..ir import Module, ParseError, parse_module, print_module


class Context:
    """What the modules of one compile share: a target machine, and LLVM's context."""

    def __init__(self, machine: Any, is_gpu: bool) -> None:
        self.machine, self.is_gpu = machine, is_gpu
        self._context, self._modules = llvm.create_context(), list[Any]()

    def own(self, module: Any) -> Any:
        self._modules.append(module)
        return module

    def parse(self, source: str | bytes) -> Any:
        read = llvm.parse_assembly if isinstance(source, str) else llvm.parse_bitcode
        module = self.own(read(source, self._context))
        module.verify()
        return module

    def targeted(self, text: str) -> str:
        """For IR that names no target. The layout comes first, since alignments follow from it."""
        layout, triple = self.machine.target_data, self.machine.triple
        return f'target datalayout = "{layout}"\ntarget triple = "{triple}"\n{text}'

    def close(self) -> None:
        for module in self._modules:
            module.detach()  # the context frees them
        self._context.close()


@contextlib.contextmanager
def new_context(machine: Any, is_gpu: bool, name: str) -> Iterator[Context]:
    """One for each compile: a shared context renames types, and never frees constants."""
    with contextlib.closing(Context(machine, is_gpu)) as context:
        try:
            yield context
        except CompileError:
            raise
        except (RuntimeError, ParseError) as error:
            raise CompileError(f"LLVM refuses the IR of {name}: {error}") from None


def _without_names(module: Module) -> Module:
    """LLVM is quicker with numbered values, since it makes each name unique whenever it copies."""
    for function in module.definitions:
        for each in () if function.body else function.instructions():
            each.name = ""
    return module


class Code:
    """It has the module in at least one of three forms: text, ours and llvmlite's."""

    def __init__(self, context: Context, source: str | bytes | Module) -> None:
        """Bytes are bitcode."""
        self.context = context
        self._text = source if isinstance(source, str) else ""
        self._ours = source if isinstance(source, Module) else None
        self._theirs: Any = context.parse(source) if isinstance(source, bytes) else None

    def __str__(self) -> str:
        """As LLVM prints it."""
        module = self._read_llvm()
        self._text = self._text or str(module)
        return self._text

    def _read_llvm(self) -> Any:
        if self._theirs is None:
            text = print_module(_without_names(self._ours)) if self._ours else self._text
            self._theirs, self._ours, self._text = self.context.parse(text), None, ""
        return self._theirs

    @property
    def llvm(self) -> Any:
        """llvmlite's module, to be changed."""
        module, self._ours, self._text = self._read_llvm(), None, ""
        return module

    @property
    def view(self) -> Module:
        """Our model, only to be read."""
        self._ours = self._ours or parse_module(self._text or str(self))
        return self._ours

    @property
    def ir(self) -> Module:
        """Our model, to be changed."""
        self.replace(module := self.view)
        return module

    def replace(self, module: Module) -> None:
        if self._theirs is not None:
            self._theirs.close()
        self._ours, self._theirs, self._text = module, None, ""

    def has_function(self, name: str) -> bool:
        """It converts nothing to find out."""
        if self._theirs is None:
            return self.view.function(name) is not None
        try:
            return bool(self._theirs.get_function(name))
        except NameError:
            return False

    def undefined(self, prefix: str = "") -> list[str]:
        """The functions so named that it only declares."""
        if self._ours or self._theirs is None:
            names = [each.name for each in self.view.functions if not each.is_defined]
        else:
            names = [each.name for each in self._theirs.functions if each.is_declaration]
        return [name for name in names if name.startswith(prefix)]

    def internalize(self, exports: Collection[str]) -> None:
        """Lets the optimizer see all uses of each other definition, and remove it."""
        module = self.llvm
        for value in (*module.functions, *module.global_variables):
            if value.is_declaration or value.linkage in _NOT_EXPORTED:
                continue
            if (name := value.name) not in exports and not name.startswith("llvm."):
                value.linkage = "internal"

    def copy(self) -> "Code":
        copy = Code(self.context, "")
        copy._theirs = self.context.own(self._read_llvm().clone())
        return copy

    def link(self, other: "Code") -> None:
        """Consumes `other`."""
        module, added = self.llvm, other.llvm
        added.triple, added.data_layout = module.triple, module.data_layout
        module.link_in(added)

    def run(self, *passes: str) -> None:
        """LLVM's, by llvmlite's names."""
        manager = llvm.create_new_module_pass_manager()
        for name in passes:
            getattr(manager, f"add_{name}_pass")()
        tuning = llvm.create_pipeline_tuning_options(speed_level=3)
        manager.run(self.llvm, llvm.create_pass_builder(self.context.machine, tuning))


_NOT_EXPORTED = (llvm.Linkage.internal, llvm.Linkage.private, llvm.Linkage.available_externally)
