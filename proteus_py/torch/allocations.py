"""Tells whether the functions that make an operator's outputs do nothing but allocate them."""

import dis
import hashlib
from collections.abc import Callable, Iterable
from types import CodeType, FunctionType
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

_ALLOCATIONS = ("empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided")
_HARMLESS = {f"aten::{name}" for name in _ALLOCATIONS} | {"prim::device", "prim::layout"}
_BUILTINS = {"len", "min", "max", "int", "tuple", "list"}


def _is_self_contained(function: object) -> bool:
    """Whether it reads nothing but its arguments and `torch`, which nobody would see change."""
    if not isinstance(function, FunctionType) or function.__defaults__ or function.__kwdefaults__:
        return False
    code, scope = function.__code__, function.__globals__
    steps = list(dis.get_instructions(code))
    names = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
    try:
        outside = [cell.cell_contents for cell in function.__closure__ or ()]
    except ValueError:  # a variable has no value yet
        return False
    outside += [scope.get(name) for name in names if name in scope or name not in _BUILTINS]
    return (
        all(each is torch for each in outside)
        and not any(isinstance(each, CodeType) for each in code.co_consts)
        and not any(step.opname.startswith("IMPORT") for step in steps)
    )


def digest_of(makers: Iterable[Any], schema: str) -> str | None:
    """It is the same in each process for the same outputs. None if that cannot be known."""
    if not all(map(_is_self_contained, makers := list(makers))):
        return None
    codes = [each.__code__ for each in makers]
    parts = [(code.co_code, code.co_consts, code.co_names, code.co_varnames) for code in codes]
    return hashlib.sha256(ascii([schema, parts]).encode()).hexdigest()[:16]


class _DoesMore(Exception):
    pass


class _OnlyAllocations(TorchDispatchMode):  # type: ignore[misc]
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func._schema.name not in _HARMLESS or (kwargs or {}).get("pin_memory"):
            raise _DoesMore
        return func(*args, **kwargs or {})


def if_only_allocating(make: Callable[[], list[Any]]) -> list[Any] | None:
    try:
        with _OnlyAllocations():
            return make()
    except _DoesMore:
        return None
