"""Reads one entry of a fatbin, the container in which nvcc embeds PTX and cubins.

NVIDIA does not document the format. An entry has a header of at least 64 bytes, which may go on
with the assembler's options, and then its contents, padded and perhaps compressed. Anything that
is not understood raises ValueError.
"""

import struct
from dataclasses import dataclass

import cramjam

PTX, CUBIN, LTO_IR = 1, 2, 8
MOST_BYTES = 1 << 30

# The kind, the sizes of the header and of the contents, the compressed size, the place of the
# options' offset and size, the flags, the key if it is obfuscated, and the full size.
_HEADER = struct.Struct("<H2xIQII16xQQQ")
_LZ4, _ZSTD = 0x2000, 0x8000
_OTHER_COMPRESSION = 0x1000 | 0x4000 | 0x10000
_FEATURES = 0x300000  # as for sm_90a, and for sm_100f


@dataclass(frozen=True)
class Entry:
    kind: int
    features: int  # beyond those that later architectures have too
    data: bytes

    @classmethod
    def read(cls, data: bytes) -> "Entry":
        if len(data) < _HEADER.size:
            raise ValueError("an entry is cut short")
        kind, *_, flags, _, _ = _HEADER.unpack_from(data)
        return cls(kind, flags & _FEATURES, data)

    def options(self) -> str:
        """Of PTX: what the assembler was told."""
        _, header, _, _, place, *_ = _HEADER.unpack_from(self.data)
        if not place:
            return ""
        if place + 8 > min(header, len(self.data)):
            raise ValueError("an entry's options lie outside its header")
        start, size = struct.unpack_from("<II", self.data, place)
        return self.data[start : start + size].decode("latin-1")

    def contents(self) -> bytes:
        _, header, size, packed, _, flags, key, full = _HEADER.unpack_from(self.data)
        stored = self.data[header : header + size]
        if key or flags & _OTHER_COMPRESSION:
            raise ValueError("it is obfuscated, or compressed in a way that is not known")
        if not flags & (_LZ4 | _ZSTD):
            return stored
        if full > MOST_BYTES:
            raise ValueError(f"an entry has more than {MOST_BYTES:,} bytes")
        made = bytearray(full)
        try:
            if flags & _ZSTD:
                count = cramjam.zstd.decompress_into(stored[:packed], made)
            else:
                count = cramjam.lz4.decompress_block_into(stored[:packed], made, output_len=full)
        except cramjam.DecompressionError as error:
            raise ValueError(f"an entry cannot be decompressed: {error}") from None
        if count != full:
            raise ValueError("an entry is shorter than it says")
        return bytes(made)
