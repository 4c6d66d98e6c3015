"""What the benchmarks of portable loops share."""

from collections.abc import Mapping, Sequence

import proteus_py as pj

from ..measuring import Run, temporary_cache, wall_clock


def waiting_clock(run: Run, count: int) -> float:
    pj.synchronize()
    return wall_clock(run, count - 1) + wall_clock(lambda: (run(), pj.synchronize()), 1)


@temporary_cache()
def run_parts(parts: Mapping[str, Run], names: Sequence[str]) -> None:
    """Those that are named, or else all that can run here, with every fold compiled at once."""
    if unknown := [name for name in names if name not in parts]:
        raise SystemExit(f"there is no part {unknown[0]}; choose from {', '.join(parts)}")
    pj.configure(jit="always")
    for name in names or [name for name in parts if name != "gpu" or pj.gpu_available()]:
        parts[name]()
