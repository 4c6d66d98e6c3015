"""Compares the choices in our machine code with those in the user's."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from .dataflow import FUSED, SEPARATE, Step
from .values import LEVELS


@dataclass
class Comparison:
    wrong: dict[int, bool] = field(default_factory=dict)  # by our line: whether theirs is fused
    doubts: int = 0  # steps on either side for which the other has no like


def _by_label(steps: Sequence[Step], level: int) -> dict[int, list[int]]:
    groups = defaultdict(list)
    for number, step in enumerate(steps):
        groups[step.labels[level]].append(number)
    return groups


def _misplaced(ours: Sequence[Step], theirs: Sequence[Step]) -> dict[int, bool]:
    """Steps with one label, such as a formula that is repeated in several branches, may each be
    decided otherwise. Assemblers keep the order of blocks, so that tells them apart, if no block
    has two decisions."""
    own, other = (
        [list(run) for _, run in itertools.groupby(side, lambda step: step.block)]
        for side in (ours, theirs)
    )
    wanted = [{step.decisions[-1] for step in run} for run in other]
    if [*map(len, own)] != [*map(len, other)] or any(len(each) > 1 for each in wanted):
        return {}
    pairs = ((step, each) for run, each in zip(own, wanted, strict=True) for step in run)
    return {step.line: each != {SEPARATE} for step, each in pairs if step.decisions[-1] not in each}


def compare(ours: Sequence[Step], theirs: Sequence[Step], two_ways: Collection[int]) -> Comparison:
    """Steps are paired by the most detailed label that both sides have. The sums on the lines
    `two_ways` have two products, so their labels must also tell which is which."""
    result = Comparison()
    our_open, their_open = set(range(len(ours))), set(range(len(theirs)))
    for level in reversed(range(LEVELS)):
        their_groups = _by_label(theirs, level)
        for label, our_group in _by_label(ours, level).items():
            their_group = their_groups.get(label, [])
            mine = [ours[n] for n in our_group if n in our_open]
            other = [theirs[n] for n in their_group if n in their_open]
            if not their_group or not (mine or other):
                continue
            wanted = {theirs[n].decisions[level] for n in their_group}
            made = {ours[n].decisions[level] for n in our_group}
            wrong = [step for step in mine if step.decisions[level] not in wanted]
            result.wrong |= {step.line: wanted != {SEPARATE} for step in wrong}
            counts = [Counter(step.decisions[level] for step in side) for side in (mine, other)]
            is_blurred = any(s.line in two_ways and s.decisions[level] == FUSED for s in mine)
            # Where all agree, it does not matter how often either side has unrolled a loop.
            agrees = len(wanted | made) == 1 or counts[0] == counts[1]
            if not agrees and level == LEVELS - 1:
                result.wrong |= _misplaced(mine, other)
            if not wrong and (is_blurred or not agrees):
                continue
            our_open.difference_update(our_group)
            their_open.difference_update(their_group)
    result.doubts = len(our_open) + len(their_open)
    return result
