"""What an importer provides."""

from abc import ABC, abstractmethod

from ...core.job import Compiled
from ..backends.interface import Backend
from ..code import Context
from ..kernel import Kernel


class Importer(ABC):
    name: str  # of the kernel, for messages
    target: str  # the job's, or a variant such as sm_90a that the code was built for

    @abstractmethod
    def read(self, backend: Backend, context: Context) -> Kernel: ...

    def completed(self, compiled: Compiled, kernel: Kernel) -> Compiled:
        """Adds what the caller needs to launch it, beyond what the back end reports."""
        return compiled
