"""Which of the values that a kernel marks a module's launch may fold. The folds of loaded code rely
on a caller in Python, who knows the extent of each array."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from ... import ptx
from ...core.cuda_kernel import CudaKernel
from ...core.demangling import demangled
from ...core.errors import ProteusWarning
from ...core.folded_memory import MayChange, check_unwritten, padding_of
from ...core.native import CType, Fold, NativeCode
from ...ptx.written_memory import WrittenMemory
from .counts import is_array, with_count


def _warn(kernel: str, fold: Fold, reason: object) -> None:
    message = f"`{fold.name}` is not folded in {kernel}: {reason}"
    warnings.warn(message, ProteusWarning, stacklevel=1)


def with_folds(code: NativeCode, folds: Sequence[Fold]) -> NativeCode:
    return replace(code, folds=tuple(folds), is_guessed=not folds)


def direct_folds(code: NativeCode) -> Iterator[Fold]:
    for fold in () if code.is_guessed else code.folds:
        if fold.indirect:
            _warn(code.name, fold, "only a module of CUDA source folds what a pointer leads to")
        else:
            yield fold


def _leaves(type_: CType, offset: int = 0) -> Iterator[tuple[int, CType]]:
    """An array counts as its first element."""
    if type_.kind == "array" and type_.element:
        yield from _leaves(type_.element, offset)
    for _, at, member in type_.fields:
        yield from _leaves(member, offset + at)
    if type_.kind not in ("struct", "array"):
        yield offset, type_


def _padded(fold: Fold) -> Fold:
    """NVRTC gives no size for some types, whose bytes would pass for padding."""
    whole = fold.type.size
    is_described = all(0 < each.size <= whole - at for at, each in _leaves(fold.type))
    return replace(fold, padding=padding_of(fold.type, has_x87=False)) if is_described else fold


def _memory(kernel: CudaKernel, whole: ptx.Module, symbol: str) -> WrittenMemory:
    integers = {
        (number, offset)
        for number, parameter in enumerate(kernel.parameters)
        for offset, type_ in _leaves(parameter.type)
        if type_.kind in ("int", "uint")
    }
    return WrittenMemory(whole, whole.functions[symbol], integers, ())


def checked_folds(
    kernel: CudaKernel,
    whole: ptx.Module,
    symbol: str,
    showing: Callable[[], Mapping[str, ptx.Function]],
) -> Iterator[Fold]:
    """`showing` builds the kernels as counts.py needs them, by their demangled symbols."""
    yield from (_padded(each) for each in kernel.folds if not each.indirect)
    if not (indirect := [each for each in kernel.folds if each.indirect]):
        return
    memory = _memory(kernel, whole, symbol)
    for marked in indirect:
        fold = with_count(marked, showing()[demangled(symbol)]) if is_array(marked) else marked
        if not fold:
            reason = "its length is neither a constant nor like n, 2 * r + 1 or m * n of parameters"
            _warn(kernel.name, marked, reason)
            continue
        try:
            check_unwritten(fold, memory.through(fold.argument))
            yield _padded(memory.protected(fold))
        except MayChange as change:
            _warn(kernel.name, fold, change)
