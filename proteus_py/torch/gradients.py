"""Joins an operator to its backward operator, by the names in their schemas."""

from collections.abc import Sequence
from typing import Any

import torch

from ..core.errors import ConfigError, LaunchError

GRADIENT = "grad_"


def _names(operator: Any) -> tuple[list[str], list[str]]:
    schema = operator._schema
    return [each.name for each in schema.arguments], [each.name for each in schema.returns]


def _several(results: Any) -> Sequence[Any]:
    return results if isinstance(results, tuple | list) else [results]


def _check(forward: Any, backward: Any) -> None:
    if not isinstance(backward, torch._ops.OpOverload):
        raise ConfigError(f"custom_op: `backward` is a kernel or an operator, not {backward!r}")
    (inputs, outputs), (takes, gives) = _names(forward), _names(backward)
    may_take = [*inputs, *outputs, *(GRADIENT + name for name in outputs)]
    may_give = [GRADIENT + name for name in inputs]
    if not gives or not {*takes} <= {*may_take} or not {*gives} <= {*may_give}:
        raise ConfigError(
            f"custom_op: the backward of {forward} can take {', '.join(may_take)}, and must give "
            f"some of {', '.join(may_give)}; but it is {backward._schema}"
        )


def _is_larger(tensor: Any, output: Any) -> bool:
    if tensor.dim() != output.dim():
        return bool(tensor.numel() > output.numel())
    return any(own > other for own, other in zip(tensor.shape, output.shape, strict=True))


def register_backward(
    library: Any, forward: Any, backward: Any, shares_threads: bool = False
) -> None:
    """A gradient that is needed, and that `backward` does not give, is an error and not zero. So is
    one that it may give only in part, since it `shares_threads` with the forward launch."""
    if backward is not None:
        _check(forward, backward)
    inputs, outputs = _names(forward)
    takes, gives = ([], []) if backward is None else _names(backward)

    def save(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        named = dict(zip(names, (*inputs, *_several(output)), strict=True))
        kept = {name: named[name] for name in takes if name in named}
        tensors = {name: value for name, value in kept.items() if isinstance(value, torch.Tensor)}
        ctx.save_for_backward(*tensors.values())
        ctx.tensor_names = list(tensors)
        ctx.numbers = {name: value for name, value in kept.items() if name not in tensors}
        ctx.uncovered = [
            name
            for name, value in zip(names, inputs, strict=False)
            if shares_threads
            and GRADIENT + name in gives
            and all(_is_larger(value, each) for each in _several(output))
        ]

    def differentiate(ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        for name, is_needed in zip(inputs, ctx.needs_input_grad, strict=True):
            if is_needed and GRADIENT + name not in gives:
                raise LaunchError(
                    f"{forward} has no gradient for `{name}`; give custom_op a `backward` with "
                    f"`{GRADIENT}{name}`, or detach that tensor"
                )
            if is_needed and name in ctx.uncovered:
                raise LaunchError(
                    f"{forward}: `{name}` is larger than the outputs, so the forward launch's "
                    f"threads may not cover `{GRADIENT}{name}`; make the backward kernel an "
                    "operator with its own `count`, and pass that as `backward`"
                )
        named = ctx.numbers | dict(zip(ctx.tensor_names, ctx.saved_tensors, strict=True))
        # The gradient of a sum has strides of zero, which a loaded kernel could not take.
        incoming = zip(outputs, gradients, strict=True)
        named |= {GRADIENT + o: each.contiguous() for o, each in incoming if GRADIENT + o in takes}
        found = dict(zip(gives, _several(backward(*[named[name] for name in takes])), strict=True))
        return tuple(found.get(GRADIENT + name) for name in inputs)

    names = [*inputs, *outputs]
    torch.library.register_autograd(forward, differentiate, setup_context=save, lib=library)
