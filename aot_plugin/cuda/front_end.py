"""Finds the files of a run of cicc, nvcc's compiler of device code, and runs it once more."""

import os
import tempfile
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from .lowered.source import Source
from .tools import NoDeviceCode, output_of

_LOWERED = "--gen_device_file_name"
_OUTPUTS = ("--gen_c_file_name", "--stub_file_name", _LOWERED, "-o", "-olto", "--device-time-trace")
# The first writes the real build's file. Warnings are switched off, which cicc may be told once.
# Without the last, the output is PTX.
_DROPPED = ("--gen_module_id_file", "--promote_warnings", "-Werror", "-w", "-lto")


def preprocessed_path(cicc: Sequence[str]) -> str:
    return next(word for word in cicc if word.endswith(".cpp1.ii"))


def lowered_path(cicc: Sequence[str]) -> str:
    if _LOWERED not in cicc or not os.path.exists(path := cicc[cicc.index(_LOWERED) + 1]):
        raise NoDeviceCode("this nvcc does not keep the C form of its device code")
    return path


def run_again(cicc: Sequence[str], text: str, flags: Sequence[str], scratch: Path) -> Path:
    """On other preprocessed text. Each output is in the folder that this returns, under the name of
    its flag."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    (source := folder / "marked.cpp1.ii").write_bytes(os.fsencode(text))
    words = [cicc[0], "-w", *flags]
    for before, word in pairwise(cicc):
        if before in _OUTPUTS:
            words.append(str(folder / before.lstrip("-")))
        elif word not in _DROPPED:
            words.append(str(source) if word == preprocessed_path(cicc) else word)
    output_of(words, "nvcc cannot tell what the annotations mean")
    return folder


def lowered_again(cicc: Sequence[str], text: str, scratch: Path) -> Source:
    return Source(run_again(cicc, text, ["--device-syntax-only"], scratch) / _LOWERED.lstrip("-"))


def ptx_again(cicc: Sequence[str], text: str, scratch: Path) -> str:
    return (run_again(cicc, text, [], scratch) / "o").read_text("latin-1")
