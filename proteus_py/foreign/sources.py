"""Has the AOT step turn C, C++, CUDA and IR files into a bundle, and keeps what it made."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path

from ..cache.disk import disk_cache
from ..core.config import environment_for
from ..core.errors import CompileError, ProteusWarning
from ..core.job import Compiled
from ..core.packing import pack
from ..core.version import __version__

_PACKAGES = str(Path(__file__).parents[2])  # the folder that holds the AOT step too
_START = """
import runpy, sys
sys.path.insert(0, sys.argv.pop(1))
runpy.run_module("aot_plugin", run_name="__main__")
"""


def _run(words: Sequence[str], output: Path, source: str | None) -> bytes:
    try:
        run = subprocess.run(
            # Without -P, a file in the working folder could shadow a module.
            [sys.executable, "-P", "-c", _START, _PACKAGES, "--bundle", str(output), *words],
            input=(source or "").encode(errors="replace"),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
    except (OSError, ValueError) as error:
        raise CompileError(f"cannot start proteus-cc: {error}") from None
    said = run.stdout.decode(errors="replace").strip()
    if run.returncode or not output.exists():
        raise CompileError(said or f"proteus-cc ended with status {run.returncode}")
    if said:
        warnings.warn(said, ProteusWarning, stacklevel=4)
    return output.read_bytes()


def bundle_of(words: Sequence[str]) -> bytes:
    """`words` are inputs and clang's flags."""
    with tempfile.TemporaryDirectory(prefix="proteus-py-") as folder:
        return _run(words, Path(folder, "bundle"), None)


def _digest(path: str) -> str | None:
    try:
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()
    except OSError:
        return None


def _prerequisites(rule: str) -> list[str]:
    """Of the rule that clang writes for Make."""
    words = re.findall(r"(?:\\[ #]|\S)+", rule.replace("\\\n", " ").partition(": ")[2])
    return [re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in words]


def _key(words: Sequence[str], contents: bytes) -> str:
    identity = "bundle", __version__, repr((os.getcwd(), words)), contents
    return hashlib.sha256(pack(identity)).hexdigest()


def stored_bundle(words: Sequence[str], contents: bytes) -> bytes | None:
    """None if any file that clang read has changed. The entry is of the usual form, with the
    digests of those files in place of IR."""
    entry = disk_cache().load(_key(words, contents))
    if entry and all(_digest(path) == digest for path, digest in json.loads(entry.ir).items()):
        return entry.binary
    return None


def may_have_clang() -> bool:
    """Whether the AOT step is worth starting. It decides which clang, if any, will do."""
    names = ["clang", *(f"clang-{version}" for version in range(19, 23))]
    return bool(environment_for().get("PROTEUS_CLANG")) or any(map(shutil.which, names))


def cached_bundle_of(words: Sequence[str], source: str | None, contents: bytes) -> bytes:
    """For one input, which has these `contents`."""
    if stored := stored_bundle(words, contents):
        return stored
    disk = disk_cache()
    disk.check_may_compile("the source" if source else words[0])
    with tempfile.TemporaryDirectory(prefix="proteus-py-") as folder:
        rule = Path(folder, "rule")
        bundle = _run([*words, "-MD", "-MF", str(rule)], Path(folder, "bundle"), source)
        read = _prerequisites(os.fsdecode(rule.read_bytes())) if rule.exists() else None
    if read is not None:
        digests = json.dumps({path: _digest(path) for path in read})
        entry = Compiled(bundle, digests, None, None, None, 0, 0, False, 0.0)
        disk.store(_key(words, contents), entry, "pj.load", "bundle")
    return bundle
