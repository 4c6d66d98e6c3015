"""Decides what a program gets of each kernel: code to specialize, or the reason for none."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from proteus_py import ptx
from proteus_py.core.native import Declined, NativeCode
from proteus_py.ptx.floats import float_type, is_approximate, is_unrounded
from proteus_py.ptx.native_code import Cut, Cutter, Refusal
from proteus_py.ptx.reference import Cubin
from proteus_py.ptx.worth_folding import worth_folding

from ..messages import unreadable
from .described import Described, guessed_folds
from .device_code import Address, DeviceCode

NOT_ASKED = "it has no annotation, and its file was built without --auto"


@dataclass(frozen=True)
class Variant:
    """One kernel for one architecture."""

    code: NativeCode
    imports: tuple[Address, ...]


@dataclass
class Kernels:
    """Those of one object, or those that a link completes."""

    variants: dict[Address, list[Variant]] = field(default_factory=lambda: defaultdict(list))
    declined: list[Declined] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def decline(self, kernel: Described, architecture: str, fault: Exception) -> None:
        """Only who asked for the kernel is warned."""
        reason = str(fault) if isinstance(fault, Refusal) else unreadable(fault)
        self.declined.append(Declined(kernel.name, architecture, reason))
        if kernel.is_asked:
            self.warnings.append(f"{kernel.place}: {kernel.name} stays generic: {reason}")


def _may_round_otherwise(cut: Cut) -> bool:
    """Whether another run of the optimizer could fuse or approximate in another way."""
    return any(
        is_approximate(each)
        or (each.opcode == "mul" and is_unrounded(each))
        or (each.opcode == "fma" and bool(float_type(each)))
        for function in cut.module.functions.values()
        for each in function.instructions()
    )


class Program:
    """Device code that kernels are taken from: one file's, or that of some which a link joins."""

    def __init__(
        self,
        code: DeviceCode,
        module: ptx.Module,
        cubins: Sequence[Cubin],
        is_whole: bool,
    ) -> None:
        self._code, self._cubins, self.module = code, cubins, module
        self._addresses = code.addresses
        self._cutter = Cutter(module, code.addresses, code.externals, is_whole)

    def is_open(self, symbol: str) -> bool:
        """Whether the kernel calls a function that is left to a link input."""
        reached = self.module.reached_from(symbol) if symbol in self.module.functions else ()
        return any(name in self._code.externals for name in reached)

    def variant(self, symbol: str, kernel: Described) -> tuple[Address, Variant]:
        """With the address of its stub. Raises Refusal."""
        assembler = self._code.assembler
        if assembler.refusal:
            raise Refusal(assembler.refusal)
        if symbol not in self._addresses:
            raise Refusal("host code does not register it, so only device code can launch it")
        cut = self._cutter.cut(symbol)
        if self._code.is_left_to_linker and not cut.externals and _may_round_otherwise(cut):
            raise Refusal(
                "link-time optimization decides how its floats round. Build its file without -dlto"
            )
        is_guessed = kernel.is_guessed or not kernel.is_asked
        guesses = guessed_folds(kernel, worth_folding(cut.module, cut.kernel)) if is_guessed else ()
        cubins = () if cut.externals else self._cubins  # the generic kernel only traps
        code = replace(
            self._cutter.code(cut),
            name=kernel.name,
            parameters=kernel.parameters,
            folds=kernel.folds + guesses,
            is_guessed=is_guessed,
            shared_sizes=kernel.shared_sizes,
        )
        code = assembler.bound(code, cut.module, cubins)
        return self._addresses[symbol], Variant(
            code, tuple(self._addresses[n] for n in cut.imports)
        )
