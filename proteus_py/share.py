"""Starts the hub of a job. The job's first rank runs this file, with a socket as standard input.

Its argument is the name or address to listen on, and is empty for all of this host's. It writes one
line to the socket: a ticket, or "!" and what went wrong. It ends when the socket closes.
"""

import contextlib
import os
import resource
import socket
import sys

_PATIENCE = 20.0


def _listener(address: str) -> socket.socket:
    if not address:
        both = socket.has_dualstack_ipv6()
        family = socket.AF_INET6 if both else socket.AF_INET
        return socket.create_server(("", 0), family=family, dualstack_ipv6=both, backlog=1 << 16)
    family, *_, place = socket.getaddrinfo(address, 0, type=socket.SOCK_STREAM)[0]
    return socket.create_server(place, family=family, backlog=1 << 16)


def _main(address: str, patience: str = str(_PATIENCE)) -> None:
    sys.path.append(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    from proteus_py.cluster.wire import Ticket

    lifeline = socket.socket(fileno=0)
    try:
        listener = _listener(address)
    except (OSError, ValueError) as error:
        lifeline.sendall(f"!cannot listen on {address!r}: {error}\n".encode())
        return
    if os.fork():  # so that it is no child of the rank's
        os._exit(0)
    os.chdir("/")
    port = listener.getsockname()[1]
    ticket = Ticket(address or socket.gethostname(), port, os.urandom(32), float(patience))
    lifeline.sendall(f"{ticket.text()}\n".encode())
    with contextlib.suppress(OSError, ValueError):  # each waiting rank takes a descriptor
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    import asyncio

    from proteus_py.cluster.hub import Hub

    asyncio.run(Hub(ticket).serve(listener, lifeline))


if __name__ == "__main__":
    _main(*sys.argv[1:])
