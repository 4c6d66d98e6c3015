"""Tells one rank to compile each key, and passes its code on to the others.

It is a process of its own, so that it answers whatever the first rank is doing. It neither compiles
nor reads the code.
"""

import asyncio
import contextlib
import os
import socket
from collections import OrderedDict

from . import wire

# When so many ranks have tried a key in vain, it is the key's fault. The others then fail side by
# side, and not one after another.
_MOST_TRIES = 3
_KEPT_BYTES = 512 << 20
_PIECE_BYTES = 1 << 16


class _Rank:
    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, ticket: wire.Ticket
    ) -> None:
        self._reader, self._writer, self._ticket = reader, writer, ticket

    async def _read(self, size: int) -> bytes:
        """Patience is for silence, so a long message may take its time."""
        data = bytearray()
        while len(data) < size:
            async with asyncio.timeout(self._ticket.patience):
                piece = await self._reader.read(size - len(data))
            if not piece:
                raise ConnectionResetError
            data += piece
        return bytes(data)

    async def greet(self) -> None:
        self._writer.write(nonce := os.urandom(wire.NONCE_BYTES))
        theirs = await self._read(wire.NONCE_BYTES)
        self._incoming, self._outgoing = wire.signers(self._ticket.secret, theirs, nonce)

    async def receive(self) -> tuple[bytes, bytes]:
        kind, size = self._incoming.read_head(await self._read(wire.HEAD_BYTES))
        return kind, self._incoming.read_body(await self._read(size))

    async def send(self, kind: bytes, body: bytes = b"") -> None:
        """In pieces, so that thousands of ranks are served from one copy of the code."""
        before, after = self._outgoing.around(kind, body)
        for start in range(0, len(body) or 1, _PIECE_BYTES):
            end = start + _PIECE_BYTES
            self._writer.write(before * (start == 0) + body[start:end] + after * (end >= len(body)))
            async with asyncio.timeout(self._ticket.patience):
                await self._writer.drain()


class Hub:
    def __init__(self, ticket: wire.Ticket) -> None:
        self._ticket = ticket
        self._code: OrderedDict[bytes, bytes] = OrderedDict()  # the oldest in use first
        self._kept_bytes = 0
        self._claims: dict[bytes, asyncio.Event] = {}
        self._tries: dict[bytes, int] = {}

    def _keep(self, key: bytes, code: bytes) -> None:
        self._code[key] = code
        self._kept_bytes += len(code)
        while self._kept_bytes > _KEPT_BYTES:
            self._kept_bytes -= len(self._code.popitem(last=False)[1])
        del self._tries[key]

    async def _have_compiled(self, rank: _Rank, key: bytes) -> None:
        self._claims[key] = asyncio.Event()
        self._tries[key] = self._tries.get(key, 0) + 1
        try:
            await rank.send(wire.YOUR_TURN)
            kind = wire.WORKING
            while kind == wire.WORKING:
                kind, body = await rank.receive()
            if kind == wire.CODE:
                self._keep(key, body)
        finally:
            self._claims.pop(key).set()

    async def _answer(self, rank: _Rank) -> None:
        await rank.greet()
        kind, key = await rank.receive()
        if kind != wire.WANT:
            return
        while claim := self._claims.get(key):
            try:
                async with asyncio.timeout(self._ticket.patience / wire.BEATS):
                    await claim.wait()
            except TimeoutError:
                await rank.send(wire.WORKING)
        if code := self._code.get(key):
            self._code.move_to_end(key)
            await rank.send(wire.CODE, code)
        elif self._tries.get(key, 0) >= _MOST_TRIES:
            await rank.send(wire.ALONE)
        else:
            await self._have_compiled(rank, key)

    async def _visit(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writer.transport.set_write_buffer_limits(0)  # so that what is drained has left
        try:
            with contextlib.suppress(OSError):
                await self._answer(_Rank(reader, writer, self._ticket))
        finally:
            writer.transport.abort()

    async def serve(self, listener: socket.socket, lifeline: socket.socket) -> None:
        """Until the lifeline closes, and the compiles that are under way have been passed on."""
        server = await asyncio.start_server(self._visit, sock=listener, backlog=1 << 16)
        reader, _writer = await asyncio.open_connection(sock=lifeline)
        with contextlib.suppress(OSError):
            await reader.read()
        server.close()
        if others := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(others)
