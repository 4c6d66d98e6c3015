"""Which values stay in a kernel's keys, and the names of candidates."""

import ctypes as c
import itertools

import pytest

from proteus_py.core.candidate import Tuning, read_tuning

FIRST, EAGER, NEW, CHANGING, NO_ROOM = range(5)
EARLY = [FIRST, EAGER, EAGER, EAGER]
WATCHED_BYTES = 4 + 4 * 32


class Bytes(c.Structure):
    _fields_ = (("data", c.c_char_p), ("size", c.c_size_t))


def watch(policy, launches, is_guessing=False):
    """Returns the positions of the values that were dropped, and what each new key got."""
    state, keys, dropped = (c.c_void_p * 8)(), {}, set()
    for values in launches:
        if not state[0]:
            policy.pj_watch_start(state, c.c_size_t(len(values)), is_guessing)
        while (key := tuple(None if i in dropped else v for i, v in enumerate(values))) not in keys:
            texts = [repr(value).encode() for value in values]
            given = (Bytes * len(texts))(*((text, len(text)) for text in texts))
            admission = policy.pj_watch_admit(state, given)
            if admission != CHANGING:
                keys[key] = admission
            flags = c.string_at(state[0], WATCHED_BYTES * len(values))[::WATCHED_BYTES]
            dropped = {i for i, flag in enumerate(flags) if flag}
    policy.pj_watch_release(state)
    return dropped, list(keys.values())


def test_only_the_value_that_keeps_changing_is_dropped(policy):
    dropped, keys = watch(policy, ((7, step / 8, step % 3) for step in range(10_000)))
    assert dropped == {1} and keys == EARLY + [NEW] * (28 + 3)


def test_values_that_come_in_turn_stay(policy):
    assert watch(policy, ((step % 30, 1) for step in range(1000))) == (
        set(),
        EARLY + [NEW] * 26,
    )


def test_many_combinations_cost_the_value_that_varies_most(policy):
    combinations = list(itertools.product(range(2), range(3), range(20)))
    assert watch(policy, combinations * 2)[0] == {2}


def test_the_keys_of_a_kernel_are_bounded(policy):
    dropped, keys = watch(policy, itertools.product(range(2), repeat=14))
    assert 256 < len(keys) <= 256 + 14 and dropped == set(range(14)) and NO_ROOM not in keys


def test_a_large_table_has_less_time_to_prove_that_it_stays(policy):
    dropped, keys = watch(policy, ((str(step) * (6 << 20), step) for step in range(8)))
    assert dropped == {0} and len(keys) == 8


def test_a_guess_is_dropped_early_and_never_compiled_unmeasured(policy):
    launches = ((512, step, step % 2) for step in range(100))
    assert watch(policy, launches, is_guessing=True) == ({1}, [NEW] * 6)


class Candidate(c.Structure):
    _fields_ = (("bytes", c.c_uint8 * 18),)


def pinned(policy, pins, kernel):
    is_pinned, candidate = c.c_bool(), Candidate()
    policy.pj_candidate_pinned.restype = c.c_bool
    if not policy.pj_candidate_pinned(
        pins.encode(), kernel.encode(), c.byref(is_pinned), c.byref(candidate)
    ):
        return "refused"
    name, tuning = c.create_string_buffer(256), c.create_string_buffer(256)
    policy.pj_candidate_name(candidate, name)
    policy.pj_candidate_tuning(candidate, tuning)
    return (name.value.decode(), read_tuning(tuning.value.decode())) if is_pinned else None


@pytest.mark.parametrize(
    ("pins", "kernel", "expected"),
    [
        ("", "f", None),
        ("g:generic", "f", None),
        ("f:folded,generic", "f", ("folded", Tuning())),
        ("f:folded, generic", "ff", ("generic", Tuning())),
        ("g:folded,a::f<1, b::c>:blocks=2", "a::f<1, b::c>", ("blocks=2", Tuning(blocks=2))),
        (
            "unswitch+unroll=less+blocks=32+registers=255+fold=integers",
            "f",
            (
                "fold=integers+registers=255+blocks=32+unroll=less+unswitch",
                Tuning(255, 32, "less", True),
            ),
        ),
    ],
)
def test_a_pin_names_a_candidate_that_the_compiler_knows(policy, pins, kernel, expected):
    assert pinned(policy, pins, kernel) == expected


WRONG = "best f: :folded registers=8 registers=99999999999 generic+unswitch folded+ x,f:folded f<,"


@pytest.mark.parametrize("pins", WRONG.split())
def test_a_wrong_pin_is_refused(policy, pins):
    assert pinned(policy, pins, "f") == "refused"
