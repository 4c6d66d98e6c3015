"""The advice of a report. Each kernel's is that of the process which launched it most."""

from collections.abc import Sequence

from ...inspection.advice.findings import advice_from
from ...inspection.advice.subjects import Whereabouts
from ...inspection.advice.wording import gain_sentence, paragraphs
from ...inspection.snapshot import ArgumentStats
from ...inspection.text_table import cut
from .merging import Data

_MOST_KERNELS = 50  # each may take a compile


def _argument(record: Data) -> ArgumentStats:
    counts = int(record["values"] or 0) or None, int(record["watched"] or 0)
    about = record["name"], record["kind"], record["first"]
    return ArgumentStats(*about, *counts, record["folded_by"] or None)


def advice_for(kernels: Sequence[Data], caches: Sequence[str]) -> list[Data]:
    """The greatest gain comes first. Each kernel's `busiest` is taken out of it."""
    records = [kernel.pop("busiest") for kernel in kernels]
    watched = [number for number, record in enumerate(records) if record["arguments"]]
    found = []
    for number in sorted(watched, key=lambda n: -kernels[n]["launches"])[:_MOST_KERNELS]:
        record = records[number]
        builds = sorted(record["specializations"], key=lambda each: -(each["launches"] or 0))
        arguments, keys = [*map(_argument, record["arguments"])], [each["key"] for each in builds]
        places = Whereabouts(keys, caches, record["program"])
        advice = advice_from(kernels[number]["name"], record["language"], arguments, places)
        if told := paragraphs(advice):
            gain = advice.is_worthwhile and gain_sentence(advice, f"`{cut(advice.kernel, 60)}`")
            found.append((-advice.speedup, number, {"paragraphs": told, "gain": gain}))
    return [{"kernel": number, **own} for _, number, own in sorted(found)]
