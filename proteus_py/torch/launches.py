"""Records a bare launch as a call of an operator, which says what the kernel writes.

runtime/python/tracing.c calls `intercept`, `refuse_if_recorded` and `symbolic_launcher`.
"""

import functools
import re
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch

from ..api.decorators import Kernel
from ..core.errors import LaunchError
from ..tracing.shapes import Shape
from ..tracing.template import Template, by_keyword, in_order, make_template
from . import operators, symbols
from .operators import OURS
from .symbols import NumpyScalar

_operators: dict[Hashable, Any] = {}
_names: set[str] = set()

_SHAPE_SCHEMA = ("SymInt[] size", "SymInt[] block", "SymInt shared_bytes")


def _runner(
    kernel: Kernel,
    counted: bool,
    template: Template,
    stand_ins: tuple[Any, ...],
    scalars: Sequence[int],
    declared: Sequence[int],
) -> Callable[..., None]:
    """`scalars` and `declared` number the holes that hold a NumPy number, and that may change."""
    guards_hold = symbols.lower(kernel, stand_ins)[1].guards_hold
    has_keywords = kernel.py_func.__code__.co_kwonlyargcount
    is_plain = template.is_plain and not scalars and not has_keywords

    def check_writes() -> None:
        nonlocal guards_hold
        probe, plan = symbols.lower(kernel, stand_ins)
        if more := [n for n in probe.written(plan.recipe) if n not in declared]:
            raise LaunchError(
                f"{kernel.__name__}: it now writes to `{template.paths[more[0]]}`, which it did "
                "not when PyTorch traced it; trace it again, or call torch.compiler.reset()"
            )
        guards_hold = plan.guards_hold

    def run(size: list[int], block: list[int], shared_bytes: int, *holes: Any) -> None:
        if not guards_hold():
            check_writes()
        if counted:
            launcher = kernel.forall(size, block or None, None, shared_bytes)
        else:
            launcher = kernel[size, block, None, shared_bytes]
        if is_plain:
            return launcher(*holes)
        given = [hole.numpy()[()] if n in scalars else hole for n, hole in enumerate(holes)]
        return by_keyword(kernel, launcher, template.fill(given))

    return run


def _with_aliases(holes: Sequence[Any], written: Sequence[int]) -> list[int]:
    """PyTorch may give a copy of what is written, and then other views of it must be of that."""
    tensors = {n: hole for n, hole in enumerate(holes) if isinstance(hole, torch.Tensor)}
    is_alias = torch._C._is_alias_of
    return [n for n, t in tensors.items() if any(n == w or is_alias(t, holes[w]) for w in written)]


def _schema(template: Template, holes: Sequence[Any], written: Sequence[int]) -> str:
    def parameter(n: int) -> str:
        type_ = f"Tensor(a{n}!)" if n in written else symbols.schema_type(holes[n])
        return f"{type_} {_identifier(template.paths[n])}_{n}"

    return f"({', '.join([*_SHAPE_SCHEMA, *map(parameter, range(len(holes)))])}) -> ()"


def _identifier(text: str) -> str:
    return re.sub(r"\W+", "_", text, flags=re.ASCII).strip("_") or "x"


def operator_for(kernel: Kernel, counted: bool, values: Sequence[Any]) -> tuple[Any, list[Any]]:
    """Also gives the pieces of `values` that it takes after the shape."""
    template, holes = make_template(kernel, values, symbols.is_traced)
    stand_ins = template.fill(symbols.stand_ins(kernel, template, holes))
    probe, plan = symbols.lower(kernel, stand_ins)
    written = _with_aliases(holes, probe.written(plan.recipe))
    schema = _schema(template, holes, written)
    digest = probe.digest(plan.recipe, counted, schema)
    key = kernel, digest, probe.call.tokens, tuple(map(id, template.constants))
    if key not in _operators:
        name = f"{_identifier(kernel.__name__)}_{digest.hex()[:12]}"
        while name in _names:
            name += "x"
        _names.add(name)
        scalars = [n for n, hole in enumerate(holes) if isinstance(hole, NumpyScalar)]
        run = _runner(kernel, counted, template, stand_ins, scalars, written)
        can_be_captured = not plan.recipe.program.code.logs
        operator = operators.define(OURS, name, schema, run, lambda *_: None, can_be_captured)
        operators.hide_from_autograd(OURS, operator, [len(_SHAPE_SCHEMA) + n for n in written])
        if not written:  # it may still print, or fail
            OURS._register_effectful_op(f"proteus::{name}", torch.library.EffectType.ORDERED)
        _operators[key] = operator
    return _operators[key], list(map(symbols.as_argument, holes))


def shape_arguments(kernel: Kernel, shape: Shape) -> tuple[list[Any], list[Any], Any]:
    def axes(sizes: Any) -> list[Any]:
        return [] if sizes is None else [*sizes] if isinstance(sizes, tuple | list) else [sizes]

    if shape.has_stream:
        raise LaunchError(
            f"{kernel.__name__}: a traced launch goes on PyTorch's current stream, so it cannot "
            "name one; use torch.cuda.stream()"
        )
    shared_bytes = 0 if shape.shared_bytes is None else shape.shared_bytes
    return axes(shape.size), axes(shape.block), shared_bytes


def _record(kernel: Kernel, shape: Shape, values: Sequence[Any]) -> None:
    sizes = shape_arguments(kernel, shape)
    operator, pieces = operator_for(kernel, shape.counted, values)
    operator(*sizes, *pieces)


def _is_recording() -> bool:
    """Other modes, such as those that count or time operations, let the launch run."""
    keys = torch._C._TorchDispatchModeKey
    modes = map(torch._C._get_dispatch_mode, (keys.PROXY, keys.FAKE, keys.FUNCTIONAL))
    return any(
        mode is not None
        for mode in (*modes, torch._ops._get_dispatch_mode_pre_dispatch(keys.PROXY))
    )


def refuse_if_recorded() -> None:
    """A layer that asks where a tensor is may go on to use its memory, unseen by the trace."""
    if _is_recording() or torch._C._get_tracing_state():
        raise LaunchError(
            "PyTorch cannot trace this use of a tensor; launch a kernel with the tensor as an "
            "argument, or do this inside a custom operator"
        )


def intercept(kernel: Any, shape: tuple[Any, ...], values: tuple[Any, ...]) -> Any:
    """For a call with a tensor while PyTorch may be tracing. NotImplemented lets it run."""
    if torch._C._get_tracing_state():
        raise LaunchError(
            f"{kernel.__name__}: torch.jit.trace cannot record a launch; use torch.export or "
            "torch.compile"
        )
    template, holes = make_template(kernel, values, lambda value: isinstance(value, torch.Tensor))
    if not (_is_recording() or any(isinstance(t, torch._subclasses.FakeTensor) for t in holes)):
        if any(map(torch._C._functorch.is_functorch_wrapped_tensor, holes)):
            symbols.stand_ins(kernel, template, holes)  # it says which transform is in the way
        return NotImplemented
    if not isinstance(kernel, Kernel):
        raise LaunchError(
            f"{kernel.__name__}: PyTorch cannot trace a function that is called from Python; "
            "call it from a kernel"
        )
    return _record(kernel, Shape(*shape), values)


def _launch(kernel: Kernel, shape: Shape, /, *arguments: Any, **keywords: Any) -> None:
    _record(kernel, shape, in_order(kernel, arguments, keywords))


def symbolic_launcher(kernel: Kernel, shape: tuple[Any, ...]) -> Callable[..., None]:
    """In place of a launcher, for a shape that has a SymInt."""
    return functools.partial(_launch, kernel, Shape(*shape))
