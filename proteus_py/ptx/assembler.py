"""The options of the user's assembler, which a specialization has to keep to."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..core.native import NativeCode
from ..core.packable import packable
from .module import Module
from .reference import Cubin, reference_for

_CACHE_OPTION = re.compile(
    r"(?<!\S)(--?(?:[df][ls]cm|(?:def|force)-(?:load|store)-cache))[= ](\w+)"
)
_BOUNDS_OPTION = re.compile(r"(?<!\S)--?(?:maxntid|minnctapersm|override-directive-values)\b")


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

    def bound(self, code: NativeCode, excerpt: Module, cubins: Sequence[Cubin]) -> NativeCode:
        """`cubins` are what it made of the module that the kernel's excerpt is from."""
        return replace(
            code,
            max_registers=self.max_registers,
            cache_options=self.cache_options,
            reference=reference_for(excerpt, cubins, self.fusing),
        )
