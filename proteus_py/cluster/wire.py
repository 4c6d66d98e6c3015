"""What the ranks of a job and their hub say to each other over TCP.

Each side first sends a nonce. From both and the job's secret comes a key, under which every frame
is signed with its direction and its number. So nobody outside the job can write, change, replay or
reflect one. A frame's length has a signature of its own, which is checked before the body is read.
"""

import hmac
import struct
from typing import NamedTuple

VERSION = "1"
NONCE_BYTES = 16
TICKET_BYTES = 512  # as text, padded with zeros: the size of a proteus_ticket

# From a rank: the key that it wants, that it is still compiling, and the code.
WANT, WORKING, CODE = b"?", b".", b"="
# From the hub, besides WORKING and CODE: compile it for all, or for yourself.
YOUR_TURN, ALONE = b"!", b"-"

_HEAD = struct.Struct("<cI")
_SIGNATURE_BYTES = 32
HEAD_BYTES = _HEAD.size + _SIGNATURE_BYTES
LONGEST_BODY = 256 << 20

# A side that has nothing to say sends WORKING this many times within the other's patience.
BEATS = 5


class Ticket(NamedTuple):
    """All that a rank needs to reach the hub. It travels through MPI alone."""

    host: str
    port: int
    secret: bytes
    patience: float  # seconds of silence after which the other side counts as gone

    def __repr__(self) -> str:
        return f"<ticket to {self.host} port {self.port}>"

    def text(self) -> str:
        return f"{VERSION} {self.host} {self.port} {self.secret.hex()} {self.patience}"


def read_ticket(text: str) -> Ticket:
    """Raises ValueError if it is of another version, or is "!" and why there is none."""
    if text.startswith("!"):
        raise ValueError(text[1:])
    version, *words = text.split(" ")
    if version != VERSION:
        raise ValueError("the ranks run different releases of proteus-py")
    host, port, secret, patience = words
    return Ticket(host, int(port), bytes.fromhex(secret), float(patience))


class ForgedError(ConnectionError):
    def __init__(self) -> None:
        super().__init__("a message was not signed by this job")


class Signer:
    """For one direction of one connection."""

    def __init__(self, secret: bytes, sender: bytes, rank_nonce: bytes, hub_nonce: bytes) -> None:
        self._key = hmac.digest(secret, sender + rank_nonce + hub_nonce, "sha256")
        self._count = 0

    def _sign(self, data: bytes) -> bytes:
        self._count += 1
        signature = hmac.new(self._key, self._count.to_bytes(8, "little"), "sha256")
        signature.update(data)
        return signature.digest()

    def _verified(self, signed: bytes) -> bytes:
        data = signed[:-_SIGNATURE_BYTES]
        if not hmac.compare_digest(self._sign(data), signed[-_SIGNATURE_BYTES:]):
            raise ForgedError
        return data

    def around(self, kind: bytes, body: bytes) -> tuple[bytes, bytes]:
        """What goes before the body, and what after it."""
        head = _HEAD.pack(kind, len(body))
        return head + self._sign(head), self._sign(body)

    def read_head(self, signed: bytes) -> tuple[bytes, int]:
        """The frame's kind, and how many bytes to pass to `read_body`."""
        kind, size = _HEAD.unpack(self._verified(signed))
        return kind, size + _SIGNATURE_BYTES

    read_body = _verified


def signers(secret: bytes, rank_nonce: bytes, hub_nonce: bytes) -> tuple[Signer, Signer]:
    """For what the rank sends, and for what the hub sends."""
    nonces = rank_nonce, hub_nonce
    return Signer(secret, b"rank", *nonces), Signer(secret, b"hub", *nonces)
