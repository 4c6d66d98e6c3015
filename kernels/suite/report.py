"""Turns times into a table, with the geometric means of their ratios."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

Times = Mapping[str, Mapping[str, float]]  # seconds, by row and by rival


@dataclass(frozen=True)
class Part:
    title: str
    unit: str
    ratios: tuple[tuple[str, str], ...]  # each divides a peer's time by a rival's


def speedups(times: Times, peer: str, rival: str) -> dict[str, float]:
    return {row: own[peer] / own[rival] for row, own in times.items()}


def table(part: Part, times: Times, groups: Mapping[str, Sequence[str]]) -> list[list[str]]:
    """A group has a mean only if all its rows were measured."""
    rivals, scale = list(next(iter(times.values()))), {"ms": 1e3, "s": 1}[part.unit]
    ratios = [speedups(times, *pair) for pair in part.ratios]
    rows = [[f"{part.title}, {part.unit}", *rivals, *map(" ÷ ".join, part.ratios)]]
    for row, own in times.items():
        figures = (f"{scale * own[rival]:#.4g}".rstrip(".") for rival in rivals)
        rows.append([row, *figures, *(f"{ratio[row]:.2f}" for ratio in ratios)])
    for group, members in {**groups, f"all {len(times)}": list(times)}.items():
        if len(members) > 1 and set(members) <= set(times):
            means = (geometric_mean(ratio[row] for row in members) for ratio in ratios)
            rows.append(
                [f"Geometric mean, {group}", *[""] * len(rivals), *map("{:.2f}".format, means)]
            )
    return rows
