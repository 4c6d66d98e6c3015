"""Defines operators whose work is a launch."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from . import inductor

OURS = torch.library.Library("proteus", "FRAGMENT")  # for the operators that no user names


def define(
    library: Any,
    name: str,
    schema: str,
    run: Callable[..., Any],
    run_fake: Callable[..., Any],
    can_be_captured: bool = True,
    direct_call: str | None = None,
) -> Any:
    """`direct_call` is what Inductor's code calls, if that is not `run`."""
    # A loaded kernel may need the dense array that it was traced with.
    tags = [torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides]
    tags += [] if can_be_captured else [torch.Tag.cudagraph_unsafe]
    library.define(name + schema, tags=tags)
    library.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"{library.ns}::{name}", run_fake, lib=library)
    packet = getattr(getattr(torch.ops, library.ns), name)
    packet.run_directly = run
    inductor.call_directly(
        packet.default, direct_call or f"{inductor.path_of(packet.default)}.run_directly"
    )
    return packet.default


def hide_from_autograd(library: Any, operator: Any, written: Sequence[int]) -> None:
    """Makes it an in-place operation under no_grad, as a plain launch is. `written` are the
    positions of the arguments that it changes."""

    def run(*arguments: Any) -> Any:
        torch.autograd.graph.increment_version([arguments[n] for n in written])
        with torch.no_grad(), torch._C._AutoDispatchBelowAutograd():
            return operator(*arguments)

    library.impl(operator, run, "Autograd")
