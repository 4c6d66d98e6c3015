"""Random nests of branches, loops and jumps give what Python gives."""

import linecache
import random

import pytest
from plain_python import agree

from proteus_py.frontend.syntax import statements


def condition(rng, names):
    a, b, c = rng.choices(names, k=3)
    return rng.choice(
        [f"{a} % 3", f"{a} < {b} <= {c} + 40", f"{a} & 1 and not {b} & 2", f"{a} > 50 or {b} & 4"]
    )


def block(rng, names, depth, in_loop):
    names = list(names)  # what it assigns is unknown outside it
    for _ in range(rng.randint(1, 3)):
        kind, (a, b, c) = rng.randrange(8 if depth else 3), rng.choices(names, k=3)
        fresh = f"v{rng.randrange(10**6)}"
        if kind == 0:
            yield f"{a}, {b} = ({b} * 7 + {c} + 1) % 101, {a} if {condition(rng, names)} else 3"
        elif kind == 1:
            yield f"{fresh} = ({a} + {b}) % 53 or {c}"
            names.append(fresh)
        elif kind == 2:
            jump = rng.choice(["break", "continue"] * 3 * in_loop + [f"return a, b, {c}"])
            yield f"if {condition(rng, names)} and {a} % 4 == 1: {jump}"
        else:
            if kind == 7:
                yield f"{fresh} = 0"
            yield [
                f"if {condition(rng, names)}:",
                f"for {a} in range({b} % 4):",
                f"for {a} in ({b}, 2):",
                f"for {a}, {b} in enumerate(range({c} % 5, 0, -2)):",
                f"while ({fresh} := {fresh} + 1) < 4 and ({condition(rng, names)}):",
            ][kind - 3]
            yield from ("    " + line for line in block(rng, names, depth - 1, in_loop or kind > 3))
            if rng.random() < 0.4:
                yield "else:"
                yield from ("    " + line for line in block(rng, names, depth - 1, in_loop))
        yield f"b = (b * 3 + {rng.choice(names)}) % 97"


@pytest.mark.parametrize("seed", range(12))
def test_generated_control_flow(target, seed, monkeypatch):
    monkeypatch.setattr(statements, "_FEW_VARIABLES", 0 if seed % 2 else 64)
    body = ["a, b = n * n, 5", *block(random.Random(seed), "abn", 3, False), "return a, b, n"]
    lines, name = ["def f(n):\n", *(f"    {line}\n" for line in body)], f"<flow {seed}>"
    linecache.cache[name] = (0, None, lines, name)
    exec(compile("".join(lines), name, "exec"), namespace := {})
    agree(target, namespace["f"])
