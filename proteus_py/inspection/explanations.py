"""A `Stats` in words: why each compile and each fallback came about."""

from collections.abc import Iterator

from ..core.candidate import FOLDED
from ..core.errors import ConfigError
from .counters import constants_line
from .snapshot import KernelStats, Snapshot, SpecializationStats
from .tables import Text, duration
from .text_table import printable

_REASONS = {
    "compiling": "the specialization was still being compiled",
    "brief": "the kernel had not run long enough to repay a compile",
    "measuring": "it was being timed against the specializations",
    "lost": "no specialization was faster",
    "pinned": "the setting `candidate` asks for it",
    "changing": "the folded values keep changing",
    "failed": "the specialization could not be built or loaded",
    "unsuitable": "such a launch cannot be specialized",
    "precompiled": "nothing can be compiled here, so a bundle's precompiled code ran",
    "race": "the kernel may have a data race, with which other code could give other results",
}


def _title(each: SpecializationStats) -> str:
    words = [each.candidate] if each.candidate != FOLDED or not each.constants else []
    words += [constants_line(each.constants)] if each.constants else []
    return f"{' with '.join(words)} for {each.target}"


def _lines(name: str, kernel: KernelStats, stats: Snapshot) -> Iterator[str]:
    for each in kernel.specializations:
        if each.origin == "compiled":
            cause = f": {each.cause}" if each.cause else ""
            yield f"compiled {_title(each)} in {duration(each.compile_seconds)}{cause}"
        elif each.origin == "disk":
            yield f"read {_title(each)} from disk"
    if untold := kernel.compiles - sum(s.origin == "compiled" for s in kernel.specializations):
        yield f"compiled {untold} more, of which no record is kept"
    notes = (e for e in stats.events if e.kernel == name and e.kind in ("failure", "unfolded"))
    for kind, text in dict.fromkeys((event.kind, " ".join(event.text.split())) for event in notes):
        yield f"failed: {text}" if kind == "failure" else text
    for reason, count in kernel.fallback_reasons.items():
        times = "once" if count == 1 else f"{count} times"
        yield f"ran generic code {times}: {_REASONS.get(reason, reason)}"
    for choice in kernel.choices:
        constants = constants_line(choice.values)
        yield (
            f"{'chose' if choice.settled else 'runs'} {choice.winner}"
            f"{constants and ' for ' + constants}{choice.reason and ': ' + choice.reason}"
        )
    if (saved := kernel.saved_seconds) is not None:
        yield f"{'saved' if saved >= 0 else 'lost'} {duration(abs(saved))}, net of compiling"


def explanation(stats: Snapshot, kernel: object) -> Text:
    wanted = kernel if isinstance(kernel, str | None) else getattr(kernel, "__name__", None)
    if kernel is not None and not isinstance(wanted, str):
        raise ConfigError(f"explain takes a kernel, a function or the name of one, not {kernel!r}")
    failed = (event.kernel for event in stats.events if event.kind == "failure")
    lines = []
    for name in dict.fromkeys([*stats.kernels, *failed]):
        if wanted in (None, name):
            told = [*_lines(name, stats.kernels.get(name) or KernelStats(), stats)]
            lines += [name, *(f"  {line}" for line in told or ["no compile and no fallback"])]
    nothing = "nothing has" if wanted is None else f"nothing named `{wanted}` has"
    return Text("\n".join(map(printable, lines or [f"{nothing} been launched or compiled"])))
