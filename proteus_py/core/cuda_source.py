"""CUDA source as a value, which NVRTC can compile on any machine with no other file."""

from dataclasses import dataclass

from .packable import packable

# The folder in which NVRTC believes the source and its headers to lie. No file can be in it, so
# nothing that is not in the key is found next to them.
NOWHERE = "/dev/null/"


@packable
@dataclass(frozen=True)
class CudaSource:
    name: str  # for messages. It has no folder, so that the key does not change with the place
    text: str
    # The name and text of each header apart from CUDA's own. It is included as NOWHERE + name.
    headers: tuple[tuple[str, str], ...] = ()
    options: tuple[str, ...] = ()  # NVRTC's
