"""msgpack for frozen dataclasses: a map of the fields, with the class's name under the key ""."""

from typing import Any, TypeVar

import msgpack

from .packable import CLASSES

_T = TypeVar("_T")

# Fields that stored files have, and that no longer mean anything.
_NVCC_MODES = ("built_by_nvcc", "precise_division", "precise_sqrt")
_RETIRED = {"NativeCode": _NVCC_MODES, "CudaKernel": _NVCC_MODES}


def pack(value: object) -> bytes:
    packed: bytes = msgpack.packb(value, default=lambda v: {"": type(v).__name__, **vars(v)})
    return packed


def _rebuild(members: dict[str, Any]) -> object:
    if "" not in members:
        return members
    if (name := members.pop("")) not in CLASSES:
        # Few programs have these, so no start pays for them.
        from . import cuda_kernel, fatbin_kernel, module  # noqa: F401
    for field in _RETIRED.get(name, ()):
        members.pop(field, None)
    return CLASSES[name](**members)


def unpack(data: bytes, expected: type[_T]) -> _T:
    """Raises ValueError unless `data` is a packed value of the expected class."""
    try:
        value = msgpack.unpackb(data, use_list=False, object_hook=_rebuild)
    except (KeyError, TypeError, msgpack.UnpackException) as error:
        raise ValueError(f"not a packed {expected.__name__}") from error
    if not isinstance(value, expected):
        raise ValueError(f"not a packed {expected.__name__}")
    return value
