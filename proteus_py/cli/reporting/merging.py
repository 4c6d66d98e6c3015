"""Adds up the stats of many processes, a file at a time, into the data of the page."""

import heapq
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from ...core.candidate import FOLDED, GENERIC
from ...core.errors import ConfigError
from ...inspection.explanations import REASONS
from ...inspection.names import HELPERS
from ...inspection.snapshot import COUNTS
from ..progress import progress
from .reading import FIGURES, read_stats

Data = dict[str, Any]

# The page lists no more than these, the weightiest first. Its totals count everything.
MOST_ROWS, MOST_EVENTS = 10_000, 60_000

_SHOWN = ("key", "target", "candidate", "constants", "block", "grid", "stages", *FIGURES)
_ERRORS_SHOWN = 5
_LONGEST_TEXT = 400


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value]
    return statistics.median(known) if known else None


def _sum_of_known(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


class _Specialization:
    def __init__(self, kernel: int, record: Data) -> None:
        self.data = {name: record[name] for name in _SHOWN}
        self.data |= {"kernel": kernel, "compile_seconds": record["compile_seconds"]}
        self.data |= {"cause": "", "changes": [], "launches": 0, "cost": 0, "gain": None}
        self._origins: Counter[str] = Counter()
        self._times: list[tuple[float | None, float | None]] = []

    def add(self, record: Data) -> None:
        data, launches = self.data, record["launches"] or 0
        self._origins[record["origin"]] += 1
        self._times.append((own := record["seconds"], generic := record["generic_seconds"]))
        data["launches"] += launches
        if record["origin"] == "compiled":
            data["cost"] += record["compile_seconds"] or 0
        if own and generic and record["candidate"] != GENERIC:
            data["gain"] = (data["gain"] or 0) + launches * (generic - own)
        if record["cause"] and not data["cause"]:
            data |= {"cause": record["cause"], "changes": record["changes"]}

    def finished(self) -> Data:
        own, generic = map(_median, zip(*self._times, strict=True))
        return self.data | {"origins": self._origins, "seconds": own, "generic_seconds": generic}


class _Kernel:
    def __init__(self, number: int) -> None:
        self.number = number
        self.counts = dict.fromkeys(COUNTS, 0)
        self.specializations: dict[object, _Specialization] = {}
        self.choices = defaultdict[object, list[Data]](list)
        self.fallback_reasons: Counter[str] = Counter()
        self.changed: Counter[str] = Counter()  # how many compiles each name was a cause of
        self.rivals = 0  # compiles of one more candidate for the same values
        self.busiest: Data = {}  # its record in the process that launched it most

    def add(self, record: Data) -> None:
        for name in COUNTS:
            self.counts[name] += record[name] or 0
        if not self.busiest or (record["launches"] or 0) > (self.busiest["launches"] or 0):
            self.busiest = record
        self.fallback_reasons.update({r: n for r, n in record["fallback_reasons"].items() if n})
        for each in record["specializations"]:
            key = each["key"] or (each["target"], each["candidate"], *each["constants"].items())
            if key not in self.specializations:
                self.specializations[key] = _Specialization(self.number, each)
            self.specializations[key].add(each)
            changed = {change["name"] or change["kind"] for change in each["changes"]}
            if changed and (each["candidate"] not in (GENERIC, FOLDED) or "candidate" in changed):
                self.rivals += 1
            else:
                self.changed.update(sorted(changed))
        for choice in record["choices"]:
            self.choices[choice["constants"], choice["winner"], choice["settled"]].append(choice)

    def finished(self, name: str, rows: Sequence[Data]) -> Data:
        special = [row for row in rows if row["candidate"] != GENERIC]
        timed = [row for row in special if row["gain"] is not None]
        own = sum(row["launches"] * row["seconds"] for row in timed)
        generic = sum(row["launches"] * row["generic_seconds"] for row in timed)
        return self.counts | {
            "name": name,
            "specializations": len(special),
            "folds": list({constant: None for row in special for constant in row["constants"]}),
            "targets": sorted({row["target"] for row in rows}),
            "gain": _sum_of_known(row["gain"] for row in special),
            "speedup": generic / own if own else None,
            "is_ours": name == HELPERS,
            "arguments": self.busiest["arguments"],
            "busiest": self.busiest,
            "rivals": self.rivals,
            "changed": self.changed.most_common(),
            "fallback_reasons": self.fallback_reasons.most_common(),
        }


def _choice(kernel: int, alike: Sequence[Data]) -> Data:
    names = {name: None for choice in alike for name in choice["seconds"]}
    seconds = {name: _median(choice["seconds"].get(name) for choice in alike) for name in names}
    return alike[0] | {"kernel": kernel, "processes": len(alike), "seconds": seconds}


def _merge(alike: Sequence[Data]) -> Data:
    counts = {name: sum(each[name] or 0 for each in alike) for name in ("runs", "separate_runs")}
    times = {n: _median(each[n] for each in alike) for n in ("seconds", "separate_seconds")}
    return alike[0] | counts | times


class _Run:
    def __init__(self) -> None:
        self.kernels: dict[str, _Kernel] = {}
        self.processes: dict[object, Data] = {}
        self.caches: dict[str, None] = {}
        self.merges = defaultdict[object, list[Data]](list)
        self.dropped: Counter[str] = Counter()
        self.events: list[tuple[Any, ...]] = []  # a heap, with the least telling on top

    def _process(self, path: str, stats: Data) -> Data:
        """Python and a library in it write a file each."""
        about = stats["process"]
        new = {**about, "number": len(self.processes), "file": path, "runtimes": [], "releases": []}
        process = self.processes.setdefault(about["id"] or path, new | dict.fromkeys(COUNTS, 0))
        for name, value in ("runtimes", stats["runtime"]), ("releases", stats["release"]):
            process[name] += [value] if value and value not in process[name] else []
        return process

    def add(self, path: str, stats: Data) -> None:
        process = self._process(path, stats)
        program = stats["process"]["program"] * (stats["runtime"] == "native")
        for name, record in stats["kernels"].items():
            record["program"] = program
            if name == HELPERS:  # their counts are enough to make the totals add up
                record |= {"specializations": [], "choices": []}
            self.kernels.setdefault(name, _Kernel(len(self.kernels))).add(record)
            for count in COUNTS:
                process[count] += record[count] or 0
        for each in stats["merges"]:
            self.merges[each["how"], each["limit"], *each["loops"]].append(each)
        self.caches |= dict.fromkeys(stats["caches"])
        self.dropped.update({name: count or 0 for name, count in stats["dropped"].items()})
        for event in stats["events"]:
            start = (stats["process"]["started"] or 0) + (event["start"] or 0)
            weight = event["kind"] in ("failure", "unfolded"), event["seconds"] or 0
            texts = event["kind"], event["kernel"], event["text"][:_LONGEST_TEXT]
            heapq.heappush(self.events, (*weight, start, process["number"], *texts))
            if len(self.events) > MOST_EVENTS:
                heapq.heappop(self.events)
                self.dropped["events"] += 1

    def _timeline(self) -> Data:
        """Texts are given by number, since every rank has much the same."""
        origin = min((p["started"] for p in self.processes.values() if p["started"]), default=0)
        for process in self.processes.values():
            process["start"] = max((process["started"] or 0) - origin, 0)
        texts: dict[str, int] = {}
        events = [
            [round(start - origin * (start >= origin), 6), round(seconds, 6), process]
            + [texts.setdefault(text, len(texts)) for text in named]
            for _, seconds, start, process, *named in sorted(self.events, key=lambda e: e[2])
        ]
        return {"started": origin, "events": events, "texts": list(texts)}

    def finished(self) -> Data:
        kernels, rows, choices = [], list[Data](), list[Data]()
        for name, kernel in self.kernels.items():
            rows += (own := [each.finished() for each in kernel.specializations.values()])
            kernels.append(kernel.finished(name, own))
            choices += (_choice(kernel.number, alike) for alike in kernel.choices.values())
        totals = {name: sum(k[name] for k in kernels) for name in (*COUNTS, "specializations")}
        totals["gain"] = _sum_of_known(kernel["gain"] for kernel in kernels)
        rows.sort(key=lambda row: (not row["launches"], -abs(row["gain"] or 0) - row["cost"]))
        self.dropped["specializations"] += len(rows[MOST_ROWS:])
        self.dropped["choices"] += len(choices[MOST_ROWS:])
        merges = sorted(map(_merge, self.merges.values()), key=lambda each: -each["runs"])
        self.dropped["merges"] += len(merges[MOST_ROWS:])
        return {
            "totals": totals,
            "kernels": kernels,
            "specializations": rows[:MOST_ROWS],
            "choices": choices[:MOST_ROWS],
            "merges": merges[:MOST_ROWS],
            **self._timeline(),
            "processes": list(self.processes.values()),
            "dropped": self.dropped,
            "reasons": list(REASONS.items()),
            "caches": list(self.caches),
        }


def merge(files: Sequence[str]) -> Data:
    """Files that cannot be read are left out and named in `problems`, unless all are."""
    run, problems, show = _Run(), [], progress("reading")
    for done, path in enumerate(files, 1):
        try:
            run.add(path, read_stats(path))
        except ConfigError as error:
            problems.append(str(error))
        show(done, len(files))
    if len(problems) == len(files):
        raise ConfigError("\n".join(problems[:_ERRORS_SHOWN]))
    return run.finished() | {"problems": problems}
