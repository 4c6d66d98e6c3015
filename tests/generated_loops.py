"""Writes random sequences of loops, whose arrays overlap in many ways.

No loop races with itself. Its neighbours meet it at the same index, at others, or not at all, so a
merge that is not safe shows in the arrays' bits.
"""

import random
from dataclasses import dataclass

import numpy as np

SIZE, WIDTH = 48, 4

# Views of three buffers. A loop writes through one, and reads that buffer only at the same element.
_VIEWS = {
    "a": ["a[:48]", "a[:48]", "a[:48]", "a[1:49]", "a[47::-1]", "a[::2]", "a[1::2]", "a[48:]"],
    "b": ["b[:48]", "b[:48]", "b[:48]", "b[2:50]", "b.reshape(48, 2)[:, 1]", "b.reshape(2, 48)[1]"],
    "c": ["c[:48]", "c[:48]", "c[48:]", "c[47:95]"],
}
_RANGES = ["range(2, 46)"] * 6 + ["range(48)"] * 3
_RANGES += ["range(4, 40)", "range(2, 46, 2)", "range(3, 46, 2)", "range(45, 1, -1)", "order"]
_INDICES = ["i"] * 8 + ["47 - i", "-1 - i", "(i + shift) % 48", "order[i]"]
_READ_ONLY_INDICES = ["i - 1", "min(i + 1, 47)", "i // 2", "0", "i - shift", "i if i > 9 else 3"]
_BODIES = [
    ["w[{at}] = {x} * scale + {y}"],
    ["w[{at}] = {x} * {y}"],
    ["w[{at}] += {x}"],
    ["w[{at}] = w[{at}] * 0.75 - {x}"],
    ["if {x} > 0.5:", "    w[{at}] = {y} - scale"],
    ["for k in range(shift):", "    w[{at}] += x[(i + k) % 48] / 4"],
    ["pj.atomic.add(w, {at}, {x})"],
    ["(w if {x} > 0.5 else twin)[{at}] = {y}"],
    ["whole.add(int({x} > {y}) + i)"],
    ["exact.add({x} * {y})", "w[{at}] = {x}"],
    ["least.minloc({x}, i)"],
]
_NESTS = ["(range(12), range(4))"] * 3 + ["(range(1, 11), range(4))"]
_ON_HOST = [
    "scale += 0.125",
    "shift = shift % 3 + 1",
    "seen.append(whole.get())",
    "least.reset(9.0)",
]

_START = """\
def kernel(raja, policy, a, b, c, order):
    scale, shift, seen = 0.5, 1, []
    whole, least = raja.ReduceSum(0), raja.ReduceMinLoc(9.0)
    exact = raja.ReduceSum(0.0, reproducible=True)
"""
_END = "    return [*seen, whole.get(), exact.get(), least.get(), least.get_loc()]\n"


@dataclass(frozen=True)
class Case:
    source: str

    def arrays(self):
        rng = np.random.default_rng(0)
        return *(rng.random(2 * SIZE) for _ in range(3)), rng.permutation(SIZE)


def _loop(rng, number):
    pick = rng.choice
    written, *read = rng.sample(sorted(_VIEWS), 3)
    w, x, y = (pick(_VIEWS[name]) for name in (written, pick(read), pick(read)))
    at, *others = pick(_INDICES), *(pick(_INDICES * 2 + _READ_ONLY_INDICES) for _ in "xy")
    lines = [line.format(at=at, x=f"x[{others[0]}]", y=f"y[{others[1]}]") for line in pick(_BODIES)]
    head, call = "i", f"forall(policy, {pick(_RANGES)}"
    if rng.random() < 0.2:
        head, call = "row, column", f"kernel(policy, {pick(_NESTS)}"
        lines.insert(0, pick([f"i = {WIDTH} * row + column"] * 3 + ["i = row + 12 * column"]))
    return [
        f"w, twin, x, y = {w}, {w}, {x}, {y}",
        f"def loop{number}({head}):",
        *(f"    {line}" for line in lines),
        f"raja.{call}, loop{number})",
    ]


def case(seed):
    rng, lines = random.Random(seed), []
    for number in range(rng.randint(4, 7)):
        lines += _loop(rng, number) + [rng.choice(_ON_HOST)] * (rng.random() < 0.25)
    return Case(_START + "".join(f"    {line}\n" for line in lines) + _END)
