"""The directives of a kernel in PTX, which are what attributes such as __launch_bounds__ become."""

import re
from collections.abc import Sequence
from dataclasses import replace

from .job import Job

_DIRECTIVE = re.compile(r"//.*|\.(pragma\s[^;]*;|\w+)([^./]*)")
_UNDERSTOOD = re.compile(
    r"(?:max|req)ntid|m(?:in|ax)nctapersm|maxnreg|pragma\s.*"
    r"|maxclusterrank|reqnctapercluster|explicitcluster|blocksareclusters",
    re.DOTALL,
)
_GRID_WORKSPACE = "%envreg2"  # where a cooperative launch leaves the address of the grid's barrier


def is_cooperative(ptx: str) -> bool:
    """Whether its kernel synchronizes the whole grid, which no directive declares."""
    return _GRID_WORKSPACE in ptx


def read_directives(text: str) -> dict[str, str]:
    """The operands of each, by its name. A kernel may have several pragmas, so each is a name."""
    return {name: operands.strip() for name, operands in _DIRECTIVE.findall(text) if name}


def sizes_in(operands: str) -> tuple[int, ...] | None:
    return (*map(int, operands.split(",")), 1, 1)[:3] if operands else None


def unknown_directive(text: str) -> str | None:
    """One that, for all we know, gives the launch or the code another meaning."""
    return next((f".{n}" for n in read_directives(text) if not _UNDERSTOOD.fullmatch(n)), None)


def true_sizes(
    text: str, block: tuple[int, ...] | None, grid: Sequence[int | None]
) -> tuple[tuple[int, ...] | None, tuple[int | None, ...]]:
    """What blockDim and gridDim are known to be, after a launch that names these sizes. With
    __block_size__, a launch counts clusters, and its block is not the kernel's."""
    directives = read_directives(text)
    if "blocksareclusters" in directives or unknown_directive(text):
        return sizes_in(directives.get("reqntid", "")), (None,) * len(grid)
    return block, tuple(grid)


def with_true_shape(job: Job, declared: str) -> Job:
    shape = job.shape
    block, grid = true_sizes(declared, shape.block, shape.grid)
    narrow = shape.narrow and (block, grid) == (shape.block, shape.grid)
    return replace(job, shape=replace(shape, block=block, grid=grid, narrow=narrow))
