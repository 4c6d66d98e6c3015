"""The length that each `jit_array` of a module's kernel is given.

It comes from one more build by NVRTC, in which the call stores the length through the pointer.
Templates and constant expressions have been worked out there. That build never runs.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from ... import ptx
from ...compiler.cuda.builds import translated
from ...compiler.cuda.nvrtc import with_prelude
from ...core.cuda_kernel import CudaBuild
from ...core.native import Fold, Formula
from ...ptx.shared_sizes import Formulas, NoFormula

_MARK = '"proteus length"'
_SHOWING = f"""
namespace proteus {{
template <class T, class N> __device__ __forceinline__ void shown_array(T *p, N n) {{
    asm volatile(R"(.pragma {_MARK}; st.u64 [%0], %1;)" ::"l"(p), "l"((long long)n));
}}
}}
#define jit_array shown_array
"""

_Factor = tuple[int, int, int, int]  # as in a Fold's `count_factors`
_Count = int | tuple[_Factor, ...]


def _times(left: _Count, right: _Count) -> _Count:
    if isinstance(left, int):
        return left * right if isinstance(right, int) else _times(right, left)
    if not isinstance(right, int):
        return left + right
    (argument, size, scale, shift), *rest = left
    return (argument, size, scale * right, shift * right), *rest


def _plus(left: _Count, right: _Count) -> _Count:
    if not isinstance(left, tuple) or len(left) > 1 or not isinstance(right, int):
        raise NoFormula
    ((argument, size, scale, shift),) = left
    return ((argument, size, scale, shift + right),)


def _count(formula: Formula) -> _Count:
    """It may be too great, as where a product wraps, which only folds more of the allocation."""
    opcode, *modifiers = formula.operation.split(".")
    match opcode, [_count(each) for each in formula.operands], formula.numbers:
        case "number", _, (number,):
            return number
        case "parameter", _, (argument, 0, size):
            return ((argument, size, 1, 0),)
        case "ld" | "mov" | "cvt", [value], _:
            return value
        case "add" | "or", [left, right], _:  # `2 * r + 1` becomes an `or`
            return _plus(left, right)
        case "shl", [value, int(bits)], _:
            return _times(value, 1 << bits % 64)
        case "mul" | "mad", [left, right, *added], _ if "hi" not in modifiers:
            return _plus(_times(left, right), *added) if added else _times(left, right)
    raise NoFormula


def _counts(kernel: ptx.Function) -> Iterator[tuple[int, _Count]]:
    formulas = Formulas(kernel)
    for mark, store in pairwise(kernel.body):
        is_marked = isinstance(mark, ptx.Directive) and _MARK in mark.text
        if not (is_marked and isinstance(store, ptx.Instruction)):
            continue
        address, length = store.operands
        assert isinstance(address, ptx.Address)
        try:
            match _count(formulas.formula(address.base)):
                case ((argument, 8, 1, 0),):
                    yield argument, _count(formulas.formula(length))
        except NoFormula:
            continue


def is_array(fold: Fold) -> bool:
    """A survey gives such a fold its own argument as the count."""
    return fold.count_argument == fold.argument


def showing_lengths(build: CudaBuild) -> ptx.Module:
    assert build.source
    made = translated(replace(build, source=with_prelude(build.source, _SHOWING, name="lengths")))
    return ptx.parse_module(made.code.decode("latin-1"))


def with_count(fold: Fold, showing: ptx.Function) -> Fold | None:
    """None if the length is not of a form that a launch can work out."""
    count = dict(_counts(showing)).get(fold.argument, 0)
    if isinstance(count, int):
        return replace(fold, count=count, count_argument=-1) if count > 0 else None
    return replace(fold, count_argument=count[0][0], count_bytes=count[0][1], count_factors=count)
