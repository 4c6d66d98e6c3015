"""Arrays with any order of axes in memory, and any first index."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

import proteus_py as pj
from proteus_py import deferred

from .integers import integers, is_integer, is_marked, permutation, unsigned
from .libraries import is_array


class Layout:
    """Maps indices to places in a flat array.

    shape: for each axis its extent, or the range of its indices, such as `range(-1, n + 1)`.
        What is marked with `pj.jit_variable`, the whole or single axes, is folded.
    order: the axes from the longest stride to the unit stride. The default is C's order.
    """

    def __init__(self, shape: Any, order: Any = None) -> None:
        given = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
        if not given or not all(
            (is_integer(axis) and axis >= 0) or (isinstance(axis, range) and axis.step == 1)
            for axis in given
        ):
            raise pj.ConfigError(
                f"each axis of a layout is an extent or a range with a step of 1; got {shape!r}"
            )
        self.ranges = tuple(range(a) if is_integer(a) else range(a.start, a.stop) for a in given)
        self.shape = tuple(map(len, self.ranges))
        self.size = math.prod(self.shape)
        self.order = tuple(range(len(given))) if order is None else permutation(order)
        if len(self.order) != len(given):
            raise pj.ConfigError(f"`order` must name all {len(given)} axes; got {order!r}")
        self._folded = tuple(is_marked(shape) or is_marked(axis) for axis in given)
        inner = (self.order[self.order.index(axis) + 1 :] for axis in range(len(given)))
        self.strides = tuple(math.prod(self.shape[axis] for axis in axes) for axes in inner)

    def _axes(self, folds_all: bool) -> tuple[tuple[Any, ...], ...]:
        """For each axis its first index, extent and stride, with None for a start of 0 and for
        the unit stride, so that even generic code knows those."""

        def marked(number: int, *axes: int) -> int:
            is_folded = folds_all or all(self._folded[axis] for axis in axes)
            return pj.jit_variable(number) if is_folded else number

        described = []
        for axis, indices in enumerate(self.ranges):
            inner = self.order[self.order.index(axis) + 1 :]
            start = marked(indices.start, axis) if indices.start else None
            stride = marked(self.strides[axis], *inner) if inner else None
            described.append((start, marked(len(indices), axis), stride))
        return tuple(described)

    def indices(self, position: int) -> tuple[int, ...]:
        """The indices of the element at a place in the flat array."""
        (position,) = integers("a position", position, 0)
        if position >= self.size:
            raise IndexError(f"position {position} is beyond a layout of {self.size} elements")
        axes = zip(self.ranges, self.strides, strict=True)
        return tuple(indices[position // stride % len(indices)] for indices, stride in axes)

    def __repr__(self) -> str:
        return f"Layout({self.ranges}, order={self.order})"


def _flat(data: Any) -> Any:
    if not is_array(data) or is_marked(data) or len(data.shape) == 1:
        return data
    is_contiguous = getattr(getattr(data, "flags", None), "c_contiguous", False)
    if is_contiguous or (hasattr(data, "is_contiguous") and data.is_contiguous()):
        return data.reshape(-1)
    return None


@dataclass(frozen=True, eq=False, init=False, repr=False)
class View:
    """`view[i, j]` is an element of `data`, in a loop and, for a host array, in Python.

    An index below 0 is an index like any other: it does not count from the end.
    """

    data: Any
    _axes: Any

    def __init__(self, data: Any, layout: Any) -> None:
        own = layout if isinstance(layout, Layout) else Layout(layout)
        flat = _flat(data)
        if not is_array(flat) or len(flat.shape) != 1:
            raise pj.ConfigError(
                "a view needs an array of one axis, or a C-contiguous one that can be reshaped; "
                f"got {type(data).__name__} of shape {getattr(data, 'shape', None)}"
            )
        if flat.shape[0] < own.size:
            raise pj.ConfigError(
                f"the layout has {own.size} elements, but the array only {flat.shape[0]}"
            )
        object.__setattr__(self, "data", flat)
        object.__setattr__(self, "_axes", own._axes(is_marked(layout)))

    @property
    def shape(self) -> tuple[int, ...]:
        shape: tuple[int, ...] = ()
        for _, extent, _ in self._axes:
            shape += (extent,)
        return shape

    def position(self, index: Any) -> Any:
        """Where in `data` an element is."""
        indices = index if isinstance(index, tuple) else (index,)
        if len(indices) != len(self._axes):
            pj.refuse("a view takes one index for each of its axes", "give them all")
        if not pj.in_kernel():  # the host is about to use the element
            deferred.run_queued()
        position = 0
        for given, (start, extent, stride) in zip(indices, self._axes, strict=True):
            if not isinstance(given, (int, np.integer)):
                pj.refuse("a view's indices are integers", "loop over the elements")
            offset = int(pj.i64(given)) if start is None else int(pj.i64(given)) - start
            if pj.debugging() and not 0 <= offset < extent:
                raise IndexError("an index is outside the view", index)
            position += offset if stride is None else offset * stride
        return unsigned(position)

    def __getitem__(self, index: Any) -> Any:
        return self.data[self.position(index)]

    def __setitem__(self, index: Any, value: Any) -> None:
        self.data[self.position(index)] = value

    def __repr__(self) -> str:
        return f"<View of shape {self.shape}>"
