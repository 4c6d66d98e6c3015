"""Carries out `proteus-py tune`: runs a program until each of its kernels has a winner. On request
it then runs it again with what the advice would fold, to measure that."""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ..core.candidate import GENERIC
from ..core.config import environment_for
from ..core.errors import LaunchError
from ..inspection.advice.findings import Advice, advice_for, with_measurement
from ..inspection.advice.wording import sentences
from ..inspection.choices import Choice
from ..inspection.counters import TRIAL_VARIABLE, constants_line
from ..inspection.names import HELPERS
from ..inspection.snapshot import KernelStats
from ..inspection.stats import Stats, stats_in
from ..inspection.text_table import printable, text_table

_Kernels = dict[str, KernelStats]


def _say(text: str) -> None:
    print(printable(f"proteus-py: {text}"), file=sys.stderr)


def _choices(kernels: _Kernels) -> list[tuple[str, Choice]]:
    return [(name, choice) for name, kernel in kernels.items() for choice in kernel.choices]


def _unsettled(kernels: _Kernels) -> list[tuple[str, str]]:
    return [(name, constants_line(c.values)) for name, c in _choices(kernels) if not c.settled]


def _speedup(choice: Choice) -> float | None:
    own, generic = (choice.seconds.get(name) for name in (choice.winner, GENERIC))
    return generic / own if own and generic else None


class _Program:
    def __init__(self, command: list[str], folder: str, most_runs: int) -> None:
        self._command, self._folder, self._most_runs = command, Path(folder), most_runs
        self._runs, self._start = 0, None
        self.stats: dict[str, Stats] = {}  # the latest that each kernel was in
        with contextlib.suppress(OSError):  # each run reads a redirected file from the same place
            self._start = os.lseek(0, 0, os.SEEK_CUR)

    def _run(self, trials: dict[str, list[str]]) -> _Kernels:
        name = self._command[0]
        variables = environment_for(jit="tune", candidate=None, stats_file=self._folder / "s.json")
        if self._start is not None:
            os.lseek(0, self._start, os.SEEK_SET)
        try:
            variables[TRIAL_VARIABLE] = json.dumps(trials)
            status = subprocess.run(self._command, env=variables).returncode
        except OSError as error:
            raise LaunchError(f"cannot run {name}: {error.strerror}") from None
        if status:
            raise LaunchError(f"{name} ended with status {status}, so tuning stops")
        kernels: _Kernels = {}
        for path in sorted(self._folder.glob("*.json")):  # a library in Python writes a second one
            with contextlib.suppress(OSError, ValueError):
                # Of several processes the last to end writes, perhaps over a longer text.
                document, _ = json.JSONDecoder().raw_decode(path.read_text(errors="replace"))
                stats = stats_in(document)
                kernels |= stats.kernels
                self.stats |= dict.fromkeys(stats.kernels, stats)
            path.unlink()
        if not _choices(kernels):
            raise LaunchError(
                f"{name} left nothing to tune: it has to launch a kernel, exit normally, "
                "and leave the settings jit, candidate and stats_file alone"
            )
        return kernels

    def settle(self, trials: dict[str, list[str]]) -> tuple[_Kernels, str]:
        """The stats of the last run, and what would help the choices that are still open."""
        before: list[tuple[str, str]] = []
        for _ in range(self._most_runs):
            kernels, self._runs = self._run(trials), self._runs + 1
            unsettled, count = _unsettled(kernels), len(_choices(kernels))
            _say(f"after run {self._runs}, {count - len(unsettled)} of {count} choices are made.")
            if before and unsettled and not set(before) & set(unsettled):
                return (
                    kernels,
                    "their constants differ from run to run, so they are better not folded",
                )
            if not (before := unsettled):
                break
        return kernels, "run this again, or raise --runs"


def _table(kernels: _Kernels) -> str:
    rows = [["kernel", "winner", "µs", "speed-up", "constants"]]
    for name, choice in _choices(kernels):
        seconds, speedup = choice.seconds.get(choice.winner), _speedup(choice)
        winner = choice.winner + ("" if choice.settled else " (so far)")
        times = f"{1e6 * seconds:.1f}" if seconds else "", f"{speedup:.2f}" if speedup else ""
        rows += [[name, winner, *times, constants_line(choice.values)]] * (name != HELPERS)
    return text_table(rows)


def _overall(kernel: KernelStats) -> float:
    """Against the generic code of the same run, so that a busy machine cancels out."""
    return statistics.geometric_mean([_speedup(choice) or 1 for choice in kernel.choices])


def _is_python(advice: Advice) -> bool:
    return advice.language in ("python", "loaded", "raja")


def _can_be_tried(advice: Advice) -> bool:
    """Native code would have to be built again, and an array on a GPU be passed from the host."""
    is_open = bool(advice.fold) and not advice.measured_speedup
    return _is_python(advice) and is_open and all(each.argument.values for each in advice.fold)


def _measured(program: _Program, before: _Kernels, advised: list[Advice]) -> Iterator[Advice]:
    trials = {a.kernel: a.names for a in advised if _can_be_tried(a)}
    after: _Kernels = {}
    if trials:
        _say(
            f"running the program again, to measure what folding more gains in {', '.join(trials)}."
        )
        try:
            after, _ = program.settle(trials)
        except LaunchError as error:
            _say(f"the advice was not measured, because {error}.")
    for each in advised:
        tried = after.get(each.kernel) if each.kernel in trials else None
        is_known = tried and tried.choices and before[each.kernel].choices
        if tried and is_known and all(choice.settled for choice in tried.choices):
            each = with_measurement(each, _overall(tried) / _overall(before[each.kernel]))
        yield each


def tune(command: list[str], most_runs: int, measures_advice: bool) -> None:
    with tempfile.TemporaryDirectory(prefix="proteus-py-") as folder:
        program = _Program(command, folder, most_runs)
        kernels, remedy = program.settle({})
        print(_table(kernels), flush=True)  # a trial may take long, or be interrupted
        advised = [advice_for(name, program.stats[name]) for name in kernels]
        if measures_advice and not _unsettled(kernels):
            advised = list(_measured(program, kernels, advised))
    for each in advised:
        if told := sentences(each):
            print(
                "",
                *map(printable, [f"Advice for {each.kernel}:", *(f"  {s}" for s in told)]),
                sep="\n",
            )
    if not measures_advice and any(_can_be_tried(a) and a.is_worthwhile for a in advised):
        print("\nTo measure the gain, use `proteus-py tune --trial`, which runs the program again.")
    if any(not _is_python(a) and a.is_worthwhile for a in advised):
        print("\nTo measure the gain of native code, follow the advice, rebuild, and tune again.")
    if unsettled := _unsettled(kernels):
        raise LaunchError(
            f"{len(unsettled)} of {len(_choices(kernels))} choices are not made yet; {remedy}"
        )
