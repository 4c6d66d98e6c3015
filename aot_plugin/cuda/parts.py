"""Finds what relocatable objects carry for the link: see device_link.py. Every link runs this."""

import mmap
import os
from collections.abc import Iterator, Sequence

# Then come eight bytes of length, and the part. A later format takes another number.
MARK = b"\0proteus device part 2\0"
# An object whose kernels wait for the link refers to this, and has the linker warn of that. A link
# that has seen to them renames the reference.
WAITING = "proteus_kernels_wait_v1"


def framed(part: bytes) -> bytes:
    return MARK + len(part).to_bytes(8, "little") + part


def _values(words: Sequence[str], flag: str) -> list[str]:
    pairs = zip(words, [*words[1:], ""], strict=True)
    return [word[2:] or after for word, after in pairs if word.startswith(flag)]


def _linked_files(words: Sequence[str]) -> Iterator[str]:
    for before, word in zip(["", *words], words, strict=False):
        if word.endswith((".o", ".a", ".obj")) and before != "-o":
            yield word
    folders = _values(words, "-L")
    for name in _values(words, "-l"):
        paths = (os.path.join(f, f"lib{name}{kind}") for f in folders for kind in (".so", ".a"))
        path = next(filter(os.path.isfile, paths), "")
        # CUDA's own archives are large, and carry nothing of ours.
        if path.endswith(".a") and "cudart" not in name:
            yield path


def _parts_in(path: str) -> Iterator[bytes]:
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            end = 0
            while (start := data.find(MARK, end)) >= 0:
                start += len(MARK) + 8
                end = start + int.from_bytes(data[start - 8 : start], "little")
                if end > len(data):
                    return
                yield data[start:end]
    except (OSError, ValueError):
        return  # the linker says what is wrong with it


def find_parts(words: Sequence[str]) -> list[bytes]:
    """`words` are those of a link. A part that is there twice is listed once."""
    return list(dict.fromkeys(part for path in _linked_files(words) for part in _parts_in(path)))
