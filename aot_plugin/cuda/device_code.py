"""A file's device code, as the user's own build made it."""

from dataclasses import dataclass
from typing import Literal

from proteus_py.core.packable import packable
from proteus_py.ptx.assembler import Assembler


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
class DeviceCode:
    """For one virtual architecture."""

    ptx: str
    cubins: tuple[bytes, ...]
    assembler: Assembler
    addresses: dict[str, Address]  # of the kernels and variables that host code registers
    is_left_to_linker: bool = False  # link-time optimization may compile it again
    externals: tuple[str, ...] = ()  # functions that PROTEUS_EXTERN leaves to link inputs
