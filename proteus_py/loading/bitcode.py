"""C and C++ source as a link input: clang makes bitcode of it, which the cache keeps."""

import os
from collections.abc import Sequence

from .sources import cached_bundle_of


def bitcode_of(text: str, path: str | None, language: str, flags: Sequence[str]) -> bytes:
    """clang reads a pipe, so that nothing in the result says where the file is."""
    words = ["-emit-llvm", "-Xclang", "-disable-llvm-passes"]
    if path:
        folder, name = os.path.split(os.path.abspath(path))
        quoted = os.path.join(folder, name).replace("\\", "\\\\").replace('"', '\\"')
        words += ["-iquote", folder, f"-ffile-prefix-map={os.path.join(folder, '')}="]
        text = f'#line 1 "{quoted}"\n{text}'
    words += [*flags, "-x", language, "-"]
    return cached_bundle_of(words, text, text.encode(errors="replace"))
