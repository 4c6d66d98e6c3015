"""Tells the native code how to read a value of a class that it has not met."""

import dataclasses
import enum
import os
import sys
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType, NoneType
from typing import Any, NamedTuple

import numpy as np

from ..devices import arrays, tensors
from ..devices.device_array import DeviceArray
from ..frontend.language.marks import JitVariable, Placeholder
from ..frontend.language.stub import Vector
from ..frontend.model.types import Member, field_names, is_frozen_dataclass
from ..frontend.refusal import Refusal
from ..frontend.source.definitions import find_definition, is_in_library, read_lines
from ..frontend.source.excerpts import Usage, usages
from ..frontend.source.signatures import globals_read

# As in runtime/python/arguments.c.
BY_IDENTITY, BY_EQUALITY, BY_FIELDS, BY_VALUE, AS_CUPY, AS_EXCHANGED, AS_EXPORTED, AS_BFLOAT16 = (
    range(8)
)
AS_MARKED, AS_PLACEHOLDER = 8, 9


# Any other object may carry an array interface of its own, so each one has to be asked.
_NEVER_ARRAYS = (tuple, int, float, type, NoneType, ModuleType, BuiltinFunctionType)
_NUMPY = os.path.dirname(np.__file__) + os.sep
_NEVER_EXCERPTED = (FunctionType, Vector, complex, list, dict, set, frozenset)


def _is_from(class_: type, module: str, name: str) -> bool:
    """Without importing the module."""
    base = getattr(sys.modules.get(module), name, None)
    return base is not None and issubclass(class_, base)


def classify(class_: Any) -> tuple[int, Any, Any]:
    if issubclass(class_, np.ndarray):
        has_own_indexing = class_ is np.matrix or _is_from(class_, "numpy.ma", "MaskedArray")
        return BY_IDENTITY, not has_own_indexing, None
    if issubclass(class_, JitVariable):
        return AS_MARKED, None, None
    if issubclass(class_, Placeholder):
        return AS_PLACEHOLDER, None, None
    if issubclass(class_, DeviceArray):
        return AS_EXPORTED, arrays.from_device_array, None
    if _is_from(class_, "cupy", "ndarray"):
        return AS_CUPY, sys.modules["cupy"].cuda.get_current_stream, None
    if _is_from(class_, "ml_dtypes", "bfloat16"):
        return AS_BFLOAT16, None, None
    if issubclass(class_, np.generic):  # from NumPy 2.6 on, scalars have __dlpack__ too
        return (BY_EQUALITY if issubclass(class_, str | bytes) else BY_IDENTITY), None, None
    exchange = getattr(class_, "__dlpack_c_exchange_api__", None)
    capsule = exchange if type(exchange).__name__ == "PyCapsule" else None
    if _is_from(class_, "torch", "Tensor"):
        return AS_EXCHANGED, (capsule, tensors.from_tensor), tensors.tensor_methods(class_)
    if capsule:
        return AS_EXCHANGED, (capsule, arrays.from_dlpack), None
    if hasattr(class_, "__dlpack__"):
        is_jax = any(base.__module__.split(".")[0] in ("jax", "jaxlib") for base in class_.__mro__)
        return AS_EXPORTED, arrays.from_immutable if is_jax else arrays.from_dlpack, None
    if hasattr(class_, "__cuda_array_interface__"):
        return AS_EXPORTED, arrays.from_interface, None
    if issubclass(class_, enum.Enum):
        return (BY_VALUE if Member(class_).by_value else BY_EQUALITY), None, None
    if is_frozen_dataclass(class_) or class_ is range or class_ is slice:
        return BY_FIELDS, field_names(class_), None
    if issubclass(class_, str | bytes | np.dtype):
        return BY_EQUALITY, None, None
    if issubclass(class_, _NEVER_ARRAYS) or hasattr(class_, "py_func"):
        return BY_IDENTITY, None, None
    return AS_EXPORTED, arrays.from_instance, not issubclass(class_, _NEVER_EXCERPTED)


class Outside(NamedTuple):
    """What a function takes from outside, and which parts of that it uses."""

    keywords: tuple[str, ...]  # its keyword-only parameters
    globals: tuple[str, ...]
    cell_usages: tuple[Usage | None, ...]
    global_usages: tuple[Usage | None, ...]
    receiver_usage: Usage | None  # of its first parameter
    is_built_in: bool  # the front end knows it by its identity, so it is passed by that


def global_names(code: CodeType) -> Outside:
    keywords = code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
    file, names = code.co_filename, tuple(globals_read(code))
    if is_in_library(file) or file.startswith(_NUMPY) or code is dataclasses.replace.__code__:
        return Outside((), (), (), (), None, is_built_in=True)
    try:
        used = usages(find_definition(code, read_lines(code)))
    except Refusal:  # raised again, with the argument's name, when the signature is read
        used = {}
    receiver = used.get(code.co_varnames[0]) if code.co_argcount else None
    cells = tuple(map(used.get, code.co_freevars))
    return Outside(keywords, names, cells, tuple(map(used.get, names)), receiver, False)
