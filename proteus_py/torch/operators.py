"""Defines operators whose work is a launch."""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..core.import_hooks import after_import

_INDUCTOR_HOOKS = "torch._inductor.codegen.custom_extern_kernel_codegen"


def _call_directly(name: str) -> None:
    """Inductor's code needs nothing that the dispatcher does, which costs more than the launch."""
    hooks = sys.modules[_INDUCTOR_HOOKS]

    def write_call(node: Any, write_line: Callable[[str], None]) -> None:
        arguments = ", ".join([*node.codegen_args(), *node.codegen_kwargs()])
        write_line(f"{node.get_name()} = {name}.run_directly({arguments})")

    hooks.CUSTOM_EXTERN_KERNEL_CODEGEN[f"{name}.default"] = hooks.CustomCodegen(python=write_call)


def define(
    library: Any,
    name: str,
    schema: str,
    run: Callable[..., Any],
    run_fake: Callable[..., Any],
    can_be_captured: bool = True,
) -> Any:
    # A loaded kernel may need the dense array that it was traced with.
    tags = [torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides]
    tags += [] if can_be_captured else [torch.Tag.cudagraph_unsafe]
    library.define(name + schema, tags=tags)
    library.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"{library.ns}::{name}", run_fake, lib=library)
    packet = getattr(getattr(torch.ops, library.ns), name)
    packet.run_directly = run
    full_name = f"torch.ops.{library.ns}.{name}"
    after_import(_INDUCTOR_HOOKS, functools.partial(_call_directly, full_name))
    return packet.default


def hide_from_autograd(library: Any, operator: Any, written: Sequence[int]) -> None:
    """Makes it an in-place operation under no_grad, as a plain launch is. `written` are the
    positions of the arguments that it changes."""

    def run(*arguments: Any) -> Any:
        torch.autograd.graph.increment_version([arguments[n] for n in written])
        with torch.no_grad(), torch._C._AutoDispatchBelowAutograd():
            return operator(*arguments)

    library.impl(operator, run, "Autograd")
