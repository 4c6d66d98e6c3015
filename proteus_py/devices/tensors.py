"""PyTorch's tensors. Nothing here runs until the program has passed one."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .. import _runtime
from .arrays import Export


class TensorMethods(NamedTuple):
    """What runtime/python/arrays.c calls, in its order."""

    is_neg: Callable[[Any], bool]
    is_conj: Callable[[Any], bool]
    storage_offset: Callable[[Any], int]
    increment_versions: Callable[[Sequence[Any]], None]


def tensor_methods(class_: Any) -> TensorMethods:
    torch = sys.modules["torch"]

    def increment_each(tensors: Sequence[Any]) -> None:
        for tensor in tensors:
            if not tensor.is_inference():  # such a tensor has no version
                torch.autograd.graph.increment_version(tensor)

    # From 2.5 on, the function behind that one does the whole loop.
    release = tuple(map(int, torch.__version__.split(".")[:2]))
    native = getattr(torch._C, "_increment_version", None) if release >= (2, 5) else None
    methods = class_.is_neg, class_.is_conj, class_.storage_offset
    return TensorMethods(*methods, native or increment_each)


def from_tensor(tensor: Any, stream: int) -> Export:
    """For a PyTorch without DLPack's C interface. Its tensors name no stream."""
    import torch

    own = torch.cuda.current_stream(tensor.device).cuda_stream if tensor.is_cuda else None
    return *_runtime.open_dlpack(torch.utils.dlpack.to_dlpack(tensor.detach())), own, None
