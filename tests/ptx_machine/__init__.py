"""Runs PTX on the CPU. It is the oracle for the compiler's PTX, so it shares no code with it.

Each state space has addresses of its own, and an access must be aligned and lie within a variable.
A thread runs until it meets a barrier or a warp operation. Global addresses are the host's, as
those of the fake driver are. An instruction that is not known raises an exception.
"""

from .threads import Machine, Trap

__all__ = ["Machine", "Trap", "run_ptx"]


def run_ptx(ptx, grid, block, parameters):
    """Runs the first kernel. `parameters` are the bytes that the launch passed."""
    Machine(ptx).launch(None, grid, block, parameters)
