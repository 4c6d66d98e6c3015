"""Preprocesses a source, since an annotation may come from a macro or a header."""

import os
import re
import subprocess

from ..extraction import without_raw_strings
from ..toolchain.command import PRECOMPILED, Command, Input, flatten

STANDARD_INPUT = ("-", "/dev/stdin")

# These would change what -E prints, or write files of their own.
_DROPPED = ("-P", "-C", "-CC", "-dM", "-dD", "-fdirectives-only", "-run-args", "--run-args")
_DROPPED_PREFIXES = ("-ftime-trace", "-save-temps", "--save-temps", "-fdeps-", "-fsyntax-only")
_TOKENS = re.compile(
    rb"""//(?:\\\r?\n|.)*|/\*(?s:.*?)\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'
    |^[ \t]*\#[ \t]*(?P<directive>if|endif|)(?:\\\r?\n|.)*
    |(?P<mark>annotate\s*\(\s*"jit"|proteus(?:::|_)jit_(?:arg|array|object|variable)\()""",
    re.MULTILINE | re.VERBOSE,
)


def shows_annotation(source: Input) -> bool:
    """Whether the file itself has one, outside any comment, macro or #if. Then the compile need
    not wait for the preprocessor. To be wrong here costs only time."""
    is_file = source.path not in STANDARD_INPUT and os.path.isfile(source.path)
    if not is_file or source.language in PRECOMPILED:
        return False
    try:
        with open(source.path, "rb") as file:
            text = file.read().removeprefix(b"\xef\xbb\xbf")
    except OSError:
        return False
    depth = 0
    for token in _TOKENS.finditer(without_raw_strings(text)) if b"jit" in text else ():
        depth += {b"if": 1, b"endif": -1}.get(token["directive"], 0)
        if token["mark"] and not depth:
            return True
    return False


def _preprocess(command: Command, source: Input, stdin: bytes | None) -> bytes:
    options = [
        option
        for option in command.options
        if option[0] not in _DROPPED and not option[0].startswith(_DROPPED_PREFIXES)
    ]
    language = source.language
    if command.family == "nvcc":
        flags = ["-x", "cu" if language == "cuda" else language]
    elif command.family == "clang":
        flags = ["-Qunused-arguments", "--cuda-host-only", "-x", language]
        if command.has("-fmodules"):  # which would print an import in place of each header
            options = [option for option in options if not option[0].startswith("-fmodule-file=")]
            flags.append("-fno-modules")
    else:
        flags = ["-x", language]
    # Whatever goes wrong here goes wrong in the compile too, which then reports it.
    return subprocess.run(
        [command.compiler[-1], *flatten(options), "-w", "-E", *flags, source.path],
        input=stdin or b"",
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ).stdout


def preprocessed(command: Command, source: Input, stdin: bytes | None) -> bytes:
    """Empty where the source cannot be read, or only once."""
    is_stdin = source.path in STANDARD_INPUT
    if source.language in PRECOMPILED:
        return b""
    if not is_stdin and not (os.path.isfile(source.path) and os.access(source.path, os.R_OK)):
        return b""
    if not source.language.endswith("cpp-output"):
        return _preprocess(command, source, stdin)
    if is_stdin:
        return stdin or b""
    with open(source.path, "rb") as file:
        return file.read()
