"""Runs a filter as generic and as specialized code, on the GPU if there is one."""

import numpy as np

import proteus_py as pj

from .filter2d import filter2d, reference, star
from .measuring import Run, check, generic, race, wall_clock

RADIUS = 4


def _clock(run: Run, count: int) -> float:
    pj.synchronize()
    return wall_clock(run, count) + wall_clock(pj.synchronize, 1)


def main() -> None:
    pj.configure(jit="always")
    on_gpu = pj.gpu_available()
    side = 4096 if on_gpu else 1024
    image, weights = np.random.default_rng(0).random((side, side), np.float32), star(RADIUS)
    place = pj.to_device if on_gpu else np.array
    source, outputs = place(image), [place(np.full_like(image, np.nan)) for _ in range(2)]
    plain = generic(filter2d).forall((side, side))
    folded, table = filter2d.forall((side, side)), place(weights)
    seconds = race(
        {
            "generic": lambda: plain(RADIUS, table, source, outputs[0]),
            "specialized": lambda: folded(RADIUS, weights, source, outputs[1]),
        },
        count=5,
        clock=_clock,
        rounds=5,
    )

    expected = reference(weights, image)
    results = [out.to_host() if isinstance(out, pj.DeviceArray) else out for out in outputs]
    for name, result in zip(seconds, results, strict=True):
        check(name, result, expected)
    if not np.array_equal(*results):
        raise SystemExit("the specialized result differs from the generic one")

    ran = filter2d.specializations[-1]
    print(f"A 9x9 star filter on {side}x{side} float32, on {ran.target}")
    for name, time in seconds.items():
        print(f"  {name:12}{1e3 * time:8.3f} ms")
    gain = seconds["generic"] / seconds["specialized"]
    print(f"  {gain:.1f} times as fast with {', '.join(ran.constants)} folded, and the same bits\n")
    print(pj.stats())


if __name__ == "__main__":
    main()
