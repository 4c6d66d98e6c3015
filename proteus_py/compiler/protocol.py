"""What a program and a compile worker say to each other: msgpack, each message after its length.

A Python program's request is (job, path of nvJitLink, path of libdevice, most seconds, most bytes
of memory). A reply is (compiled, None) or (None, the text of an error). `proteus_py/serve.py` has
those of a native one.
"""

from typing import Any, Protocol

from ..core.packing import pack, unpack


class Pipe(Protocol):
    def read(self, size: int, /) -> bytes: ...
    def write(self, data: memoryview, /) -> int: ...


def send(pipe: Pipe, message: object) -> None:
    data = pack(message)
    rest = memoryview(len(data).to_bytes(8, "little") + data)
    while rest:
        rest = rest[pipe.write(rest) :]


def _read(pipe: Pipe, size: int) -> bytes:
    pieces = []
    while size:
        pieces.append(pipe.read(size))
        if not pieces[-1]:
            raise EOFError
        size -= len(pieces[-1])
    return b"".join(pieces)


def receive(pipe: Pipe) -> Any:
    """Raises EOFError if the other side has gone."""
    return unpack(_read(pipe, int.from_bytes(_read(pipe, 8), "little")), object)
