"""The kernels that run several loops. All but `merged_kernel` is kernel code.

Their bodies arrive pooled, so that an array which several loops capture is one pointer. LLVM then
sees that a loop reads what the one before has stored, and keeps the value in a register.
"""

import functools
from dataclasses import dataclass
from typing import Any

import proteus_py as pj

from ..policies import Policy
from ..wrappers import options_of, run_reducing


@dataclass(frozen=True)
class _Fused:
    bodies: Any
    boxes: Any  # for each, None or the bounds along each axis

    def __call__(self, *indices: Any) -> None:
        for body, box in zip(self.bodies, self.boxes, strict=True):
            is_inside = True
            if box is not None:
                for index, (floor, start, stop) in zip(indices, box, strict=True):
                    is_inside &= (start <= index) & (index < stop)
                    if floor is not None:  # see `segments.axis_from`
                        is_inside &= floor <= index
            if is_inside:
                body(*indices)


@dataclass(frozen=True)
class Nests:
    """The constants of a kernel. Each stage has a walk, and its numbers of loops and reducers."""

    stages: tuple[tuple[Any, int, int], ...]
    how: str
    has_blocks: bool
    is_ordered: bool

    def _run_block(self, walk: Any, shape: Any, body: Any, reducers: Any, block: Any) -> None:
        if len(reducers):
            run_reducing(walk, shape, body, reducers, block, self.has_blocks, self.is_ordered)
        else:
            walk.run(shape[0], shape[1], body, 1, None, block)

    def run(self, shapes: Any, bodies: Any, reducers: Any) -> None:
        for (walk, loops, lent), shape in zip(self.stages, shapes, strict=True):
            _, _, boxes, first, blocks = shape
            body, own = _Fused(bodies[:loops], boxes), reducers[:lent]
            bodies, reducers = bodies[loops:], reducers[lent:]
            if self.how == "fused":
                self._run_block(walk, shape, body, own, None)
            elif self.how == "side by side":
                if first <= pj.block_idx.x < first + blocks:
                    self._run_block(walk, shape, body, own, pj.block_idx.x - first)
            else:
                for block in range(blocks):
                    self._run_block(walk, shape, body, own, block)
                if self.has_blocks:
                    pj.sync_threads()


@functools.lru_cache(maxsize=1024)
def _kernel(name: str, nests: Nests, **options: Any) -> pj.Kernel:
    def plain(shapes: Any, bodies: Any) -> None:
        nests.run(shapes, pj.substitute(*bodies), ())

    def reducing(shapes: Any, bodies: Any, reducers: Any) -> None:
        nests.run(shapes, pj.substitute(*bodies), reducers)

    loops: Any = reducing if any(lent for _, _, lent in nests.stages) else plain
    loops.__name__ = name
    return pj.kernel(loops, **options)


def merged_kernel(policy: Policy, name: str, nests: Nests) -> pj.Kernel:
    return _kernel(name, nests, **options_of(policy))
