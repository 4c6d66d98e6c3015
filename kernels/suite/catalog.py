"""The benchmarks, by the names that the command takes."""

from collections.abc import Callable

from . import (
    hexahedra,
    integrals,
    matrices,
    microphysics,
    multipole,
    optimizer,
    star_filter,
    tracking,
    walk,
    wave,
)
from .case import Case

GROUPS: dict[str, dict[str, Callable[..., Case]]] = {
    "scalar-driven": {
        "adam": optimizer.case,
        "walk": walk.case,
        "multipole": multipole.case,
        "microphysics": microphysics.case,
        "hexahedra": hexahedra.case,
        "wave": wave.case,
    },
    "table-driven": {
        "filter": star_filter.case,
        "tracking": tracking.case,
        "integrals": integrals.case,
        "matrices": matrices.case,
    },
}
CASES = {name: make for group in GROUPS.values() for name, make in group.items()}
