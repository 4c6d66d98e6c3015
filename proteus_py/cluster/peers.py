"""A rank's side of sharing: it asks the hub for a key, and compiles only when that is its turn.

Whatever goes wrong here, the rank compiles for itself.
"""

import contextlib
import os
import select
import threading
import time
import warnings
import zlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from ..cache.disk import DiskCache
from ..core.descriptors import Descriptor, DescriptorLost, above_standard_streams
from ..core.errors import ProteusWarning
from ..core.job import Compiled
from ..core.packing import pack, unpack
from . import wire

# Every program imports this module, and few are MPI jobs, so sockets are imported on first use.
if TYPE_CHECKING:
    import socket

_open: "set[_Line]" = set()
_lost: set[wire.Ticket] = set()

# A rank that was too busy to speak finds that the hub has hung up, so it calls again.
_CALLS = 3


class _Line:
    def __init__(self, connection: "socket.socket", patience: float) -> None:
        import socket

        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        number = above_standard_streams(connection.detach())
        self._descriptor, self._socket = Descriptor(number), socket.socket(fileno=number)
        self._socket.setblocking(False)
        self._patience, self._flags = patience, socket.MSG_NOSIGNAL

    def close(self) -> None:
        self._socket.detach()
        self._descriptor.close()

    def _ready(self, event: int) -> "socket.socket":
        self._descriptor.wait(event, time.monotonic() + self._patience)
        if not self._descriptor.is_ours():
            raise DescriptorLost
        return self._socket

    def greet(self, secret: bytes) -> None:
        self._write(nonce := os.urandom(wire.NONCE_BYTES))
        self._outgoing, self._incoming = wire.signers(secret, nonce, self._read(wire.NONCE_BYTES))

    def _write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[self._ready(select.POLLOUT).send(rest, self._flags) :]

    def _read(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            if not (piece := self._ready(select.POLLIN).recv(min(size - len(data), 1 << 20))):
                raise ConnectionResetError("it hung up")
            data += piece
        return bytes(data)

    def send(self, kind: bytes, body: bytes = b"") -> None:
        before, after = self._outgoing.around(kind, body)
        self._write(before + body + after)

    def ask(self, key: str) -> tuple[bytes, bytes]:
        self.send(wire.WANT, key.encode())
        while True:
            kind, size = self._incoming.read_head(self._read(wire.HEAD_BYTES))
            body = self._incoming.read_body(self._read(size))
            if kind != wire.WORKING:
                return kind, body

    @contextlib.contextmanager
    def working(self, interval: float) -> Iterator[None]:
        """Keeps the turn for as long as this process is alive and compiling."""
        done = threading.Event()

        def beat() -> None:
            with contextlib.suppress(OSError):
                while not done.wait(interval):
                    self.send(wire.WORKING)

        thread = threading.Thread(target=beat, name="proteus-py turn", daemon=True)
        with contextlib.suppress(RuntimeError):  # with no thread to be had, a long turn lapses
            thread.start()
        try:
            yield
        finally:
            done.set()
            if thread.is_alive():
                thread.join()


def _ask(ticket: wire.Ticket, key: str, stack: contextlib.ExitStack) -> tuple[_Line, bytes, bytes]:
    import socket

    # Longer than the hub's, which may be behind with thousands of ranks.
    patience, calls = 2 * ticket.patience, 0
    while True:
        line = _Line(socket.create_connection((ticket.host, ticket.port), patience), patience)
        _open.add(line)
        stack.callback(line.close)
        stack.callback(_open.discard, line)
        try:
            line.greet(ticket.secret)
            return line, *line.ask(key)
        except (ConnectionResetError, BrokenPipeError, DescriptorLost):
            if (calls := calls + 1) == _CALLS:
                raise


def _give_up(ticket: wire.Ticket, error: Exception) -> None:
    if ticket not in _lost:
        _lost.add(ticket)
        warnings.warn(
            f"this process now compiles for itself, since the job's hub at {ticket.host} port "
            f"{ticket.port} cannot be used ({error})",
            ProteusWarning,
            stacklevel=2,
        )


def compile_once(
    ticket: wire.Ticket | None, key: str, compile_: Callable[[], Compiled]
) -> tuple[Compiled, bool]:
    """The code for `key`, and whether this call compiled it."""
    if ticket is None or ticket in _lost:
        return compile_(), True
    with contextlib.ExitStack() as stack:
        try:
            line, kind, body = _ask(ticket, key, stack)
            if kind == wire.CODE:
                return unpack(zlib.decompress(body), Compiled), False
        except (OSError, ValueError, zlib.error) as error:
            _give_up(ticket, error)
            kind = wire.ALONE
        if kind == wire.YOUR_TURN:
            with line.working(ticket.patience / wire.BEATS):
                compiled = compile_()
                body = zlib.compress(pack(compiled), 1)
            with contextlib.suppress(OSError):
                if len(body) <= wire.LONGEST_BODY:
                    line.send(wire.CODE, body)
            return compiled, True
    return compile_(), True


def obtain(
    disk: DiskCache,
    ticket: wire.Ticket | None,
    key: str,
    compile_: Callable[[], Compiled],
    name: str,
    target: str,
) -> tuple[Compiled, str]:
    """As `disk.obtain`. Of the ranks that share a folder, only one asks the hub, and the code of
    another rank counts as found on disk."""
    is_ours = False

    def compile_or_fetch() -> Compiled:
        nonlocal is_ours
        compiled, is_ours = compile_once(ticket, key, compile_)
        return compiled

    compiled, _ = disk.obtain(key, compile_or_fetch, name, target)
    return compiled, "compiled" if is_ours else "disk"


def _hang_up() -> None:
    """A forked child must not keep a turn open after its parent has died."""
    while _open:
        _open.pop().close()


os.register_at_fork(after_in_child=_hang_up)
