"""The `merge_loops` block that the running code is inside, if any."""

from contextvars import ContextVar
from typing import Any

variable: ContextVar[Any] = ContextVar("raja.merge_loops", default=None)

# A body that calls `forall` passes the globals of that, and this one is then always the same.
open_block = variable.get
