"""Batched small matrices: a Kalman filter in each thread, all with one model.

The model's matrices are tables, whose sizes and zeros are known only at run time. The readings'
errors are independent, so they are taken in one at a time.
"""

from typing import Any

import numpy as np

import proteus_py as pj

from .case import Case, Launch, source_beside, spread, unwritten

MOST_STATES = 12
TABLES = ("motion", "drift", "sensors", "noise")
SHAPES = ("readings.shape", "priors.shape", "means.shape", "covariances.shape")


def dot(row: pj.Array, vector: pj.Array) -> float:
    total = 0.0
    for k in range(len(row)):
        if row[k] != 0:
            total += row[k] * vector[k]
    return total


@pj.kernel(specialize=[*TABLES, *SHAPES], fuse=True)
def kalman(
    motion: pj.Array,
    drift: pj.Array,  # the covariance that a step adds
    sensors: pj.Array,
    noise: pj.Array,  # the variance of each sensor
    readings: pj.Array,
    priors: pj.Array,  # the variance of each state at the start
    means: pj.Array,
    covariances: pj.Array,
) -> None:
    b, n = pj.grid(1), len(motion)
    if b >= readings.shape[2]:
        return
    x, work = pj.local_array(MOST_STATES, pj.f32), pj.local_array(MOST_STATES, pj.f32)
    p = pj.local_array((MOST_STATES, MOST_STATES), pj.f32)
    moved = pj.local_array((MOST_STATES, MOST_STATES), pj.f32)
    for i in range(n):
        x[i] = 0
        for j in range(n):
            p[i, j] = priors[i, b] if i == j else 0
    for step in range(len(readings)):
        for i in range(n):
            work[i] = dot(motion[i], x)
            for j in range(n):
                moved[i, j] = dot(motion[i], p[j])
        for i in range(n):
            x[i] = work[i]
            for j in range(i + 1):
                p[i, j] = p[j, i] = dot(motion[j], moved[i]) + drift[i, j]
        for s in range(len(sensors)):
            for i in range(n):
                work[i] = dot(sensors[s], p[i])
            over_variance = 1 / (dot(sensors[s], work) + noise[s])
            surprise = readings[step, s, b] - dot(sensors[s], x)
            for i in range(n):
                gain = work[i] * over_variance
                x[i] += gain * surprise
                for j in range(i + 1):
                    p[i, j] = p[j, i] = p[i, j] - gain * work[j]
    for i in range(n):
        means[i, b] = x[i]
        for j in range(n):
            covariances[i, j, b] = p[i, j]


def reference(model: list[Any], readings: Any, priors: Any) -> dict[str, Any]:
    """In float64, with all sensors of a step at once."""
    motion, drift, sensors, noise = (table.astype(float) for table in model)
    x, p = np.zeros((*priors.T.shape, 1)), priors.T[:, None] * np.eye(len(motion))
    for reading in readings:
        x, p = motion @ x, motion @ p @ motion.T + drift
        gain = p @ sensors.T @ np.linalg.inv(sensors @ p @ sensors.T + np.diag(noise))
        x, p = x + gain @ (reading.T[..., None] - sensors @ x), p - gain @ sensors @ p
    return {"means": x[..., 0].T, "covariances": p.transpose(1, 2, 0)}


def case(small: bool = False) -> Case:
    """Position and velocity in three dimensions, in a steady turn, seen by tilted sensors."""
    count, steps, dt, turn = 100 if small else 1 << 19, 16, 0.1, 0.05
    motion = np.kron([[1, dt], [0, 1]], np.eye(3))
    motion[3:5, 3:5] = [[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]
    drift = np.kron([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]], np.eye(3))
    sensors = np.pad([[0.8, 0.6, 0], [-0.6, 0.8, 0], [0, 0.28, 0.96]], ((0, 0), (0, 3)))
    model = [np.float32(table) for table in (motion, drift, sensors, [0.2, 0.3, 0.5])]
    random, sample = np.random.default_rng(0), spread(count, 500)
    readings = random.random((steps, 3, count), np.float32)
    priors = 1 + random.random((6, count), np.float32)
    return Case(
        "Batched Kalman filters",
        source_beside(__file__),
        (Launch.over(kalman, (count,), (128,)),),
        {
            **dict(zip(TABLES, model, strict=True)),
            "readings": readings,
            "priors": priors,
            "means": unwritten(6, count, dtype=np.float32),
            "covariances": unwritten(6, 6, count, dtype=np.float32),
            "n": 6,
            "sensor_count": 3,
            "steps": steps,
            "count": count,
        },
        lambda: reference(model, readings[sample], priors[sample]),
        sample,
        tolerance=1e-4,
        tables=TABLES,
        sizes=("n", "sensor_count"),
    )
