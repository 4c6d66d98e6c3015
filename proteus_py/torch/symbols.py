"""The values of a launch that PyTorch traces, and what the kernel does with them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from .. import _runtime
from ..api.decorators import Kernel
from ..core.errors import LaunchError
from ..devices import driver
from ..dispatch.dispatcher import FOLLOW_ARRAYS
from ..dispatch.signature import HOST
from ..frontend.model.types import BF16
from ..tracing.probe import Blank, Probe
from ..tracing.template import Template

_ANY_GPU = "sm_90"  # fake tensors may be on a GPU that the machine lacks

# Each kind of number: its type in a schema, and a value that stands in for it.
_NUMBERS: dict[type, tuple[str, object]] = {
    **dict.fromkeys((bool, torch.SymBool), ("bool", True)),
    **dict.fromkeys((int, torch.SymInt), ("SymInt", 1)),
    **dict.fromkeys((float, torch.SymFloat), ("Scalar", 1.0)),
}


@dataclass(frozen=True, eq=False)
class NumpyScalar:
    """Dynamo holds such a number as a tensor."""

    tensor: Any


def is_traced(value: object) -> bool:
    return type(value) in _NUMBERS or isinstance(value, torch.Tensor | NumpyScalar)


def schema_type(value: object) -> str:
    return _NUMBERS[type(value)][0] if type(value) in _NUMBERS else "Tensor"


def as_argument(value: Any) -> Any:
    """Inductor cannot pass a symbolic bool, so a graph serves one of its two values."""
    if isinstance(value, torch.SymBool):
        return bool(value)
    return value.tensor if isinstance(value, NumpyScalar) else value


def _dtype_of(tensor: Any) -> np.dtype[Any]:
    if tensor.dtype == torch.bfloat16:
        return BF16.dtype
    name = str(tensor.dtype).removeprefix("torch.")
    if not hasattr(np, name):
        raise LaunchError(f"kernels have no type for its elements, {tensor.dtype}")
    return np.dtype(name)


def _check(tensor: Any) -> None:
    if torch._C._functorch.is_batchedtensor(tensor):
        raise LaunchError(
            "a launch has no rule for vmap; give the kernel a batch axis, or make an operator of "
            "it with pj.torch.custom_op"
        )
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        raise LaunchError(
            "a transform of torch.func cannot see into a launch; launch in a "
            "torch.autograd.Function"
        )
    if tensor.layout != torch.strided or tensor.device.type not in ("cpu", "cuda"):
        raise LaunchError("the tensor must be dense, and on the CPU or a GPU")
    if tensor.is_conj() or tensor.is_neg():
        raise LaunchError("the tensor is a lazy view; call resolve_conj() and resolve_neg() on it")


def stand_ins(kernel: Kernel, template: Template, holes: Sequence[Any]) -> list[Any]:
    """It reads no size, so that each stays a symbol."""

    def stand_in(number: int, value: Any) -> Any:
        if type(value) in _NUMBERS:
            return _NUMBERS[type(value)][1]
        if isinstance(value, NumpyScalar):
            return _dtype_of(value.tensor).type(1)
        try:
            _check(value)
            device = (value.device.index or 0) if value.device.type == "cuda" else HOST
            return Blank(number, (1,) * value.ndim, _dtype_of(value), device)
        except LaunchError as error:
            path = template.paths[number]
            raise LaunchError(
                f"{kernel.__name__}: cannot pass argument `{path}`: {error}"
            ) from None

    return [stand_in(*pair) for pair in enumerate(holes)]


def lower(kernel: Kernel, values: Sequence[Any]) -> tuple[Probe, _runtime.Plan]:
    """`values` have stand-ins for all that is traced."""
    probe = Probe(kernel, kernel.forall(1), values)
    lacks_gpu = probe.call.device != HOST and not driver.is_available()
    plan = probe.plan(_ANY_GPU if lacks_gpu else FOLLOW_ARRAYS)
    written = plan.recipe.program.written
    hidden = [a for a in probe.real_arrays if probe.has_tensors or a.array in written]
    if hidden:
        raise LaunchError(
            f"{kernel.__name__}: PyTorch cannot trace the use of `{hidden[0].path}`; pass a tensor "
            "as an argument, or in a tuple or a frozen dataclass"
        )
    return probe, plan
