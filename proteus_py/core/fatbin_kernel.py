"""What runtime/run/extraction.c asks a worker for. The answer is a bundle of one item."""

from .demangling import kernel_name
from .frozen import frozen
from .packable import packable


@packable
@frozen
class FatbinKernel:
    """A kernel of a program that proteus-cc did not build."""

    symbol: bytes
    target: str
    # The entries of a fatbin that have the architectures of the code that CUDA runs. Relocatable
    # code has a fatbin for each file that was linked.
    files: tuple[tuple[bytes, ...], ...]

    @property
    def name(self) -> str:
        return kernel_name(self.symbol.decode("latin-1"))
