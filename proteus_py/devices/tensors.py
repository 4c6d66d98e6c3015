"""PyTorch's tensors. Nothing here runs until the program has passed one."""

import ctypes
import functools
import os
import struct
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
    tracing_test: bytes  # as in runtime/python/tracing.c; empty to ask Python at each launch


# PyTorch includes one of these in a thread's dispatch keys while it traces or transforms.
_TRACING_KEYS = ("Python", "PreDispatch", "Tracer", "FuncTorchDynamicLayerFrontMode")
_IS_INCLUDED = "_ZN3c104impl28tls_is_dispatch_key_includedENS_11DispatchKeyE"


@functools.cache
def _tracing_test() -> bytes:
    """Asking through Python would cost each launch a tenth more."""
    torch = sys.modules["torch"]
    try:
        function = ctypes.CDLL(torch._C.__file__, os.RTLD_NOLOAD)[_IS_INCLUDED]
        keys = [int(torch._C._parse_dispatch_key(name)) for name in _TRACING_KEYS]
    except (AttributeError, OSError, TypeError):
        return b""
    return struct.pack("P4H", ctypes.cast(function, ctypes.c_void_p).value, *keys)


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
    test = b"" if issubclass(class_, torch._subclasses.FakeTensor) else _tracing_test()
    return TensorMethods(*methods, native or increment_each, test)


def from_tensor(tensor: Any, stream: int) -> Export:
    """For a PyTorch without DLPack's C interface. Its tensors name no stream."""
    import torch

    own = torch.cuda.current_stream(tensor.device).cuda_stream if tensor.is_cuda else None
    return *_runtime.open_dlpack(torch.utils.dlpack.to_dlpack(tensor.detach())), own, None
