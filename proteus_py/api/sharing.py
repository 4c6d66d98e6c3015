"""`share_compiles`: one compile of each specialization for a whole MPI job."""

import importlib.util
import warnings
from typing import Any

from ..cluster import membership, wire
from ..core.errors import ConfigError, ProteusWarning


def _checked(comm: Any) -> Any:
    if importlib.util.find_spec("mpi4py") is None:
        raise ConfigError("share_compiles needs mpi4py: pip install mpi4py")
    from mpi4py import MPI

    if not MPI.Is_initialized() or MPI.Is_finalized():
        raise ConfigError("call share_compiles between MPI's Init and Finalize")
    if comm is None:
        return MPI.COMM_WORLD
    if not isinstance(comm, MPI.Intracomm) or not comm:
        raise ConfigError(f"share_compiles takes an intracommunicator of mpi4py, not {comm!r}")
    return comm


def _is_on_one_host(comm: Any) -> bool:
    from mpi4py import MPI

    host = comm.Split_type(MPI.COMM_TYPE_SHARED)
    try:
        return bool(host.size == comm.size)
    finally:
        host.Free()


def share_compiles(comm: Any = None, *, address: str | None = None) -> None:
    """From now on, one rank compiles each specialization and the others get its code.

    Every rank of `comm` calls it, as it would `comm.Dup()`. No MPI call is made afterwards.

    comm: an mpi4py communicator; by default MPI.COMM_WORLD.
    address: the name or address of the first rank's host on the network to use. By default that is
        the loopback address if all ranks are on one host, and otherwise the host's name.
    """
    if not isinstance(address, str | None):
        raise ConfigError(f"share_compiles: the address must be a string, not {address!r}")
    comm = _checked(comm)
    default = "127.0.0.1" if _is_on_one_host(comm) else ""
    line = bytearray(wire.TICKET_BYTES)
    if comm.rank == 0:
        text = membership.start_hub(address or default).encode()[: len(line) - 1]
        line[: len(text)] = text
    comm.Bcast(line)
    try:
        membership.ticket = wire.read_ticket(line.partition(b"\0")[0].decode(errors="replace"))
    except ValueError as error:
        warnings.warn(f"each rank compiles for itself: {error}", ProteusWarning, stacklevel=2)
