"""One step of Lagrangian shock hydrodynamics on an unstructured mesh of hexahedra.

An element pushes its corners with an ideal gas's pressure and von Neumann and Richtmyer's
viscosity, and damps its hourglass modes as Flanagan and Belytschko do (1981). Then each node sums
the forces of its elements and moves. Bits 0, 1 and 2 of a corner's number say its side in x, y, z.
"""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

import proteus_py as pj

from .case import Case, Launch, source_beside, spread, unwritten

# Counterclockwise, seen from outside.
FACES = ((0, 4, 6, 2), (1, 3, 7, 5), (0, 1, 5, 4), (2, 6, 7, 3), (0, 2, 3, 1), (4, 5, 7, 6))
MODES = (3, 5, 6, 7)  # xy, xz, yz and xyz


class Gas(NamedTuple):
    gamma: float
    linear: float  # viscosity
    quadratic: float
    hourglass: float


class Vector(NamedTuple):
    x: float
    y: float
    z: float

    def __add__(self, other: Any) -> "Vector":
        return Vector(self.x + other[0], self.y + other[1], self.z + other[2])

    def __sub__(self, other: Any) -> "Vector":
        return Vector(self.x - other[0], self.y - other[1], self.z - other[2])

    def __mul__(self, scale: Any) -> "Vector":
        return Vector(self.x * scale, self.y * scale, self.z * scale)


def dot(a: Any, b: Any) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def cross(a: Vector, b: Vector) -> Vector:
    return Vector(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x)


def sign(mode: int, corner: int) -> float:
    bits = mode & corner
    return -1.0 if (bits ^ bits >> 1 ^ bits >> 2) & 1 else 1.0


@pj.kernel(
    specialize=["gas", "dt", "corners.shape", "x.shape", "v.shape", "forces.shape"], fuse=True
)
def push(
    gas: Gas,
    dt: float,
    corners: pj.Array,
    x: pj.Array,
    v: pj.Array,
    masses: pj.Array,
    energies: pj.Array,
    forces: pj.Array,
    new_energies: pj.Array,
) -> None:
    e = pj.grid(1)
    if e >= corners.shape[1]:
        return
    place, speed, area, damping = pj.local_array((4, 8, 3), pj.f64)
    for c in range(8):
        node = corners[c, e]
        for axis in range(3):
            place[c, axis], speed[c, axis] = x[axis, node], v[axis, node]
            area[c, axis] = damping[c, axis] = 0

    # A corner's area is the gradient of the volume, summed over its three bilinear faces.
    for face in FACES:
        across = Vector(*place[face[2]]) - place[face[0]]
        whole = cross(across, Vector(*place[face[3]]) - place[face[1]])
        for n in (0, 1, 2, 3):
            here, ahead, behind = place[face[n]], place[face[n - 3]], place[face[n - 1]]
            own = cross(Vector(*ahead) - here, Vector(*behind) - here)
            area[face[n]] = (own + whole) * (1 / 12) + area[face[n]]
    volume = swelling = 0.0
    for c in range(8):
        volume += area[c, 0] * (place[c, 0] - place[0, 0])
        swelling += dot(area[c], speed[c])

    mass, energy, over_volume, length = masses[e], energies[e], 1 / volume, math.cbrt(volume)
    density, sound = mass * over_volume, math.sqrt(gas.gamma * (gas.gamma - 1) * energy)
    jump = max(-swelling * over_volume * length, 0)
    stress = density * (
        (gas.gamma - 1) * energy + jump * (gas.linear * sound + gas.quadratic * jump)
    )

    shape = pj.local_array(8, pj.f64)
    for mode in MODES:
        warp = rate = Vector(0.0, 0.0, 0.0)
        for c in range(8):
            warp += Vector(*place[c]) * sign(mode, c)
        for c in range(8):
            shape[c] = sign(mode, c) - dot(area[c], warp) * over_volume
            rate += Vector(*speed[c]) * shape[c]
        for c in range(8):
            damping[c] = rate * shape[c] + damping[c]

    resistance, power = gas.hourglass * density * sound * length * length, 0.0
    for c in range(8):
        force = Vector(*area[c]) * stress - Vector(*damping[c]) * resistance
        forces[c, 0, e], forces[c, 1, e], forces[c, 2, e] = force
        power += dot(force, speed[c])
    new_energies[e] = energy - dt * power / mass


@pj.kernel(specialize=["dt", "touching.shape", "forces.shape", "x.shape", "v.shape"], fuse=True)
def move(
    dt: float,
    touching: pj.Array,  # the element of which a node is each corner, or -1
    forces: pj.Array,
    inertia: pj.Array,
    x: pj.Array,
    v: pj.Array,
    new_x: pj.Array,
    new_v: pj.Array,
) -> None:
    node = pj.grid(1)
    if node >= touching.shape[1]:
        return
    force = Vector(0.0, 0.0, 0.0)
    for c in range(8):
        if (e := touching[c, node]) >= 0:
            force += forces[c, :, e]
    kick = force * (dt / inertia[node])
    for axis in (0, 1, 2):
        speed = v[axis, node] + kick[axis]
        new_v[axis, node], new_x[axis, node] = speed, x[axis, node] + dt * speed


def _element_forces(data: Any, elements: Any) -> Any:
    """By Gauss's rule in the reference cube, which is exact. Axes: corner, direction, element."""
    gas, nodes = data["gas"], data["corners"][:, elements]
    x, v, energy = data["x"][:, nodes], data["v"][:, nodes], data["energies"][elements]
    signs = 2.0 * (np.arange(8)[:, None] >> np.arange(3) & 1) - 1
    area = volume = 0
    for point in itertools.product((-(3**-0.5), 3**-0.5), repeat=3):
        factors = 1 + signs * point
        slopes = signs * factors.prod(1, keepdims=True) / factors / 8
        jacobian = np.einsum("ice,ca->eia", x, slopes)
        size = np.linalg.det(jacobian)
        area += np.einsum("ca,eai,e->cie", slopes, np.linalg.inv(jacobian), size)
        volume += size
    density, sound = (
        data["masses"][elements] / volume,
        np.sqrt(gas.gamma * (gas.gamma - 1) * energy),
    )
    jump = np.maximum(-np.einsum("cie,ice->e", area, v), 0) * volume ** (-2 / 3)
    stress = density * (sound**2 / gas.gamma + gas.linear * sound * jump + gas.quadratic * jump**2)
    modes = np.array([signs[:, axes].prod(1) for axes in ([0, 1], [0, 2], [1, 2], [0, 1, 2])])
    shapes = modes[..., None] - np.einsum("cie,ide,md->mce", area, x, modes) / volume
    damping = np.einsum("mce,mde,ide->cie", shapes, shapes, v)
    return stress * area - gas.hourglass * density * sound * volume ** (2 / 3) * damping


def reference(data: Any, picked: Any) -> dict[str, Any]:
    """For the elements and the nodes with these numbers."""
    dt, own = data["dt"], data["v"][:, data["corners"][:, picked]]
    power = np.einsum("cie,ice->e", _element_forces(data, picked), own)
    touching = data["touching"][:, picked]
    force = sum(_element_forces(data, e)[c] * (e >= 0) for c, e in enumerate(touching))
    speed = data["v"][:, picked] + dt * force / data["inertia"][picked]
    return {
        "new_energies": data["energies"][picked] - dt * power / data["masses"][picked],
        "new_v": speed,
        "new_x": data["x"][:, picked] + dt * speed,
    }


def case(small: bool = False) -> Case:
    side, random = 5 if small else 128, np.random.default_rng(0)
    elements, nodes = side**3, (side + 1) ** 3
    numbers = np.arange(nodes, dtype=np.int32).reshape((side + 1,) * 3)
    offsets = itertools.product((0, 1), repeat=3)
    corners = np.array([numbers[k:, j:, i:][:side, :side, :side].ravel() for k, j, i in offsets])
    touching = np.full((8, nodes), -1, np.int32)
    np.put_along_axis(touching, corners, np.arange(elements), 1)
    x = np.indices(numbers.shape)[::-1].reshape(3, -1) + random.uniform(-0.2, 0.2, (3, nodes))
    data = {
        "gas": Gas(1.4, 0.5, 2.0, 0.03),
        "dt": 0.1,
        "corners": corners,
        "touching": touching,
        "x": x,
        "v": random.uniform(-0.5, 0.5, x.shape),
        "inertia": random.uniform(1, 2, nodes),
        "masses": random.uniform(1, 2, elements),
        "energies": random.uniform(1, 2, elements),
        "forces": unwritten(8, 3, elements),
        "new_energies": unwritten(elements),
        "new_x": unwritten(3, nodes),
        "new_v": unwritten(3, nodes),
        "elements": elements,
        "nodes": nodes,
    }
    sample = spread(elements, 500)
    return Case(
        "Hexahedral hydrodynamics",
        source_beside(__file__),
        (Launch.over(push, (elements,), (128,)), Launch.over(move, (nodes,), (256,))),
        data,
        lambda: reference(data, sample[1]),
        sample,
    )
