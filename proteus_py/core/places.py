"""Folded values that are no argument: a Fortran module's variable, or what a descriptor holds."""

from .frozen import frozen
from .packable import packable


@packable
@frozen
class Place:
    """Where a function finds a value, which stays the same until it returns."""

    root: int | str  # an IR argument that is a pointer, or the name of an import
    # Each is added in turn, and each but the last leads to a pointer, which is followed.
    # With none, the value is one byte that says whether the root is other than null.
    offsets: tuple[int, ...] = (0,)

    def moved(self, offset: int) -> "Place":
        return Place(self.root, (*self.offsets[:-1], self.offsets[-1] + offset))

    def followed(self) -> "Place":
        return Place(self.root, (*self.offsets, 0))
