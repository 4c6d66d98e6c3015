"""Euler's equations in two dimensions, written once for every policy of `proteus_py.raja`.

The scheme is MUSCL-Hancock with the HLLC flux, one axis at a time. `python -m kernels.hydro`
checks it against Sod's shock tube, and `--plot FILE` draws the result with Matplotlib.
"""

import argparse
import math
import time
from typing import Any, NamedTuple

import numpy as np

import proteus_py as pj
from proteus_py import raja

from . import sod
from .measuring import print_table

GAMMA, COURANT, GHOSTS = pj.jit_variable(sod.GAMMA), 0.8, 2
END, TOLERANCE = 0.2, 3e-3  # of the shock tube; the mean error that 400 cells must stay below


class Four(NamedTuple):
    """A cell's density, two velocities and pressure; or its mass, momenta and energy; or their
    fluxes. The first direction is the one being swept."""

    mass: float
    along: float
    across: float
    heat: float

    def plus(self, scale: float, other: "Four") -> "Four":
        return Four(
            self.mass + scale * other.mass,
            self.along + scale * other.along,
            self.across + scale * other.across,
            self.heat + scale * other.heat,
        )


def primitive(cell: Four) -> Four:
    u, v = cell.along / cell.mass, cell.across / cell.mass
    return Four(cell.mass, u, v, (GAMMA - 1) * (cell.heat - cell.mass * (u * u + v * v) / 2))


def conserved(gas: Four) -> Four:
    density, u, v, pressure = gas
    energy = pressure / (GAMMA - 1) + density * (u * u + v * v) / 2
    return Four(density, density * u, density * v, energy)


def sound_speed(gas: Four) -> float:
    return math.sqrt(GAMMA * gas.heat / gas.mass)


def limited(a: float, b: float) -> float:
    """Van Leer's slope."""
    return 2 * a * b / (a + b) if a * b > 0 else 0.0


def at_face(before: Four, gas: Four, after: Four, side: float, rate: float) -> Four:
    """The gas at one side of its cell, half a time step on."""
    a, b = gas.plus(-1, before), after.plus(-1, gas)
    slope = Four(limited(a[0], b[0]), limited(a[1], b[1]), limited(a[2], b[2]), limited(a[3], b[3]))
    change = Four(
        gas.along * slope.mass + gas.mass * slope.along,
        gas.along * slope.along + slope.heat / gas.mass,
        gas.along * slope.across,
        gas.along * slope.heat + GAMMA * gas.heat * slope.along,
    )
    return gas.plus(side / 2, slope).plus(-rate / 2, change)


def hllc(left: Four, right: Four) -> Four:
    slowest = min(left.along - sound_speed(left), right.along - sound_speed(right))
    fastest = max(left.along + sound_speed(left), right.along + sound_speed(right))
    a, b = left.mass * (slowest - left.along), right.mass * (fastest - right.along)
    contact = (right.heat - left.heat + a * left.along - b * right.along) / (a - b)
    gas, wave, swept = (left, slowest, a) if contact >= 0 else (right, fastest, b)
    cell, u = conserved(gas), gas.along
    flux = Four(0.0, gas.heat, 0.0, gas.heat * u).plus(u, cell)
    energy = cell.heat / cell.mass + (contact - u) * (contact + gas.heat / swept)
    jump = Four(0.0, 0.0, 0.0, 0.0).plus(-1, cell)
    jump = jump.plus(swept / (wave - contact), Four(1.0, contact, gas.across, energy))
    return flux.plus(wave if slowest < 0 < fastest else 0.0, jump)


def read(field: raja.View, axis: int, j: int, i: int) -> Four:
    return Four(field[0, j, i], field[1 + axis, j, i], field[2 - axis, j, i], field[3, j, i])


def write(field: raja.View, axis: int, j: int, i: int, value: Four) -> None:
    field[0, j, i], field[1 + axis, j, i], field[2 - axis, j, i], field[3, j, i] = value


class Flow:
    """Gas on a grid of square cells, free to leave at its edges. Axis 0 is y and axis 1 is x."""

    def __init__(self, policy: raja.Policy, gas: Any, spacing: float) -> None:
        """`gas` has the density, the velocities along y and x, and the pressure."""
        self.policy, self.spacing, self.time, self.steps = policy, spacing, 0.0, 0
        self.shape = gas.shape[1:]
        padded = np.pad(conserved(Four(*gas)), [(0, 0), (GHOSTS, GHOSTS), (GHOSTS, GHOSTS)], "edge")
        place = pj.to_device if policy.device == "gpu" else np.array
        axes = (4, *(range(-GHOSTS, count + GHOSTS) for count in self.shape))
        layout = raja.Layout(pj.jit_variable(axes))
        self.cells, self.fluxes = (raja.View(place(padded.ravel()), layout) for _ in range(2))

    def longest_step(self) -> float:
        crossing = raja.ReduceMin(math.inf)

        def time_step(j: int, i: int) -> None:
            gas = primitive(read(self.cells, 0, j, i))
            crossing.min(self.spacing / (max(abs(gas.along), abs(gas.across)) + sound_speed(gas)))

        raja.kernel(self.policy, tuple(map(range, self.shape)), time_step)
        return COURANT * float(crossing.get())

    def sweep(self, axis: int, dt: float) -> None:
        cells, fluxes, rate = self.cells, self.fluxes, dt / self.spacing
        (rows, columns), last = self.shape, self.shape[axis] - 1
        axis, dj, di = map(pj.jit_variable, (axis, 1 - axis, axis))

        def edges(k: int) -> None:
            for ghost, inside in ((-2, 0), (-1, 0), (last + 1, last), (last + 2, last)):
                cell = read(cells, 0, dj * inside + di * k, di * inside + dj * k)
                write(cells, 0, dj * ghost + di * k, di * ghost + dj * k, cell)

        def faces(j: int, i: int) -> None:
            def gas(k: int) -> Four:
                return primitive(read(cells, axis, j + k * dj, i + k * di))

            a, b, c, d = gas(-2), gas(-1), gas(0), gas(1)
            write(fluxes, axis, j, i, hllc(at_face(a, b, c, 1, rate), at_face(b, c, d, -1, rate)))

        def update(j: int, i: int) -> None:
            net = read(fluxes, 0, j, i).plus(-1, read(fluxes, 0, j + dj, i + di))
            write(cells, 0, j, i, read(cells, 0, j, i).plus(rate, net))

        raja.forall(self.policy, range(self.shape[1 - axis]), edges)
        raja.kernel(self.policy, (range(rows + dj), range(columns + di)), faces)
        raja.kernel(self.policy, (range(rows), range(columns)), update)

    def step(self, longest: float = math.inf) -> None:
        dt = min(self.longest_step(), longest)
        for axis in (0, 1) if self.steps % 2 else (1, 0):
            self.sweep(axis, dt)
        self.time, self.steps = self.time + dt, self.steps + 1

    def run(self, end: float) -> Any:
        """Returns the gas at that time, as it was given."""
        while self.time < end:
            self.step(end - self.time)
        data = self.cells.data
        host = data.to_host() if isinstance(data, pj.DeviceArray) else data
        inside = slice(GHOSTS, -GHOSTS)
        return np.array(primitive(Four(*host.reshape(self.cells.shape)[:, inside, inside])))


def at_rest(is_left: Any) -> Any:
    density, pressure = (np.where(is_left, *pair) for pair in zip(sod.LEFT, sod.RIGHT, strict=True))
    return np.array([density, 0 * density, 0 * density, pressure])


def centers(count: int) -> Any:
    return (np.arange(count) + 0.5) / count - 0.5


def shock_tube(policy: raja.Policy, count: int = 400, axis: int = 1) -> Any:
    """Density, velocity and pressure along a tube that is 8 cells wide."""
    is_left = np.tile(centers(count) < 0, (8, 1))
    gas = Flow(policy, at_rest(is_left if axis else is_left.T), 1 / count).run(END)
    return gas[[0, 1 + axis, 3]].take(3, axis=2 - axis)


def tube_error(computed: Any) -> float:
    """The greatest among the mean errors of the three."""
    return float(abs(computed - sod.solution(centers(computed.shape[1]), END)).mean(1).max())


def explosion(policy: raja.Policy, count: int) -> Flow:
    """Sod's two states, inside and outside a circle."""
    return Flow(policy, at_rest(np.hypot(*np.ix_(*[centers(count)] * 2)) < 0.2), 1 / count)


def policies() -> list[raja.Policy]:
    return [raja.seq_exec, raja.parallel_exec, *[raja.cuda_exec(256)] * pj.gpu_available()]


def plot(path: str) -> None:
    from matplotlib import pyplot

    figure, (*panels, picture) = pyplot.subplots(1, 4, figsize=(11, 2.8), layout="constrained")
    policy, fine = policies()[-1], centers(4000)
    computed, exact = shock_tube(policy), sod.solution(fine, END)
    for number, name in enumerate(("Density", "Velocity", "Pressure")):
        panels[number].plot(fine, exact[number], "k", linewidth=0.8, label="Exact", zorder=3)
        panels[number].plot(centers(400), computed[number], ".", markersize=4, label="400 cells")
        panels[number].set(title=f"{name} at t = {END}", xlabel="x")
    panels[0].legend(frameon=False)
    density = explosion(policy, 400).run(0.125)[0]
    figure.colorbar(picture.imshow(density, extent=(-0.5, 0.5, -0.5, 0.5), origin="lower"))
    picture.set(title="Density of an explosion", xlabel="x", ylabel="y")
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", metavar="FILE")
    arguments = parser.parse_args()
    rows = [["Policy", "Mean error along x", "Along y", "Time, s"]]
    for policy in policies():
        start = time.perf_counter()
        errors = [tube_error(shock_tube(policy, axis=axis)) for axis in (1, 0)]
        if not max(errors) < TOLERANCE:
            raise SystemExit(f"{policy} is wrong: its errors are {errors}")
        seconds = time.perf_counter() - start
        rows.append([policy.name, *(f"{error:.2e}" for error in errors), f"{seconds:.2f}"])
    print_table(rows)
    if arguments.plot:
        plot(arguments.plot)


if __name__ == "__main__":
    main()
