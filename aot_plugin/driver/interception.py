"""Runs a wrapper or a build tool as it is, and puts proteus-cc before each compiler that it starts.

mpicxx, nvcc_wrapper, make and setup.py each have their own idea of a command line, and may name the
compiler by its full path. So none is imitated. interceptor.c is preloaded into it and its children,
and starts a small script, the relay, in place of a compiler.
"""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from .. import installation
from ..messages import warn
from ..toolchain import programs
from ..toolchain.command import GUESSES, LANGUAGES
from ..toolchain.names import COMPILERS, GENERIC, LAUNCHERS, count_launchers, known_name

_RELAY, _NAMES, _LIBRARY = "_PROTEUS_CC_RELAY", "_PROTEUS_CC_NAMES", "_PROTEUS_CC_LIBRARY"
_LINKED = (".o", ".obj", ".a", ".so")
# With these a wrapper has no need of a compiler. Build systems put launchers before archivers too.
_QUESTIONS = ("-show", "--show", "-compile-info", "-link-info", "--version", "--help")
_ARCHIVERS = ("ar", "ranlib")


def leave_interception() -> None:
    """The compilers that proteus-cc itself starts must not come back to it."""
    if library := os.environ.pop(_LIBRARY, None):
        os.environ.pop(_RELAY, None)
        os.environ.pop(_NAMES, None)
        preloaded = os.environ.pop("LD_PRELOAD", "").replace(":", " ").split()
        if others := [path for path in preloaded if path != library]:
            os.environ["LD_PRELOAD"] = ":".join(others)


@contextmanager
def _intercepting(action: str) -> Iterator[tuple[dict[str, str], str]]:
    """An environment in which the shell runs `action` on each compiler's command, and a file that
    exists once it has."""
    import tempfile

    with (
        tempfile.TemporaryDirectory(prefix="proteus-cc-") as folder,
        open(installation.interceptor(), "rb") as opened,
    ):
        relay, witness = os.path.join(folder, "relay"), os.path.join(folder, "started")
        with open(relay, "wb") as file:
            file.write(os.fsencode(f": >> {shlex.quote(witness)}\n{action}\n"))
        library = opened.name
        if " " in library or ":" in library:  # LD_PRELOAD has no way to quote these
            library = f"/proc/{os.getpid()}/fd/{opened.fileno()}"
        ours = {_RELAY: relay, _NAMES: " ".join((*COMPILERS, *LAUNCHERS)), _LIBRARY: library}
        preloaded = ":".join(filter(None, (os.environ.get("LD_PRELOAD"), library)))
        yield {**os.environ, **ours, "LD_PRELOAD": preloaded}, witness


def _is_script(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return file.read(4) != b"\x7fELF"
    except PermissionError:
        return False  # a script has to be readable


def _could_be_for_a_compiler(arguments: Sequence[str]) -> bool:
    """Whether they name a source or an object to link, and no program to run."""
    pairs = zip(["", *arguments], arguments, strict=False)
    files = [word for before, word in pairs if before not in ("-o", "-x", "-ccbin")]
    # Some file systems mark every file as executable.
    if any(os.path.splitext(w)[1] not in (*LANGUAGES, *_LINKED) and shutil.which(w) for w in files):
        return False
    is_link = "-o" in arguments and any(word.endswith(_LINKED) for word in files)
    return is_link or any(
        os.path.splitext(word)[1] in LANGUAGES or word == "-" or word.startswith("@")
        for word in files
    )


def _starts_a_compiler(path: str) -> bool:
    with _intercepting("") as (environment, witness):
        subprocess.run([path, "--version"], env=environment, input=b"", capture_output=True)
        return os.path.exists(witness)


def is_wrapper(words: Sequence[str]) -> bool:
    """Whether the program of this command, after any launcher, is not itself a compiler."""
    program, *arguments = words[count_launchers(words) :]
    path = shutil.which(program)
    if not path or known_name(program) not in (None, *GENERIC):
        return False
    if _is_script(path):
        return True
    if known_name(program) or known_name(os.path.realpath(path)):
        return False
    # What is left may be a compiler with a name of its own, or Open MPI's wrapper.
    return not _could_be_for_a_compiler(arguments) or _starts_a_compiler(path)


def _needs_a_compiler(words: Sequence[str]) -> bool:
    tools = (os.path.basename(word).rpartition("-")[2] for word in words)
    return not any(w.startswith(_QUESTIONS) for w in words) and set(tools).isdisjoint(_ARCHIVERS)


def run_wrapper(words: Sequence[str], defines: Sequence[str]) -> None:
    """A compiler cache before the wrapper is moved next to the compiler, to see the real flags."""
    count = count_launchers(words)
    options = [option for option, define in GUESSES.items() if define in defines]
    # pip hides the installed packages from the Pythons of a build, by way of their environment.
    start = f"import sys; sys.path[:] = {list(map(os.path.abspath, sys.path))!r}"
    ours = [sys.executable, "-I", "-c", f"{start}; import aot_plugin.__main__"]
    action = f'exec {shlex.join([*ours, *options, *words[:count]])} "$@"'
    with _intercepting(action) as (environment, witness):
        programs.supervise(words[count:], environment)
        if not os.path.exists(witness) and _needs_a_compiler(words):
            warn(
                "proteus-cc",
                f"{words[count]} started no compiler that proteus-cc could see, so it made nothing "
                "that specializes. Build from clean, or put proteus-cc right before the compiler",
            )
