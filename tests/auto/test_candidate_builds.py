"""Each way of building a kernel: what it changes in the code, and that it changes no answer."""

import numpy as np
import pytest

import proteus_py as pj
from proteus_py import _runtime
from proteus_py.core.candidate import read_tuning, split_name

WIDTH = 40
CANDIDATES = ["generic", "folded", "fold=integers", "fold=floats", "fold=shape"]
CANDIDATES += ["unroll=less", "unroll=more", "unswitch", "fold=floats+registers=48+blocks=2"]
ARRANGEMENTS = ["noalias", "vectors", "warps=2", "width=32", "lanes=y", "loop=2", "interleave=2"]


@pj.kernel(specialize=["count", "scale", "table"], fuse=True)
def churn(count, scale, table, rounds, mode, x, out):
    i = pj.block_idx.x * pj.block_dim.x + pj.thread_idx.x
    state = pj.local_array(WIDTH, np.float64)
    for j in range(WIDTH):
        state[j] = x[i + j]
    for _ in range(rounds):
        for j in range(WIDTH):
            if mode:
                state[j] = state[j] * state[WIDTH - 1 - j] + scale
            else:
                state[j] = state[j] + state[WIDTH - 1 - j]
    result = 0.0
    for j in range(count):
        result += x[j] * table[j % 3] / scale
    for j in range(WIDTH):
        result += state[j]
    out[i] = result


X, TABLE = np.random.default_rng(0).random(400), np.array([0.1, 0.0, 3.0])


def expected(rounds):
    state = np.lib.stride_tricks.sliding_window_view(X, WIDTH)[:64].T.copy()
    for _ in range(rounds):
        for j in range(WIDTH):
            state[j] = state[j] * state[WIDTH - 1 - j] + 0.3
    return X[:12] @ np.resize(TABLE, 12) / 0.3 + state.sum(axis=0)


def run(target, rounds=2):
    place = pj.to_device if target.is_gpu else np.array
    out = place(np.zeros(64))
    churn[2, 32](12, 0.3, TABLE, rounds, True, place(X), out)
    return out.to_host() if target.is_gpu else out


def test_all_candidates_give_the_same_bits(target):
    results = set()
    for candidate in CANDIDATES:
        pj.configure(candidate=f"generic,churn:{candidate}")
        results.add((result := run(target)).tobytes())
        code = churn.specializations[-1]
        assert (code.candidate, code.launches) == (candidate, 1)
    assert len(results) == 1
    np.testing.assert_allclose(result, expected(2), rtol=1e-12)
    assert (pj.stats().fallbacks, churn.choices) == (1, [])
    folded = {code.candidate: set(code.constants) for code in churn.specializations}
    assert (folded["fold=integers"], folded["fold=shape"]) == ({"count", "table"}, set())


@pj.kernel(specialize=["n"], fuse=True)
def blend(n, x, out):
    i, j = pj.grid(2)
    if i < n and j < n:
        out[j, i] += x[j, i] * 3 - x[i, j]


@pytest.mark.gpu
@pytest.mark.parametrize(
    "candidate",
    ["noalias", "warps=2", "lanes=y", "width=32", "loop=4", "interleave=2+along=y", "overlap"],
)
def test_other_arrangements_of_threads_give_the_same_bits(candidate):
    x, results = np.random.default_rng(0).random((100, 100), np.float32), []
    for name in ("generic", candidate):
        pj.configure(candidate=name)
        out = pj.to_device(x)
        for _ in range(3):
            blend[(7, 7), (16, 16)](100, pj.to_device(x), out)
        results.append(out.to_host().tobytes())
    assert results[0] == results[1]
    assert (candidate, 3) in [(code.candidate, code.launches) for code in blend.specializations]


@pj.kernel
def count_blocks(out):
    pj.sync_threads()
    out[pj.block_idx.x, pj.thread_idx.x] = 1


@pytest.mark.parametrize("candidate", ARRANGEMENTS)
def test_code_that_was_built_for_one_grid_says_so_even_if_it_moves_no_thread(candidate):
    pj.configure(candidate=candidate)
    built = count_blocks.compile(np.zeros((9, 32)), target="sm_90", grid=7, block=32)._compiled
    assert built.geometry.only_for == (7, 1, 1)


def test_the_compiler_and_the_engine_agree_on_which_words_need_a_grid():
    for word in (*CANDIDATES[5:], *ARRANGEMENTS, "tables", "overlap", "usage=10", "spill=shared"):
        needs = read_tuning(split_name(word)[1]).needs_grid
        assert needs == _runtime.needs_grid(word) == (word in ARRANGEMENTS), word


@pytest.mark.gpu
@pytest.mark.parametrize("candidate", ["noalias", "warps=2", "loop=2"])
def test_a_pinned_arrangement_leaves_another_grid_as_it_is(candidate):
    pj.configure(candidate=candidate)
    for blocks in (7, 6, 9):
        out = pj.to_device(np.zeros((9, 32)))
        count_blocks[blocks, 32](out)
        assert out.to_host().sum() == 32 * blocks


def test_each_word_changes_a_gpus_code_as_it_says():
    def build(candidate):
        pj.configure(candidate=candidate)
        return churn.compile(12, 0.3, TABLE, 2, True, X, X.copy(), target="sm_90")

    plain = build("folded")
    assert build("registers=48").registers <= 48 < plain.registers
    assert build("blocks=4").registers <= 65536 // (4 * 256) < plain.registers
    assert len(build("unroll=less").binary) < len(plain.binary)
    assert build("unroll=less+unswitch").ptx != build("unroll=less").ptx
    pj.configure(disk_cache=False)  # so that the same worker shows that it kept no option
    assert build("folded").binary == plain.binary


@pytest.mark.own_process
def test_generic_code_with_too_many_registers_for_the_block_is_not_run(fake_driver):
    @pj.kernel
    def crowded(rounds, x, out):
        i, state = pj.grid(1), pj.local_array(WIDTH, np.float64)
        for j in range(WIDTH):
            state[j] = x[i + j]
        for _ in range(rounds):
            for j in range(WIDTH):
                state[j] = state[j] * state[j - 1] + 1
        out[i] = state[0]

    x, out = pj.device_array(2048), pj.device_array(1024)
    for block, candidate in (1024, "folded"), (32, "generic"):
        crowded[1, block](2, x, out)
        assert candidate in [code.candidate for code in crowded.specializations if code.launches]
        assert pj.stats().fallbacks == (candidate == "generic")
    assert [code.registers > 64 for code in crowded.specializations] == [True, False]


def test_more_unrolling_removes_a_longer_loop():
    @pj.function(specialize="count")
    def horner(count, x):
        result = 1.0
        for _ in range(count):
            result = result * x + 1
        return result

    assert "br i1" in horner.compile(700, 0.5).ir
    pj.configure(candidate="unroll=more")
    assert ("br i1" in horner.compile(700, 0.5).ir, horner(700, 0.5)) == (False, 2)


@pytest.mark.parametrize(
    "pins", ["", "fast", "registers=8", "blocks=0", "generic+unswitch", "k:", "unswitch+", "a<b,c"]
)
def test_a_wrong_pin_is_refused(pins):
    with pytest.raises(pj.ConfigError, match="candidate must be"):
        pj.configure(candidate=pins)


def test_a_pin_may_name_a_cpp_template():
    pj.configure(candidate="generic , n::f<int, 2>:registers=64\n")
    pins = [pj._runtime.pinned_candidate(name) for name in ("f", "n::f<int, 2>")]
    assert pins == ["generic", "registers=64"]


@pytest.mark.gpu
def test_a_real_gpu_settles_and_the_next_run_starts_on_the_winner():
    pj.configure(jit="tune")
    x, out = pj.to_device(np.resize(X, 1 << 18)), pj.device_array(1 << 17)
    results = set()
    for _ in range(300):
        for _ in range(10):
            churn[512, 256](12, 0.3, TABLE, 2, True, x, out)
        results.add(out.to_host().tobytes())
        if not pj.stats().unsettled:
            break
    (choice,) = churn.choices
    assert (choice.settled, len(results)) == (True, 1)
    assert all(1e-6 < seconds < 0.1 for seconds in choice.seconds.values())
    assert len(choice.seconds) > 2
    np.testing.assert_allclose(out.to_host()[:64], expected(2), rtol=1e-12)

    pj.configure(jit="auto", disk_cache=False)
    pj.configure(disk_cache=True)
    pj.reset_stats()
    churn[512, 256](12, 0.3, TABLE, 2, True, x, out)
    assert [(again.settled, again.winner) for again in churn.choices] == [(True, choice.winner)]
    assert (pj.stats().disk_hits, pj.stats().compiles) == (1, 0)


@pytest.mark.gpu
def test_a_real_graph_can_be_captured_at_any_stage_of_an_autotuner():
    cupy = pytest.importorskip("cupy")
    x, out, graphs = cupy.asarray(X), cupy.zeros(64), []
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        for _ in range(40):
            stream.begin_capture()
            churn[2, 32](12, 0.3, TABLE, 2, True, x, out)
            pj.wait()
            churn[2, 32](12, 0.3, TABLE, 2, True, x, out)
            graphs.append(stream.end_capture())
            for _ in range(3):
                churn[2, 32](12, 0.3, TABLE, 2, True, x, out)
        for graph in graphs:
            out.fill(0)
            graph.launch(stream)
            np.testing.assert_allclose(out.get(), expected(2), rtol=1e-12)
    assert {"generic", "folded"} <= churn.choices[0].seconds.keys()
