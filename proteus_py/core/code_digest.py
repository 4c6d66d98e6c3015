"""What stands for a native function in a key. runtime/program/keys/code.c computes the same."""

import hashlib

import msgpack


def code_digest(packed: bytes) -> bytes:
    """Of a packed NativeCode without its `names`, which only explain a compile. The fields stay
    plain values, so that those of any release pack again to the same bytes."""
    fields = msgpack.unpackb(packed)
    if fields.get("names"):
        packed = msgpack.packb(fields | {"names": ()})
    return hashlib.sha256(packed).digest()
