"""Links relocatable device code, whose kernels may call functions that only the link can see."""

from collections.abc import Sequence

from . import installation, programs
from .command import Family


def link_with_parts(
    words: Sequence[str], parts: Sequence[bytes], driver: Family | None, stdin: bytes | None
) -> None:
    """`parts` are what the objects carry. Without a `driver`, `words` are the linker's own."""
    import tempfile
    from pathlib import Path

    from .cuda.linking import link_kernels

    with tempfile.TemporaryDirectory(prefix="proteus-cc-") as scratch:
        library = installation.library()
        ours = [n for n, word in enumerate(words) if word.strip('"') == library]
        if ours and (kernels := link_kernels(parts, Path(scratch))):
            # It has to come before the library, which it uses.
            path = str(kernels)
            added = installation.for_linker(path, driver == "nvcc") if driver else [path]
            position = ours[-1] - (len(added) - 1)
            words = [*words[:position], *added, *words[position:]]
        programs.run(words, stdin)
