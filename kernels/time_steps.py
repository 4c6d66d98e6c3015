"""Steps of several short loops, written for `proteus_py.raja` as an application would."""

from typing import Any

from proteus_py import raja


def chain(policy: raja.Policy, dt: float, x: Any, v: Any, force: Any, energy: Any) -> Any:
    """A leapfrog step of damped oscillators. Returns the reducer of their energy."""
    points, total = range(len(x)), raja.ReduceSum(0.0)

    def drift(i: int) -> None:
        x[i] += dt * v[i]

    def pull(i: int) -> None:
        force[i] = -x[i]

    def kick(i: int) -> None:
        v[i] += dt * force[i]

    def damp(i: int) -> None:
        v[i] *= 1 - dt * dt

    def weigh(i: int) -> None:
        energy[i] = (x[i] * x[i] + v[i] * v[i]) / 2

    def add_up(i: int) -> None:
        total.add(energy[i])

    for body in (drift, pull, kick, damp, weigh, add_up):
        raja.forall(policy, points, body)
    return total


class ConjugateGradients:
    """Solves (2 + shift) x[i] - x[i - 1] - x[i + 1] = b[i], with x = 0 at both ends."""

    def __init__(self, policy: raja.Policy, place: Any, b: Any, shift: float) -> None:
        self.policy, self.diagonal, self.inside = policy, 2 + shift, range(1, len(b) - 1)
        self.x, self.q, self.r, self.p = place(0 * b), place(0 * b), place(b), place(b)
        self.residual = float(b[1:-1] @ b[1:-1])

    def dot(self, a: Any, b: Any) -> float:
        total = raja.ReduceSum(0.0)
        raja.forall(self.policy, self.inside, lambda i: total.add(a[i] * b[i]))
        return float(total.get())

    def axpy(self, scale: float, a: Any, b: Any) -> None:
        def add(i: int) -> None:
            b[i] += scale * a[i]

        raja.forall(self.policy, self.inside, add)

    def step(self) -> None:
        p, q, r, diagonal = self.p, self.q, self.r, self.diagonal

        def multiply(i: int) -> None:
            q[i] = diagonal * p[i] - p[i - 1] - p[i + 1]

        def turn(i: int) -> None:
            p[i] = r[i] + beta * p[i]

        raja.forall(self.policy, self.inside, multiply)
        alpha = self.residual / self.dot(p, q)
        self.axpy(alpha, p, self.x)
        self.axpy(-alpha, q, r)
        before, self.residual = self.residual, self.dot(r, r)
        beta = self.residual / before
        raja.forall(self.policy, self.inside, turn)


def pack(policy: raja.Policy, messages: list[tuple[Any, Any, Any]]) -> None:
    """Each message is a field, the indices of a halo in it, and the buffer that they go to."""
    for field, halo, buffer in messages:

        def copy(i: int) -> None:
            buffer[i] = field[halo[i]]  # noqa: B023

        raja.forall(policy, range(len(halo)), copy)
