"""A program may close all descriptors and use their numbers again, as daemons do."""

import os
import select
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from toolchains import proteus_cc, run_program, script

from proteus_py.cache import eviction
from proteus_py.cache.folder import Trust, open_folder
from proteus_py.cluster import peers
from proteus_py.core.descriptors import Descriptor, DescriptorLost

PROGRAM = """
import os, sys, warnings
import proteus_py as pj
from proteus_py.worker.client import stop_workers

@pj.function
def first(x):
    return x + 1

@pj.function
def second(x):
    return x + 2

files = []

def become_daemon():
    if not files:
        os.closerange(3, 256)
        files.extend(open(f"own{n}", "w+b", buffering=0) for n in range(16))

assert first(1) == 2
if sys.argv[1] == "idle":
    become_daemon()
elif sys.argv[1] == "compiling":
    ask = pj._runtime.ask_worker
    pj._runtime.ask_worker = lambda *request: ask(*request[:-1], become_daemon)
else:
    become_daemon()
    # A thread of the compile may still be ending, which Python 3.12 and later count at a fork.
    warnings.filterwarnings("ignore", ".*is multi-threaded", DeprecationWarning)
    if child := os.fork():
        sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
assert second(1) == 3 and pj.stats().compiles == 2
stop_workers()
assert [os.fstat(file.fileno()).st_size for file in files] == [0] * 16
assert all(os.path.samestat(os.fstat(file.fileno()), os.stat(file.name)) for file in files)
"""


@pytest.mark.parametrize("moment", ["idle", "compiling", "before a fork"])
def test_the_pool_leaves_the_programs_files_alone(tmp_path, moment):
    (tmp_path / "daemon.py").write_text(PROGRAM)
    run = subprocess.run(
        [sys.executable, "daemon.py", moment], cwd=tmp_path, capture_output=True, timeout=120
    )
    assert (run.returncode, run.stderr) == (0, b"")


@pytest.fixture
def take_over(tmp_path):
    """Puts a file of the program's at a number, and checks that it is whole and open at the end."""
    (path := tmp_path / "own").write_bytes(b"precious")
    numbers = []

    def take(number):
        with open(path, "r+b") as file:
            numbers.append(os.dup2(file.fileno(), number))

    yield take
    for number in numbers:
        assert os.read(number, 100) == b"precious"
        os.close(number)
    assert numbers


def test_a_wait_ends_when_a_quiet_file_takes_the_number():
    (ours, far), (quiet, other) = os.pipe(), os.pipe()
    descriptor = Descriptor(ours)
    threading.Timer(0.05, os.dup2, (quiet, ours)).start()
    with pytest.raises(DescriptorLost):
        descriptor.wait(select.POLLIN, time.monotonic() + 60)
    descriptor.close()
    for number in (ours, far, quiet, other):
        os.close(number)


def test_eviction_does_not_truncate_the_file_that_replaced_its_tally(
    tmp_path, take_over, monkeypatch
):
    def trim():
        with open_folder(str(tmp_path / "cache"), Trust(), make=True) as folder:
            tally, _ = eviction._open_tally(folder)
            monkeypatch.setattr(eviction, "_open_tally", lambda _: (tally, False))
            monkeypatch.setattr(eviction, "own_files", lambda *_: take_over(int(tally)) or [])
            eviction.trim(folder, 0)

    with ThreadPoolExecutor(1) as background, pytest.raises(DescriptorLost):
        background.submit(trim).result()


def test_a_rank_does_not_use_the_file_that_replaced_its_connection(take_over):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connection = socket.create_connection(server.getsockname())
        number, line = connection.fileno(), peers._Line(connection, 60)
        take_over(number)
        with pytest.raises(DescriptorLost):
            line.greet(bytes(32))
        line.close()


NATIVE = r"""
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

__attribute__((annotate("jit", 1))) int rest(int m, int x) { return x % m; }

static int ends[8][2];

/* The first worker makes the file `started`, and then waits for `closed`. */
static void *become_daemon(void *unused) {
    while (access("started", F_OK) != 0) usleep(1000);
    usleep(50000);
    for (int file = 3; file < 64; file++) close(file);
    for (int i = 0; i < 8; i++) socketpair(AF_UNIX, SOCK_STREAM, 0, ends[i]);
    for (int i = 0; i < 16; i++) write(ends[i / 2][i % 2], "own", 3);
    close(creat("closed", 0600));
    return NULL;
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, become_daemon, NULL);
    int result = rest(7, 9), whole = 0;
    pthread_join(thread, NULL);
    char data[64];
    for (int i = 0; i < 16; i++) whole += recv(ends[i / 2][i % 2], data, 64, MSG_DONTWAIT) == 3;
    printf("%d %d\n", result, whole);
}
"""


def test_a_native_program_may_close_the_channel_of_a_busy_worker(clang, tmp_path):
    (tmp_path / "daemon.c").write_text(NATIVE)
    proteus_cc(clang, "-O1", "-pthread", tmp_path / "daemon.c", "-o", tmp_path / "daemon")
    waits = "touch started; timeout 60 sh -c 'until [ -e closed ]; do sleep 0.01; done'"
    script(tmp_path / "python", f'{waits}\nexec "{sys.executable}" "$@"')
    outcome = run_program(tmp_path / "daemon", cwd=tmp_path, PROTEUS_PYTHON=tmp_path / "python")
    assert (outcome.stdout, outcome.stderr) == ("2 16\n", "")
    # The worker that was cut off may still have stored the code.
    assert outcome.stats["compiles"] + outcome.stats["disk_hits"] == 1
