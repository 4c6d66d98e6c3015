"""What `proteus-py run` says once its program has ended. runtime/run/summary.c leaves the files."""

import contextlib
import json
import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgpack

from ..core.candidate import GENERIC
from ..core.demangling import kernel_name
from ..core.errors import ProteusError
from ..inspection.tables import duration
from ..inspection.text_table import cut, printable, sentence, text_table

_MOST_ROWS, _WIDEST = 10, 40
_HEADING = "these kernels took the most time on the GPU."
_NOTHING = (
    "no CUDA kernel was seen. The program has to launch one through CUDA 12 or later, and then end "
    "normally. Kernels of NVIDIA's libraries count only with --vendors."
)
_FINISHING = "The next run carries on from here, and a run with --tune finishes the job"
_NAMING = "To fold more, annotate the arguments that stay the same, and build with proteus-cc"
_HELP = {
    "brief": "it ran too briefly to repay a compile. A longer run, or --tune, would compile it",
    "compiling": f"it was still being compiled when the program ended. {_FINISHING}",
    "measuring": f"its specialized code was still being timed when the program ended. {_FINISHING}",
    "lost": f"no specialized code was faster than the program's own. {_NAMING}",
    "changing": f"its arguments keep changing, so they could not be folded. {_NAMING}",
    "unsuitable": "it is launched in a way that cannot be specialized",
    "pinned": "the variable PROTEUS_CANDIDATE asks for the program's own code",
}


@dataclass
class _Kernel:
    launches: int = 0
    seconds: float = 0.0
    was_taken_up: bool = False
    has_stats: bool = False
    problem: str = ""
    choices: list[dict[str, Any]] = field(default_factory=list)
    fallbacks: dict[str, int] = field(default_factory=lambda: defaultdict(int))

    @property
    def choice(self) -> dict[str, Any]:
        """The one with the longest launches."""
        return max(self.choices, key=lambda each: each["seconds"].get(GENERIC, 0), default={})

    @property
    def why_not(self) -> str:
        if self.choice.get("winner", GENERIC) != GENERIC:
            return ""
        if self.problem or not self.was_taken_up:
            return self.problem or _HELP["brief"]
        if not self.has_stats:
            return _HELP["compiling"]
        reason = max(self.fallbacks, key=self.fallbacks.__getitem__, default="")
        if self.choice.get("settled") and reason != "race":
            reason = "lost"
        return _HELP.get(reason) or str(self.choice.get("reason", ""))


def _kernels(folder: Path) -> dict[str, _Kernel]:
    """A process that was killed while it wrote may have left part of a file."""
    found: dict[str, _Kernel] = defaultdict(_Kernel)
    for path in folder.glob("*.kernels"):
        with contextlib.suppress(ValueError):
            for symbol, launches, seconds, was_taken_up, problem in msgpack.unpackb(
                path.read_bytes()
            ):
                kernel = found[kernel_name(symbol.decode("latin-1"))]
                kernel.launches += launches
                kernel.seconds += seconds
                kernel.was_taken_up |= bool(was_taken_up)
                kernel.problem = kernel.problem or (problem or b"").decode(errors="replace")
    for path in folder.glob("*.json"):
        with contextlib.suppress(ValueError):
            _add_stats(found, json.loads(path.read_text(errors="replace")))
    for each in (each for each in found.values() if each.choice and not each.seconds):
        each.seconds = each.launches * each.choice["seconds"].get(each.choice["winner"], 0)
    return found


def _add_stats(found: dict[str, _Kernel], stats: dict[str, Any]) -> None:
    for name, own in stats["kernels"].items():
        if name not in found:  # proteus-cc has built it
            found[name] = _Kernel(own["launches"], was_taken_up=True)
        found[name].has_stats = True
        found[name].choices += own["choices"]
        for reason, count in own["fallback_reasons"].items():
            found[name].fallbacks[reason] += count
    for event in stats["events"]:
        if event["kind"] == "failure" and event["kernel"] in found:
            found[event["kernel"]].problem = " ".join(event["text"].split())


def _row(name: str, kernel: _Kernel, notes: list[str]) -> list[str]:
    choice, note = kernel.choice, ""
    own, generic = (choice.get("seconds", {}).get(n) for n in (choice.get("winner"), GENERIC))
    if why_not := kernel.why_not:
        notes += [why_not] * (why_not not in notes)
        note = f"its own ({notes.index(why_not) + 1})"
    return [
        cut(name, _WIDEST),
        note or choice.get("winner", "specialized"),
        "" if note else cut(choice.get("constants", ""), _WIDEST),
        str(kernel.launches),
        duration(kernel.seconds) if kernel.seconds else "",
        f"{generic / own:.2f}" if own and generic and not note else "",
    ]


def _lines(kernels: dict[str, _Kernel]) -> Iterator[str]:
    ranked = sorted(kernels.items(), key=lambda each: -each[1].seconds)
    notes: list[str] = []
    rows = [_row(name, kernel, notes) for name, kernel in ranked[:_MOST_ROWS]]
    heads = ["kernel", "code that ran", "constants", "launches", "GPU time", "speed-up"]
    yield text_table([heads, *rows], 3)
    if rest := ranked[_MOST_ROWS:]:
        took = duration(sum(each.seconds for _, each in rest))
        yield f"The table leaves out {len(rest)} more, which took {took} in all."
    for number, note in enumerate(notes, 1):
        text = printable(f"({number}) {sentence(note)}")
        yield textwrap.fill(text, 100, subsequent_indent="    ", break_on_hyphens=False)


def sum_up(folder: str, is_quiet: bool, report: str | None) -> None:
    """Nothing that goes wrong here may change the program's exit status."""
    kernels = _kernels(Path(folder))
    with contextlib.suppress(OSError):
        if not is_quiet or not kernels:
            told = "\n".join([_HEADING, *_lines(kernels)]) if kernels else _NOTHING
            print(f"proteus-py: {told}", file=sys.stderr)
        if report and kernels:
            from .report import write_report

            try:
                print(f"proteus-py: {write_report([folder], report)}", file=sys.stderr)
            except ProteusError as error:
                print(printable(f"proteus-py: {error}"), file=sys.stderr)
