"""What Python needs to call a Fortran procedure, and the layout of an array's descriptor.

As in native.py, a field may be added with a default, and none may change its meaning.
"""

from .frozen import frozen
from .packable import packable

_SUFFIXES = (".f", ".for", ".fpp", ".f77", ".f90", ".f95", ".f03", ".f08", ".f18")
SUFFIXES = (*_SUFFIXES, *map(str.upper, _SUFFIXES))

# A descriptor is the CFI_cdesc_t of flang's ISO_Fortran_binding.h. It starts with the address of
# the first element, and ends with three words for each dimension.
DESCRIPTOR_BYTES = DIMENSION_BYTES = 24
LOWER_BOUND, EXTENT, STRIDE = 0, 8, 16

LENGTH = -1  # in place of an axis, for a string
ASSUMED_SIZE = "assumed_size"  # see compiler/passes/assumed_sizes.py


def dimension_word(axis: int, word: int) -> int:
    return DESCRIPTOR_BYTES + axis * DIMENSION_BYTES + word


@packable
@frozen
class Dummy:
    """A dummy argument. The NativeParameter beside it has the type of one element."""

    passing: str  # value, reference or descriptor
    intent: str = ""  # in, out or inout
    # One for each dimension, in postfix: integers, +, -, *, max(), min(), and names like "n"
    # and "size(x,1)". It is empty where the caller decides, or the procedure alone can tell.
    extents: tuple[tuple[str, ...], ...] = ()
    is_optional: bool = False
    is_contiguous: bool = False  # though it has a descriptor
    is_written: bool = False  # as far as can be seen, or is declared
    folded: str = ""  # value or shape
    is_assumed_size: bool = False


@packable
@frozen
class Procedure:
    dummies: tuple[Dummy, ...]
    obstacle: str = ""  # why Python cannot call it; it follows "because"
    # With no program around it, a shared library holds its variables and Fortran's runtime. All
    # that were built together name the same one, and the first of them has its contents.
    library_name: str = ""
    library: bytes = b""
    # The argument and axis of each bound that has no formula, and the packed NativeCode that
    # computes them. It takes a position in this list, and then the procedure's arguments.
    computed: tuple[tuple[int, int], ...] = ()
    bounds: bytes = b""
