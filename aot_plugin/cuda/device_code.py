"""A file's device code, as the user's own build made it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from proteus_py.core.packable import packable

_CACHE_OPTION = re.compile(
    r"(?<!\S)(--?(?:[df][ls]cm|(?:def|force)-(?:load|store)-cache))[= ](\w+)"
)
_BOUNDS_OPTION = re.compile(r"(?<!\S)--?(?:maxntid|minnctapersm|override-directive-values)\b")


@packable
@dataclass(frozen=True)
class Address:
    """How the registration object finds an address in host code."""

    name: str
    # By the name that the object gives to CUDA, by that of an offload entry, or as a linker symbol.
    way: Literal["registered", "entry", "linked"] = "registered"
    owner: str = ""  # the object that registers it, unless that is the one that asks


@packable
@dataclass(frozen=True)
class Assembler:
    """What ptxas was told that its PTX does not say."""

    max_registers: int
    cache_options: tuple[str, ...]  # these decide whether a load sees what another block stored
    fusing: tuple[str, ...]  # its --fmad
    refusal: str

    @staticmethod
    def given(words: Sequence[str]) -> "Assembler":
        text = " ".join(words)
        limits, bounds = re.findall(r"-maxrregcount[= ](\d+)", text), _BOUNDS_OPTION.search(text)
        return Assembler(
            int(limits[-1]) if limits else 0,
            tuple(dict.fromkeys(map("=".join, _CACHE_OPTION.findall(text)))),
            tuple(f"--fmad={each}" for each in re.findall(r"-fmad[= ](\w+)", text)[-1:]),
            f"ptxas is given {bounds[0]}; use __launch_bounds__ instead" if bounds else "",
        )


@packable
@dataclass(frozen=True)
class DeviceCode:
    """For one virtual architecture."""

    ptx: str
    cubins: tuple[bytes, ...]
    assembler: Assembler
    addresses: dict[str, Address]  # of the kernels and variables that host code registers
    is_left_to_linker: bool = False  # link-time optimization may compile it again
    externals: tuple[str, ...] = ()  # functions that PROTEUS_EXTERN leaves to link inputs
