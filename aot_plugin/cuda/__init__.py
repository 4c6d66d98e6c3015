"""Device code. The user's compiler builds the object, and a side run of clang supplies the IR.

Every link imports this package, so its modules load only when they are used.
"""

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path

    from proteus_py.core.native import NativeCode

    from ..command import Command
    from ..unit import Unit

_RELOCATABLE = re.compile(
    r"-dc|-f(no-)?(gpu|cuda)-rdc|--?(rdc|relocatable-device-code)=(true|false)"
)


def is_relocatable(command: "Command") -> bool:
    """Whether the command's device code may call that of other files."""
    said = [word for word in map("=".join, command.options) if _RELOCATABLE.fullmatch(word)]
    return bool(said) and not said[-1].startswith("-fno-") and not said[-1].endswith("false")


def embed_kernels(unit: "Unit", output: "Path", build: Callable[[Sequence[str]], None]) -> None:
    """`build` runs the user's compiler with some more flags, and leaves the object at `output`."""
    from . import embedding

    embedding.embed_kernels(unit, output, build)


def device_code(unit: "Unit") -> list["NativeCode"]:
    """The kernels of a file for a bundle, for each architecture of a command of clang's."""
    from . import embedding

    return embedding.device_code(unit)
