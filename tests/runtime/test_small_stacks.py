"""A program sizes its stacks for its own code, and ours must not overflow them."""

import subprocess
import sys

import pytest
from toolchains import proteus_cc, run_program

PYTHON = """
import threading
import numpy as np
import proteus_py as pj
from proteus_py import raja

@pj.kernel(specialize=["n"])
def large(n, out):
    scratch = pj.local_array(60_000, np.float64)
    for i in range(n):
        scratch[i] = i
    out[pj.grid(1)] = scratch[int(out[pj.grid(1)])]

@pj.function
def deep(x):
    return {deep}

@pj.function
def too_deep(x):
    return {too_deep}

def work():
    out = np.full(2, 59_999.0)
    large.forall(2)(60_000, out)
    pj.wait()
    raja.forall(raja.seq_exec, range(2), lambda i: out.fill(out[i] + 1))
    print(out, deep(-3))
    try:
        too_deep(1)
    except pj.CompileError as error:
        print(str(error).splitlines()[0])

threading.stack_size({size})
threading.Thread(target=work).start()
"""


@pytest.mark.parametrize("mode", ["always", "auto"])
def test_python_on_a_small_stack(tmp_path, monkeypatch, mode):
    monkeypatch.setenv("PROTEUS_JIT", mode)
    size = 32 << 10 if sys.version_info < (3, 14) else 128 << 10
    deep, too_deep = "abs(" * 60 + "x" + ")" * 60, "x" + " ** x" * 600
    (tmp_path / "small.py").write_text(PYTHON.format(deep=deep, too_deep=too_deep, size=size))
    run = subprocess.run(
        [sys.executable, "small.py"], cwd=tmp_path, capture_output=True, text=True, timeout=120
    )
    assert (run.returncode, run.stderr) == (0, "")
    assert run.stdout == "[60001. 60001.] 3\ncannot compile too_deep: this nests too deeply\n"


NATIVE = r"""
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

__attribute__((annotate("jit", 1))) long rests(int m, int n) {
    long sum = 0;
    for (int i = 0; i < n; i++) sum += i % m;
    return sum;
}

static volatile int modulus = 7;

static void *work(void *unused) {
    long sum = 0;
    for (int i = 0; i < 300; i++) sum += rests(modulus, 70000);
    exit(sum != 300 * 210000L);
}

int main(int count, char **words) {
    if (*words[1] == 'c') {
        char *memory = mmap(NULL, 1 << 17, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
        mprotect(memory, 1 << 16, PROT_NONE);
        static ucontext_t context;
        getcontext(&context);
        context.uc_stack = (stack_t){.ss_sp = memory + (1 << 16), .ss_size = 16384};
        makecontext(&context, (void (*)(void))work, 0);
        setcontext(&context);
    }
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN);
    pthread_create(&thread, &attributes, work, NULL);
    pthread_join(thread, NULL);
    return 2;
}
"""


@pytest.fixture(scope="session")
def native(clang, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stacks")
    (folder / "small.c").write_text(NATIVE)
    proteus_cc(clang, "-O2", "-pthread", folder / "small.c", "-o", folder / "small")
    return folder / "small"


@pytest.mark.parametrize(
    ("where", "mode"), [("thread", "always"), ("thread", "tune"), ("coroutine", "always")]
)
def test_annotated_c_on_a_small_stack(native, where, mode):
    cold, warm = (run_program(native, where, PROTEUS_JIT=mode) for _ in range(2))
    assert cold.stats["compiles"] >= 1 and warm.stats["launches"] == 300
    assert cold.stderr == warm.stderr == ""
