"""Records the files that the build of a bundle read, and those that it looked for in vain.

No compiler reports a search that failed. So each header that a file names is looked up again in
every folder that the compiler may have tried. To record too much costs only a rebuild.
"""

import functools
import itertools
import os
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from proteus_py.core.snapshot import Snapshot, digest_of, names_in, stamp_of

from ..toolchain.command import Command, flatten
from ..toolchain.options import split_words

_DIRECTIVE = re.compile(r"(?im)^[ \t]*(?:#|include\b)(?:\\\r?\n|.)*")
_HEADER = re.compile(r"""(?<=["'])[^"'\n]+(?=["'])|(?<=<)[^<>\s]+(?=>)""")
_COMPUTED_TEST = re.compile(r"(?<!define )\b__has_(?:include|include_next|embed)\s*\(\s*\w")
_SEARCHED = re.compile(r'(?m)^ignoring nonexistent directory "(.*)"$|^ (\S.*)$')
_SETTINGS = re.compile(r"(?m)^Configuration file: (.*)|^Selected GCC installation: (.*)/")
_USE = re.compile(r"\buse\b(?:\s*,\s*\w+)?[\s:&]*(\w+)")
_MODULE_FOLDERS = ("-J", "-module-dir", "-fintrinsic-modules-path")


def _text_of(path: str) -> str:
    try:
        return os.fsdecode(Path(path).read_bytes())
    except OSError:
        return ""


def _values(words: Sequence[str], *flags: str) -> list[str]:
    """Those of these options, whether they are joined to the flag or follow it."""
    return [
        word.removeprefix(flag).removeprefix("=") or following
        for word, following in zip(words, [*words[1:], ""], strict=False)
        for flag in flags
        if word.startswith(flag)
    ]


class Dependencies:
    def __init__(self, scratch: Path) -> None:
        """It must be made before any compiler runs, since it has clang log the headers it reads."""
        self._scratch, self._log = scratch, scratch / "headers"
        self._log.touch()
        self._start = self._log.stat().st_ctime_ns  # by the clock that stamps files
        os.environ |= {"CC_PRINT_HEADERS": "1", "CC_PRINT_HEADERS_FILE": str(self._log)}
        self._files: set[str] = set()
        self._listed: set[str] = set()  # folders in which any new name may matter
        self._missing: defaultdict[str, set[str]] = defaultdict(set)
        self._has, self._exists = functools.cache(self._note), functools.cache(os.path.exists)

    def _note(self, folder: str, name: str) -> bool:
        """Whether the folder has a file of that name, which may have slashes in it."""
        if os.path.isfile(path := os.path.join(folder, name)):
            self._files.add(path)
            return True
        # A relative path stays so, since a program may be started in another folder next time.
        folder, name = os.path.split(os.path.join(".", path))
        while not self._exists(folder):
            folder, name = os.path.split(folder)
        if not os.path.lexists(entry := os.path.join(folder, name)):
            self._missing[folder].add(name)
        elif not os.path.exists(entry):  # it is a link that leads nowhere yet
            self._files.add(path)
        return False

    def _look_up(self, names: Iterable[str], folders: Iterable[str]) -> set[str]:
        """Returns the files that there are."""
        pairs = itertools.product(set(folders), set(names))
        return {os.path.join(*pair) for pair in pairs if self._has(*pair)}

    def add_command_line(self, words: Sequence[str]) -> None:
        """Any word may name a file: an input, a response file, a profile or a library."""
        for word in words:
            paths = {word, word.removeprefix("@"), word.rpartition("=")[2]}
            new = set(filter(os.path.isfile, paths)) - self._files
            self._files |= new
            if word.startswith("@") and word[1:] in new:
                self.add_command_line(split_words(_text_of(word[1:])))

    def _add_headers(self, text: str, beside: str, folders: Sequence[str]) -> set[str]:
        directives = "\n".join(_DIRECTIVE.findall(text))
        return self._look_up(_HEADER.findall(directives), [beside, *folders])

    def add_clang(self, command: Command, language: str, source: str, text: str) -> None:
        """Call it after the compile. `text` is the source, if that has no file of its own."""
        options = flatten(command.options)
        query = [*command.compiler, *options, "-w", "--cuda-host-only", "-E", "-v", "-x", language]
        said = os.fsdecode(subprocess.run([*query, "-"], input=b"", capture_output=True).stderr)
        searched = said[max(said.rfind("clang -cc1 version"), 0) : said.rfind("End of search")]
        folders = [absent or present for absent, present in _SEARCHED.findall(searched)]
        for configuration, installations in _SETTINGS.findall(said):
            self._files.add(configuration or installations)

        logged = _text_of(str(self._log)).splitlines()
        read = {re.sub(r"\\(.)", r"\1", line) for line in logged} | {source}
        self._files |= read
        # A macro may have named a header, and may be expanded in another file than its own.
        names = {p[len(f) :].lstrip("/") for p in read for f in folders if p.startswith(f)}
        given = [*_HEADER.findall("\n".join(options)), *_values(options, "-include", "-imacros")]
        system = tuple(set(folders) - set(_values(options, "-I", "-iquote")) - {"."})
        texts = {path: _text_of(path) for path in read} | ({source: text} if text else {})
        own = {path: body for path, body in texts.items() if not path.startswith(system)}
        homes = [".", *map(os.path.dirname, own)]
        self._look_up([*names, *given], [*homes, *folders])
        for path, body in texts.items():
            others = homes if path in own else []
            self._add_headers(body, os.path.dirname(path), [*others, *folders])
        if any(map(_COMPUTED_TEST.search, own.values())):  # its name may be pasted together
            self._listed |= {folder or "." for folder in (*homes, *folders)}

    def add_fortran(self, command: Command, sources: Sequence[str], text: str) -> None:
        """flang lists nothing that it reads, so whatever a source names is followed."""
        options = flatten(command.options)
        folders = [".", *map(os.path.dirname, sources), *_values(options, "-I", *_MODULE_FOLDERS)]
        modules = {n for folder in folders for n in names_in(folder) if n.endswith(".mod")}
        given = self._look_up(_HEADER.findall("\n".join(options)), folders)
        paths = ["", *sources, *given]
        for path in paths:  # the list grows while it is walked
            body = _text_of(path) if path else text
            words = set(re.findall(r"\w+", f"{body} {' '.join(options)}".lower()))
            used = {f"{name}.mod" for name in _USE.findall(body.lower())}
            used |= {name for name in modules if words.issuperset(name[:-4].split("-"))}
            found = self._add_headers(body, os.path.dirname(path), folders)
            paths += (found | self._look_up(used, folders)).difference(paths)
        libraries = [f"lib{name}{end}" for name in _values(options, "-l") for end in (".so", ".a")]
        named = os.environ.get("LIBRARY_PATH", "").split(":")
        self._look_up(libraries, [*_values(options, "-L"), *named])

    def snapshot(self) -> Snapshot | None:
        """None if a file has changed since the build began, which may have read either text."""
        paths = sorted(p for p in self._files | self._listed if p and str(self._scratch) not in p)
        digests = list(map(digest_of, paths))
        stamps = list(map(stamp_of, paths))
        for path in self._files.intersection(paths):
            # A link may have been turned to another file, which is itself old.
            if os.path.lexists(path) and os.lstat(path).st_ctime_ns >= self._start:
                return None
            if os.path.exists(path) and os.stat(path).st_ctime_ns >= self._start:
                return None
        missing = {folder: "/".join(sorted(names)) for folder, names in self._missing.items()}
        return Snapshot(
            tuple(zip(map(os.fsencode, paths), stamps, digests, strict=True)),
            tuple((os.fsencode(folder), os.fsencode(names)) for folder, names in missing.items()),
        )
