"""Finds annotations in precompiled C++ modules and header units, which the preprocessor does not
open."""

import contextlib
import itertools
import os
import re
import subprocess
from collections.abc import Iterator

from ..toolchain.command import PRECOMPILED, Command, Input, flatten
from .preprocessing import preprocessed

# A module stores each identifier that it uses as plain text. A false match costs only time.
_IDENTIFIERS = (b"annotate\0", b"annotate__\0", b"proteus\0")
_IMPORT = re.compile(rb"\b(?:import|module)[ \t]+[\w:<\"]")


def _module_files(command: Command, source: Input, text: bytes) -> Iterator[str]:
    if source.language in PRECOMPILED:
        yield source.path
    for word in flatten(command.options):
        flag, _, value = word.partition("=")
        if flag == "-fmodule-file":
            yield value.partition("=")[2] or value
        elif flag == "-fprebuilt-module-path" and os.path.isdir(value) and _IMPORT.search(text):
            yield from (entry.path for entry in os.scandir(value) if entry.name.endswith(".pcm"))


def _header_units(contents: bytes) -> Iterator[str]:
    """clang finds those that a module imports by their paths, which follow their names in it."""
    for suffix in re.finditer(rb"\.pcm", contents):
        before = os.fsdecode(contents[max(suffix.start() - 4096, 0) : suffix.end()])
        joined = before.rpartition("\0")[2]
        tails = (joined[at:] for at, letter in enumerate(joined) if letter == "/")
        yield from itertools.islice(filter(os.path.isfile, tails), 1)


def annotated_modules(command: Command, source: Input, text: bytes) -> tuple[str, ...]:
    """The precompiled files that may bring annotated code to a source. `text` is the source after
    the preprocessor."""
    if command.family != "clang":
        return ()
    paths, found = list(dict.fromkeys(_module_files(command, source, text))), []
    for path in paths:  # the list grows while it is walked
        # clang reports a file that cannot be read, if it needs that one.
        with contextlib.suppress(OSError), open(path, "rb") as file:
            contents = file.read()
            paths += {*_header_units(contents)}.difference(paths)
            if any(identifier in contents for identifier in _IDENTIFIERS):
                found.append(path)
    return tuple(found)


def preprocessed_interface(command: Command, path: str) -> bytes:
    """The source of a precompiled file, as far as this command's flags can preprocess it."""
    words = [command.compiler[-1], "-cc1", "-module-file-info", path]
    description = subprocess.run(words, input=b"", capture_output=True).stdout
    first = re.search(rb"(?m)^  Input file: (.*)", description)
    return preprocessed(command, Input(os.fsdecode(first[1]), "c++"), None) if first else b""
