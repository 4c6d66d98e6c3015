"""Links relocatable device code, whose kernels may call functions that only the link can see."""

from collections.abc import Sequence

from .. import installation
from ..cuda.parts import WAITING
from ..toolchain import programs
from ..toolchain.command import Family


def link_with_parts(
    words: Sequence[str], parts: Sequence[bytes], driver: Family | None, stdin: bytes | None
) -> None:
    """`parts` are what the objects carry. Without a `driver`, `words` are the linker's own."""
    import tempfile
    from pathlib import Path

    from ..cuda.device_link import link_kernels

    with tempfile.TemporaryDirectory(prefix="proteus-cc-") as scratch:
        library = installation.library()
        ours = [n for n, word in enumerate(words) if word.strip('"') == library]
        if ours:
            kernels = link_kernels(parts, Path(scratch))
            added = [f"--wrap={WAITING}", *([str(kernels)] if kernels else [])]
            if driver:
                added = [w for one in added for w in installation.for_linker(one, driver == "nvcc")]
            # The object has to come before the library, which it uses.
            position = ours[-1] - bool(driver)
            words = [*words[:position], *added, *words[position:]]
        programs.run(words, stdin)
