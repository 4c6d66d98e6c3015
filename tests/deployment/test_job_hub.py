"""A hub on the loopback address, with threads for its ranks."""

import contextlib
import os
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import proteus_py as pj
from proteus_py.cluster import peers, wire
from proteus_py.core.job import Compiled
from proteus_py.core.packing import pack

pytestmark = pytest.mark.filterwarnings("error")

# For the tests that wait it out. A rank that a busy machine stalls for as long is taken for lost.
PATIENCE = 5

# It says which process it has become.
START = """
import os, runpy, sys
os.register_at_fork(after_in_child=lambda: print(os.getpid(), flush=True))
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


class Hub:
    def __init__(self, patience):
        self.lifeline, theirs = socket.socketpair()
        script = Path(pj.__file__).with_name("share.py")
        command = [sys.executable, "-S", "-c", START, script, "127.0.0.1", str(patience)]
        with theirs:
            self.process = subprocess.Popen(command, stdin=theirs, stdout=subprocess.PIPE)
        self.id = int(self.process.stdout.readline())
        self.ticket = wire.read_ticket(self.lifeline.recv(512).decode().strip())

    def end(self):
        """Returns when it has ended, which closes its output."""
        self.lifeline.close()
        self.process.communicate(timeout=60)

    def call(self, secret=None):
        line = peers._Line(socket.create_connection(self.ticket[:2], 60), 60)
        line.greet(secret or self.ticket.secret)
        return contextlib.closing(line), line


@pytest.fixture
def start():
    hubs = []
    yield lambda patience=60: hubs.append(Hub(patience)) or hubs[-1]
    for hub in hubs:
        if not hub.process.stdout.closed:
            hub.end()


def code(binary):
    return Compiled(binary, "")


def ask(ticket, key, binary):
    compiled, is_ours = peers.compile_once(ticket, key, lambda: code(binary))
    return compiled.binary, is_ours


def test_many_ranks_get_the_one_result_of_each_key(start):
    ticket, large = start().ticket, os.urandom(300_000)
    with ThreadPoolExecutor(64) as pool:
        answers = [*pool.map(lambda n: ask(ticket, f"{n % 5}", b"%d" % n + large), range(128))]
    for key in range(5):
        (compiler,) = (n for n in range(key, 128, 5) if answers[n][1])
        assert {binary for binary, _ in answers[key::5]} == {b"%d" % compiler + large}


@pytest.mark.parametrize("fate", ["dies", "stops"])
def test_the_turn_of_a_lost_rank_passes_on(start, fate):
    hub = start() if fate == "dies" else start(PATIENCE)
    connection, line = hub.call()
    with connection, ThreadPoolExecutor(3) as pool:
        assert line.ask("key")[0] == wire.YOUR_TURN
        answers = pool.map(lambda _: ask(hub.ticket, "key", b"second"), range(3))
        if fate == "dies":
            line.close()
        assert sorted(answers) == [(b"second", False)] * 2 + [(b"second", True)]


def test_a_long_compile_keeps_its_turn_and_its_waiters(start):
    ticket, has_turn = start(PATIENCE).ticket, threading.Event()

    def slowly():
        has_turn.set()
        time.sleep(2.2 * PATIENCE)  # a waiter has twice the hub's patience
        return code(b"slow")

    with ThreadPoolExecutor(1) as pool:
        pool.submit(peers.compile_once, ticket, "key", slowly)
        assert has_turn.wait(60)
        assert ask(ticket, "key", b"hasty") == (b"slow", False)


def test_ranks_do_not_queue_for_a_key_that_keeps_failing(start):
    ticket, together = start().ticket, threading.Barrier(2, timeout=60)

    def fail():
        raise pj.CompileError("as arranged")

    for _ in range(3):
        with pytest.raises(pj.CompileError, match="as arranged"):
            peers.compile_once(ticket, "key", fail)
    with ThreadPoolExecutor(2) as pool:
        meet = lambda: code(b"%d" % together.wait())
        answers = pool.map(lambda _: peers.compile_once(ticket, "key", meet), range(2))
        assert {compiled.binary for compiled, _ in answers} == {b"0", b"1"}


@pytest.mark.parametrize("fate", ["ends", "stops"])
def test_a_lost_hub_costs_one_warning(start, fate):
    hub = start(0.2)
    hub.end() if fate == "ends" else os.kill(hub.id, signal.SIGSTOP)
    try:
        with pytest.warns(pj.ProteusWarning, match="now compiles for itself") as caught:
            assert [ask(hub.ticket, key, b"own") for key in "ab"] == [(b"own", True)] * 2
    finally:
        if fate == "stops":
            os.kill(hub.id, signal.SIGCONT)
    assert len(caught) == 1 and hub.ticket.secret.hex() not in str(caught[0].message)


def test_a_compile_under_way_is_passed_on_after_the_first_rank_has_gone(start):
    hub = start()
    (first, compiler), (second, waiter) = hub.call(), hub.call()
    with first, second, ThreadPoolExecutor(1) as pool:
        assert compiler.ask("key")[0] == wire.YOUR_TURN
        answer = pool.submit(waiter.ask, "key")
        hub.lifeline.close()
        compiler.send(wire.CODE, b"code")
        assert answer.result() == (wire.CODE, b"code")


def test_one_without_the_secret_can_neither_get_nor_give_code(start):
    hub = start()
    ask(hub.ticket, "known", b"ours")
    for key in ("known", "new"):
        connection, line = hub.call(b"another job's secret")
        with connection, pytest.raises(ConnectionError):
            line.ask(key)
    with socket.create_connection(hub.ticket[:2], 60) as connection:
        connection.sendall(bytes(wire.NONCE_BYTES) + struct.pack("<cI32x", wire.CODE, 2**32 - 1))
        with connection.makefile("rb") as answer:
            assert len(answer.read()) == wire.NONCE_BYTES
    assert ask(hub.ticket, "new", b"ours") == (b"ours", True)


@pytest.mark.parametrize("fault", [None, "secret", "nonce", "direction", "bit"])
def test_a_rank_takes_only_code_that_was_signed_for_it(fault):
    secret, body = os.urandom(32), zlib.compress(pack(code(b"theirs")))

    def pose(listener):
        with listener.accept()[0] as connection:
            connection.sendall(ours := bytes(wire.NONCE_BYTES))
            theirs = connection.recv(wire.NONCE_BYTES, socket.MSG_WAITALL)
            signers = wire.signers(
                bytes(32) if fault == "secret" else secret,
                ours if fault == "nonce" else theirs,
                ours,
            )
            before, after = signers[fault != "direction"].around(wire.CODE, body)
            other = zlib.compress(pack(code(b"thairs")))
            connection.recv(1000)
            connection.sendall(before + (other if fault == "bit" else body) + after)

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as pool:
        pool.submit(pose, listener)
        ticket = wire.Ticket(*listener.getsockname(), secret, 30)
        if fault is None:
            assert ask(ticket, "key", b"own") == (b"theirs", False)
            return
        with pytest.warns(pj.ProteusWarning, match="not signed by this job"):
            assert ask(ticket, "key", b"own") == (b"own", True)
