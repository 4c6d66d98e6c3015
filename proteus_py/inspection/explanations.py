"""A `Stats` in sentences: why each kernel was compiled, which code ran, and what to fold."""

from collections.abc import Iterator

from ..compiler.targets import CPU
from ..core.candidate import FOLDED, GENERIC
from ..core.errors import ConfigError
from .choices import Choice
from .counters import constants_line
from .names import HELPERS
from .snapshot import KernelStats, Snapshot, SpecializationStats
from .tables import Text, duration
from .text_table import printable, sentence

# Each ends a sentence that begins with "Generic code ran, because".
REASONS = {
    "compiling": "the specialized code was still being compiled",
    "brief": "the kernel had not run long enough to repay a compile",
    "measuring": "it was being timed against the specialized code",
    "lost": "no specialized code was faster",
    "pinned": "the setting `candidate` asks for it",
    "changing": "the folded values keep changing",
    "failed": "the specialized code could not be built or loaded",
    "unsuitable": "the kernel was launched in a way that cannot be specialized",
    "precompiled": "nothing can be compiled on that machine, so a bundle's precompiled code ran",
    "race": "the kernel may have a data race, with which other code could give other results",
}


def _code_named(candidate: str) -> str:
    plain = {GENERIC: "the generic code", FOLDED: "the specialized code"}
    return plain.get(candidate) or f"the candidate `{candidate}`"


def _subject(each: SpecializationStats) -> str:
    constants = f" with {constants_line(each.constants)}" if each.constants else ""
    target = "the CPU" if each.target == CPU else each.target
    return f"{_code_named(each.candidate)} for {target}{constants}"


def _cause(each: SpecializationStats) -> str | None:
    """How one more candidate differs from the others shows in its name."""
    is_another = any(change.kind == "candidate" for change in each.changes)
    if is_another and each.candidate == GENERIC:
        return "the specialized code is compared with it"
    if is_another or (each.changes and each.candidate not in (GENERIC, FOLDED)):
        return "it might be faster"
    return each.cause and each.cause.replace("; and ", "; ").replace("; ", ", and ")


def _builds(kernel: KernelStats) -> Iterator[str]:
    for each in kernel.specializations:
        if each.origin == "compiled":
            because = f", because {cause}" if (cause := _cause(each)) else ""
            yield f"{_subject(each)} was compiled in {duration(each.compile_seconds)}{because}"
        elif each.origin == "disk":
            yield f"{_subject(each)} was read from the disk cache"
    if untold := kernel.compiles - sum(s.origin == "compiled" for s in kernel.specializations):
        yield f"of its compiles, the stats no longer hold the details of {untold:,}"


def _choice(choice: Choice) -> str:
    constants = f"for {constants_line(choice.values)}, " if choice.values else ""
    verb = "was chosen" if choice.settled else "runs"
    return f"{constants}{_code_named(choice.winner)} {verb}{choice.reason and ': ' + choice.reason}"


def _history(name: str, kernel: KernelStats, stats: Snapshot) -> Iterator[str]:
    if name == HELPERS:
        took = duration(kernel.compile_seconds)
        yield f"these are the kernels of `proteus_py.raja` itself, which took {took} to compile"
    else:
        yield from _builds(kernel)
    notes = (e for e in stats.events if e.kernel == name and e.kind in ("failure", "unfolded"))
    for kind, text in dict.fromkeys((event.kind, " ".join(event.text.split())) for event in notes):
        yield f"its code could not be built or loaded: {text}" if kind == "failure" else text
    if name == HELPERS:
        return
    for reason, count in kernel.fallback_reasons.items():
        times = "once" if count == 1 else f"{count:,} times"
        yield f"generic code ran {times}, because {REASONS.get(reason, reason)}"
    yield from dict.fromkeys(map(_choice, kernel.choices))
    if (saved := kernel.saved_seconds) is not None and saved >= 0:
        yield f"specializing saved {duration(saved)} more than its compiles took"
    elif saved is not None:
        yield f"its compiles took {duration(-saved)} more than specializing saved in this run"


def _advice(name: str, kernel: KernelStats, stats: Snapshot) -> list[str]:
    if not kernel.arguments:
        return []
    from .advice.findings import advice_for  # which loads the model of IR
    from .advice.wording import sentences

    return sentences(advice_for(name, stats))


def explanation(stats: Snapshot, kernel: object) -> Text:
    wanted = kernel if isinstance(kernel, str | None) else getattr(kernel, "__name__", None)
    if kernel is not None and not isinstance(wanted, str):
        raise ConfigError(f"explain takes a kernel, a function or the name of one, not {kernel!r}")
    failed = (event.kernel for event in stats.events if event.kind == "failure")
    lines = []
    for name in dict.fromkeys([*stats.kernels, *failed]):
        if wanted in (None, name):
            own = stats.kernels.get(name) or KernelStats()
            told = [*map(sentence, _history(name, own, stats))]
            lines += [name, *(f"  {line}" for line in told or ["It needed no compile."])]
            if advice := _advice(name, own, stats):
                lines += ["  Advice:", *(f"    {line}" for line in advice)]
    if merges := [m for m in stats.merges if wanted in (None, m.kernel, *m.loops)]:
        lines += ["Loops inside `raja.merge_loops`", *(f"  {each}." for each in merges)]
    nothing = "No kernel" if wanted is None else f"No kernel named `{wanted}`"
    return Text("\n".join(map(printable, lines or [f"{nothing} has been launched or compiled."])))
