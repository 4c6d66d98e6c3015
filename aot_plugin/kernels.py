"""Hands an annotated CUDA source to aot_plugin.cuda."""

from collections.abc import Callable, Sequence
from pathlib import Path

from .unit import Unit


def build_with_kernels(unit: Unit, output: Path, build: Callable[[Sequence[str]], None]) -> None:
    """`build` runs the user's compiler, with some more flags, and that writes `output`."""
    from .cuda import embed_kernels

    try:
        embed_kernels(unit, output, build)
    except BaseException:
        # Make would take an object that lacks its kernels for one that is up to date.
        if output.is_file():
            output.unlink()
        raise
