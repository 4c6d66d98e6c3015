"""The operations of `pj.atomic`, on an element of a view or of an array."""

from collections.abc import Callable
from typing import Any

import proteus_py as pj

from .views import View

__all__ = [
    "add", "and_", "compare_and_swap", "dec", "exchange", "inc", "load", "max", "min", "or_",
    "store", "sub", "xor",
]  # fmt: skip


def _on_views(operation: Any) -> Callable[..., Any]:
    def atomic(target: Any, index: Any, *values: Any) -> Any:
        if isinstance(target, View):
            return operation(target.data, target.position(index), *values)
        return operation(target, index, *values)

    atomic.__doc__ = operation.__doc__
    return atomic


add, sub = _on_views(pj.atomic.add), _on_views(pj.atomic.sub)
min, max = _on_views(pj.atomic.min), _on_views(pj.atomic.max)
and_, or_, xor = _on_views(pj.atomic.and_), _on_views(pj.atomic.or_), _on_views(pj.atomic.xor)
inc, dec = _on_views(pj.atomic.inc), _on_views(pj.atomic.dec)
load, store = _on_views(pj.atomic.load), _on_views(pj.atomic.store)
exchange, compare_and_swap = _on_views(pj.atomic.exchange), _on_views(pj.atomic.compare_and_swap)
