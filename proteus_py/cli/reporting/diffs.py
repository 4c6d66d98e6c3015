"""The diffs of a report. Their texts come from the cache entries that the stats name."""

import re
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from ...core.candidate import GENERIC
from ...core.config import settings
from ...core.errors import CacheError, ProteusError
from ...inspection.stages import Texts
from ...inspection.stored import cache_folders, find_entry
from .merging import Data

_MOST_LINES = 4000  # of one diff


def _worthiest(rows: Sequence[Data]) -> list[int]:
    """Each kernel's first comes before any kernel's second. `rows` are in order of weight."""
    seen: Counter[int] = Counter()
    ranked = []
    for number, row in enumerate(rows):
        if row["candidate"] != GENERIC and re.fullmatch("[0-9a-f]{64}", row["key"]):
            seen[row["kernel"]] += 1
            ranked.append((seen[row["kernel"]], number))
    return [number for _, number in sorted(ranked)]


def _stage(texts: Texts, stage: str) -> Data:
    try:
        diff = texts.diff(stage)
    except ProteusError as error:
        return {"stage": stage, "problem": str(error)}
    lines = [(before, after, int(changed)) for before, after, changed in diff.rows[:_MOST_LINES]]
    operations = [(name, *counts) for name, counts in diff.operations.items()]
    more = len(diff.rows) - len(lines)
    return {"stage": stage, "lines": lines, "more": more, "operations": operations}


def diffs_for(rows: Sequence[Data], caches: Sequence[str], most: int) -> list[Data]:
    folders = list(dict.fromkeys([*caches, *cache_folders()]))

    def diffs(number: int) -> Data:
        try:
            texts = find_entry(rows[number]["key"], folders).texts
        except CacheError as error:
            return {"row": number, "stages": [], "problem": str(error)}
        return {"row": number, "stages": [_stage(texts, stage) for stage in texts.stages]}

    with ThreadPoolExecutor(settings().compile_threads) as pool:
        return list(pool.map(diffs, _worthiest(rows)[:most]))
