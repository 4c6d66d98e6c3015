"""Makes a launch cheap in the code that Inductor writes. With a PyTorch that lacks these tables,
that code calls the operators as it does any others."""

import contextlib
import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from ..core.import_hooks import after_import

_HOOKS = "torch._inductor.codegen.custom_extern_kernel_codegen"
_TABLE = "CUSTOM_EXTERN_KERNEL_CODEGEN"
_WRITER = "torch._inductor.codegen.wrapper"
_LOWERING = "torch._inductor.lowering"


def path_of(operator: Any) -> str:
    """Of its packet, by which Inductor's code finds it in this process and in later ones."""
    return f"torch.ops.{operator.name().replace('::', '.')}"


def _write_calls(name: str, function: str) -> None:
    hooks = sys.modules[_HOOKS]

    def write_call(node: Any, write_line: Callable[[str], None]) -> None:
        arguments = ", ".join([*node.codegen_args(), *node.codegen_kwargs()])
        write_line(f"{node.get_name()} = {function}({arguments})")

    with contextlib.suppress(AttributeError, TypeError):
        getattr(hooks, _TABLE)[name] = hooks.CustomCodegen(python=write_call)


def call_directly(operator: Any, function: str) -> None:
    """Inductor's code needs nothing that the dispatcher does, which costs more than the launch.
    `function` is the expression that it calls instead."""
    after_import(_HOOKS, functools.partial(_write_calls, f"{path_of(operator)}.default", function))


class Steps(NamedTuple):
    """A call of an operator, as an allocation of its outputs and a launch that fills them."""

    in_order: Callable[[Sequence[Any], Mapping[str, Any]], list[Any]]  # gives all the inputs
    empty_outputs: Callable[[Sequence[Any]], list[Any] | None]  # None if they are more than that
    filling_operator: Callable[[], Any]  # that takes the inputs and then the outputs


def _example_outputs(graph: Any, operator: Any, steps: Steps) -> list[Any] | None:
    """Whatever is amiss here, the plain call still works, and it reports the user's mistakes."""
    with contextlib.suppress(Exception), graph.fake_mode:
        from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

        # A later process has no filling operator, so cached code must not name it.
        is_hooked = f"{path_of(steps.filling_operator())}.default" in getattr(
            sys.modules[_WRITER], _TABLE
        )
        is_hooked &= not (graph.cpp_wrapper or graph.fx_wrapper)
        if is_hooked and (node := graph.current_node).target is operator:
            # Inductor gives the inputs the strides that they had when the graph was traced. Its
            # record of them has None for each constant.
            given = steps.in_order(node.args, node.kwargs)
            traced = steps.in_order(*node.meta["eager_input_vals"])
            inputs = [
                example if isinstance(each, torch.fx.Node) else each
                for each, example in zip(given, traced, strict=True)
            ]
            outputs = None if any(e is None for e in inputs) else steps.empty_outputs(inputs)
            return None if outputs and free_unbacked_symbols(outputs) else outputs
    return None


def _lower_in_two_steps(operator: Any, steps: Steps) -> None:
    lowering = sys.modules[_LOWERING]
    try:
        lowering.make_fallback(operator, lowering.constrain_to_fake_tensors, warn=False)
        plainly, fallback, state = (
            lowering.lowerings[operator],
            lowering.fallback_handler,
            lowering.V,
        )
        empty = lowering.lowerings[torch.ops.aten.empty_strided.default]
    except (AttributeError, KeyError, TypeError):
        return

    def allocate(example: Any) -> Any:
        size, stride = (
            [n.node.expr if isinstance(n, torch.SymInt) else n for n in numbers]
            for numbers in (example.shape, example.stride())
        )
        return empty(size, stride, dtype=example.dtype, device=example.device)

    def lower(*inputs: Any, **keywords: Any) -> Any:
        if not (examples := _example_outputs(state.graph, operator, steps)):
            return plainly(*inputs, **keywords)
        outputs = [allocate(each) for each in examples]
        fallback(steps.filling_operator())(*steps.in_order(inputs, keywords), *outputs)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    lowering.lowerings[operator] = lower


def allocate_outputs(operator: Any, steps: Steps) -> None:
    """Inductor then reuses a dead tensor for an output, and need not check what it gets back."""
    after_import(_LOWERING, functools.partial(_lower_in_two_steps, operator, steps))
