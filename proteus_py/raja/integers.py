"""Checks the sizes and orders that users give."""

from typing import Any

import numpy as np

import proteus_py as pj


def is_integer(value: object) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def unsigned(number: Any) -> Any:
    """For kernel code, whose number is not negative. From a Python int, that would be checked."""
    return pj.u64(pj.i64(number))


def is_marked(value: object) -> bool:
    return pj.jit_variable(value) is value


def integers(what: str, given: Any, least: int | None = None) -> tuple[int, ...]:
    """One int stands for a tuple of one."""
    items = tuple(given) if isinstance(given, tuple | list) else (given,)
    if not items or not all(is_integer(n) and (least is None or n >= least) for n in items):
        bound = "" if least is None else f" of {least} or more"
        raise pj.ConfigError(f"{what} must be one or more integers{bound}, not {given!r}")
    return tuple(map(int, items))


def permutation(given: Any) -> tuple[int, ...]:
    order = integers("`order`", given)
    if sorted(order) != list(range(len(order))):
        raise pj.ConfigError(f"`order` must name each axis once, counting from 0; got {given!r}")
    return order
